"""From a batch to its loss and metrics."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from stoker import _abi, _api
from stoker._errors import BadInput
from stoker._model import lent
from stoker._model.divisors import InGraph, Observed
from stoker._model.methods import own_method
from stoker._model.recipe import Recipe
from stoker._model.results import Result, entries_of, metrics_of, result_of
from stoker._model.supervised import Supervised, accuracy_of
from stoker._targets import signature_of

_Entries = Mapping[Any, Any]
_Step = Callable[[Any, int, _abi.Batch, bool], tuple[Result, _Entries]]
_AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def index_parameter(method: Any) -> str | None:
    signature = signature_of(method)
    for each in list(signature.parameters.values())[1:] if signature else ():
        if each.name == "dataloader_idx":
            break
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


def _forward_step(net: Any, batch: Any) -> _Entries:
    """Of a module that is given its labels."""
    if not isinstance(batch, Mapping):
        raise BadInput(
            "the module's forward takes labels, so its batches must be dicts of its arguments; for "
            "others, set model.loss, or give it a training_step(batch)"
        )
    given = net(**batch)
    entries = dict(entries_of(given[0] if isinstance(given, tuple) else given, True))
    if not net.training and getattr(batch.get("labels"), "ndim", 0) == 1:
        entries |= accuracy_of(entries.get("logits"), batch["labels"])
    return entries


class _OwnStep:
    def __init__(
        self,
        method: Any,
        recipe: Recipe,
        compiles: bool,
        is_manual: bool = False,
        lists_records: bool = False,
    ) -> None:
        self._index_name = index_parameter(method)
        signature = signature_of(method)
        self._sets = (
            recipe.evaluated if signature and "dataloader_idx" in signature.parameters else []
        )
        self._is_compiled = compiles
        self._method = torch.compile(method, **(recipe.compile or {})) if compiles else method
        self._is_manual, self._lists_records = is_manual, lists_records

    def _entries(self, data: Any, batch: _abi.Batch, trains: bool) -> _Entries:
        more = {self._index_name: batch.number} if self._index_name else {}
        if self._sets and not trains:
            more["dataloader_idx"] = self._sets.index(batch.set[0].name.decode())
        logged: dict[str, Any] = {}
        lent.logged = logged
        try:
            given = self._method(data, **more)
        finally:
            lent.logged = None
        if self._lists_records and type(given) is list:
            given = {"records": given}
        entries = entries_of(given, trains and not self._is_manual)
        if not logged:
            return entries
        prefix = batch.set[0].name.decode() + "/"
        for name, each in logged.items() if trains else ():
            logged[name] = getattr(each, "_forward_cache", each)  # an accumulator's, of this batch
        return {**{name.removeprefix(prefix): each for name, each in logged.items()}, **entries}

    def __call__(
        self, data: Any, rows: int, batch: _abi.Batch, trains: bool
    ) -> tuple[Result, _Entries]:
        if self._is_manual:
            entries = self._entries(data, batch, trains)
            return metrics_of(entries, rows), entries
        notes = InGraph() if trains else Observed()
        watching = notes if isinstance(notes, Observed) and not self._is_compiled else None
        with watching or contextlib.nullcontext():
            entries = self._entries(data, batch, trains)
        is_divided = trains and rows < batch.global_rows
        if self._is_compiled and is_divided and isinstance(entries.get("loss"), torch.Tensor):
            _warn_of_compiled_loss()
        return result_of(entries, rows, batch.global_rows, notes), entries


class Objective:
    def __init__(self, net: Any, loss: Any, recipe: Recipe, device: Any, is_manual: bool) -> None:
        compiles = recipe.compile is not None and not is_manual
        if is_manual and recipe.compile is not None:
            # Backward passes and updates would break the step's own graph into pieces.
            for child in net.children():
                child.compile(**recipe.compile)
        self._training: _Step
        if loss is None:
            method = own_method(net, "training_step") or functools.partial(_forward_step, net)
            self._training = _OwnStep(method, recipe, compiles, is_manual)
        else:
            forward = net if recipe.compile is None else torch.compile(net, **recipe.compile)
            supervised = Supervised(forward, loss)

            def step(data: Any, rows: int, batch: _abi.Batch, trains: bool) -> Any:
                result = supervised(data, rows, batch.global_rows, trains)
                return result, {"loss": result["loss"][0]} if trains else {}

            self._training = step
        self._validation = self._training
        if method := own_method(net, "validation_step"):
            lists_records = own_method(net, "validation_end") is not None
            self._validation = _OwnStep(method, recipe, compiles, lists_records=lists_records)
        self._entries: _Entries = {}
        self.evaluates_by_training_step = loss is None and self._validation is self._training
        self.precision: Callable[[], Any] = contextlib.nullcontext
        if dtype := _AUTOCAST.get(recipe.options["precision"]):
            # Its copies of the weights would outlast an update within the step.
            caches = not is_manual
            self.precision = functools.partial(
                torch.autocast, device.type, dtype, cache_enabled=caches
            )

    def train(self, data: Any, rows: int, batch: _abi.Batch) -> Result:
        with self.precision():
            self._entries = {}
            result, self._entries = self._training(data, rows, batch, True)
        return result

    def evaluate(self, data: Any, rows: int, batch: _abi.Batch) -> Result:
        with torch.no_grad(), self.precision():
            result, self._entries = self._validation(data, rows, batch, False)
        return result

    def take_entries(self) -> _Entries:
        """All that the latest step has returned."""
        entries, self._entries = self._entries, {}
        return entries
