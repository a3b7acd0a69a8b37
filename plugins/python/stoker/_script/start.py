"""This makes an interpreter part of a script's run, before any of the script's code runs."""

import atexit
import ctypes
import functools
import importlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from stoker import _abi
from stoker._errors import PACKAGE, lost_contact
from stoker._process import process
from stoker._runtime import stacks, versions
from stoker._runtime.import_hooks import after_import
from stoker._runtime.import_log import Recorder
from stoker._script import rank_variables, tensorboard
from stoker._script.connection import Connection
from stoker._script.observer import Observer
from stoker._script.signals import Signals
from stoker._trackers import clearml_sdk
from stoker._user_code.installed import InstalledFolders

# subprocess, torch.multiprocessing and torchrun raise these when a child has failed.
_CHILD_FAILURES = (
    "CalledProcessError",
    "ProcessRaisedException",
    "ProcessExitedException",
    "ChildFailedError",
)


def _attach_to_trainer(adapter: str, *arguments: str) -> None:
    """The script must run whatever its framework lacks."""
    try:
        importlib.import_module(f"stoker._script.trainers.{adapter}").attach(*arguments)
    except (ImportError, AttributeError) as error:
        process.warn(f"this version of the Trainer is not logged, saved or resumed: {error}")


class _ScriptProcess:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._is_users = process.singleton(InstalledFolders).is_users
        self._signals = Signals(connection)
        self._observer = Observer(connection, self._tick)
        self._fork = os.fork
        self._fork_patchers: set[str] = set()
        self._reported_modules: set[str] = set()
        self._is_forked = self._has_failed = self._has_shown_versions = False
        self._count_collectives: Callable[[], int] = int

        # The first handler runs first in a child, and last at the exit.
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        atexit.register(self._at_exit)
        self._note_fork_handlers()
        after_import("multiprocessing.process", self._attach_to_multiprocessing)
        after_import("torch", self._attach_to_torch)
        after_import("transformers.trainer", functools.partial(_attach_to_trainer, "hugging_face"))
        for name in ("lightning.pytorch", "pytorch_lightning"):
            after_import(name, functools.partial(_attach_to_trainer, "lightning", name))
        clearml_sdk.watch(was_cut_short=lambda: bool(connection.status.stop_signal))
        forwarder = tensorboard.SummaryForwarder(connection)
        for name in tensorboard.WRITER_MODULES:
            after_import(name, functools.partial(forwarder.attach_to, name))

    def begin(self) -> None:
        """Call this once the process has joined the run."""
        stacks.register(self._connection.status.stacks_fd)
        self._observer.start()

    def _attach_to_torch(self) -> None:
        """The script must run whatever its PyTorch lacks."""
        try:
            from stoker import _torch_private
            from stoker._script import torch_hooks
            from stoker._script.loading import hooks

            torch_hooks.install(self._connection)
            hooks.install(marks_all=self._connection.settings["uses_our_loaders"])
            self._count_collectives = _torch_private.collectives_in_all_groups
        except (ImportError, AttributeError) as error:
            process.warn(f"steps and batches are not counted under this PyTorch: {error}")

    def _attach_to_multiprocessing(self) -> None:
        module = sys.modules["multiprocessing.process"]
        # Its sockets would stay in a folder of its own after a kill.
        if folder := self._connection.settings["temporary_folder"]:
            module.current_process()._config["tempdir"] = folder
        run = module.BaseProcess.run

        # Such a child catches its own exception, and a forked one runs no atexit function.
        @functools.wraps(run)
        def run_and_report(child: Any) -> None:
            try:
                run(child)
            except BaseException as error:
                self._report_error(error)
                raise
            finally:
                self._finish(has_failed=sys.exc_info()[0] is not None)

        module.BaseProcess.run = run_and_report

    def _note_fork_handlers(self) -> None:
        register = os.register_at_fork

        @functools.wraps(register)
        def note_and_register(**handlers: Any) -> None:
            register(**handlers)
            self._note_fork_patch(sys._getframe(1).f_globals.get("__name__"))

        os.register_at_fork = note_and_register

    def _note_fork_patch(self, module: object) -> None:
        package = str(module).partition(".")[0]
        if package not in ("__main__", "torch", *sys.stdlib_module_names):
            self._fork_patchers.add(package)

    def _before_fork(self) -> None:
        if os.fork is not self._fork:
            self._fork = os.fork
            self._note_fork_patch(getattr(os.fork, "__globals__", {}).get("__name__", "a library"))
        if self._fork_patchers:
            names, self._fork_patchers = sorted(self._fork_patchers), set()
            self._connection.send("notice", "patches_fork", 0, ", ".join(names))

    def _after_fork(self) -> None:
        connection = self._connection
        connection.inherits_group = connection.inherits_group or connection.group is not None
        # A library's handler may block before the worker can say what it is.
        is_worker = connection.status.activity == _abi.SCRIPT_WAITING_FOR_DATA
        self._is_forked = True
        if connection.join():
            connection.status.role = _abi.SCRIPT_LOADER if is_worker else _abi.SCRIPT_HELPER
            self._signals.show_own_handlers()
            self._observer.start()

    def _tick(self) -> None:
        connection = self._connection
        connection.end_if_orphaned()
        if connection.group is not None:
            connection.become_rank()
            connection.status.rank = connection.rank
            if connection.status.watch:
                connection.status.collectives = self._count_collectives()
        connection.flush()
        self._report_uncaught_error()
        if connection.status.role != _abi.SCRIPT_LOADER:
            self._report_modules(with_versions=connection.status.timed_steps > 0)

    def _report_modules(self, with_versions: bool = True) -> None:
        status = self._connection.status
        if len(sys.modules) != len(self._reported_modules):
            modules = sys.modules.copy()
            new = [modules[name] for name in modules.keys() - self._reported_modules]
            self._reported_modules = set(modules)
            self._has_shown_versions = False
            files = [versions.attribute_of(each, "__file__") for each in new]
            own = [each for each in files if each.endswith(".py") and self._is_users(each)]
            if own:
                self._connection.send("code", [os.path.abspath(each) for each in own])
        # A helper's packages are not the script's, unless there is no rank.
        is_main = status.role == _abi.SCRIPT_RANK or (
            status.role == _abi.SCRIPT_HELPER and not status.is_launcher and self._is_first_python
        )
        if with_versions and is_main and status.rank == 0 and not self._has_shown_versions:
            self._has_shown_versions = True
            self._connection.send("versions", versions.imported())

    @property
    def _is_first_python(self) -> bool:
        return os.environ.get("STOKER_FIRST_PYTHON") == str(os.getpid())

    def _report_uncaught_error(self) -> None:
        """A hook of our own in sys.excepthook would be replaced, or make libraries complain."""
        if (error := getattr(sys, "last_value", None)) is not None and not self._is_forked:
            self._report_error(error)

    def _report_error(self, error: BaseException) -> None:
        # torch.multiprocessing turns its children's exceptions into an exit.
        if isinstance(error, SystemExit):
            error = error.__context__ if error.code and error.__context__ else error
        if self._has_failed or not isinstance(error, Exception):
            return
        self._has_failed = True
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if self._is_users(each.filename)] or frames
        place = f"at {os.path.basename(own[-1].filename)}:{own[-1].lineno} " if own else ""
        lines = "".join(traceback.format_exception_only(error)).strip().splitlines()
        headline = next(line for line in lines if not line.startswith(" "))[:1000]
        if headline == "EOFError: EOF when reading a line":
            headline += "; to answer a prompt, pipe the answer in, or add --debug"
        is_victim = lost_contact(error) is not None or type(error).__name__ in _CHILD_FAILURES
        self._connection.send("error", os.getpid(), f"{place}with {headline}", is_victim)

    def _finish(self, has_failed: bool) -> None:
        self._report_modules()
        self._connection.flush()
        if self._connection.session is not None:
            self._connection.session.at_exit(has_failed)

    def _at_exit(self) -> None:
        self._report_uncaught_error()
        self._finish(self._has_failed)
        self._signals.run_deferred_handlers()
        self._observer.stop()


