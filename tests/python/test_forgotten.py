"""A loop's optimizers, schedulers, scalers and parameters must lie within what it registers."""

import gc
import weakref
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

from stoker._errors import BadInput
from stoker._script.resume.forgotten import Watcher, missing
from stoker._script.resume.registered import Registered


@pytest.fixture
def things():
    # Objects that other tests have left must not be found.
    gc.freeze()
    net, head = nn.Linear(1, 1), nn.Linear(1, 1)
    optimizer = torch.optim.SGD([*net.parameters(), *head.parameters()])
    stages = [lr_scheduler.ConstantLR(optimizer), lr_scheduler.StepLR(optimizer, 2)]
    schedule = lr_scheduler.SequentialLR(optimizer, stages, [3])
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(torch.ones(1))
    yield {"net": net, "head": head, "optimizer": optimizer, "schedule": schedule, "scaler": scaler}
    gc.unfreeze()


@pytest.mark.parametrize(
    ("left_out", "named"),
    [
        ("head", ["some of the parameters that its SGD trains"]),
        ("optimizer", ["its SGD"]),
        ("schedule", ["its ConstantLR", "its SequentialLR", "its StepLR"]),
        ("scaler", ["its GradScaler"]),
    ],
)
def test_what_is_left_out_is_named(things, left_out, named):
    registered = [each for name, each in things.items() if name != left_out]
    assert missing(things["optimizer"], registered) == named
    # A module's state_dict has none of its plain attributes.
    things["net"].attribute = [things[left_out]]
    assert missing(things["optimizer"], registered) == named


def test_a_holder_registers_its_parts_and_what_is_unused_needs_nothing(things):
    class Holder:
        __slots__ = ("parts",)

    _unused = torch.amp.GradScaler("cpu"), torch.optim.Adam(things["net"].parameters())
    holder = Holder()
    holder.parts = SimpleNamespace(things=[things], dead=weakref.proxy(nn.Tanh()))
    assert missing(things["optimizer"], [holder]) == []


def test_only_an_optimizer_that_steps_on_both_sides_of_a_point_is_checked(things):
    registered = Registered(None)
    registered.add("scaler", things["scaler"])
    watcher = Watcher(registered)
    for _ in range(3):
        watcher.points += 1
        optimizer = torch.optim.Adam(nn.Linear(1, 1).parameters())
        watcher.after_update(optimizer)
        watcher.after_update(optimizer)
    watcher.points += 1
    with pytest.raises(BadInput, match="parameters that its Adam trains"):
        watcher.after_update(optimizer)
