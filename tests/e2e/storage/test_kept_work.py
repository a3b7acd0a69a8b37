"""Whatever fails after healthy training, that training is saved."""

import os
import signal
import time

import pytest

from harness import LEARNING, SCRIPTED, wait_until
from python_configs import NUMPY, OWN_STEP, hook


def failing(method, lapse, step, rank=0):
    return hook("failing", "late_failures:Failing", f"['{method}', '{lapse}', {step}, {rank}]")


def check_that_mended_code_continues(stoker, run, step, config, *overrides):
    assert run.saved_steps()[-1] == step
    stoker.write("mended", "")
    stoker("resume", "run", "runtime.hang_timeout=10m")
    assert run.events("rewind")[-1]["step"] == step
    assert run.outcome() == stoker.undisturbed(config, *overrides)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "step", "saved", "more"),
    [
        ("after_train_batch", 8, 7, []),
        ("after_valid_batch", 10, 10, []),
        ("after_evaluation", 10, 10, ["runtime.ranks=2"]),
        ("after_evaluation", 20, 20, []),
        ("after_epoch", 10, 10, ["checkpoint.every_steps=4"]),
        ("after_epoch", 10, 10, ["data.valid.every=end", "runtime.device=simulated"]),
    ],
)
def test_an_error_in_a_hook_keeps_the_training_before_it(stoker, method, step, saved, more):
    overrides = [failing(method, "raise_an_error", step, int("runtime.ranks=2" in more)), *more]
    run = stoker.train(NUMPY, *overrides, status=1)
    assert run.stderr.count("Traceback") == 1
    assert "a scripted error" in run.status()["reason"]
    check_that_mended_code_continues(stoker, run, saved, NUMPY, *overrides)


def test_a_callback_that_fails_when_it_is_made_again_does_not_cost_the_training(stoker):
    folders = hook("failing", "late_failures:MakesFolders", "['after_epoch', 'raise_an_error', 15]")
    run = stoker.train(NUMPY, folders, status=1)
    assert "a scripted error" in run.status()["reason"]
    assert run.stderr.count("a call fails that had succeeded before") == 1
    whole = stoker.train(NUMPY, "checkpoint.every_steps=15", out="whole")
    assert run.weights(15) == whole.weights(15)


def test_a_hook_that_cannot_be_saved_does_not_cost_the_training(stoker):
    run = stoker.train(NUMPY, hook("late", "late_failures:CannotBeSaved"), status=1)
    assert "a resume starts the hook anew" in run.stderr
    check_that_mended_code_continues(stoker, run, 20, NUMPY)


@pytest.mark.slow
def test_the_last_epochs_end_is_made_up_for_in_a_run_without_evaluation(stoker):
    config = NUMPY[: NUMPY.index("[data.valid]")] + NUMPY[NUMPY.index("[model]") :]
    overrides = [failing("after_epoch", "raise_an_error", 20), "train.log_every=3"]
    run = stoker.train(config, *overrides, status=1)
    check_that_mended_code_continues(stoker, run, 20, config, *overrides)


@pytest.mark.slow
def test_an_error_on_one_rank_keeps_the_training_while_the_other_is_in_a_collective(stoker):
    overrides = ["model.target=late_failing_nets:FailsBeforeACollective", "runtime.ranks=2"]
    run = stoker.train(OWN_STEP, *overrides, "data.workers=0", status=1)
    assert "a scripted error" in run.status()["reason"]
    assert run.saved_steps() == [10]


@pytest.mark.slow
@pytest.mark.parametrize(("lapse", "restarts"), [("spin", 3), ("wait_for_ever", 0)])
def test_slow_code_is_tried_twice_and_the_training_is_kept(stoker, lapse, restarts):
    slow = failing("after_evaluation", lapse, 10)
    limits = ["runtime.hang_timeout=3s", f"runtime.max_restarts={restarts}"]
    run = stoker.train(NUMPY, slow, *limits, status=1)
    assert len(run.events("start")) == 2
    assert "call stoker.progress() in it, or raise runtime.hang_timeout" in run.status()["reason"]
    check_that_mended_code_continues(stoker, run, 10, NUMPY, slow)


def test_a_crash_after_an_evaluation_costs_its_steps_only_once(stoker):
    run = stoker.train(NUMPY, failing("after_evaluation", "crash", 10), status=1)
    assert [each["step"] for each in run.events("rewind")] == [0, 10, 10, 10]


def test_early_stopping_continues_with_its_metric_mended(stoker):
    early = ["hooks.early_stopping.patience=9", "model.losses=[3, 2, 1]"]
    run = stoker.train(SCRIPTED, *early, "hooks.early_stopping.metric=valid/accuracy", status=1)
    assert run.saved_steps() == [3]
    stoker("resume", "run", "hooks.early_stopping.metric=valid/loss")
    assert run.outcome() == stoker.undisturbed(SCRIPTED, *early)


