"""A failure is told once, and its advice fits what the run has saved."""

import pytest

from harness import LEARNING

HOOK = """
import os, stoker

class Faulty:
    def __init__(self, step, crashes=False):
        self.step, self.crashes = step, crashes

    def after_batch(self, batch):
        if stoker.clock().step == self.step:
            os.abort() if self.crashes else 1 / 0
"""


def fail(stoker, args, *overrides):
    stoker.write("faulty.py", HOOK)
    hook = f"hooks.faulty={{plugin='python', target='faulty.py:Faulty', args={args}}}"
    run = stoker.train(LEARNING, hook, *overrides, status=1)
    return run.stderr + run.stdout


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_traceback_is_printed_once_and_the_summary_names_what_is_saved(stoker, ranks):
    printed = fail(stoker, "{step=4}", f"runtime.ranks={ranks}")
    assert printed.count("Traceback") == 1
    for text in (printed, stoker("status", "run").stdout):
        assert "checkpoint: run/checkpoints/step-000000003\ncontinue:   stoker resume run" in text
    assert "add --resume to continue it" in stoker.train(LEARNING, status=2).stderr


def test_nothing_speaks_of_a_checkpoint_or_a_resume_if_nothing_is_saved(stoker):
    printed = fail(stoker, "{step=1, crashes=true}", "runtime.max_restarts=1")
    printed += stoker("status", "run").stdout
    assert "restarting (1 of at most 1)" in printed
    assert "resume" not in printed
    assert printed.count("checkpoint") == printed.count("the run has no checkpoint")
    assert "add --resume to start it again" in stoker.train(LEARNING, status=2).stderr


def test_a_restart_names_the_checkpoint_of_an_earlier_command(stoker):
    stoker.train(LEARNING, "train.steps=3")
    printed = fail(stoker, "{step=4, crashes=true}", "runtime.max_restarts=1", "--resume")
    assert "restarting from the last checkpoint" in printed
