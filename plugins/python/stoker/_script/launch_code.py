"""A script that Stoker starts again, or starts later, runs its source files as they were."""

import importlib.util
import io
import os
import sys
from typing import Any

from stoker._process import process
from stoker._user_code import kept_code


def install(archive: str, start_time: float) -> None:
    kept = process.singleton(kept_code.KeptFiles)
    kept.script_start_time = start_time
    kept_code.install(os.open(archive, os.O_RDWR | os.O_APPEND))
    open_code = io.open_code

    # multiprocessing's spawned children read the main file through this function.
    def open_kept_code(path: str) -> Any:
        source = kept_code.source_of(kept, path)
        return open_code(path) if source is None else io.BytesIO(source)

    io.open_code = open_kept_code
    if (source := kept_code.source_of(kept, sys.argv[0])) is not None:
        try:
            with open(sys.argv[0], "rb") as today:
                is_edited = today.read() != source
        except OSError:
            is_edited = True
        if is_edited:
            _replace_main_file(source)


def _replace_main_file(source: bytes) -> None:
    """The interpreter reads the main file by itself, and only an audit hook runs just before."""

    def run_instead(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "cpython.run_file":
            (path,) = arguments
            main = vars(sys.modules["__main__"])
            main.update(__file__=path, __cached__=None)
            kept_code.show_in_tracebacks(path, source)
            exec(
                compile(importlib.util.decode_source(source), path, "exec", dont_inherit=True), main
            )
            raise SystemExit

    # Without this, debuggers and profilers would not see the script.
    vars(run_instead)["__cantrace__"] = True
    sys.addaudithook(run_instead)
