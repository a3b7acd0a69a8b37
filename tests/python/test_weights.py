"""Weights keep their names under wrappers, and their average is that of PyTorch."""

import pytest
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from stoker._model.checkpoint.frozen import _ChangeDetector
from stoker._model.checkpoint.keys import Keys
from stoker._model.optim.ema import MovingAverage


def test_only_the_names_that_wrappers_add_are_dropped():
    inner = torch.nn.ModuleDict({"module": torch.nn.Linear(1, 1, bias=False)})
    net = torch.nn.ModuleDict({"a": torch.nn.DataParallel(inner)})
    assert list(Keys(net).renamed(net.state_dict())) == ["a.module.weight"]
    assert Keys(net).plain("_orig_mod.b._orig_mod.weight") == "b.weight"


@pytest.mark.parametrize("warms_up", [False, True])
def test_the_moving_average_is_that_of_pytorch(warms_up):
    def decayed(averages, present, count):
        decay = min(0.4, (1 + int(count)) / (10 + int(count))) if warms_up else 0.4
        get_ema_multi_avg_fn(decay)(averages, present, count)

    net = torch.nn.Linear(3, 2)
    average = MovingAverage(net, {"ema_decay": 0.4, "ema_warmup": warms_up, "ema_evaluates": True})
    expected = AveragedModel(net, multi_avg_fn=decayed)
    for _ in range(9):
        net.reset_parameters()
        average.update()
        expected.update_parameters(net)
    for (_, values), wanted in zip(average.evaluated(), expected.parameters(), strict=True):
        assert values.equal(wanted) and not values.requires_grad


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_a_frozen_weight_whose_values_only_change_places_counts_as_changed(dtype):
    detector, generator = _ChangeDetector(), torch.Generator().manual_seed(0)
    mask = (torch.arange(1000) % 2).to(dtype)
    shuffled = [mask[torch.randperm(1000, generator=generator)] for _ in range(200)]
    sums = detector.sums_of([mask.clone(), mask, *shuffled])
    assert sums[0] == sums[1] and len(set(sums)) == 201
