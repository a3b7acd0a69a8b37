"""This turns the interpreter into one of a run's processes."""

import atexit
import contextlib
import ctypes
import gc
import importlib
import json
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any

from stoker import _abi
from stoker._plugins import boundary
from stoker._process import process
from stoker._runtime import import_hooks, stacks, versions
from stoker._runtime.distributed import Distributed
from stoker._runtime.import_effects import Effects
from stoker._runtime.import_log import OWN_MODULES, ImportLog, Recorder
from stoker._trackers import clearml_sdk
from stoker._user_code import kept_code

_PLUGINS = {
    _abi.DATASET: "stoker._data.plugin",
    _abi.MODEL: "stoker._model.plugin",
    _abi.HOOK: "stoker._plugins.hook",
    _abi.TRACKER: "stoker._plugins.tracker",
    _abi.TRANSFORM: "stoker._plugins.transform",
}
_NAMED_PLUGINS = {b"run_mirror": "stoker._mirror.plugin", b"wandb": "stoker._trackers.wandb_plugin"}


def _import_torch() -> None:
    """Its objects are frozen, since collecting them at the exit would cost half a second."""
    with import_hooks.without_collections():
        import torch

        if process.role == "rank" and hasattr(torch, "compiler"):
            # This imports the compiler. Any optimizer does that too, but only once the user's
            # objects exist, which must not be frozen.
            torch.compiler.disable()
        gc.freeze()


def _find(name: bytes, kind: int, out: Any) -> None:
    if kind == _abi.MODEL:
        if "torch" not in sys.modules:
            _import_torch()
        # With a PyTorch that is too old, the model's imports would fail without saying why.
        versions.torch_release()
    module = _NAMED_PLUGINS.get(name, _PLUGINS[kind])
    out[0] = ctypes.addressof(importlib.import_module(module).PLUGIN)


def _keep_guard_from_children() -> None:
    for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
        if users := os.environ.pop(name, "").partition(":")[2]:
            os.environ[name] = users


def _load_newer_cxx_runtime(systems: str) -> None:
    """A process has only one libstdc++, and conda's packages may need a later one than the host."""

    def version(path: Path) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", path.resolve().name)]

    candidates = [Path(systems), Path(sys.base_prefix, "lib/libstdc++.so.6")]
    if present := [path for path in candidates if ".so" in path.name and path.exists()]:
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(max(present, key=version)))


def _keep_freed_memory() -> None:
    """Without this, a step may spend a third of its time on its tensors' page faults."""
    trim_threshold, mmap_threshold = -1, -3
    is_tuned = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if not is_tuned and "glibc.malloc" not in os.environ.get("GLIBC_TUNABLES", ""):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)


def _keep_sources() -> None:
    # Only the probe needs this module.
    from stoker._user_code.code_search import keep_importable_files

    keep_importable_files()


def _collect_garbage() -> None:
    gc.collect()
    # Going through all of PyTorch's objects each time would take a tenth of a second.
    if process.is_first_time("freezing"):
        gc.freeze()


def _unfreeze_for_nanobind() -> None:
    """nanobind, which Triton uses, prints every object that outlives the interpreter."""
    if any(each.__module__ == "nanobind" for each in type.__subclasses__(type)):
        gc.unfreeze()


def _silence_handler_exits() -> None:
    """Many signal handlers end by raising an exception, when the run has already stopped."""
    show = sys.unraisablehook

    def show_unless_leaving(unraisable: Any) -> None:
        if not issubclass(unraisable.exc_type, (SystemExit, KeyboardInterrupt)):
            show(unraisable)

    sys.unraisablehook = show_unless_leaving


def _wait_as_spare(spare: Any) -> list[str]:
    from stoker._runtime.own_imports import OwnImports

    own_imports = OwnImports(spare)
    # With a native model, ranks join a process group only if they have all imported PyTorch.
    has_model = spare.settings["has_model"]
    if has_model or process.role == "loader" or spare.settings["variables"]["WORLD_SIZE"] == "1":
        if has_model:
            _import_torch()
            importlib.import_module(_PLUGINS[_abi.MODEL])
        importlib.import_module(_PLUGINS[_abi.DATASET])
        own_imports.run()
        spare.import_libraries()
    spare.say_ready()
    own_imports.wait_for_the_probe()
    return list(spare.take_launch())


def _follow_imports() -> None:
    log = process.singleton(ImportLog)
    if log.kind == "probe":
        Effects(lambda: log.add("stop", OWN_MODULES))
    else:
        process.singleton(Recorder)


def main() -> int:
    _, settings_text, _, role, number, supervisor = sys.argv
    settings = json.loads(settings_text)
    spare = None
    if "STOKER_SPARE" in os.environ:
        from stoker._runtime.spare import Spare

        spare = Spare()
    _keep_guard_from_children()
    _load_newer_cxx_runtime(settings["cxx_runtime"])
    host = ctypes.CDLL(str(Path(__file__).parents[3] / "host.so"))
    if role in ("rank", "loader"):
        _keep_freed_memory()
    if role == "loader":
        import_hooks.after_import("torch", gc.freeze)
    stacks_service = stacks.serve()
    _silence_handler_exits()
    if not settings["has_terminal"]:
        process.pass_over_breakpoints()
    os.chdir(settings["directory"])
    sys.path[1:1] = dict.fromkeys([*settings["path"], settings["directory"]])
    sys.argv = [""]
    process.role = role
    completion = threading.Event()
    clearml_sdk.watch(was_cut_short=lambda: not completion.is_set())
    if spare:
        kept_code.install(os.open(spare.settings["kept_code"], os.O_RDWR | os.O_APPEND))
        number = _wait_as_spare(spare)[-2]
    else:
        kept_code.install(os.dup(settings["code_fd"]))
    _follow_imports()

    interpreter = _abi.Interpreter(
        find=boundary.guarded(_find),
        run_handlers=lambda: None,  # Entering any Python code runs the pending signal handlers.
        **stacks_service,
        versions=versions.VersionList().address,
        collect_garbage=_collect_garbage,
        keep_sources=_keep_sources,
        note_completion=completion.set,
    )
    host_main = _abi.HostMain(("stoker_host_main", host))
    status: int = host_main(role.encode(), int(number), int(supervisor), interpreter)
    process.singleton(Distributed).leave()
    if role == "probe":
        # The run waits for the probe, so the probe only cleans up, and joins no thread.
        atexit._run_exitfuncs()
        os._exit(status)
    _unfreeze_for_nanobind()
    return status
