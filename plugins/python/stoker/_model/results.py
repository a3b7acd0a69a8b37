"""What a step returns, as a loss and metrics with their weights."""

import numbers
from collections.abc import Mapping
from typing import Any

import torch

from stoker._errors import BadInput

# A mean and the number of things that it is over; either may still be a tensor.
Weighted = tuple[Any, Any]
Result = dict[str, Weighted]

_MEAN = 1


def _is_number(value: Any) -> bool:
    return (
        value.numel() == 1 if isinstance(value, torch.Tensor) else isinstance(value, numbers.Real)
    )


def _weight_in_graph(loss: Any) -> Any:
    """If it comes straight from one of PyTorch's own losses, autograd has noted its divisor."""
    node = getattr(loss, "grad_fn", None)
    if getattr(node, "_saved_reduction", None) != _MEAN:
        return None
    if hasattr(type(node), "_saved_total_weight"):
        return node._saved_total_weight  # type: ignore[union-attr]
    if type(node).__name__.startswith(("Mse", "BinaryCrossEntropy", "SmoothL1", "Huber")):
        return node._saved_target.numel()  # type: ignore[union-attr]
    return None


def _weighted(value: Any, rows: int) -> Weighted | None:
    if isinstance(value, (tuple, list)) and len(value) == 2 and all(map(_is_number, value)):
        return value[0], value[1]
    return (value, rows) if _is_number(value) else None


def result_of(given: Any, rows: int, trains: bool) -> Result:
    entries: Mapping[Any, Any] = {"loss": given}
    if isinstance(given, Mapping):
        entries = given
    elif isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping):
        entries = {**given[1], "loss": given[0]}
    elif given is None and not trains:
        entries = {}
    # Logits and the like, which a step may return for others, are no metrics.
    result = {
        str(name): weighted
        for name, value in entries.items()
        if (name == "loss" or getattr(value, "ndim", 0) == 0)
        and (weighted := _weighted(value, rows))
    }
    has_loss = isinstance(result.get("loss", [None])[0], torch.Tensor)
    if not has_loss if trains else "loss" in entries and "loss" not in result:
        loss = entries.get("loss")
        what = f"of shape {list(loss.shape)}" if isinstance(loss, torch.Tensor) else repr(loss)[:60]
        raise BadInput(
            f"a step's loss is {what}; return a tensor with one number, (loss, weight), or a dict "
            'with either under "loss"'
        )
    if trains and (weight := _weight_in_graph(entries["loss"])) is not None:
        result["loss"] = result["loss"][0], weight
    return result
