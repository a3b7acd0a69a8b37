"""This turns a batch into the outputs of `stoker predict`."""

import ctypes
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from stoker import _abi, _arrays, _host
from stoker._arrays import is_array
from stoker._batches.views import Part
from stoker._errors import BadInput
from stoker._model.evaluation.evaluated_weights import EvaluatedWeights
from stoker._model.methods import own_method, takes_labels
from stoker._model.parallel.rank_group import RankGroup
from stoker._model.training.modes import Modes
from stoker._model.training.step_runner import StepRunner, index_parameter
from stoker._process import process
from stoker._runtime import randomness
from stoker._state import encoding


def _input_in(batch: Any) -> Any:
    if isinstance(batch, (list, tuple)) and len(batch) in (1, 2):
        is_texts = isinstance(batch[0], (str, bytes))
        return batch if is_texts else batch[0]
    return batch["x"] if isinstance(batch, Mapping) and "x" in batch else batch


def _named(given: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """A list holds rows, and a tuple or a dict holds outputs."""
    if hasattr(given, "_asdict"):
        given = given._asdict()
    if isinstance(given, Mapping):
        for key, each in given.items():
            yield from _named(each, f"{name}_{key}" if name else str(key))
    elif isinstance(given, tuple) and not all(isinstance(each, str) for each in given):
        for place, each in enumerate(given):
            yield from _named(each, f"{name or 'output'}_{place}")
    elif given is not None:
        yield name or "output", given


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise BadInput(
            f"predict_step returns a {type(value).__name__}; give tensors, numbers or text"
        )
    return value.tolist()


def _as_rows(name: str, rows: Any) -> Any:
    """Returns an array of numbers, or a list of texts."""
    if isinstance(rows, np.ndarray) and rows.ndim and rows.dtype.kind in "OU":
        rows = rows.tolist()
    if is_array(rows) and rows.ndim:
        return rows.float() if rows.dtype is torch.bfloat16 else rows
    if not isinstance(rows, (list, tuple)):
        what = "a single number" if is_array(rows) else f"a {type(rows).__name__}"
        raise BadInput(
            f"the output '{name}' is {what}; give a tensor or a list with a row for each sample, "
            "from a predict_step(batch)"
        )
    if all(isinstance(each, (int, float)) or getattr(each, "ndim", 1) == 0 for each in rows):
        return np.array([each.item() if hasattr(each, "item") else each for each in rows])
    return [
        each if isinstance(each, str) else json.dumps(each, default=_plain, ensure_ascii=False)
        for each in rows
    ]


def _put(outputs: _abi.Outputs, name: str, rows: Any) -> None:
    if isinstance(rows, list):
        texts = (ctypes.c_char_p * len(rows))(*map(_host.encoded, rows))
        process.call(outputs.put_texts, outputs, _host.encoded(name), len(rows), texts)
    elif encoding.is_storable(rows.dtype) and _arrays.name_of(rows.dtype) in _arrays.DTYPES:
        block = encoding.Block.of(rows)
        tensor = _arrays.describe(block.address, block.dtype, block.shape)
        process.call(outputs.put, outputs, _host.encoded(name), tensor)
    else:
        raise BadInput(f"the output '{name}' is {rows.dtype}; convert it to real numbers or text")


def seed_for(batch: _abi.Batch) -> None:
    """A sample's random numbers must not depend on what was evaluated before it."""
    randomness.seed_all(
        randomness.derive(batch.random_key, batch.positions[0] if batch.rows else 0)
    )


class Predictor:
    def __init__(
        self,
        net: Any,
        loss: Any,
        runner: StepRunner,
        modes: Modes,
        weights: EvaluatedWeights,
        group: RankGroup | None,
    ) -> None:
        self._group = group
        self._net, self._runner, self._modes, self._weights = net, runner, modes, weights
        self._own_step = own_method(net, "predict_step")
        self._index_name = self._own_step and index_parameter(self._own_step)
        self._takes_labels = loss is None and takes_labels(net)
        self._classifies = isinstance(loss, (torch.nn.CrossEntropyLoss, torch.nn.NLLLoss)) or (
            getattr(loss, "func", loss)
            in (torch.nn.functional.cross_entropy, torch.nn.functional.nll_loss)
        )

    def _step(self, data: Any, batch: _abi.Batch) -> Any:
        if self._own_step:
            more = {self._index_name: batch.number} if self._index_name else {}
            return self._own_step(data, **more)
        if self._takes_labels and isinstance(data, Mapping):
            given = self._net(**{key: each for key, each in data.items() if key != "labels"})
            return given["logits"] if isinstance(given, Mapping) and "logits" in given else given
        output = self._net(_input_in(data))
        if self._classifies and getattr(output, "ndim", 0) == 2:
            return {"output": output, "class": output.argmax(1)}
        return output

    def predict(self, parts: list[Part], batch: _abi.Batch, outputs: _abi.Outputs) -> None:
        self._modes.evaluate()
        self._weights.swap_in()
        for count, data in parts:
            seed_for(batch)
            step = functools.partial(self._step, data, batch)
            with torch.no_grad(), self._runner.precision():
                given = self._group.run(step) if self._group else step()
            for name, rows in _named(given) if count else ():
                _put(outputs, name, _as_rows(name, rows))
