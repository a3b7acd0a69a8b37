"""Undoes what an evaluation has done to a module, where training must not depend on it."""

import operator
from typing import Any

import numpy as np
import torch

from stoker import _contents, _graph, _objects

# Arrays and tensors beyond this many bytes in all are taken to be data, which is only read.
_MOST_BYTES = 1 << 30


def _members(items: Any) -> list[Any]:
    return [*items, *items.values()] if isinstance(items, dict) else list(items)


def _are_identical(old: Any, new: Any) -> bool:
    return len(old) == len(new) and all(map(operator.is_, _members(old), _members(new)))


class Snapshot:
    def __init__(self, net: Any, with_parameters: bool, left_out: list[Any]) -> None:
        skipped = set(map(id, left_out))
        self._nodes = list(_graph.walk({"net": net}, enters=lambda each: id(each) not in skipped))
        things = [node.thing for node in self._nodes]
        self._generators = [
            (each, _graph.generator_state(each)) for each in things if _graph.is_generator(each)
        ]
        self._arrays: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[Any, Any, Any]] = []
        room = _MOST_BYTES
        for each in sorted(filter(_contents.size_of, things), key=_contents.size_of):
            is_parameter = isinstance(each, torch.nn.Parameter)
            room -= 0 if is_parameter else _contents.size_of(each)
            if not (with_parameters if is_parameter else room >= 0):
                continue
            if isinstance(each, torch.Tensor):
                self._tensors.append((each, each.data, each.detach().to("cpu", copy=True)))
            elif not isinstance(each, np.memmap):
                self._arrays.append((each, each.copy()))

    def restore(self) -> None:
        for node in self._nodes:
            if node.is_entered:
                self._restore_members(node)
        for thing, content in (*self._generators, *self._arrays):
            _contents.overwrite(thing, content)
        for tensor, memory, content in self._tensors:
            # Code that swaps weights often assigns to `data`, which replaces the memory.
            if not tensor.is_set_to(memory):
                tensor.data = memory
            if not torch.equal(memory.cpu(), content):
                _contents.overwrite(memory, content)

    @staticmethod
    def _restore_members(node: _graph.Node) -> None:
        thing, now = node.thing, _graph.attributes_of(node.thing)
        for name in now.keys() - node.attributes.keys():
            _objects.delete_attribute(thing, name)
        for name, value in node.attributes.items():
            if name not in now or now[name] is not value:
                _objects.set_attribute(thing, name, value)
        is_whole = node.items is not None and node.length <= _graph.MOST_ITEMS
        if is_whole and not _are_identical(node.items, _graph.items_of(thing)):
            _objects.set_items(thing, node.items)
