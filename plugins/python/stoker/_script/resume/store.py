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
from stoker._state.encoding import Reader, Writer

_CONTESTED = "contested"


class Store:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.rank = connection.rank
        self._folder = Path(connection.folder, "checkpoints")
        self._writing: threading.Thread | None = None

    def _load(self) -> None:
        connection = self._connection
        module = ctypes.CDLL(os.path.normpath(os.path.join(PACKAGE, "../../script_store.so")))
        self._raw = _abi.OpenScriptStore(("stoker_open_script_store", module))(
            os.fsencode(self._folder),
            self.rank,
            Path(connection.settings["secrets"]).read_bytes(),
            ctypes.addressof(connection.status) + _abi.ScriptStatus.progress.offset,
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
        process.call(self._raw.open_newest, self._raw)
        for notice in os.fsdecode(self._raw.text).splitlines():
            process.warn(notice)
        return Reader(self._raw.reader) if self._raw.reader else None

    def open_step(self, step: int) -> Reader:
        process.call(self._raw.open_step, self._raw, step)
        return Reader(self._raw.reader)

    def close_reader(self) -> None:
        self._raw.close_reader(ctypes.addressof(self._raw))

    def save(self, part: dict[str, Any], fill: Callable[[Writer], None], waits: bool) -> None:
        """Copies the state, and then writes it while training goes on, unless it `waits`. `part`
        has the members of the core's event::ScriptPart that say which checkpoint this is."""
        self.wait()
        connection, start = self._connection, time.monotonic()

        def report(files: object, error: str) -> None:
            seconds = time.monotonic() - start
            result = {"rank": self.rank, "seconds": seconds, "files": files, "error": error}
            connection.send("part", part | result)
            connection.status.is_saving = False

        def stage() -> None:
            try:
                process.call(self._raw.stage, self._raw)
            except HostError as error:
                report(None, str(error))
            else:
                report(json.loads(self._raw.text), "")

        # The journal must have the values of all steps that will not be made again.
        connection.flush()
        connection.status.is_saving = True
        try:
            process.call(self._raw.begin, self._raw, part["step"], part["transaction"].encode())
            fill(Writer(self._raw.writer))
        except Exception as error:
            report(None, f"{type(error).__name__}: {error}")
            return
        if waits:
            stage()
        else:
            self._writing = threading.Thread(target=stage, name="stoker-saver")
            self._writing.start()

    def wait(self) -> None:
        if self._writing is not None:
            self._writing.join()
