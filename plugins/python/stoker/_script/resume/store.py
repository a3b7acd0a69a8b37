"""This reads a rank's part of the newest checkpoint, and writes its parts of new ones."""

import ctypes
import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stoker import _abi
from stoker._errors import PACKAGE, HostError
from stoker._process import process
from stoker._script.connection import Connection
from stoker._state.groups import Reader, Writer

_CONTESTED = "contested"
# This has the members of the core's event::ScriptPart that say which checkpoint it is, and under
# "needs" the steps of the checkpoints that a resume from it also reads.
Part = dict[str, Any]


class Store:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.rank = connection.rank
        self._folder = Path(connection.folder, "checkpoints")
        self._writing: threading.Thread | None = None
        self._unreported: dict[str, Any] | None = None

    def _load(self) -> None:
        connection = self._connection
        module = ctypes.CDLL(os.path.normpath(os.path.join(PACKAGE, "../../script_store.so")))
        self._raw = _abi.OpenScriptStore(("stoker_open_script_store", module))(
            os.fsencode(self._folder),
            self.rank,
            Path(connection.settings["secrets"]).read_bytes(),
            ctypes.addressof(connection.status) + _abi.ScriptStatus.progress.offset,
            os.open(connection.settings["snapshots"], os.O_RDWR),
            connection.settings["most_snapshot_bytes"],
        )[0]

    def has_any(self) -> bool:
        return any(self._folder.glob("step-*"))

    def claim(self) -> bool:
        """A command may train in several processes, one after another. Checkpoints belong to each
        rank's first. If they train side by side, nothing tells which that will be next time."""
        self._load()
        claim = self._folder / f".tmp-claim-{self._connection.settings['attempt']}-{self.rank}"
        try:
            claim.symlink_to(f"/proc/{os.getpid()}/stat")
        except FileExistsError:
            if claim.exists():
                (self._folder / _CONTESTED).touch()
            return False
        return not self.is_contested()

    def is_contested(self) -> bool:
        return (self._folder / _CONTESTED).exists()

    def open_newest(self) -> Reader | None:
        settings = self._connection.settings
        process.call(
            self._raw.open_newest, self._raw, settings["snapshot"], settings["snapshot_step"]
        )
        for notice in os.fsdecode(self._raw.text).splitlines():
            process.warn(notice)
        return Reader(self._raw.reader) if self._raw.reader else None

    def open_step(self, step: int) -> Reader:
        process.call(self._raw.open_step, self._raw, step)
        return Reader(self._raw.reader)

    def close_reader(self) -> None:
        self._raw.close_reader(ctypes.addressof(self._raw))

    def _copy(self, part: Part, fill: Callable[[Writer], None], snapshot: int = 0) -> None:
        manifest = json.dumps({"needs": part["needs"]} if part["needs"] else {}).encode()
        name = part["transaction"].encode()
        # The journal must have the values of all steps that will not be made again.
        self._connection.flush()
        process.call(self._raw.begin, self._raw, part["step"], name, snapshot, manifest)
        fill(Writer(self._raw.writer))

    def copy(self, part: Part, fill: Callable[[Writer], None]) -> Callable[[bool], None]:
        """Copies the state, and returns a function that writes it. That does so while training goes
        on, unless it is told to wait."""
        self.wait()
        connection, start, failure = self._connection, time.monotonic(), ""
        try:
            self._copy(part, fill)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
        copy_seconds = time.monotonic() - start

        def stage() -> None:
            start, result = time.monotonic(), {"manifest": None, "error": failure}
            try:
                if not failure:
                    process.call(self._raw.stage, self._raw)
                    result["manifest"] = json.loads(self._raw.text)
            except HostError as error:
                result["error"] = str(error)
            seconds = copy_seconds + time.monotonic() - start
            connection.send("part", part | result | {"rank": self.rank, "seconds": seconds})
            connection.status.is_saving = False

        def write(waits: bool) -> None:
            connection.status.is_saving = True
            if waits:
                stage()
            else:
                self._writing = threading.Thread(target=stage, name="stoker-saver")
                self._writing.start()

        return write

    def take_snapshot(self, number: int, part: Part, fill: Callable[[Writer], None]) -> None:
        start, is_sound = time.monotonic(), True
        try:
            self._copy(part, fill, number)
            process.call(self._raw.seal, self._raw)
        except Exception:
            is_sound = False  # The next checkpoint will say why.
        self._unreported = part | {
            "number": number,
            "seconds": time.monotonic() - start,
            "is_sound": is_sound,
            "shortage": os.fsdecode(self._raw.shortage) if is_sound else "",
        }

    def after_step(self, is_finite: bool) -> None:
        """core/supervisor/policy/snapshot_schedule.hpp says why a snapshot is reported late."""
        if self._unreported and is_finite and not self._connection.status.is_saving:
            self._connection.send("snapshot", self._unreported)
            self._unreported = None

    def wait(self) -> None:
        if self._writing is not None:
            self._writing.join()
