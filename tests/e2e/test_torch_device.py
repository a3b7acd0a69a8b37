"""The model `torch` on a device. scripts/gpu-check takes these along."""

import re

import pytest

from devices import on
from python_configs import TORCH, hook


@on("simulated-1", "gpu-1", "gpu-2")
def test_it_trains_and_recovers_on_a_device(stoker, crew, torch_outcome):
    crashing = hook("lapse", "watchers:Lapse", "{lapse='crash', step=7}")
    run = stoker.train(TORCH, crashing, "checkpoint.every_steps=4")
    assert re.search(r'lapses.py", line \d+,? in crash', run.reports()[0])
    assert run.outcome() == (stoker.undisturbed(TORCH) if crew.kind == "gpu" else torch_outcome)


@on("simulated-2", "gpu-1", "gpu-2")
def test_its_losses_are_those_of_the_cpu(stoker, crew):
    words = ["model={args={dropout=0}, sync_batchnorm=true}", "train.epochs=1"]
    there = stoker.train(TORCH, *words).series("train/loss")
    stoker.overrides = ["runtime.device=cpu"]
    here = stoker.train(TORCH, *words, "data.workers=0", out="cpu").series("train/loss")
    assert there == pytest.approx(here, rel=1e-3)


ON_THE_DEVICE = """
import points, stoker, torch
class Data(points.Points):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        assert stoker.device() == torch.device("cuda", stoker.rank())
        return torch.from_numpy(x).to(stoker.device()) + torch.randn(6, device="cuda") / 9, y
"""


@on("gpu-1", "gpu-2")
def test_a_dataset_may_compute_on_its_ranks_gpu(stoker, crew):
    stoker.write("mine.py", ON_THE_DEVICE)
    words = ["data.train.target=mine.py:Data", "runtime.deterministic=true", "model.ema_decay=0.9"]
    crashing = hook("lapse", "watchers:Lapse", "{lapse='crash', step=7}")
    run = stoker.train(TORCH, *words, crashing, "checkpoint.every_steps=4")
    assert run.outcome() == stoker.undisturbed(TORCH, *words, "data.workers=2")
