"""Each learns in short form, and on two ranks a kill changes nothing."""

import os
import signal
import tomllib
from pathlib import Path

import pytest
import safetensors.torch
import torch
from PIL import Image

from harness import IS_THOROUGH, ROOT, wait_until, warnings_in


def killed_and_resumed(stoker, name, *words):
    """It is killed in step 47, all at once, and has the checkpoint of step 43 or a snapshot."""
    words = [ROOT / f"configs/{name}.toml", *words, "checkpoint.every_steps=43"]
    words += ["runtime.ranks=2" if IS_THOROUGH or name == "speech_ctc" else "runtime.threads=1"]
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
    (rewind,) = run.events("rewind")
    assert 43 <= rewind["step"] < 47
    assert run.outcome() == whole.outcome()
    for file in run.checkpoint(run.saved_steps()[-1]).glob("[eo]*.safetensors"):
        assert file.read_bytes() == (whole.path / file.relative_to(run.path)).read_bytes()
    return run


def trained(stoker, name, *words):
    """Each kill costs two more starts of PyTorch, so every day only two examples get one."""
    if IS_THOROUGH:
        return killed_and_resumed(stoker, name, *words)
    config = ROOT / f"configs/{name}.toml"
    stoker("run", config, *words, "runtime.ranks=2", "data.workers=0", "--out", "run")
    return stoker.run()


@pytest.mark.slow
def test_the_recogniser(stoker):
    run = trained(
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
    run = trained(stoker, "language_model", "train.steps=90", "data.valid.every=40 steps")
    assert run.series("valid/samples") == {40: 200, 80: 200, 90: 200}
    assert run.series("valid/loss")[90] < 2.95  # the characters' frequencies alone give 3.2
    weights = safetensors.torch.load(run.weights())
    assert weights["head.weight"].equal(weights["embedding.weight"])


@pytest.mark.slow
def test_the_gan(stoker):
    run = killed_and_resumed(stoker, "gan", "train={epochs=10, steps_per_epoch=30}")
    first, *_, last = run.series("valid/distance").values()
    assert last < 0.7 * first


def small_language_model(folder):
    """It has the classes of the examples' model, and random weights."""
    import tokenizers
    import transformers

    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([], vocab_size=256, show_progress=False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=256,
        num_hidden_layers=2,
        tie_word_embeddings=True,
        initializer_range=0.1,
        **sizes,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return str(folder)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["lora", "fsdp"])
def test_a_fine_tuned_model_is_exported_for_from_pretrained(stoker, way):
    import peft
    import transformers

    config = ROOT / f"configs/finetune_{way}.toml"
    name = tomllib.loads(config.read_text())["vars"]["name"]
    if IS_THOROUGH:
        stoker.environment["HF_HOME"] = os.environ.get(
            "HF_HOME", str(Path.home() / ".cache/huggingface")
        )
    else:
        name = small_language_model(stoker.folder / "base")
    text = (ROOT / "docs/training.md").read_text()
    words = [f"vars.name={name}", f"vars.file={stoker.write('my.txt', text)}", "train.steps=10"]
    words += ["data.valid={limit=1, every='5 steps'}", "--out", "run"]
    assert not warnings_in(stoker("run", config, *stoker.recovery, *words).stderr)
    stoker("export", "run", "--out", "exported")
    assert len({each.stat().st_mode for each in (stoker.folder / "exported").iterdir()}) == 1

    kind = peft.AutoPeftModelForCausalLM if way == "lora" else transformers.AutoModelForCausalLM
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    held_out = tokens[:, 9 * 64 : 10 * 64]
    before, after = (
        each.from_pretrained(source, dtype=torch.float32)(
            input_ids=held_out, labels=held_out
        ).loss.item()
        for each, source in [
            (transformers.AutoModelForCausalLM, name),
            (kind, stoker.folder / "exported"),
        ]
    )
    assert after == pytest.approx(stoker.run().series("valid/loss")[10], rel=1e-4)
    assert after < before
    if way == "lora":
        assert all("lora" in each for each in safetensors.torch.load(stoker.run().weights()))
