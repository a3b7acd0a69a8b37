"""The step loss(net(x), y), weighted so that it doesn't matter how a batch is divided."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from stoker._errors import BadInput
from stoker._model.results import Result, result_of

_BY_LABEL = (nn.CrossEntropyLoss, nn.NLLLoss, functional.cross_entropy, functional.nll_loss)
_BY_ELEMENT = (
    *(nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss, nn.BCELoss, nn.BCEWithLogitsLoss),
    *(nn.KLDivLoss, nn.PoissonNLLLoss, nn.SoftMarginLoss, nn.HingeEmbeddingLoss),
    *(functional.mse_loss, functional.l1_loss, functional.smooth_l1_loss, functional.huber_loss),
    *(functional.binary_cross_entropy, functional.binary_cross_entropy_with_logits),
    *(functional.kl_div, functional.poisson_nll_loss, functional.soft_margin_loss),
)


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


class Supervised:
    def __init__(self, net: Callable[..., Any], loss: Any) -> None:
        self._net, self._loss = net, loss
        is_partial = isinstance(loss, functools.partial)
        self._kinds = [loss.func] if is_partial else type(loss).__mro__
        self._by_label = any(kind in _BY_LABEL for kind in self._kinds)
        self._by_element = any(kind in _BY_ELEMENT for kind in self._kinds)
        self._setting = loss.keywords.get if is_partial else functools.partial(getattr, loss)

    def _weight(self, output: Any, y: Any, rows: int) -> Any:
        if not isinstance(y, torch.Tensor) or self._setting("reduction", "mean") != "mean":
            return rows
        if not self._by_label:
            return y.numel() if self._by_element else rows
        if y.is_floating_point():
            return y.numel() // y.shape[1]
        counted = y != self._setting("ignore_index", -100)
        class_weights = self._setting("weight", None)
        return counted.sum() if class_weights is None else class_weights[y[counted].long()].sum()

    def _accuracy(self, output: Any, y: Any) -> Result:
        if not (isinstance(output, torch.Tensor) and isinstance(y, torch.Tensor)):
            return {}
        fits = output.ndim > 1 and output.shape[:1] + output.shape[2:] == y.shape
        if y.is_floating_point() or not fits or output.shape[1] < 2:
            return {}
        counted = y != self._setting("ignore_index", -100)
        right, count = int((output.argmax(1).eq(y) & counted).sum()), int(counted.sum())
        return {"accuracy": (right / max(count, 1), count)}

    def __call__(self, batch: Any, rows: int, global_rows: int, trains: bool) -> Result:
        x, y = _pair_in(batch)
        output = self._net(x)
        loss = self._loss(output, y)
        if self._setting("reduction", "mean") == "sum" and rows != global_rows:
            # So that the weighted mean of the parts is their sum.
            loss = loss * (global_rows / rows)
        if (self._by_label or self._by_element) and getattr(loss, "ndim", 1) == 0:
            result = {"loss": (loss, self._weight(output, y, rows))}
        else:
            result = result_of(loss, rows, trains)
        return result if trains else self._accuracy(output, y) | result
