"""Hooks that fail after healthy training, until the file `mended` is there."""

import os
import signal
from pathlib import Path

import lapses
import stoker

STEPS_MADE = set()


def fail(lapse, step, rank=0):
    if (stoker.clock().step, stoker.rank()) == (step, rank) and not Path("mended").exists():
        lapses.strike(lapse, once=False)


class Failing:
    """It logs how often it has been called, so a call that is lost or repeated shows."""

    def __init__(self, method, lapse, step, rank=0):
        self.method, self.failure = method, (lapse, step, rank)
        self.calls = stoker.register_state("calls", [])

    def call(self, method):
        self.calls.append(method)
        if method == self.method:
            fail(*self.failure)
        stoker.log(method, self.calls.count(method))

    def after_batch(self, batch):
        self.call(f"after_{batch.set}_batch")

    def after_evaluation(self, _evaluation):
        self.call("after_evaluation")

    def after_epoch(self, _clock):
        self.call("after_epoch")


class ShortLived:
    """Its process is killed after so many steps of its own, in every attempt."""

    def __init__(self, steps):
        self.steps = steps

    def after_batch(self, batch):
        STEPS_MADE.update([batch.step])
        if len(STEPS_MADE) == self.steps:
            os.kill(os.getpid(), signal.SIGKILL)


class MakesFolders(Failing):
    """It fails when it is called a second time for an epoch."""

    def after_epoch(self, clock):
        os.mkdir(f"epoch-{clock.epoch}")
        super().after_epoch(clock)


class CannotBeSaved:
    has_trained = False

    def after_epoch(self, _clock):
        self.has_trained = True

    def state_dict(self):
        if self.has_trained and not Path("mended").exists():
            lapses.raise_an_error()
        return {}

    def load_state_dict(self, state):
        pass
