"""From a batch to its loss and metrics."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from stoker import _abi
from stoker._model.recipe import Recipe
from stoker._model.results import Result, result_of
from stoker._model.supervised import Supervised
from stoker._targets import signature_of

_Step = Callable[[Any, int, _abi.Batch, bool], Result]
_AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def _own_step(method: Any, compiled: Callable[[Any], Any]) -> _Step:
    signature = signature_of(method)
    takes_index = signature is not None and "batch_idx" in signature.parameters
    method = compiled(method)

    def step(data: Any, rows: int, batch: _abi.Batch, trains: bool) -> Result:
        if not takes_index:
            return result_of(method(data), rows, trains)
        index = batch.positions[0] // batch.set[0].batch_size if batch.rows else 0
        return result_of(method(data, batch_idx=index), rows, trains)

    return step


class Objective:
    def __init__(self, net: Any, loss: Any, recipe: Recipe, device: Any) -> None:
        def compiled(function: Any) -> Any:
            return function if recipe.compile is None else torch.compile(function, **recipe.compile)

        self._training: _Step
        if loss is None:
            self._training = _own_step(net.training_step, compiled)
        else:
            supervised = Supervised(compiled(net), loss)
            self._training = lambda data, rows, batch, trains: supervised(
                data, rows, batch.global_rows, trains
            )
        self._validation = self._training
        if hasattr(net, "validation_step"):
            self._validation = _own_step(net.validation_step, compiled)
        self._precision: Callable[[], Any] = contextlib.nullcontext
        if dtype := _AUTOCAST.get(recipe.options["precision"]):
            self._precision = functools.partial(torch.autocast, device.type, dtype)

    def train(self, data: Any, rows: int, batch: _abi.Batch) -> Result:
        with self._precision():
            return self._training(data, rows, batch, True)

    def evaluate(self, data: Any, rows: int, batch: _abi.Batch) -> Result:
        with torch.no_grad(), self._precision():
            return self._validation(data, rows, batch, False)
