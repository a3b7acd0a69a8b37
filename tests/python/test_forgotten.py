"""A loop's optimizers, schedulers, scalers and parameters must lie within what it registers."""

import gc
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

from stoker._errors import BadInput
from stoker._script.resume import forgotten


@pytest.fixture
def things():
    # Objects that other tests have left must not be found.
    gc.freeze()
    net, head = nn.Linear(1, 1), nn.Linear(1, 1)
    optimizer = torch.optim.Adam([*net.parameters(), *head.parameters()])
    stages = [lr_scheduler.ConstantLR(optimizer), lr_scheduler.StepLR(optimizer, 2)]
    schedule = lr_scheduler.SequentialLR(optimizer, stages, [3])
    head(net(torch.ones(1))).backward()
    optimizer.step()
    scaler = torch.amp.GradScaler("cpu")
    yield {"net": net, "head": head, "optimizer": optimizer, "schedule": schedule, "scaler": scaler}
    gc.unfreeze()


@pytest.mark.parametrize(
    ("left_out", "named"),
    [
        ("head", "some of the parameters that its Adam trains"),
        ("optimizer", "its Adam"),
        ("schedule", "its ConstantLR and its SequentialLR and its StepLR"),
        ("scaler", "its GradScaler"),
    ],
)
def test_what_is_left_out_is_named(things, left_out, named):
    with pytest.raises(BadInput, match=f"not registered {named}, so"):
        forgotten.refuse([each for name, each in things.items() if name != left_out])


def test_a_holder_registers_its_parts_and_what_has_no_state_needs_nothing(things):
    attack = torch.optim.Adam([noise := torch.ones(1, requires_grad=True)])
    noise.sum().backward()
    attack.step()
    _stateless = torch.optim.SGD(things["net"].parameters()), torch.amp.GradScaler(enabled=False)
    holder = SimpleNamespace(parts=[things])
    forgotten.refuse([holder])
    del things["head"]
    with pytest.raises(BadInput):
        forgotten.refuse([holder])
