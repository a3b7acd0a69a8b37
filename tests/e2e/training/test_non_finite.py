import shutil

import numpy as np
from safetensors.numpy import load, load_file

from harness import LEARNING, SCRIPTED

POISONED = [
    "model={plugin='mlp', hidden=[4]}",
    "data.shuffle=false",
    "data.train.fault=nan",
    "data.train.fault_at=9",
    "checkpoint={every_steps=1, keep_last=9}",
]


def test_a_nan_loss_fails_the_run_and_names_the_samples(stoker):
    run = stoker.train(SCRIPTED, *POISONED, status=1)
    assert "the loss is NaN at step 3, on the samples 8, 9 of /scripted/inputs" in run.stderr
    assert [(each["step"], each["samples"]) for each in run.events("nonfinite")] == [(3, [8, 9])]
    assert run.saved_steps() == [1, 2]
    assert (run.status()["state"], run.status()["restarts"]) == ("failed", 0)


def test_skipping_leaves_the_weights_as_they_were(stoker):
    run = stoker.train(SCRIPTED, *POISONED, "train.on_nonfinite=skip")
    assert [each["step"] for each in run.events("nonfinite")] == [3, 6, 9]
    assert run.weights(2) == run.weights(3) != run.weights(4)
    assert all(np.isfinite(each).all() for each in load(run.weights()).values())
    assert 3 not in run.series("train/loss")


def test_divergence_fails_even_when_skipping(stoker):
    diverging = ["model.optimizer=sgd", "model.lr=1e30", "train.on_nonfinite=skip"]
    run = stoker.train(LEARNING, *diverging, "train.max_skipped_steps=4", status=1)
    steps = [each["step"] for each in run.events("nonfinite") if each["set"] == "train"]
    assert steps == [2, 3, 4, 5, 6]


def test_diverged_weights_replace_no_good_checkpoint(stoker):
    saving = ["checkpoint={every_steps=1, keep_last=1}", "model.schedule=constant"]
    run = stoker.train(LEARNING, *saving, "train.steps=6")
    diverging = ["model.lr=1e30", "train.on_nonfinite=skip", "train.max_skipped_steps=2"]
    message = stoker("resume", "run", "train.steps=20", *diverging, status=1).stderr
    assert "remove any checkpoint of step 7 or later" in message
    assert run.saved_steps() == [6, 7, 8, 9]
    for step in (7, 8, 9):
        shutil.rmtree(run.checkpoint(step))
    stoker("resume", "run", "model.lr=0.05")
    assert run.weights() == stoker.train(LEARNING, *saving, out="whole").weights()


def test_finite_weights_that_give_only_nan_are_no_success(stoker):
    run = stoker.train(LEARNING, "model.lr=1e30", "train.steps=1", status=1)
    assert "no finite loss on any batch of data.valid" in run.stderr
    stoker("resume", "run", status=1)


def test_nan_weights_behind_a_finite_loss_are_never_saved(stoker):
    spoilt = ["model.fault=nan", "model.fault_at=9", "checkpoint={every_steps=4, keep_last=1}"]
    run = stoker.train(SCRIPTED, *spoilt, status=1)
    assert "the weights 'weight' are NaN or infinite after step 9" in run.stderr
    assert run.saved_steps() == [8]
    assert load_file(run.checkpoint(8) / "model.safetensors") == {"weight": 8}


def test_a_nan_metric_is_a_string_and_never_the_best(stoker):
    poisoned = ["model={plugin='mlp'}", "data.valid.fault=nan", "checkpoint.best.metric=valid/loss"]
    run = stoker.train(SCRIPTED, *poisoned)
    assert set(run.series("valid/loss").values()) == {"NaN"}
    assert "warning: the loss is NaN at step 3, on the samples 0, 1, 2, 3 of" in run.stderr
    assert "3,valid/loss,NaN" in stoker("metrics", "run").stdout
    assert "best" not in run.status()["result"]
