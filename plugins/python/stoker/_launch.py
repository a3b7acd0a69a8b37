"""Turns the interpreter into one of a run's processes."""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from stoker import (
    _abi,
    _api,
    _boundary,
    _distributed,
    _host,
    _imports,
    _sources,
    _stacks,
    _versions,
)

_PLUGINS = {
    _abi.DATASET: "stoker._data.plugin",
    _abi.MODEL: "stoker._model.plugin",
    _abi.HOOK: "stoker._hook",
    _abi.TRACKER: "stoker._tracker",
    _abi.TRANSFORM: "stoker._transform",
}


def _import_torch() -> None:
    """Going through its objects at the exit would cost half a second."""
    with _imports.without_collections():
        importlib.import_module("torch")
        if _host.role == "rank":
            # Any optimizer imports it, but only once the user's objects exist, which must stay
            # collectable.
            importlib.import_module("torch._dynamo")
        gc.freeze()


def _find(_name: bytes, kind: int, out: Any) -> None:
    if kind == _abi.MODEL and "torch" not in sys.modules:
        _import_torch()
    out[0] = ctypes.addressof(importlib.import_module(_PLUGINS[kind]).PLUGIN)


def _keep_guard_from_children() -> None:
    for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
        if users := os.environ.pop(name, "").partition(":")[2]:
            os.environ[name] = users


def _load_newer_cxx_runtime(systems: str) -> None:
    """A process has only one, and conda's packages may need a later one than the host's."""

    def version(path: Path) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", path.resolve().name)]

    candidates = [Path(systems), Path(sys.base_prefix, "lib/libstdc++.so.6")]
    if present := [path for path in candidates if ".so" in path.name and path.exists()]:
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(max(present, key=version)))


def _keep_freed_memory() -> None:
    """Otherwise each step may fault its tensors' pages in anew, which can cost a third of it."""
    trim_threshold, mmap_threshold = -1, -3
    is_tuned = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if not is_tuned and "glibc.malloc" not in os.environ.get("GLIBC_TUNABLES", ""):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)


def _pass_breakpoint(*_: Any, **__: Any) -> None:
    caller = sys._getframe(1)
    _api.warn(
        f"breakpoint() at {caller.f_code.co_filename}:{caller.f_lineno} is passed over; "
        "it stops in rank 0 under --debug"
    )
    sys.breakpointhook = lambda *_, **__: None


def _keep_sources() -> None:
    """Only the probe needs this module."""
    importlib.import_module("stoker._source_search").keep_importable_files()


def _run_handlers() -> None:
    """Entering any Python code does it."""


@functools.cache
def _freeze_once() -> None:
    gc.freeze()


def _collect_garbage() -> None:
    gc.collect()
    # Going through all of PyTorch's objects each time would take a tenth of a second.
    _freeze_once()


def _thaw_for_nanobind() -> None:
    """Modules that are made with it, as Triton's is, print all that outlives the interpreter."""
    if any(each.__module__ == "nanobind" for each in type.__subclasses__(type)):
        gc.unfreeze()


def _quieten_handlers() -> None:
    """Many a signal handler ends by raising, when the run has already stopped."""
    show = sys.unraisablehook

    def show_unless_leaving(unraisable: Any) -> None:
        if not issubclass(unraisable.exc_type, (SystemExit, KeyboardInterrupt)):
            show(unraisable)

    sys.unraisablehook = show_unless_leaving


def main() -> int:
    _, settings_text, _, role, number, supervisor = sys.argv
    settings = json.loads(settings_text)
    _keep_guard_from_children()
    _load_newer_cxx_runtime(settings["cxx_runtime"])
    host = ctypes.CDLL(str(Path(__file__).parents[2] / "host.so"))
    if role in ("rank", "loader"):
        _keep_freed_memory()
    stacks = _stacks.serve()
    _quieten_handlers()
    if not settings["has_terminal"] and "PYTHONBREAKPOINT" not in os.environ:
        sys.breakpointhook = _pass_breakpoint
    os.chdir(settings["directory"])
    sys.path[1:1] = dict.fromkeys([*settings["path"], settings["directory"]])
    sys.argv = [""]
    _sources.install(os.dup(settings["code_fd"]))
    _host.role = role

    interpreter = _abi.Interpreter(
        find=_boundary.guarded(_find),
        run_handlers=_run_handlers,
        stacks_signal=stacks.signal,
        stacks_thread=stacks.thread,
        stacks_fd=stacks.fd,
        versions=_versions.address_of_text,
        collect_garbage=_collect_garbage,
        keep_sources=_keep_sources,
    )
    status: int = host.stoker_host_main(
        role.encode(), int(number), int(supervisor), ctypes.byref(interpreter)
    )
    _distributed.leave()
    if role == "probe":
        # The run waits for this, so it only cleans up, and joins no thread.
        atexit._run_exitfuncs()
        os._exit(status)
    _thaw_for_nanobind()
    return status
