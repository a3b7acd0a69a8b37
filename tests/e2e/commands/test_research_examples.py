"""Each learns in short form, and on two ranks a kill changes nothing."""

import os
import signal

import pytest
import safetensors.torch
from PIL import Image

from harness import ROOT, wait_until, warnings_in


def killed_and_resumed(stoker, name, *words):
    """It is killed in step 47, all at once, and its checkpoint is that of step 43."""
    words = [ROOT / f"configs/{name}.toml", *words, "runtime.ranks=2", "checkpoint.every_steps=43"]
    stoker("run", *words, "data.workers=0", "--out", "whole")
    stoker.training = stoker.start(
        "run", *words, "data.workers=0", "hooks.spy.gate_steps=[47]", "--out", "run"
    )
    run, whole = stoker.run(), stoker.run("whole")
    stoker.reach("gate-47")
    wait_until(lambda: 43 in run.saved_steps(), "it has saved")
    os.killpg(stoker.training.pid, signal.SIGKILL)
    stoker.finish(stoker.training, None)
    wait_until(lambda: not stoker.survivors(), "all have ended")
    stoker.open("gate-47")
    resumed = stoker("resume", "run", "data.workers=1")

    assert not warnings_in(resumed.stderr)
    assert [each["step"] for each in run.events("rewind")] == [43]
    assert run.outcome() == whole.outcome()
    for file in run.checkpoint(run.saved_steps()[-1]).glob("[eo]*.safetensors"):
        assert file.read_bytes() == (whole.path / file.relative_to(run.path)).read_bytes()
    return run


@pytest.mark.slow
def test_the_recogniser(stoker):
    run = killed_and_resumed(
        stoker,
        "speech_ctc",
        "train.epochs=4",
        "data.train.args.count=300",
        "model.scheduler.args.threshold=0.6",
    )
    first, *_, last = run.series("valid/wer").values()
    assert last < min(0.3, first / 2)
    assert min(run.series("train/lr").values()) < 0.01
    assert run.events("text")[-1]["text"].startswith("said: ")


@pytest.mark.slow
def test_the_denoiser(stoker):
    run = killed_and_resumed(stoker, "denoiser", "train={epochs=3, steps_per_epoch=40}")
    psnr = run.series("valid/psnr")
    assert psnr[40] < psnr[120] > 17.5  # the noisy pictures have 14
    assert run.status()["result"]["best"]["step"] == 120
    assert (run.checkpoint(120) / "ema.safetensors").read_bytes() != run.weights()
    assert Image.open(run.path / run.events("image")[-1]["file"]).size == (8 * 28, 3 * 28)


@pytest.mark.slow
def test_the_language_model(stoker):
    run = killed_and_resumed(
        stoker, "language_model", "train.steps=90", "data.valid.every=40 steps"
    )
    assert run.series("valid/samples") == {40: 200, 80: 200, 90: 200}
    assert run.series("valid/loss")[90] < 2.95  # the characters' frequencies alone give 3.2
    weights = safetensors.torch.load(run.weights())
    assert weights["head.weight"].equal(weights["embedding.weight"])


@pytest.mark.slow
def test_the_gan(stoker):
    run = killed_and_resumed(stoker, "gan", "train={epochs=10, steps_per_epoch=30}")
    first, *_, last = run.series("valid/distance").values()
    assert last < 0.7 * first