def _wait_as_spare(connection: Connection) -> None:
    from stoker._runtime.spare import Spare
    from stoker._script.loading.starting import Starter

    spare = Spare()
    spare.import_libraries()
    process.singleton(Starter).start_spares(spare)
    spare.say_ready()
    arguments = spare.take_launch()
    if spare.log.kind.endswith("loader"):
        sys.argv[1:] = arguments
    connection.settings.update(json.loads(os.environ["STOKER_SCRIPT_SETTINGS"]))
    connection.join()


def start() -> None:
    # A shell script that sets LD_PRELOAD anew has left the agent out.
    if not hasattr(agent := ctypes.CDLL(None), "stoker_join_script"):
        libraries = [
            os.path.join(PACKAGE, f"../../libstoker_{each}.so") for each in ("guard", "agent")
        ]
        preloaded = [*map(os.path.normpath, libraries), os.environ.get("LD_PRELOAD", "")]
        if preloaded[1] not in preloaded[2] and not any(" " in each for each in libraries):
            environment = os.environ | {"LD_PRELOAD": ":".join(filter(None, preloaded))}
            os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
        return
    rank_variables.hide_until_needed()
    connection, is_spare = Connection(agent), "STOKER_SPARE" in os.environ
    if not is_spare and not connection.join():
        return
    os.environ.setdefault("STOKER_FIRST_PYTHON", str(os.getpid()))
    process.script, process.role = connection, "rank"
    settings = connection.settings
    if not settings["is_debugged"]:
        process.pass_over_breakpoints()
    script_process = _ScriptProcess(connection)
    if is_spare:
        _wait_as_spare(connection)
    script_process.begin()
    process.singleton(Recorder)
    if settings["kept_code"]:
        from stoker._script import launch_code

        launch_code.install(settings["kept_code"], settings["start_time"])
