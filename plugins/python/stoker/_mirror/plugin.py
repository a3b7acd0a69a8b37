"""The mirror runs as a tracker. In the probe, `open` prepares for the run's start instead."""

import concurrent.futures
import os
import threading
import time
from pathlib import Path
from typing import Any

from stoker import _abi
from stoker._errors import BadInput, Retry
from stoker._host import Host, encoded
from stoker._mirror import layout, restore
from stoker._mirror.storage import Storage
from stoker._mirror.upload import Uploader
from stoker._plugins import boundary
from stoker._process import process

_JOURNAL_SECONDS = 30
_CHECK_SECONDS = 5
_END_EVENT = 10


class Mirror(boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._storage = Storage(host.options["url"])
        self._due = 0.0

    def destination(self, out: Any) -> None:
        self.return_text(out, self._storage.url)

    def check(self, out: Any) -> None:
        with self._storage.translating_errors():
            checkpoints = layout.whole_checkpoints(sizes := self._storage.sizes())
        found = f"a run with {len(checkpoints)} checkpoints" if layout.OWNER in sizes else "no run"
        self.return_text(out, f"{self._storage.url} holds {found}")

    def open(self, address: int) -> None:
        run = _abi.TrackedRun.from_address(address)
        folder = Path(os.fsdecode(run.folder))
        if process.role == "probe":
            self._prepare(folder if run.folder else None)
            return
        with self._storage.translating_errors():
            self._uploader = Uploader(self._storage, folder)
        self._catch_up()
        run.show_url(address, encoded(self._storage.url))

    def _prepare(self, folder: Path | None) -> None:
        """`folder` is None unless the run may continue."""
        if folder and restore.needs_restoring(folder):
            try:
                with self._storage.translating_errors():
                    restore.restore(self._storage, folder)
            except Retry as error:
                raise BadInput(
                    f"{error}. It may hold the run that --resume is to continue; try again when it "
                    "answers, or start anew without --resume"
                ) from error
        # The mirror's own process makes this check too, so an outage need not hold up the start.
        checked: concurrent.futures.Future[None] = concurrent.futures.Future()

        def check() -> None:
            try:
                with self._storage.translating_errors():
                    self._check_place(folder)
                checked.set_result(None)
            except Exception as error:
                checked.set_exception(error)

        threading.Thread(target=check, daemon=True).start()
        try:
            checked.result(_CHECK_SECONDS)
        except (Retry, concurrent.futures.TimeoutError) as error:
            cause = str(error) or f"the mirror {self._storage.url} doesn't answer"
            process.warn(f"{cause}. The run starts, and the mirror catches up when it can")

    def _check_place(self, folder: Path | None) -> None:
        try:
            if not layout.require_own_or_free(self._storage, folder):
                # This tries a write. A mirror that has only this file is still free.
                self._storage.replace(layout.OWNER, layout.as_bytes(layout.new_owner()))
        except FileNotFoundError as error:
            raise BadInput(
                f"the mirror {self._storage.url} can't be written ({error}); create its bucket"
            ) from error

    def _catch_up(self) -> None:
        with self._storage.translating_errors():
            self._uploader.catch_up()
        self._due = time.monotonic() + _JOURNAL_SECONDS

    def poll(self) -> None:
        if time.monotonic() >= self._due or self._uploader.has_other_checkpoints():
            self._catch_up()

    def deliver(self, events: Any, count: int) -> None:
        if events[count - 1][0].kind == _END_EVENT:
            self._catch_up()


PLUGIN = boundary.plugin(
    Mirror,
    _abi.TrackerApi(**boundary.methods(Mirror, "destination", "check", "open", "deliver", "poll")),
)
