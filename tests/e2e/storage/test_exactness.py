"""A restart's losses are compared with those in the journal."""

import json
import os
import signal

import pytest

from harness import LEARNING, wait_until, warnings_in

# Its samples depend on a file, which no checkpoint holds.
FICKLE = """
from pathlib import Path
import numpy as np

class Rows:
    def __len__(self):
        return 80

    def fingerprint(self):
        return "always the same"

    def __getitem__(self, index):
        shift = index >= 20 and Path("shifted").exists()
        return np.float32([index / 80 + shift, 1]), index % 2
"""
FICKLE_CONFIG = """
data.batch_size = 4
data.workers = 0
data.shuffle = false
data.train = { plugin = "python", target = "rows.py:Rows" }
model = { plugin = "mlp", hidden = [4], outputs = 2 }
train.steps = 20
runtime.threads = 1
"""


def findings(run):
    stored = json.loads((run.path / "run.json").read_text())
    keys = ("exact", "redone_steps", "inexact_step")
    status = run.status()
    assert [stored.get(key) for key in keys] == [status.get(key) for key in keys]
    return [status.get(key) for key in keys]


def kill(stoker, run, role):
    os.kill(run.pids(role)[0], signal.SIGKILL)
    if role == "supervisor":
        stoker.finish(stoker.training, None)
    stoker.open("gate-7")


def hold_fickle_run(stoker, *overrides):
    stoker.write("rows.py", FICKLE)
    process, run = stoker.hold_at_step_7(*overrides, config=FICKLE_CONFIG)
    stoker.write("shifted", "")
    return process, run


def test_an_undisturbed_run_is_exact(stoker):
    run = stoker.train(LEARNING)
    assert findings(run) == [True, 0, None]
    assert "exact" not in run.stdout + run.stderr


@pytest.mark.parametrize("overrides", [[], ["train.log_every=50"], ["runtime.ranks=2"]])
def test_equal_losses_are_recorded_as_a_verified_restart(stoker, overrides):
    process, run = stoker.hold_at_step_7(*overrides)
    kill(stoker, run, "rank")
    assert "the restart from step 4 is exact" in stoker.finish(process).stderr
    (check,) = run.events("restart_check")
    assert (check["exact"], check["rewind_step"]) == (True, 4)
    assert check["equal_losses"] == check["step"] - 4 > 0
    assert findings(run) == [True, 3, None]


@pytest.mark.parametrize("log_every", [1, 50])
def test_an_unequal_loss_is_said_and_stays_in_the_result(stoker, log_every):
    process, run = hold_fickle_run(stoker, f"train.log_every={log_every}")
    kill(stoker, run, "rank")
    ended = stoker.finish(process)
    (warning,) = [line for line in warnings_in(ended.stderr) if "not exact" in line]
    assert "the loss at step 6 was" in warning
    assert "register_state" in warning
    assert "step 6 did not repeat its loss" in ended.stdout
    assert findings(run) == [False, 3, 6]
    assert "step 6 did not repeat" in stoker("resume", "run", "train.steps=22").stdout
    assert findings(run) == [False, 3, 6]


def test_the_finding_outlives_a_kill_of_the_supervisor(stoker):
    _, run = hold_fickle_run(stoker, "hooks.spy.gate_steps=[7, 13]")
    kill(stoker, run, "rank")
    stoker.reach("gate-13")
    wait_until(lambda: run.saved_steps()[-1] == 12, "step 12 is saved")
    wait_until(lambda: run.status()["redone_steps"] == 3, "the status shows the restart")
    assert run.status()["exact"] is False
    kill(stoker, run, "supervisor")
    assert run.status()["exact"] is False
    stoker.open("gate-13")
    stoker("resume", "run")
    assert findings(run)[::2] == [False, 6]


def test_a_resume_is_checked_against_the_journal_of_a_killed_run(stoker):
    _, run = stoker.hold_at_step_7()
    wait_until(lambda: 6 in run.series("train/loss"), "the journal has step 6")
    kill(stoker, run, "supervisor")
    assert "the restart from step 4 is exact" in stoker("resume", "run", "train.epochs=4").stderr
    assert findings(run) == [True, 2, None]


@pytest.mark.parametrize(
    ("override", "exact"), [("model.lr=0.5", False), ("train.log_every=2", True)]
)
def test_a_resume_that_changes_the_losses_names_its_own_change(stoker, override, exact):
    _, run = stoker.hold_at_step_7()
    wait_until(lambda: 6 in run.series("train/loss"), "the journal has step 6")
    kill(stoker, run, "supervisor")
    said = stoker("resume", "run", override).stderr
    assert findings(run)[0] == exact
    assert ("what this resume has changed: model.lr" in said) != exact


def test_a_restart_with_nothing_to_compare_says_so(stoker):
    process = stoker.start_training(
        LEARNING, "hooks.spy.gate_steps=[7]", "checkpoint.every_steps=6"
    )
    stoker.reach("gate-7")
    run = stoker.run()
    wait_until(lambda: run.saved_steps() == [6] and run.pids("rank"), "step 6 is saved")
    kill(stoker, run, "rank")
    assert "the restart from step 6 can't be checked" in stoker.finish(process).stderr


def test_a_resumes_change_is_not_blamed_for_a_later_restart(stoker):
    stoker.write("rows.py", FICKLE)
    run = stoker.train(FICKLE_CONFIG, "train.steps=4", "hooks.spy.gate_steps=[7]")
    stoker.training = process = stoker.start("resume", "run", "train.steps=20")
    stoker.reach("gate-7")
    wait_until(lambda: run.pids("rank"), "the status has the rank")
    stoker.write("shifted", "")
    kill(stoker, run, "rank")
    (warning,) = [line for line in warnings_in(stoker.finish(process).stderr) if "exact" in line]
    assert "register_state" in warning
