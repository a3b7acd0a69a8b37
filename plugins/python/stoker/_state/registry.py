"""This saves and restores the objects that stoker.register_state has been given."""

import collections
import copy
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stoker import _arrays
from stoker._errors import BadInput
from stoker._state import encoding, shards

_METHODS = [("state_dict", "load_state_dict"), ("get_state", "set_state"), ("getstate", "setstate")]


class Access(NamedTuple):
    get: Callable[[], Any]
    put: Callable[[Any], object]


def _within(present: Any, stored: Any) -> Any:
    """An inner container keeps its class, such as defaultdict, which a checkpoint doesn't hold."""
    if not any(isinstance(present, kind) and isinstance(stored, kind) for kind in (dict, list)):
        return stored
    # Two places may begin with the same container.
    restored = copy.copy(present)
    _refill(restored, stored)
    return restored


def _update(container: dict[Any, Any], content: dict[Any, Any], before: dict[Any, Any]) -> None:
    make = getattr(container, "default_factory", None) or (lambda: None)
    # A Counter's own `update` adds.
    for key, value in content.items():
        container[key] = _within(before[key] if key in before else make(), value)


def _refill(container: Any, content: Any) -> None:
    before = container.copy()
    container.clear()
    if isinstance(container, dict):
        _update(container, content, before)
    elif isinstance(container, list):
        container.extend(map(_within, before, content))
        container.extend(content[len(before) :])
    else:
        (container.update if isinstance(container, set) else container.extend)(content)


def _overwrite(tensor: Any, content: Any) -> None:
    if tensor.shape == content.shape:
        tensor.detach().copy_(content)
    else:
        tensor.data = content.to(tensor.device)


def lay_out_like_parameters(optimizer: Any) -> None:
    """A checkpoint's tensors are contiguous, but a fused kernel assumes its parameter's strides."""
    for parameter, state in getattr(optimizer, "state", {}).items():
        if _arrays.is_tensor(parameter) and not parameter.is_contiguous():
            for key, value in state.items():
                if _arrays.is_tensor(value) and value.shape == parameter.shape:
                    laid_out = value.new_empty_strided(value.shape, parameter.stride())
                    state[key] = laid_out.copy_(value)


def _load_optimizer(optimizer: Any, state: Any) -> None:
    optimizer.load_state_dict(state)
    lay_out_like_parameters(optimizer)


def access_to(name: str, thing: Any) -> Access:
    get, put = _plain_access_to(name, thing)
    return Access(get, lambda state: put(shards.resolved(state)))


def _plain_access_to(name: str, thing: Any) -> Access:
    if hasattr(thing, "param_groups") and hasattr(thing, "load_state_dict"):
        shards.note_meshes(each for group in thing.param_groups for each in group["params"])
        return Access(thing.state_dict, lambda state: _load_optimizer(thing, state))
    for getter, setter in _METHODS:
        if hasattr(thing, getter) and hasattr(thing, setter):
            return Access(getattr(thing, getter), getattr(thing, setter))
    if isinstance(thing, np.random.Generator):
        bits = thing.bit_generator
        return Access(lambda: bits.state, lambda state: setattr(bits, "state", state))
    if isinstance(thing, np.ndarray):
        return Access(lambda: thing, lambda state: np.copyto(thing, state))
    if _arrays.is_tensor(thing):
        return Access(lambda: thing, lambda state: _overwrite(thing, state))
    if isinstance(thing, (dict, list, set, collections.deque)):
        return Access(lambda: thing, lambda state: _refill(thing, state))
    if hasattr(thing, "__dict__") and not (inspect.isclass(thing) or inspect.isroutine(thing)):
        return Access(lambda: vars(thing), lambda state: _update(vars(thing), state, vars(thing)))
    raise BadInput(
        f"the state '{name}' is a {type(thing).__name__}, which can't be changed in place; keep "
        "it in a dict, and register that"
    )


class Registry:
    def __init__(self) -> None:
        self._things: dict[str, tuple[Any, Access]] = {}
        # The checkpoint has these, and a later step may still register them.
        self._unclaimed: dict[str, Any] = {}
        self.refusal = ""

    def add(self, name: str, thing: Any) -> None:
        if self.refusal:
            raise BadInput(self.refusal)
        if name in self._things and self._things[name][0] is not thing:
            raise BadInput(f"the state '{name}' is registered already; choose another name")
        access = access_to(name, thing)
        encoding.check(access.get(), f"the state '{name}'")
        self._things[name] = thing, access
        if name in self._unclaimed:
            access.put(self._unclaimed.pop(name))

    def remove(self, names: list[str]) -> None:
        self._things = {name: each for name, each in self._things.items() if name not in names}

    def things(self) -> list[Any]:
        return [thing for thing, _ in self._things.values()]

    def state(self) -> dict[str, Any]:
        present = {name: access.get() for name, (_, access) in self._things.items()}
        return dict(sorted((self._unclaimed | present).items()))

    def restore(self, stored: dict[str, Any]) -> None:
        self._unclaimed = {}
        for name, state in stored.items():
            if name in self._things:
                self._things[name][1].put(state)
            else:
                self._unclaimed[name] = state