def test_early_stopping_forgets_the_best_value_of_another_metric(stoker):
    stoker.train(SCRIPTED, "hooks.early_stopping.patience=1", "train.epochs=1", "model.losses=[0]")
    other = ["hooks.early_stopping.metric=valid/mean_index", "hooks.early_stopping.mode=min"]
    stoker("resume", "run", *other, "train.epochs=5")
    assert stoker.run().status()["step"] == 9


@pytest.mark.slow
def test_a_run_whose_rank_is_killed_again_and_again_completes(stoker):
    run = stoker.train(NUMPY, "train.epochs=8", hook("killer", "late_failures:ShortLived", "[8]"))
    assert run.status()["restarts"] > 3
    assert run.outcome() == stoker.undisturbed(NUMPY, "train.epochs=8")


def test_a_resume_after_a_kill_says_that_it_starts_over_and_saves_soon(stoker):
    process = stoker.start_training(LEARNING, "hooks.spy.gate_steps=[8]")
    stoker.reach("gate-8")
    run = stoker.run()
    wait_until(lambda: run.status()["step"] == 8, "the status has the step")
    os.kill(run.pids("supervisor")[0], signal.SIGKILL)
    stoker.finish(process, None)
    stoker.open("gate-8")
    said = stoker("resume", "run").stderr
    assert "the run has no checkpoint, so its training starts from the beginning" in said
    assert run.saved_steps() == [4, 8, 20]


@pytest.mark.parametrize("valid", ["data.valid.every=end", "data.valid=false"])
def test_old_work_is_saved_before_an_evaluation_or_an_epochs_end(stoker, valid):
    held = ["hooks.spy.gate_steps=[4]", "checkpoint.every_time=20s", "train.epochs=1"]
    process = stoker.start_training(LEARNING, *held, valid)
    stoker.reach("gate-4")
    reached = time.monotonic()
    wait_until(lambda: time.monotonic() > reached + 2, "the work is a tenth of every_time old")
    stoker.open("gate-4")
    stoker.finish(process)
    records = [each for each in stoker.run().events("checkpoint") if each["step"] == 5]
    assert len(records) == 2


def test_a_resume_lists_its_changes_and_keeps_what_the_earlier_settings_kept(stoker):
    saving = ["checkpoint.every_steps=1", "model.losses=[5, 5, 1, 5, 5, 4, 5, 5, 3, 5, 5, 2]"]
    run = stoker.train(SCRIPTED, *saving, "checkpoint.best.metric=valid/loss")
    assert run.saved_steps() == [3, 7, 8, 9]
    longer = ["run", "c.toml", *saving, "--out", "run", "--resume"]
    said = stoker(*longer, "train.epochs=5", "runtime.stop_grace=1m").stderr
    assert "train.epochs was 3, and is now 5\n" in said
    assert 'runtime.stop_grace was "2m", and is now "1m"\n' in said
    assert 'checkpoint.best.metric was "valid/loss", and is now unset\n' in said
    assert run.saved_steps() == [3, 13, 14, 15]
    stoker("resume", "run", "train.epochs=6", "checkpoint.keep_last=1")
    assert run.saved_steps() == [3, 13, 14, 15, 18]
    assert "changes the run's settings" not in stoker("resume", "run").stderr


def test_a_keep_file_counts_in_a_live_run_and_outlasts_another_save_of_its_step(stoker):
    process, run = stoker.hold_at_step_7("checkpoint.keep_last=1")
    (run.checkpoint(4) / "keep").touch()
    stoker.open("gate-7")
    stoker.finish(process)
    assert run.saved_steps() == [4, 20]
    (run.checkpoint(20) / "keep").touch()
    stoker("resume", "run", "data.test={plugin='synthetic', features=6, classes=3}")
    (run.checkpoint(20) / "keep").unlink()
    stoker("resume", "run", "train.epochs=5")
    assert run.saved_steps() == [4, 25]


def test_the_best_checkpoint_stays_the_best_with_only_its_weights(stoker):
    run = stoker.train(LEARNING, "checkpoint.best={metric='valid/loss', mode='max'}")
    best = run.saved_steps()[0]
    (run.checkpoint(best) / "optimizer.safetensors").unlink()
    stoker("resume", "run", "train.epochs=5")
    assert run.saved_steps()[0] == best < 20
    (run.checkpoint(best) / "manifest.json").unlink()
    refused = stoker("eval", "run", "--checkpoint", best, status=2)
    assert "manifest.json is missing" in refused.stderr
