"""Ways to go wrong, for datasets, models and hooks."""

import ctypes
import os
import signal
import sys
import threading
from pathlib import Path


def wait_for_ever():
    threading.Event().wait()


def hold_the_gil():
    lock = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(lock)


def spin():
    while True:
        pass


def crash():
    ctypes.string_at(8)


def raise_an_error():
    raise ValueError("a scripted error")


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def leave():
    sys.exit(0)


def strike(name, once):
    # Two loaders may come here at the same moment.
    try:
        Path("struck").touch(exist_ok=not once)
    except FileExistsError:
        return
    globals()[name]()


def note(line, file="calls"):
    with open(file, "a") as calls:
        print(line, file=calls)
