"""Undoes what an evaluation has done to a module, where training must not depend on it."""

import collections
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

# Anything larger is taken to be data, which evaluations only read.
_MOST_ITEMS = 10_000
_MOST_ELEMENTS = 1 << 24


class Snapshot:
    """It holds the attributes of every layer, with the contents of their containers, arrays and
    tensors. It doesn't look into other objects, such as loggers, which are not ours to rewind."""

    def __init__(self, net: Any, with_parameters: bool) -> None:
        self._with_parameters = with_parameters
        self._seen: set[int] = set()
        self._undoings: list[Callable[[], None]] = []
        self._keep(net)

    def _keep(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, torch.nn.Module):
            self._keep(vars(value))
        elif isinstance(value, (dict, list, set, collections.deque)):
            self._keep_container(value)
        elif type(value) is torch.nn.Parameter:
            if self._with_parameters:
                self._keep_tensor(value)
        elif type(value) is torch.Tensor:
            if value.numel() <= _MOST_ELEMENTS:
                self._keep_tensor(value)
        elif type(value) is np.ndarray and value.flags.writeable and value.size <= _MOST_ELEMENTS:
            before = value.copy()
            self._undoings.append(lambda: np.copyto(value, before))

    def _keep_container(self, container: Any) -> None:
        def items() -> list[Any]:
            return [*container, *container.values()] if is_dict else list(container)

        def undo() -> None:
            now = items()
            if len(now) == len(before) and all(map(operator.is_, now, before)):
                return
            container.clear()
            if is_dict:
                for key, each in zip(before, before[len(before) // 2 :], strict=False):
                    container[key] = each
            else:
                (container.update if isinstance(container, set) else container.extend)(before)

        is_dict = isinstance(container, dict)
        before = items()
        self._undoings.append(undo)
        for each in before if len(container) <= _MOST_ITEMS else ():
            self._keep(each)

    def _keep_tensor(self, tensor: Any) -> None:
        if tensor.layout != torch.strided or tensor.is_meta or tensor.is_inference():
            return
        # Code that swaps weights often assigns to `data`, which replaces the memory.
        memory, before = tensor.data, tensor.detach().to("cpu", copy=True)

        def undo() -> None:
            if not tensor.is_set_to(memory):
                tensor.data = memory
            if not torch.equal(memory.cpu(), before):
                memory.copy_(before)

        self._undoings.append(undo)

    def restore(self) -> None:
        for undo in self._undoings:
            undo()
