"""The tracker `python`."""

import functools
import os
from typing import Any

from stoker import _abi, _boundary, _host
from stoker._errors import Retry
from stoker._host import Host
from stoker._records import Event, TrackedRun
from stoker._targets import Target

_KINDS = ("start", "rewind", "metric", "log", "text", "image", "file", "model", "alert", "end")
_CALLS = {number: f"on_{kind}" for number, kind in enumerate(_KINDS, 1)}


def _event_of(raw: _abi.Event) -> Event:
    return Event(
        seq=raw.seq,
        time=raw.time,
        step=raw.step,
        name=os.fsdecode(raw.name),
        value=raw.value,
        is_repeat=bool(raw.flags & 1),
        text=raw.text.decode(errors="replace"),
        path=os.fsdecode(raw.path),
        width=raw.width,
        height=raw.height,
        settings=_host.value_at(raw.settings) if raw.settings else {},
    )


class Tracker(_boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._target = Target.of(host)
        self._run: TrackedRun | None = None
        if _host.role == "probe":
            _boundary.warn_of_strays(self._target.found, list(_CALLS.values()))

    @functools.cached_property
    def _theirs(self) -> Any:
        """Not just to check a config, since a constructor may start a file or a remote run."""
        theirs = self._target.build()
        self.host.adopt_callbacks(theirs)
        return theirs

    def _offer(self, name: str, *arguments: Any) -> Any:
        try:
            return getattr(self._theirs, name)(*arguments) if hasattr(self._theirs, name) else None
        except (ConnectionError, TimeoutError) as error:
            raise Retry(f"{type(error).__name__}: {error}") from error

    def destination(self, out: Any) -> None:
        self.lend(out, self._offer("destination") or "")

    def check(self, out: Any) -> None:
        can_check = not isinstance(self._target.found, type) or hasattr(self._target.found, "check")
        self.lend(out, (can_check and self._offer("check")) or "")

    def open(self, address: int) -> None:
        self._run = TrackedRun(_abi.TrackedRun.from_address(address))
        self._offer("open", self._run)

    def deliver(self, events: Any, count: int) -> None:
        for pointer in events[:count]:
            if hasattr(self._theirs, name := _CALLS.get(pointer[0].kind, "")):
                self._offer(name, _event_of(pointer[0]))
        self._offer("flush")

    def poll(self) -> None:
        self._offer("poll")

    def close(self) -> None:
        if self._run is not None:
            self._run._raw = None
        super().close()


PLUGIN = _boundary.plugin(
    Tracker,
    _abi.TrackerApi(
        **{
            name: _boundary.method(getattr(Tracker, name))
            for name in ("destination", "check", "open", "deliver", "poll")
        },
    ),
)
