"""How many things PyTorch's own losses take their mean over."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

BY_LABEL = {nn.CrossEntropyLoss, nn.NLLLoss, functional.cross_entropy, functional.nll_loss}
BY_ELEMENT = {
    *(nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss, nn.BCELoss, nn.BCEWithLogitsLoss),
    *(nn.KLDivLoss, nn.PoissonNLLLoss, nn.SoftMarginLoss, nn.HingeEmbeddingLoss),
    *(functional.mse_loss, functional.l1_loss, functional.smooth_l1_loss, functional.huber_loss),
    *(functional.binary_cross_entropy, functional.binary_cross_entropy_with_logits),
    *(functional.kl_div, functional.poisson_nll_loss, functional.soft_margin_loss),
}

_MEAN, _SUM = 1, 2
_ARITHMETIC = tuple(f"{name}Backward" for name in ("Add", "Sub", "Mul", "Div", "Neg", "ToCopy"))


def of_labels(y: Any, setting: Callable[[str, Any], Any]) -> Any:
    if y.is_floating_point():
        return y.numel() // y.shape[min(y.ndim - 1, 1)]
    counted = y != setting("ignore_index", -100)
    class_weights = setting("weight", None)
    return counted.sum() if class_weights is None else class_weights[y[counted].long()].sum()


def _in_node(node: Any) -> Any:
    if hasattr(type(node), "_saved_total_weight"):
        return node._saved_total_weight
    if type(node).__name__.startswith(("Mse", "BinaryCrossEntropy", "SmoothL1", "Huber")):
        return node._saved_target.numel()
    return None


class InGraph:
    """In training, autograd has noted them at no cost."""

    @staticmethod
    def is_sum(loss: Any) -> bool:
        return getattr(loss.grad_fn, "_saved_reduction", None) == _SUM

    @staticmethod
    def divisor_of(loss: Any) -> Any:
        """That of its first term which is such a mean; label smoothing makes terms too."""
        means, seen, waiting = [], set(), [loss.grad_fn]
        while waiting:
            if (node := waiting.pop()) in seen:
                continue
            seen.add(node)
            if type(node).__name__.startswith(_ARITHMETIC):
                waiting += [each for each, _ in node.next_functions]
            elif getattr(node, "_saved_reduction", None) == _MEAN:
                means.append(node)
        return _in_node(min(means, key=lambda node: node._sequence_nr())) if means else None


class Observed(TorchFunctionMode):
    """An evaluation has no graph, so the calls are watched while this is entered."""

    def __init__(self) -> None:
        super().__init__()
        self._means: list[tuple[Any, Any]] = []
        self._sums: list[Any] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if getattr(function, "__module__", None) == functional.__name__ and (
            function in BY_LABEL or function in BY_ELEMENT
        ):
            if (reduction := kwargs.get("reduction")) == "sum":
                self._sums.append(result)
            elif reduction == "mean" and isinstance(y := args[1], torch.Tensor):
                divisor = of_labels(y, kwargs.get) if function in BY_LABEL else y.numel()
                self._means.append((result, divisor))
        return result

    def is_sum(self, loss: Any) -> bool:
        return any(each is loss for each in self._sums)

    def divisor_of(self, loss: Any) -> Any:
        means = [each for each in self._means if each[0] is loss] or self._means
        return means[0][1] if means else None
