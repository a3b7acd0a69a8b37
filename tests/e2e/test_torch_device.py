"""The model `torch` on a device. It imports no package, so that scripts/gpu-check can take it."""

import re

from devices import on
from python_configs import TORCH, hook


@on("simulated-1", "gpu-1", "gpu-2")
def test_it_trains_and_recovers_on_a_device(stoker, crew, torch_outcome):
    crashing = hook("lapse", "watchers:Lapse", "{lapse='crash', step=7}")
    run = stoker.train(TORCH, crashing, "checkpoint.every_steps=4")
    assert re.search(r'lapses.py", line \d+,? in crash', run.reports()[0])
    assert run.series("valid/accuracy")[20] > 0.6
    assert run.outcome() == (stoker.undisturbed(TORCH) if crew.kind == "gpu" else torch_outcome)
