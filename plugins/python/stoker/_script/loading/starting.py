"""This starts a script's loaders. A rank's spare has spares of its own for them, and gives each its
launch in the way that the supervisor does."""

import contextlib
import json
import os
import socket
import subprocess
import sys

from stoker._errors import PACKAGE
from stoker._memfd import memfd_create
from stoker._process import process
from stoker._runtime.import_log import VARIABLE, ImportLog
from stoker._runtime.spare import Spare

_MAIN = """\
import json, sys
from stoker._process import process
process.script.become_loader()
sys.path[:] = json.loads(sys.argv[1])
from stoker._script.loading.loader import serve
serve(*map(int, sys.argv[2:]))"""

Child = subprocess.Popen[bytes]


class Starter:
    def __init__(self) -> None:
        self._log, self._pid = process.singleton(ImportLog), os.getpid()
        self._spares: list[tuple[Child, socket.socket]] = []

    def _variables(self) -> dict[str, str]:
        # The script may have set PYTHONPATH for its other children.
        site = os.path.join(os.path.dirname(PACKAGE), "script_site")
        path = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
        return {"PYTHONPATH": path, VARIABLE: self._log.variable_for("loader")}

    def note_count(self, count: int) -> None:
        self._log.add("loaders", count)

    def start_spares(self, spare: Spare) -> None:
        """They start one after another, so as to take only one core from training."""
        for _ in range(max((count for (count,) in self._log.entries("loaders")), default=0)):
            ours, theirs = socket.socketpair()
            with theirs:
                child = subprocess.Popen(
                    [sys.executable, "-c", _MAIN],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    pass_fds=[*range(3, spare.settings["free_fds"]), theirs.fileno()],
                    env=spare.variables_for_child(theirs.fileno()) | self._variables(),
                )
            self._spares.append((child, ours))
            while not spare.has_launch(0.05) and not _is_readable(ours):
                pass

    def start(self, fds: list[int]) -> Child:
        variables, path = os.environ | self._variables(), json.dumps(sys.path, default=str)
        while self._spares and self._pid == os.getpid():
            child, channel = self._spares.pop(0)
            launch = {
                "arguments": [path, "3", "4"],
                "numbers": [1, 2, 3, 4],
                "environment": variables,
                "blocked_signals": [],
            }
            fd = memfd_create("stoker-launch")
            with channel, open(fd, "w") as file, contextlib.suppress(OSError):
                print(json.dumps(launch), file=file, flush=True)
                _is_readable(channel)
                socket.send_fds(channel, [b"l"], [fd, 1, 2, *fds])
                return child
        command = [sys.executable, "-c", _MAIN, path, *map(str, fds)]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=fds, env=variables)


def _is_readable(channel: socket.socket) -> bool:
    """Takes the byte by which a spare says that it is ready."""
    try:
        channel.recv(1, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False
    return True
