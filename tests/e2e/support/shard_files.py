"""Reads a checkpoint's tensors as docs/formats.md describes them, with no code of Stoker's."""

import re

import safetensors.torch
import torch


def tensors_of(run, group="model", step=None):
    folder, whole = run.checkpoint(run.saved_steps()[-1] if step is None else step), {}
    for file in folder.glob(f"{group}.*safetensors"):
        for key, shard in safetensors.torch.load_file(file).items():
            name, _, place = key.partition("[")
            axes = [list(map(int, each)) for each in re.findall(r"(\d+):(\d+)/(\d+)", place)]
            if not axes:
                whole[name] = shard
                continue
            empty = torch.full([size for *_, size in axes], torch.nan, dtype=shard.dtype)
            whole.setdefault(name, empty)[tuple(slice(*each[:2]) for each in axes)] = shard
    assert whole, f"{folder} has no group {group}"
    return whole


def assert_close(found, wanted):
    torch.testing.assert_close(dict(found), dict(wanted), rtol=1e-4, atol=1e-5)
