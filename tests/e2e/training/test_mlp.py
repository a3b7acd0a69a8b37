"""Holds whole runs of `mlp` against the same arithmetic in NumPy, in double precision."""

import math

import numpy as np
import pytest
from safetensors.numpy import load

from idx_files import CONFIG, idx_bytes, images, labels

STEPS, ROWS = 9, 10


def loss_and_gradient(weights, x, y):
    count = len(weights) // 2
    layers = [(weights[f"layers.{n}.weight"], weights[f"layers.{n}.bias"]) for n in range(count)]
    inputs = []
    for weight, bias in layers:
        inputs.append(np.maximum(x, 0) if inputs else x)
        x = inputs[-1] @ weight.T + bias
    if y.ndim == 1:
        odds = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        loss = -np.log(odds[np.arange(len(y)), y]).mean()
        delta = (odds - np.eye(x.shape[1])[y]) / len(y)
    else:
        loss, delta = ((x - y) ** 2).mean(), 2 * (x - y) / y.size
    gradient = {}
    for n in reversed(range(count)):
        gradient[f"layers.{n}.weight"] = delta.T @ inputs[n]
        gradient[f"layers.{n}.bias"] = delta.sum(0)
        delta = (delta @ layers[n][0]) * (inputs[n] > 0)
    return loss, gradient


def rate_at(step, options):
    warmup, peak, floor = options.get("warmup_steps", 0), options["lr"], options.get("min_lr", 0)
    if step <= warmup:
        return peak * step / warmup
    if options.get("schedule") != "cosine":
        return peak
    done = (step - 1 - warmup) / (STEPS - warmup)
    return floor + (peak - floor) * (1 + math.cos(math.pi * done)) / 2


def reference_run(weights, x, y, options):
    mean, variance, losses = dict.fromkeys(weights, 0), dict.fromkeys(weights, 0), []
    for step in range(1, STEPS + 1):
        rows = slice((step - 1) * ROWS % len(x), (step - 1) * ROWS % len(x) + ROWS)
        loss, gradient = loss_and_gradient(weights, x[rows], y[rows])
        losses.append(loss)
        norm = math.sqrt(sum((each**2).sum() for each in gradient.values()))
        rate, decay = rate_at(step, options), options["weight_decay"]
        for name in weights:
            slope = gradient[name] * min(1, options.get("clip_norm", math.inf) / norm)
            if options["optimizer"] == "sgd":
                mean[name] = 0.9 * mean[name] + slope + decay * weights[name]
                weights[name] -= rate * mean[name]
            else:
                mean[name] = 0.9 * mean[name] + 0.1 * slope
                variance[name] = 0.999 * variance[name] + 0.001 * slope**2
                spread = np.sqrt(variance[name] / (1 - 0.999**step)) + options["eps"]
                weights[name] *= 1 - rate * decay
                weights[name] -= rate * mean[name] / (1 - 0.9**step) / spread
    return losses


@pytest.mark.parametrize("regression", [False, True], ids=["cross-entropy", "mse"])
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "sgd", "lr": 0.05, "weight_decay": 0.1},
        {"optimizer": "sgd", "lr": 0.5, "weight_decay": 0, "clip_norm": 0.05, "warmup_steps": 4},
        {"optimizer": "adamw", "lr": 0.01, "weight_decay": 0.5, "eps": 1e-4},
        {
            "optimizer": "adamw",
            "lr": 0.002,
            "weight_decay": 0,
            "eps": 1e-3,
            "warmup_steps": 2,
            "schedule": "cosine",
            "min_lr": 0.0005,
            "hidden": [600, 600],
        },
    ],
    ids=["sgd", "clipped", "adamw", "cosine on three threads"],
)
def test_training_matches_the_reference(stoker, options, regression):
    y = np.random.default_rng(1).normal(size=(30, 2)).astype("f4") if regression else labels()
    stoker.write("images", idx_bytes(images()))
    stoker.write("labels", idx_bytes(y, "f4" if regression else "u1"))
    overrides = ["runtime.threads=3", "model.hidden=[7, 5]"]
    overrides += [f"model.{key}={value}" for key, value in options.items()]
    untrained = stoker.train(CONFIG, *overrides, "model.lr=0", "model.min_lr=0", out="untrained")
    run = stoker.train(CONFIG, *overrides, f"train.steps={STEPS}")

    weights = {name: each.astype("f8") for name, each in load(untrained.weights()).items()}
    losses = reference_run(weights, images().reshape(30, -1) / 255, y, options)
    assert list(run.series("train/loss").values()) == pytest.approx(losses, rel=1e-4)
    rates = [rate_at(step, options) for step in range(1, STEPS + 1)]
    assert list(run.series("train/lr").values()) == pytest.approx(rates)
    for name, trained in load(run.weights()).items():
        np.testing.assert_allclose(trained, weights[name], atol=2e-5)


def test_dropout_applies_in_training_only(stoker):
    stoker.write("images", idx_bytes(images(ROWS)))
    stoker.write("labels", idx_bytes(labels(ROWS)))
    same_set = "data.valid={plugin='idx', images='images', labels='labels'}"
    plain = stoker.train(CONFIG, same_set, "model.lr=0", out="plain")
    dropping = stoker.train(CONFIG, same_set, "model.lr=0", "model.dropout=0.5")
    assert dropping.series("valid/loss") == plain.series("valid/loss") == plain.series("train/loss")
    assert len({*dropping.series("train/loss").values(), plain.series("train/loss")[1]}) == 3
