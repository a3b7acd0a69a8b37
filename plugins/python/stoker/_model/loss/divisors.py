"""These functions find the count that each of PyTorch's own losses takes its mean over."""

from collections.abc import Callable, Mapping
from typing import Any

from torch.nn import functional

from stoker._torch_private import divisor_saved_in

_ARITHMETIC = tuple(
    f"{name}Backward" for name in ("Add", "Sub", "Mul", "Div", "Neg", "ToCopy", "Stack", "Sum")
)
# A regulariser can add a node for each parameter, and a step must not pay for visiting them all.
_MOST_NODES = 64


def _labels_in(target: Any, ignored: int, class_weights: Any) -> Any:
    if target.is_floating_point():
        return target.numel() // target.shape[min(target.ndim - 1, 1)]
    counted = target != ignored
    if class_weights is None:
        return counted.sum()
    return (class_weights[target.long() * counted] * counted).sum()


def reduction_in(kwargs: Mapping[str, Any]) -> Any:
    """PyTorch still takes the two arguments that `reduction` has replaced."""
    if kwargs.get("reduce") is False:
        return "none"
    return "sum" if kwargs.get("size_average") is False else kwargs["reduction"]


def counter_for(function: Any, kwargs: Mapping[str, Any]) -> Callable[[Any], Any] | None:
    """Returns the function that gives a mean loss's count from the loss's second argument."""
    if function in (functional.cross_entropy, functional.nll_loss):
        ignored, class_weights = kwargs["ignore_index"], kwargs["weight"]
        return lambda target: _labels_in(target, ignored, class_weights)
    if function is functional.ctc_loss:
        return None
    if kwargs["reduction"] == "batchmean":
        return len
    weights = kwargs.get("weight")
    if function in (functional.mse_loss, functional.l1_loss) and weights is not None:
        return lambda _: weights.sum()
    return lambda target: target.numel()


def top_nodes_of(loss: Any) -> list[Any]:
    """Returns the autograd nodes of the loss's terms, and of the arithmetic that joins them."""
    nodes = [loss.grad_fn]
    for node in nodes:
        if type(node).__name__.startswith(_ARITHMETIC) and len(nodes) < _MOST_NODES:
            nodes += [each for each, _ in node.next_functions]
    return nodes


def saved_divisors_of(loss: Any) -> list[Any]:
    """Returns the counts that autograd has saved for the loss's terms, until the backward pass
    frees them."""
    return [each for each in map(divisor_saved_in, top_nodes_of(loss)) if each is not None]
