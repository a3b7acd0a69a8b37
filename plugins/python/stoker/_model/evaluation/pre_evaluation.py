"""These classes keep a module's state from before an evaluation."""

import copy
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from stoker._arrays import is_sharded, local_of
from stoker._model.methods import own_method
from stoker._state import encoding, graph, numeric, objects

# Arrays and tensors beyond this many bytes in all are taken to be data, which is only read.
_MOST_BYTES = 1 << 30


def _members(items: Any) -> list[Any]:
    return [*items, *items.values()] if isinstance(items, dict) else list(items)


def _are_identical(old: Any, new: Any) -> bool:
    return len(old) == len(new) and all(map(operator.is_, _members(old), _members(new)))


class Snapshot:
    """Undoes what an evaluation has done to a module, where training must not depend on it."""

    def __init__(self, net: Any, with_parameters: bool, left_out: list[Any]) -> None:
        skipped = set(map(id, left_out))
        self._nodes = list(graph.walk({"net": net}, enters=lambda each: id(each) not in skipped))
        things = [node.thing for node in self._nodes]
        self._generators = [(each, graph.rng_state(each)) for each in things if graph.is_rng(each)]
        self._arrays: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[Any, Any, Any]] = []
        room = _MOST_BYTES
        for each in sorted(filter(numeric.size_of, things), key=numeric.size_of):
            is_parameter = isinstance(each, torch.nn.Parameter)
            room -= 0 if is_parameter else numeric.size_of(each)
            if not (with_parameters if is_parameter else room >= 0):
                continue
            if isinstance(each, torch.Tensor):
                local = local_of(each)
                self._tensors.append((local, local.data, local.detach().to("cpu", copy=True)))
            elif not isinstance(each, np.memmap):
                self._arrays.append((each, each.copy()))

    def restore(self) -> None:
        for node in self._nodes:
            if node.is_entered:
                self._restore_members(node)
        for thing, content in (*self._generators, *self._arrays):
            numeric.overwrite(thing, content)
        for tensor, memory, content in self._tensors:
            # Code that swaps weights often assigns to `data`, which replaces the memory.
            if not tensor.is_set_to(memory):
                tensor.data = memory
            if not torch.equal(memory.cpu(), content):
                numeric.overwrite(memory, content)

    @staticmethod
    def _restore_members(node: graph.Node) -> None:
        thing, now = node.thing, graph.attributes_of(node.thing)
        for name in now.keys() - node.attributes.keys():
            objects.delete_attribute(thing, name)
        for name, value in node.attributes.items():
            if name not in now or now[name] is not value:
                objects.set_attribute(thing, name, value)
        is_whole = node.items is not None and node.length <= graph.MOST_ITEMS
        if is_whole and not _are_identical(node.items, graph.items_of(thing)):
            objects.set_items(thing, node.items)


class PreEvaluationState:
    """A checkpoint saves this state if a resume will start the evaluation over."""

    def __init__(self, net: Any, by_rank: dict[str, Any]) -> None:
        """The objects in `by_rank` have a `state` that an evaluation may change."""
        self._net, self._by_rank = net, by_rank
        # These methods may change the weights. Without them, a copy would be a waste.
        self._may_change_parameters = own_method(net, "test_step") or any(
            own_method(net, f"on_{stage}_{moment}")
            for stage in ("validation", "test")
            for moment in ("start", "epoch_start")
        )
        self.weights: dict[str, Any] | None = None
        self._states: dict[str, bytes] = {}
        self._put_back: Callable[[], None] | None = None

    def keep(self) -> None:
        self.weights = weights = self._net.state_dict(keep_vars=True)
        for name, each in weights.items():
            if not isinstance(each, torch.Tensor):
                weights[name] = copy.deepcopy(each)
            elif not torch.nn.parameter.is_lazy(each) and (
                self._may_change_parameters or not isinstance(each, torch.nn.Parameter)
            ):
                device = each.device if is_sharded(each) else "cpu"
                weights[name] = each.detach().to(device, copy=True)
        self._states = {
            name: encoding.to_bytes(each.state(), "the state")
            for name, each in self._by_rank.items()
        }

    def keep_attributes(self) -> Callable[[], None]:
        """Returns a function that undoes an evaluating training_step's changes to attributes."""
        self._put_back = self._put_back or self._by_rank["attributes"].keep()
        return self._put_back

    def forget(self) -> None:
        self.weights, self._states, self._put_back = None, {}, None

    def states(self) -> dict[str, Any]:
        return {name: encoding.from_bytes(each) for name, each in self._states.items()}
