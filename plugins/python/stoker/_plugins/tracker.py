"""The tracker `python` hands a run's events to a user's object."""

import functools
import os
from typing import Any

from stoker import _abi, _host
from stoker._errors import Retry
from stoker._host import Host
from stoker._plugins import boundary
from stoker._process import process
from stoker._records import Event, TrackedRun
from stoker._user_code.targets import Target

KINDS = ("start", "rewind", "metric", "log", "text", "image", "file", "model", "alert", "end")
_CALLS = {number: f"on_{kind}" for number, kind in enumerate(KINDS, 1)}


def event_of(raw: _abi.Event) -> Event:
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


class Tracker(boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._target = Target.of(host)
        self._run: TrackedRun | None = None
        if process.role == "probe":
            boundary.warn_of_unknown_callbacks(self._target.found, list(_CALLS.values()))

    @functools.cached_property
    def _tracker(self) -> Any:
        """A check of the config doesn't build it, since it may start a file or a remote run."""
        tracker = self._target.build()
        self.host.add_callbacks(tracker)
        return tracker

    def _call(self, name: str, *arguments: Any) -> Any:
        try:
            return (
                getattr(self._tracker, name)(*arguments) if hasattr(self._tracker, name) else None
            )
        except (ConnectionError, TimeoutError) as error:
            raise Retry(f"{type(error).__name__}: {error}") from error

    def destination(self, out: Any) -> None:
        self.return_text(out, self._call("destination") or "")

    def check(self, out: Any) -> None:
        can_check = not isinstance(self._target.found, type) or hasattr(self._target.found, "check")
        self.return_text(out, (can_check and self._call("check")) or "")

    def open(self, address: int) -> None:
        self._run = TrackedRun(_abi.TrackedRun.from_address(address))
        self._call("open", self._run)

    def deliver(self, events: Any, count: int) -> None:
        for pointer in events[:count]:
            if hasattr(self._tracker, name := _CALLS.get(pointer[0].kind, "")):
                self._call(name, event_of(pointer[0]))
        self._call("flush")

    def poll(self) -> None:
        self._call("poll")

    def close(self) -> None:
        if self._run is not None:
            self._run._raw = None
        super().close()


PLUGIN = boundary.plugin(
    Tracker,
    _abi.TrackerApi(**boundary.methods(Tracker, "destination", "check", "open", "deliver", "poll")),
)
