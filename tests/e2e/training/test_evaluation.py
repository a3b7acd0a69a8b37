import pytest

from harness import SCRIPTED

MORE_SETS = """
[data.often]
plugin = "scripted_data"
samples = 100
limit = 11
batch_size = 5
every = "4 steps"
[data.rare]
plugin = "scripted_data"
every = "2 epochs"
[data.final]
plugin = "scripted_data"
every = "end"
"""


def test_each_set_has_its_own_cadence_batch_size_and_limit(stoker):
    run = stoker.train(SCRIPTED + MORE_SETS, "hooks.spy.batches=seen")
    assert run.series("valid/samples") == {3: 7, 6: 7, 9: 7}
    assert run.series("often/samples") == {4: 11, 8: 11, 9: 11}
    assert run.series("rare/samples") == {6: 10, 9: 10}
    assert run.series("final/samples") == {9: 10}
    often = [each for each in stoker.batches("seen") if each["set"] == "often"]
    assert [len(each["rows"]) for each in often] == [5, 5, 1] * 3
    # The mean of 0..10, and not the mean of the batches' means.
    assert run.series("often/mean_index")[4] == 5


def test_training_metrics_are_weighted_means_over_the_window(stoker):
    # The scripted loss is the step's number, and the batches have 4, 4 and 2 samples.
    losses = stoker.train(SCRIPTED, "train.log_every=4").series("train/loss")
    assert losses == {4: (4 + 8 + 6 + 16) / 14, 8: (20 + 12 + 28 + 32) / 14, 9: 9}


@pytest.mark.parametrize(
    ("settings", "last_step"),
    [
        (["patience=2"], 7),
        (["patience=1"], 3),
        (["patience=2", "min_delta=1.5"], 4),
        (["patience=2", "mode=max"], 3),
        (["patience=5"], 9),
    ],
)
def test_early_stopping(stoker, settings, last_step):
    run = stoker.train(
        SCRIPTED + MORE_SETS,
        "data.valid.every=1 step",
        "model.losses=[9, 7, 8, 6, 5, 5, 6, 7, 8]",
        *[f"hooks.early_stopping.{setting}" for setting in settings],
    )
    status = run.status()
    assert (status["state"], status["step"]) == ("completed", last_step)
    assert ("has not improved" in run.stdout) == (last_step < 9)
    assert run.saved_steps() == [last_step]
    assert run.series("final/samples") == {last_step: 10}


def test_an_early_end_holds_until_the_hooks_change(stoker):
    run = stoker.train(SCRIPTED + MORE_SETS, "hooks.spy.finish_epoch=1")
    assert run.series("final/mean_index") == {3: 4.5}
    stoker("resume", "run")
    assert run.status()["step"] == 3
    stoker("resume", "run", "hooks.spy=false")
    assert run.status()["step"] == 9


def test_an_early_end_at_the_last_step_holds_too(stoker):
    run = stoker.train(SCRIPTED, "hooks.spy.finish_epoch=3")
    stoker("resume", "run", "train.epochs=5")
    assert run.status()["step"] == 9


def test_without_an_evaluation_the_result_is_the_training_loss(stoker):
    assert "train/loss 9.0000" in stoker.train(SCRIPTED, "data.valid=false").stdout


def test_a_best_metric_that_the_model_never_reports_fails_without_losing_work(stoker):
    run = stoker.train(SCRIPTED, "checkpoint.best={metric='valid/f1', mode='max'}", status=1)
    assert "valid/mean_index" in run.stderr
    assert run.saved_steps() == [3]
