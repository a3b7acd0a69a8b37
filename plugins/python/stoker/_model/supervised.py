"""The step loss(net(x), y)."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from stoker._errors import BadInput
from stoker._model.results import Result, entries_of, result_of
from stoker._model.terms import TermRecorder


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
        self._setting = loss.keywords.get if is_partial else functools.partial(getattr, loss)

    def __call__(
        self, batch: Any, rows: int, trains: bool, recorder: TermRecorder | None
    ) -> Result:
        x, y = _pair_in(batch)
        output = self._net(x)
        with recorder or contextlib.nullcontext():
            loss = self._loss(output, y)
        is_sum = getattr(loss, "ndim", 1) == 0 and self._setting("reduction", "mean") == "sum"
        if recorder and is_sum:
            recorder.note_sum(loss)
        entries = entries_of(loss, trains)
        result = result_of(entries, rows, trains)
        if recorder:
            recorder.finish(entries.get("loss"))
        return (
            result
            if trains
            else accuracy_of(output, y, self._setting("ignore_index", -100)) | result
        )
