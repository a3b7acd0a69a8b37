"""This is a spare: a process that does the imports of a rank or a loader ahead of time, and then
waits for that process's launch. core/supervisor/processes/spares.hpp has the other side.

An import must leave the process as it would in its usual turn. If it doesn't, the spare notes that
for all later spares, and starts over without that import."""

import contextlib
import gc
import importlib
import json
import os
import random
import select
import signal
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from stoker._process import process
from stoker._runtime.import_hooks import without_collections
from stoker._runtime.import_log import ImportLog, is_library

VARIABLE = "STOKER_SPARE"
_OOM_SCORE = Path("/proc/self/oom_score_adj")
_STANDARD_SIGNALS = 2**31 - 1


def _conditions() -> dict[str, object]:
    """Returns what an import must not change, as far as its libraries are there."""
    status = Path("/proc/self/status").read_text().splitlines()
    masks = [line.split()[1] for line in status if line.startswith(("SigCgt", "SigIgn"))]
    found: dict[str, object] = {
        "signals": [int(each, 16) & _STANDARD_SIGNALS for each in masks],
        "interrupt": signal.getsignal(signal.SIGINT),
        "random": random.getstate(),
    }
    if numpy := sys.modules.get("numpy.random"):
        found["numpy"] = numpy.get_state()[1].tobytes(), numpy.get_state()[2]
    torch = sys.modules.get("torch")
    found["gpu"] = bool(torch and torch.cuda.is_initialized())
    if torch:
        found["torch"] = torch.get_rng_state().tolist(), torch.get_num_threads()
        cudnn = torch.backends.cudnn
        found["kernels"] = torch.are_deterministic_algorithms_enabled(), cudnn.benchmark
    return found


def _set_variables(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value


def _set_standard_streams(fd: int) -> None:
    for number in range(3):
        os.dup2(fd, number)


class Spare:
    def __init__(self) -> None:
        self.settings: dict[str, Any] = json.loads(os.environ.pop(VARIABLE))
        self.log = process.singleton(ImportLog)
        self._socket = socket.socket(fileno=self.settings["socket"])
        self._socket.set_inheritable(False)
        with open(os.devnull, "r+b") as nowhere:
            _set_standard_streams(nowhere.fileno())
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
        self._first_variables = dict(os.fsdecode(x).split("=", 1) for x in entries if b"=" in x)
        self._first_folder = os.getcwd()
        self._oom_score = self.settings.setdefault("oom_score", _OOM_SCORE.read_text())
        # When memory runs out, the kernel should end a spare before any other process.
        self._set_oom_score("1000")

    def _set_oom_score(self, score: str) -> None:
        with contextlib.suppress(OSError):
            _OOM_SCORE.write_text(score)

    def variables_for_child(self, socket_fd: int) -> dict[str, str]:
        """The child is a spare too, and must inherit this one's free descriptors."""
        return self._first_variables | {VARIABLE: json.dumps(self.settings | {"socket": socket_fd})}

    def has_launch(self, seconds: float | None = 0) -> bool:
        waiting = select.poll()
        waiting.register(self._socket, select.POLLIN)
        events = waiting.poll(seconds and 1000 * seconds)
        if events and not self._socket.recv(1, socket.MSG_PEEK):
            os._exit(0)
        return bool(events)

    def start_over_without(self, module: str) -> NoReturn:
        self.log.add("stop", module)
        self.start_over()

    def start_over(self) -> NoReturn:
        self._set_oom_score(self._oom_score)
        self._socket.set_inheritable(True)
        _set_standard_streams(self._socket.fileno())
        os.chdir(self._first_folder)
        os.execve(sys.executable, sys.orig_argv, self._first_variables)

    @contextlib.contextmanager
    def trying(self, module: str) -> Iterator[None]:
        before = _conditions()
        try:
            yield
        except BaseException:
            self.start_over_without(module)
        if any(before.get(name, each) != each for name, each in _conditions().items()):
            self.start_over_without(module)

    def import_libraries(self) -> None:
        """Each gets the variables and the search path that it had in the listed process."""
        stops = {module for (module,) in self.log.entries("stop")}
        for module, variables, path in self.log.entries("import"):
            if module in stops or self.has_launch():
                break
            if module not in sys.modules:
                self._import_library(module, variables, path)

    def _import_library(self, module: str, variables: dict[str, Any], path: list[str]) -> None:
        own_variables = {name: os.environ.get(name) for name in variables}
        own_path, known = list(sys.path), set(sys.modules)
        _set_variables(variables)
        sys.path[:] = path
        with self.trying(module), without_collections(), contextlib.suppress(ImportError):
            importlib.import_module(module)
        new = [sys.modules[name] for name in sys.modules.keys() - known]
        if any(_is_own(each) for each in new):
            self.start_over_without(module)
        # What the library itself has set stays.
        as_given = [name for name in variables if os.environ.get(name) == variables[name]]
        _set_variables({name: own_variables[name] for name in as_given})
        sys.path[:] = own_path + [each for each in sys.path if each not in path]

    def say_ready(self) -> None:
        # Going through all of these objects would take a tenth of a second, just after the launch.
        gc.collect()
        with contextlib.suppress(OSError):
            self._socket.send(b"r", socket.MSG_NOSIGNAL)

    def take_launch(self) -> list[str]:
        """Waits for the launch, takes its descriptors and variables, and returns its arguments."""
        self.has_launch(None)
        _, (first, *fds), _, _ = socket.recv_fds(self._socket, 1, 256)
        launch = json.loads(os.pread(first, os.fstat(first).st_size, 0))
        for number, fd in zip(launch["numbers"], fds, strict=True):
            os.dup2(fd, number)
        for fd in (first, *fds):
            os.close(fd)
        os.closerange(max(launch["numbers"]) + 1, self.settings["free_fds"])
        self._socket.close()
        first_values = self._first_variables
        _set_variables({k: v for k, v in launch["environment"].items() if v != first_values.get(k)})
        self._set_oom_score(self._oom_score)
        # The supervisor has acted on whatever was sent to all of the run's processes meanwhile.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        while signal.sigtimedwait(blocked, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, launch["blocked_signals"])
        return list(launch["arguments"])


def _is_own(module: object) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and os.path.isabs(file) and not is_library(module)
