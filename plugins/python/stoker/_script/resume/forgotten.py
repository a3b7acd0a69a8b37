"""This finds PyTorch's own kinds of state that a loop has not registered. A resume after a stop
repeats no step, so no comparison of losses would show that they are missing."""

import gc
import types
import weakref
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from stoker._errors import BadInput
from stoker._script.resume.registered import Registered

_DEPTH = 8
_WITHOUT_PARTS = (type, types.ModuleType, types.FunctionType, types.FrameType, torch.Tensor)


def _is_a(thing: Any, kinds: Any) -> bool:
    """isinstance would wake lazy objects, and fail on dead weak proxies."""
    return issubclass(type(thing), kinds)


def _parts_of(thing: Any) -> list[Any]:
    """Returns the objects that may be saved along with this one."""
    if _is_a(thing, torch.nn.Module):
        hooks = ("state_dict", "get_extra_state")
        is_plain = all(getattr(type(thing), x) is getattr(torch.nn.Module, x) for x in hooks)
        return [*thing.parameters(), *([] if is_plain else vars(thing).values())]
    # These two refer to what they act on, but save only the others of their kind that they wrap.
    for kind in (Optimizer, LRScheduler):
        if _is_a(thing, kind):
            lists = (part if type(part) is list else [part] for part in vars(thing).values())
            return [each for part in lists for each in part if _is_a(each, kind)]
    return [] if _is_a(thing, _WITHOUT_PARTS) else gc.get_referents(thing)


def _ids_within(things: list[Any]) -> set[int]:
    found: dict[int, Any] = {}
    for _ in range(_DEPTH):
        new = {id(each): each for each in things if id(each) not in found}
        found |= new
        things = [part for each in new.values() for part in _parts_of(each)]
    return set(found)


def _serves(thing: Any, optimizer: Optimizer) -> bool:
    if _is_a(thing, LRScheduler):
        return id(optimizer) in _ids_within([getattr(thing, "optimizer", None)])
    # A scaler has no scale until it is used.
    return _is_a(thing, torch.amp.GradScaler) and getattr(thing, "_scale", None) is not None


def missing(optimizer: Optimizer, registered: list[Any]) -> list[str]:
    """Describes what this optimizer needs for a resume, and the registered objects don't hold."""
    saved = _ids_within(registered)
    kinds = (LRScheduler, torch.amp.GradScaler)
    helpers = [x for x in gc.get_objects() if _is_a(x, kinds) and _serves(x, optimizer)]
    # A scheduler keeps the present learning rate in the optimizer.
    has_state = optimizer.state or any(_is_a(each, LRScheduler) for each in helpers)
    needed = [optimizer, *helpers] if has_state else helpers
    found = {f"its {type(each).__name__}" for each in needed if id(each) not in saved}
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    if any(each.requires_grad and id(each) not in saved for each in parameters):
        found.add(f"some of the parameters that its {type(optimizer).__name__} trains")
    return sorted(found)


class Watcher:
    """Checks each optimizer that steps on both sides of a point at which the loop may be saved. An
    optimizer that lives only between two points, as in an inner loop, loses nothing."""

    def __init__(self, registered: Registered) -> None:
        self._registered = registered
        self.points = 0
        self._first_points: weakref.WeakKeyDictionary[Optimizer, int] = weakref.WeakKeyDictionary()
        self._checked: set[tuple[type, int]] = set()

    def after_update(self, optimizer: Optimizer) -> None:
        if self._first_points.setdefault(optimizer, self.points) == self.points:
            return
        # The search is too slow to repeat for an optimizer that is made anew in each epoch.
        key = type(optimizer), id(next(iter(optimizer.param_groups[0]["params"]), None))
        if key in self._checked:
            return
        self._checked.add(key)
        self._registered.reshard()
        if not missing(optimizer, self._registered.things()):
            return
        gc.collect()
        if found := missing(optimizer, self._registered.things()):
            raise BadInput(
                f"the script has not registered {' and '.join(found)}, so a resume would give "
                "other weights; make each model, optimizer, scheduler and scaler once, and pass it "
                "to stoker.register_state"
            )
