"""This finds PyTorch's own kinds of state that a loop has not registered. A resume after a stop
repeats no step, so no comparison of losses would show that they are missing."""

import collections
import gc
import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from stoker._errors import BadInput

_DEPTH = 6


def _parts_of(thing: Any) -> Iterable[Any]:
    if isinstance(thing, dict):
        return thing.values()
    if isinstance(thing, (list, tuple, set, collections.deque)):
        return thing
    if isinstance(thing, torch.nn.Module):
        return [*thing.parameters(), *vars(thing).values()]
    if inspect.ismodule(thing) or inspect.isclass(thing) or torch.is_tensor(thing):
        return ()
    parts = getattr(thing, "__dict__", {}).values()
    # These two refer to what they act on, but save only the others of their kind that they wrap.
    for kind in (Optimizer, LRScheduler):
        if isinstance(thing, kind):
            wrapped = (each for part in parts for each in (part if type(part) is list else [part]))
            return [each for each in wrapped if isinstance(each, kind)]
    return parts


def _ids_within(things: list[Any]) -> set[int]:
    found: dict[int, Any] = {}
    for _ in range(_DEPTH):
        new = {id(each): each for each in things if id(each) not in found}
        found |= new
        things = [part for each in new.values() for part in _parts_of(each)]
    return set(found)


def _missing(thing: Any, saved: set[int]) -> str:
    """Describes what is lost of an optimizer, a scheduler or a scaler, or returns ""."""
    name = f"its {type(thing).__name__}"
    if isinstance(thing, torch.amp.GradScaler):
        return name if thing.is_enabled() and id(thing) not in saved else ""
    optimizer = thing if isinstance(thing, Optimizer) else getattr(thing, "optimizer", None)
    groups = getattr(optimizer, "param_groups", [])
    trained = [id(each) for group in groups for each in group["params"] if each.requires_grad]
    if id(thing) in saved:
        is_lost = thing is optimizer and not saved.issuperset(trained)
        return f"some of the parameters that {name} trains" if is_lost else ""
    has_state = thing is not optimizer or bool(thing.state)
    return name if has_state and not saved.isdisjoint(trained) else ""


def refuse(registered: list[Any]) -> None:
    saved = _ids_within(registered)
    kinds = (Optimizer, LRScheduler, torch.amp.GradScaler)
    # isinstance would wake lazy objects.
    found = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
    if missing := sorted({_missing(each, saved) for each in found} - {""}):
        raise BadInput(
            f"the script has not registered {' and '.join(missing)}, so a resume would give other "
            "weights; pass each model, optimizer, scheduler and scaler to stoker.register_state"
        )
