"""This gives Python's stacks to incident reports, as internal/interpreter.h describes."""

import faulthandler
import fcntl
import linecache
import os
import signal
import sys
import threading
import traceback
from types import CodeType

from stoker._errors import PACKAGE
from stoker._memfd import memfd_create

SIGNAL = signal.SIGRTMAX - 6
DUMP_SIGNAL = SIGNAL - 1
_STOKER_FOLDER = os.path.dirname(PACKAGE) + os.sep


def _frame_text(code: CodeType, line: int | None) -> str:
    """Libraries replace traceback's formatters with ones that print colours and variables."""
    source = linecache.getline(code.co_filename, line or 0).strip()
    heading = f'  File "{code.co_filename}", line {line}, in {code.co_name}\n'
    return heading + (f"    {source}\n" if source else "")


def _text() -> str:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    lines = []
    for ident, frame in reversed(sys._current_frames().items()):
        name = names.get(ident, "native")
        stack = [(each.f_code, line) for each, line in traceback.walk_stack(frame)]
        own = [each for each in stack if not each[0].co_filename.startswith(_STOKER_FOLDER)]
        if not name.startswith("stoker-") and ident != threading.get_ident():
            lines.append(f"Thread {name} (most recent call last):\n")
            lines += [_frame_text(*each) for each in reversed(own or stack[:1])]
    return "".join(lines)


def write_to(fd: int) -> None:
    os.write(fd, _text().encode(errors="replace") + b"\0")


def register(fd: int) -> None:
    # faulthandler puts this handler back at the exit.
    signal.signal(DUMP_SIGNAL, signal.SIG_IGN)
    faulthandler.register(DUMP_SIGNAL, fd, all_threads=True)


def _answer(fd: int) -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [DUMP_SIGNAL])
    while True:
        signal.sigwait([SIGNAL])
        write_to(fd)


def serve() -> dict[str, int]:
    """Returns the members of stoker_interpreter that say how to ask for the stacks."""
    fd = memfd_create("stoker-stacks")
    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
    register(fd)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    thread = threading.Thread(target=_answer, args=[fd], name="stoker-stacks", daemon=True)
    thread.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return {"stacks_signal": SIGNAL, "stacks_thread": thread.native_id or 0, "stacks_fd": fd}
