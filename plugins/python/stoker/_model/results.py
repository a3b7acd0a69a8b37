"""These functions turn what a step returns into a loss and metrics, each with its weight."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from stoker._errors import BadInput

# This is a mean and the number of things that it is over. Either may still be a tensor.
Weighted = tuple[Any, Any]
Result = dict[str, Weighted]


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.shape == () and value.dtype.kind in "iuf"
    return (
        value.numel() == 1 if isinstance(value, torch.Tensor) else isinstance(value, numbers.Real)
    )


def number(value: Any) -> float:
    return float(value.item() if isinstance(value, torch.Tensor) else value)


def _weighted(value: Any, rows: int) -> Weighted | None:
    if isinstance(value, (tuple, list)) and len(value) == 2 and all(map(_is_number, value)):
        return value[0], value[1]
    return (value, rows) if _is_number(value) else None


def entries_of(given: Any, needs_loss: bool) -> Mapping[Any, Any]:
    if isinstance(given, Mapping):
        return given
    if isinstance(given, (tuple, list)) and len(given) == 2:
        if isinstance(given[1], Mapping):
            return {**given[1], "loss": given[0]}
        raise BadInput(
            'a step returns two things; name them, as {"loss": loss, "accuracy": accuracy}, or as '
            '{"loss": (loss, weight)} if the second is what the loss is a mean over'
        )
    return {} if given is None and not needs_loss else {"loss": given}


def metrics_of(entries: Mapping[Any, Any], rows: int) -> Result:
    # Logits and the like, which a step may return for others, are no metrics.
    return {
        str(name): weighted
        for name, value in entries.items()
        if name != "records"
        and (name == "loss" or getattr(value, "ndim", 0) == 0)
        and (weighted := _weighted(value, rows))
    }


def result_of(entries: Mapping[Any, Any], rows: int, trains: bool) -> Result:
    result = metrics_of(entries, rows)
    loss = entries.get("loss")
    has_loss = isinstance(result.get("loss", [None])[0], torch.Tensor)
    if not has_loss if trains else "loss" in entries and "loss" not in result:
        what = f"of shape {list(loss.shape)}" if isinstance(loss, torch.Tensor) else repr(loss)[:60]
        raise BadInput(
            f"a step's loss is {what}; return a tensor with one number, or a dict with that or "
            '(loss, weight) under "loss"'
        )
    return result


class Download:
    """Copies numbers from a GPU. Waiting for them leaves the work queued after them running."""

    def __init__(self, values: list[Any]) -> None:
        self._values, self._arrival = list(values), None
        for at, value in enumerate(values):
            if isinstance(value, torch.Tensor) and value.is_cuda:
                self._values[at] = value.detach().to("cpu", non_blocking=True)
                self._arrival = self._arrival or torch.cuda.Event()
        if self._arrival:
            self._arrival.record()

    def numbers(self) -> list[float]:
        if self._arrival:
            self._arrival.synchronize()
        return list(map(number, self._values))


class ResultDownload(Download):
    def __init__(self, result: Result) -> None:
        super().__init__([value for pair in result.values() for value in pair])
        self._names = list(result)

    def result(self) -> Result:
        numbers = iter(self.numbers())
        return {name: (next(numbers), next(numbers)) for name in self._names}
