"""This runs a module's training or evaluation step, and gives its loss and metrics."""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch

from stoker import _abi
from stoker._errors import BadInput
from stoker._model.config import ModelConfig
from stoker._model.evaluation.stages import Stage
from stoker._model.lightning.trainer import TrainerState
from stoker._model.loss.terms import TermRecorder, hide_compiled_layers
from stoker._model.loss.weighting import SetLoss
from stoker._model.methods import own_method, positional_count
from stoker._model.results import Result, entries_of, metrics_of, result_of
from stoker._process import process
from stoker._user_code.lightning_types import lightning_base
from stoker._user_code.targets import signature_of

_Entries = Mapping[Any, Any]
_Step = Callable[[Any, int, _abi.Batch, bool, TermRecorder | None], tuple[Result, _Entries]]
_AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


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
    """With model.loss, the step is loss(net(x), y)."""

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
        if trains:
            return result
        return accuracy_of(output, y, self._setting("ignore_index", -100)) | result


def index_parameter(method: Any) -> str | None:
    signature = signature_of(method)
    for each in list(signature.parameters.values())[1:] if signature else ():
        if each.name == "dataloader_idx":
            break
        is_needed = each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
        if is_needed or each.name == "batch_idx":
            return each.name
    return None


def _forward_step(net: Any, batch: Any) -> _Entries:
    """Runs a module whose forward takes the labels and returns the loss."""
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
        trainer: TrainerState,
        compile_options: dict[str, Any] | None,
        is_manual: bool = False,
        stage: Stage | None = None,
        may_skip: bool = False,
    ) -> None:
        # Lightning passes the index by its place, whatever it is called.
        is_lightning = lightning_base(getattr(method, "__self__", None)) is not None
        self._has_index_place = is_lightning and positional_count(method) > 1
        self._index_name = None if self._has_index_place else index_parameter(method)
        signature = signature_of(method)
        self._sets = (
            stage.sets if stage and signature and "dataloader_idx" in signature.parameters else []
        )
        self._trainer, self._is_compiled = trainer, compile_options is not None
        self._method = (
            method if compile_options is None else torch.compile(method, **compile_options)
        )
        self._is_manual, self._stage = is_manual, stage
        self._may_skip, self._has_skipped = may_skip, False

    def _entries(self, data: Any, batch: _abi.Batch, trains: bool) -> _Entries:
        more = {self._index_name: batch.number} if self._index_name else {}
        if self._sets and not trains:
            more["dataloader_idx"] = self._sets.index(batch.set[0].name.decode())
        logged: dict[str, Any] = {}
        self._trainer.logged = logged
        try:
            given = self._method(data, *[batch.number] * self._has_index_place, **more)
        finally:
            self._trainer.logged = None
        if self._stage:
            given = self._stage.adapted(given)
        entries = entries_of(given, trains and not (self._is_manual or self._may_skip))
        self._has_skipped = self._may_skip and given is None
        return {**logged, **entries} if logged else entries

    def __call__(
        self, data: Any, rows: int, batch: _abi.Batch, trains: bool, recorder: TermRecorder | None
    ) -> tuple[Result, _Entries]:
        with recorder if recorder and not self._is_compiled else contextlib.nullcontext():
            entries = self._entries(data, batch, trains)
        if self._is_manual or (trains and self._has_skipped):
            return metrics_of(entries, rows), entries
        result = result_of(entries, rows, trains)
        if recorder:
            recorder.finish(entries.get("loss"))
            if self._is_compiled and trains and torch.is_tensor(entries["loss"]):
                process.warn_once_on_rank_0(
                    "a compiled step hides what its loss is a mean over, so the parts of a batch "
                    "are weighted by their rows; if that is wrong, return "
                    '{"loss": (loss, weight)}'
                )
        return result, entries


class StepRunner:
    def __init__(
        self, net: Any, loss: Any, config: ModelConfig, trainer: TrainerState, is_manual: bool
    ) -> None:
        compile_options = None if is_manual else config.compile
        if is_manual and config.compile is not None:
            # Backward passes and updates would break the step's own graph into pieces.
            for child in net.children():
                child.compile(**config.compile)
        if compile_options is None:
            hide_compiled_layers(net)
        self._training: _Step
        if loss is None:
            method = own_method(net, "training_step") or functools.partial(_forward_step, net)
            may_skip = lightning_base(net) is not None
            self._training = _OwnStep(method, trainer, compile_options, is_manual, None, may_skip)
        else:
            forward = net if config.compile is None else torch.compile(net, **config.compile)
            supervised = Supervised(forward, loss)

            def step(data: Any, rows: int, batch: _abi.Batch, trains: bool, recorder: Any) -> Any:
                result = supervised(data, rows, trains, recorder)
                return result, {"loss": result["loss"][0]} if trains else {}

            self._training = step
        self._evaluating = {
            name: _OwnStep(stage.step, trainer, compile_options, stage=stage)
            if stage.step
            else self._training
            for name, stage in config.stages_of(net).items()
        }
        self._entries: _Entries = {}
        self.set_loss = SetLoss(process.ranks)
        self.precision: Callable[[], Any] = contextlib.nullcontext
        if dtype := _AUTOCAST.get(config.options["precision"]):
            # Autocast's copies of the weights would outlast an update within the step.
            caches = not is_manual
            self.precision = functools.partial(
                torch.autocast, "cuda" if process.gpu else "cpu", dtype, cache_enabled=caches
            )

    def train(
        self, data: Any, rows: int, batch: _abi.Batch, recorder: TermRecorder | None = None
    ) -> Result:
        """The result has no loss if the step has skipped its batch."""
        with self.precision():
            self._entries = {}
            result, self._entries = self._training(data, rows, batch, True, recorder)
        return result

    def evaluate(self, data: Any, rows: int, batch: _abi.Batch) -> Result:
        step = self._evaluating[os.fsdecode(batch.set[0].name)]
        with self.precision():
            recorder = TermRecorder(max(rows, 1), batch.global_rows)
            result, self._entries = step(data, max(rows, 1), batch, False, recorder)
            if recorder.loss and rows:
                part = recorder.loss.measure()
                result["loss"] = part.as_mean()
                self.set_loss.add(part)
        return result

    def take_entries(self) -> _Entries:
        """Returns all that the latest step has returned."""
        entries, self._entries = self._entries, {}
        return entries
