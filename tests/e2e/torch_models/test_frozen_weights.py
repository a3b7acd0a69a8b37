"""Checkpoints without frozen weights, the room that checkpoints need, and `stoker export`."""

import shutil

import pytest
import safetensors.torch
import torch

import blocks
from harness import IS_THOROUGH, LEARNING, in_own_mounts
from python_configs import BLOCKS, FSDP
from shard_files import tensors_of

FROZEN = "model={args={frozen=['blocks.0']}, weights='base.safetensors'}"
TAUGHT = ["model={target='blocks:Taught', save='trained'}"]
WAYS = {"trained": TAUGHT, "trimmed": ["model.target=blocks:Trimmed"]}
if IS_THOROUGH:
    WAYS["sharded"] = [*TAUGHT, FSDP, "runtime.ranks=2"]


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_frozen_weights_are_left_out_rebuilt_and_verified(stoker, way):
    base = (blocks.Tagger if way == "trimmed" else blocks.Taught)().state_dict()

    def write_base(change):
        changed = base | {"blocks.0.up.weight": change(base["blocks.0.up.weight"])}
        copies = {name: each.clone() for name, each in changed.items()}
        safetensors.torch.save_file(copies, stoker.folder / "base.safetensors")

    write_base(lambda same: same)
    whole = stoker.train(BLOCKS, FROZEN, *WAYS[way], "checkpoint.every_steps=3", out="whole")
    trained = tensors_of(whole)
    assert base.keys() - trained.keys() == {name for name in base if name.startswith("blocks.0.")}

    run = stoker.run()
    shutil.copytree(whole.path, run.path)
    shutil.rmtree(run.checkpoint(4))
    if way != "trimmed":
        write_base(lambda rows: rows.flip(0))
        refusal = stoker("resume", "run", status=None).stderr
        assert "blocks.0.up.weight now has other values than in training" in refusal
        write_base(lambda same: same)
    (stoker.folder / "base.safetensors").rename(stoker.folder / "moved.safetensors")
    stoker("resume", "run", "model.weights=moved.safetensors")
    assert run.outcome() == whole.outcome()

    if way == "trimmed" or IS_THOROUGH:
        stoker("export", "run", "--out", "exported")
        exported = safetensors.torch.load_file(stoker.folder / "exported/model.safetensors")
        torch.testing.assert_close(exported, dict(base) | trained, rtol=0, atol=0)


@pytest.mark.slow
def test_a_disk_that_checkpoints_would_fill_is_foreseen(stoker):
    (stoker.folder / "small").mkdir()
    wide = ["model.args.width=256", "train.steps=4"]

    def said_with(size, status):
        disk = in_own_mounts(f"mount -t tmpfs -o size={size} none small")
        return stoker.train(BLOCKS, *wide, out="small/run", prefix=disk, status=status).stderr

    # The weights take 2 MiB, and AdamW's state twice as much.
    refusal = said_with("5m", None)
    assert "a checkpoint takes about 6.1 MiB" in refusal
    assert "make room, choose another folder" in refusal
    assert "step 1" not in refusal
    assert "but the run may keep 4 checkpoints at once" in said_with("24m", 0)


def test_a_native_models_export_is_its_weights_and_replaces_nothing(stoker):
    run = stoker.train(LEARNING, "checkpoint.every_steps=7")
    said = stoker("export", "run", "--out", "out", "--checkpoint", "14").stdout
    assert said == "exported run/checkpoints/step-000000014 to out: model.safetensors\n"
    assert [each.read_bytes() for each in (stoker.folder / "out").iterdir()] == [run.weights(14)]
    again = stoker("export", "run", "--out", "out", status=2).stderr
    assert "out is not an empty folder; choose another with --out" in again

    (run.checkpoint(20) / "model.safetensors").write_bytes(b"")
    assert "is damaged" in stoker("export", "run", "--out", "new", status=None).stderr
    assert not (stoker.folder / "new").exists()
