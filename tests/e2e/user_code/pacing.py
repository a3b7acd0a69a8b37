"""This gives faults the time to strike, and lets a test kill a rank while its state is copied."""

import os
import signal
import time

import stoker


def pause():
    time.sleep(0.05 * os.path.exists("slowly"))


def die_if_due():
    try:
        os.remove("die-in-save")
    except FileNotFoundError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


class Pace:
    def __init__(self):
        stoker.register_state("pace", self)

    def after_batch(self, _batch):
        pause()

    def state_dict(self):
        die_if_due()
        return {}

    def load_state_dict(self, _state):
        pass
