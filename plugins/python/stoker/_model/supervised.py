"""The step loss(net(x), y), weighted so that it doesn't matter how a batch is divided."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from stoker._errors import BadInput
from stoker._model.divisors import BY_ELEMENT, BY_LABEL, InGraph, Observed, of_labels
from stoker._model.results import Result, as_part_of_sum, entries_of, result_of


def _pair_in(batch: Any) -> Any:
    if isinstance(batch, (list, tuple)) and len(batch) == 2:
        return batch
    if isinstance(batch, Mapping) and "x" in batch and "y" in batch:
        return batch["x"], batch["y"]
    found = f"has the keys {list(batch)}" if isinstance(batch, Mapping) else "is no pair"
    raise BadInput(
        f"it needs items that are pairs, or have an x and a y, but a batch {found}; for other "
        "batches, give the module a training_step(batch) instead",
        "loss",
    )


def accuracy_of(output: Any, y: Any, ignored: int = -100) -> Result:
    if not (isinstance(output, torch.Tensor) and isinstance(y, torch.Tensor)):
        return {}
    fits = output.ndim > 1 and output.shape[:1] + output.shape[2:] == y.shape
    if y.is_floating_point() or not fits or output.shape[1] < 2:
        return {}
    counted = y != ignored
    right, count = int((output.argmax(1).eq(y) & counted).sum()), int(counted.sum())
    return {"accuracy": (right / max(count, 1), count)}


class Supervised:
    def __init__(self, net: Callable[..., Any], loss: Any) -> None:
        self._net, self._loss = net, loss
        is_partial = isinstance(loss, functools.partial)
        self._kinds = [loss.func] if is_partial else type(loss).__mro__
        self._by_label = any(kind in BY_LABEL for kind in self._kinds)
        self._by_element = any(kind in BY_ELEMENT for kind in self._kinds)
        self._setting = loss.keywords.get if is_partial else functools.partial(getattr, loss)

    def _weight(self, y: Any, rows: int) -> Any:
        if not isinstance(y, torch.Tensor) or self._setting("reduction", "mean") != "mean":
            return rows
        if not self._by_label:
            return y.numel() if self._by_element else rows
        return of_labels(y, self._setting)

    def __call__(self, batch: Any, rows: int, global_rows: int, trains: bool) -> Result:
        x, y = _pair_in(batch)
        output = self._net(x)
        is_standard = self._by_label or self._by_element
        notes = InGraph() if trains else Observed()
        watching = notes if isinstance(notes, Observed) and not is_standard else None
        with watching or contextlib.nullcontext():
            loss = self._loss(output, y)
        is_number = getattr(loss, "ndim", 1) == 0
        if is_number and self._setting("reduction", "mean") == "sum":
            result = {"loss": (as_part_of_sum(loss, rows, global_rows), rows)}
        elif is_number and is_standard:
            result = {"loss": (loss, self._weight(y, rows))}
        else:
            result = result_of(entries_of(loss, trains), rows, global_rows, notes)
        return (
            result
            if trains
            else accuracy_of(output, y, self._setting("ignore_index", -100)) | result
        )
