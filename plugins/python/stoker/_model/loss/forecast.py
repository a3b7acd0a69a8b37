"""This forecasts the counts of a loss's terms in the micro-batches that haven't run yet."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from stoker._model.loss.tape import Slot, Tape, found_in, is_in_place, replaced
from stoker._torch_private import tree_leaves

# Steps derive labels and masks with these. None of them draws a random number.
_REPEATABLE = {
    *("__getitem__", "__setitem__", "view", "reshape", "flatten", "squeeze", "unsqueeze", "pad"),
    *("transpose", "permute", "roll", "cat", "contiguous", "clone", "detach", "sum", "any", "all"),
    *("to", "long", "int", "bool", "float", "masked_fill", "masked_fill_", "where", "isnan"),
    *("eq", "ne", "lt", "le", "gt", "ge", "__eq__", "__invert__", "__and__", "__or__", "isfinite"),
    *("add", "sub", "mul", "__rsub__", "count_nonzero"),
}


class CountForecast:
    """Records how the first micro-batch's step derives tensors from its batch alone, and repeats
    that on the other micro-batches."""

    def __init__(self, data: Any) -> None:
        self._tape = Tape()
        leaves = tree_leaves(_unwrapped(data))
        self._inputs = [self._tape.add_input() for _ in leaves]
        self._derived = {
            id(leaf): (leaf, slot)
            for leaf, slot in zip(leaves, self._inputs, strict=True)
            if isinstance(leaf, torch.Tensor)
        }

    def note(self, function: Any, name: str, args: Any, kwargs: Any, result: Any) -> None:
        first = args[0] if args else None
        if id(first[0] if type(first) in (list, tuple) and first else first) not in self._derived:
            return
        changed = first if is_in_place(name) else result
        if not isinstance(changed, torch.Tensor):
            return
        tensors = found_in(args, kwargs, torch.Tensor)
        if name in _REPEATABLE and all(id(each) in self._derived for each in tensors):
            arguments = replaced(
                args, kwargs, torch.Tensor, lambda each: self._derived[id(each)][1]
            )
            self._derived[id(changed)] = changed, self._tape.add(function, *arguments)
        elif is_in_place(name):
            del self._derived[id(changed)]

    def source_of(self, tensor: Any, counter: Callable[[Any], Any]) -> Slot | None:
        """Returns the slot of `counter(tensor)` if the tensor comes from the batch alone."""
        known = self._derived.get(id(tensor))
        return known and self._tape.add(counter, (known[1],), {})

    def count_in(self, data: Any, source: Slot) -> Any:
        """Returns None if the recorded operations don't fit that micro-batch."""
        try:
            leaves = tree_leaves(_unwrapped(data))
            return self._tape.run(source, dict(zip(self._inputs, leaves, strict=True)))
        except (RuntimeError, IndexError, ValueError, TypeError, AttributeError):
            return None


def _unwrapped(data: Any) -> Any:
    """PyTorch doesn't look into subclasses of containers, such as a tokenizer's BatchEncoding."""
    if isinstance(data, Mapping):
        return list(data.values())
    return list(data) if isinstance(data, (list, tuple)) else data
