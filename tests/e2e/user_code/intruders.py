"""Code that takes signals, forks, and holds locks, as tracking libraries do."""

import os
import signal
import sys
import threading
from pathlib import Path

from lapses import note, wait_for_ever
from points import Points

REQUESTS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)


def saved():
    return len(list(Path("run/checkpoints").glob("step-*")))


def take_signals(how):
    def handle(number, _frame):
        note(f"{number} after {saved()}")
        if how == "exit":
            sys.exit(3)
        if how == "die":
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

    for number in REQUESTS:
        signal.signal(number, signal.SIG_IGN if how == "ignore" else handle)
    if how == "block":
        signal.pthread_sigmask(signal.SIG_BLOCK, REQUESTS)


class SignalTaker:
    def __init__(self, how):
        take_signals(how)


class Locked(Points):
    """Its lock is nearly always held, and a fork would never return."""

    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()
        os.register_at_fork(before=wait_for_ever)
        threading.Thread(target=self.hog, daemon=True).start()

    def hog(self):
        while True:
            with self.lock:
                threading.Event().wait(0.01)


class Forker:
    def __init__(self, child):
        self.child = child

    def after_epoch(self, _clock):
        if (pid := os.fork()) == 0:
            if self.child == "raise":
                os.kill(os.getpid(), signal.SIGTERM)
            if self.child == "exit":
                sys.exit(7)
            return
        note(f"child ended with {os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}")


def clearml_task_class():
    from clearml import Task
    from clearml.utilities.check_updates import CheckPackageUpdates

    # No setting keeps it from asking its makers for a newer version.
    CheckPackageUpdates._package_version_checked = True

    # It would start the generators over, in the middle of a step.
    Task.set_random_seed(None)
    return Task


def start_clearml():
    Task = clearml_task_class()
    Task.set_offline(True)
    return Task.current_task() or Task.init("project", "task", reuse_last_task_id=False)
