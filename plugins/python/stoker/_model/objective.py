"""From a batch to its loss and metrics."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from stoker import _abi, _api
from stoker._model.divisors import InGraph, Observed
from stoker._model.recipe import Recipe
from stoker._model.results import Result, entries_of, result_of
from stoker._model.supervised import Supervised
from stoker._targets import signature_of

_Step = Callable[[Any, int, _abi.Batch, bool], Result]
_AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def _index_parameter(method: Any) -> str | None:
    signature = signature_of(method)
    for each in list(signature.parameters.values())[1:] if signature else ():
        is_needed = each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
        if is_needed or each.name == "batch_idx":
            return each.name
    return None


@functools.cache
def _warn_of_compiled_loss() -> None:
    if _api.rank() == 0:
        _api.warn(
            "a compiled step hides what its loss is a mean over, so the parts of a batch are "
            'weighted by their rows; if that is wrong, return {"loss": (loss, weight)}'
        )


class _OwnStep:
    def __init__(self, method: Any, compiling: dict[str, Any] | None) -> None:
        self._index_name = _index_parameter(method)
        self._is_compiled = compiling is not None
        self._method = method if compiling is None else torch.compile(method, **compiling)

    def __call__(self, data: Any, rows: int, batch: _abi.Batch, trains: bool) -> Result:
        more = {}
        if self._index_name:
            index = batch.positions[0] // batch.set[0].batch_size if batch.rows else 0
            more[self._index_name] = index
        notes = InGraph() if trains else Observed()
        watching = notes if isinstance(notes, Observed) and not self._is_compiled else None
        with watching or contextlib.nullcontext():
            entries = entries_of(self._method(data, **more), trains)
        is_divided = trains and rows < batch.global_rows
        if self._is_compiled and is_divided and isinstance(entries.get("loss"), torch.Tensor):
            _warn_of_compiled_loss()
        return result_of(entries, rows, batch.global_rows, notes)


class Objective:
    def __init__(self, net: Any, loss: Any, recipe: Recipe, device: Any) -> None:
        self._training: _Step
        if loss is None:
            self._training = _OwnStep(net.training_step, recipe.compile)
        else:
            forward = net if recipe.compile is None else torch.compile(net, **recipe.compile)
            supervised = Supervised(forward, loss)
            self._training = lambda data, rows, batch, trains: supervised(
                data, rows, batch.global_rows, trains
            )
        self._validation = self._training
        if hasattr(net, "validation_step"):
            self._validation = _OwnStep(net.validation_step, recipe.compile)
        self.evaluates_by_training_step = loss is None and self._validation is self._training
        self._precision: Callable[[], Any] = contextlib.nullcontext
        if dtype := _AUTOCAST.get(recipe.options["precision"]):
            self._precision = functools.partial(torch.autocast, device.type, dtype)

    def train(self, data: Any, rows: int, batch: _abi.Batch) -> Result:
        with self._precision():
            return self._training(data, rows, batch, True)

    def evaluate(self, data: Any, rows: int, batch: _abi.Batch) -> Result:
        with torch.no_grad(), self._precision():
            return self._validation(data, rows, batch, False)
