"""These functions look through PyTorch's datasets that only wrap others, such as Subset."""

from typing import Any


def wrapped_by(dataset: Any) -> list[Any]:
    if not any(kind.__module__ == "torch.utils.data.dataset" for kind in type(dataset).__mro__):
        return []
    if hasattr(dataset, "indices") and hasattr(dataset, "dataset"):
        return [dataset.dataset]
    members = getattr(dataset, "datasets", ())
    if isinstance(members, dict):
        return list(members.values())
    return list(members) if isinstance(members, (list, tuple)) else []


def has_set_epoch(dataset: Any) -> bool:
    return hasattr(dataset, "set_epoch") or any(map(has_set_epoch, wrapped_by(dataset)))


def set_epoch(dataset: Any, number: int) -> None:
    if hasattr(dataset, "set_epoch"):
        dataset.set_epoch(number)
    else:
        for inner in wrapped_by(dataset):
            set_epoch(inner, number)


def reads_batches(dataset: Any) -> bool:
    """Subset has __getitems__ whatever it wraps, and random_split makes Subsets."""
    method = getattr(dataset, "__getitems__", None)
    if getattr(method, "__module__", "") == "torch.utils.data.dataset":
        return reads_batches(getattr(dataset, "dataset", None))
    return callable(method)
