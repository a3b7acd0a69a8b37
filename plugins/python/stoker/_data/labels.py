"""Each sample's class, for data.class_weights."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker import _api, _arrays
from stoker._data.indexed import Indexed
from stoker._data.wrappers import wrapped_by
from stoker._errors import BadInput

_NO_CLASS = np.iinfo(np.int64).min


def _declared_by(dataset: Any) -> _arrays.Array | None:
    for name in ("targets", "labels"):
        labels = getattr(dataset, name, None)
        if hasattr(labels, "__len__") and len(labels) == len(dataset):  # type: ignore[arg-type]
            found = np.asarray(labels, object if isinstance(labels, (list, tuple)) else None)
            try:
                return np.fromiter(map(operator.index, found), np.int64, len(found))
            except (TypeError, ValueError):
                continue
    inner = wrapped_by(dataset)
    parts = [part for part in map(_declared_by, inner) if part is not None]
    if not parts or len(parts) < len(inner):
        return None
    if hasattr(dataset, "indices"):
        return parts[0].take(np.asarray(dataset.indices, np.int64))
    return np.concatenate(parts) if hasattr(dataset, "cumulative_sizes") else None


def _label_in(item: Any) -> int:
    if isinstance(item, Mapping):
        label = next((item[key] for key in ("y", "label", "labels") if key in item), None)
    else:
        label = item[1] if isinstance(item, (tuple, list)) and len(item) > 1 else None
    try:
        return operator.index(label)  # type: ignore[arg-type]
    except TypeError:
        raise BadInput(
            "data.class_weights needs each sample's class as a whole number: in the dataset's "
            "`targets`, second in a pair, or under y or label"
        ) from None


def labels_of(dataset: Any, source: Indexed) -> _arrays.Array:
    if (declared := _declared_by(dataset)) is not None:
        return declared
    _api.info("it has no `targets`, so every sample is read for its class")
    labels = np.full(source.samples, _NO_CLASS, np.int64)
    failure = None
    for index in range(source.samples):
        _api.progress()
        try:
            item = source.read_one(index, 0, index)[0]
        except Exception as error:
            failure = failure or f"sample {index} ({error})"
        else:
            labels[index] = _label_in(item)
    if failure:
        unread = (labels == _NO_CLASS).sum()
        _api.warn(f"{unread} samples have no class and are never drawn, as {failure}")
    return labels
