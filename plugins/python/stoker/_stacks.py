"""Python's stacks for incident reports; internal/interpreter.h says how they are asked for."""

import ctypes
import faulthandler
import fcntl
import os
import signal
import sys
import threading
import traceback
from typing import NamedTuple

_SIGNAL = signal.SIGRTMAX - 6
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Service(NamedTuple):
    signal: int
    thread: int
    fd: int


def _text() -> str:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    lines = []
    for ident, frame in reversed(sys._current_frames().items()):
        name = names.get(ident, "native")
        stack = traceback.extract_stack(frame)
        theirs = [each for each in stack if not each.filename.startswith(_OURS)]
        if not name.startswith("stoker-"):
            lines.append(f"Thread {name} (most recent call last):\n")
            lines += traceback.format_list(theirs or stack[-1:])
    return "".join(lines)


def _answer(fd: int) -> None:
    while True:
        signal.sigwait([_SIGNAL])
        os.write(fd, _text().encode(errors="replace") + b"\0")


def serve() -> Service:
    # Conda builds its interpreters for a C library so old that `os` lacks this.
    if (fd := ctypes.CDLL(None, use_errno=True).memfd_create(b"stoker-stacks", 0)) < 0:
        raise OSError(ctypes.get_errno(), "cannot make a file in memory")
    os.set_inheritable(fd, False)
    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
    # What faulthandler puts back at exit.
    signal.signal(_SIGNAL, signal.SIG_IGN)
    faulthandler.register(_SIGNAL, fd, all_threads=True)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    thread = threading.Thread(target=_answer, args=[fd], name="stoker-stacks", daemon=True)
    thread.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return Service(_SIGNAL, thread.native_id or 0, fd)
