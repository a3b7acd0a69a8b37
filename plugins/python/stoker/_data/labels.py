"""This finds each sample's class, for data.class_weights, and the names of the classes."""

import contextlib
import operator
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker import _arrays
from stoker._data.indexed import Indexed
from stoker._data.wrappers import wrapped_by
from stoker._errors import BadInput
from stoker._process import process
from stoker._state import graph

_NO_CLASS = np.iinfo(np.int64).min


def _declared_by(dataset: Any) -> _arrays.Array | None:
    for name in ("targets", "labels"):
        labels: Any = getattr(dataset, name, None)
        if hasattr(labels, "__len__") and len(labels) == len(dataset):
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


def _class_of(item: Any) -> int:
    label: Any = item[1] if isinstance(item, (tuple, list)) and len(item) > 1 else None
    if isinstance(item, Mapping):
        label = next((item[key] for key in ("y", "label", "labels") if key in item), None)
    try:
        return operator.index(label)
    except TypeError:
        raise BadInput(
            "data.class_weights needs each sample's class as a whole number: in the dataset's "
            "`targets`, second in a pair, or under y or label"
        ) from None


def labels_of(dataset: Any, source: Indexed) -> _arrays.Array:
    if (declared := _declared_by(dataset)) is not None:
        return declared
    process.info("it has no `targets`, so every sample is read for its class")
    labels = np.full(source.samples, _NO_CLASS, np.int64)
    failure = None
    for index in range(source.samples):
        process.progress()
        try:
            item = source.read_one(index, 0, index)[0]
        except Exception as error:
            failure = failure or f"sample {index} ({error})"
        else:
            labels[index] = _class_of(item)
    if failure:
        unread = (labels == _NO_CLASS).sum()
        process.warn(f"{unread} samples have no class and are never drawn, as {failure}")
    return labels


def numbered_names(dataset: Any) -> list[str]:
    """Returns the names from a table of their numbers. timm's ImageDataset has it in its reader."""
    for holder in (dataset, getattr(dataset, "reader", None)):
        for name in ("class_to_idx", "label2id"):
            numbers: Any = getattr(holder, name, None)
            is_table = isinstance(numbers, Mapping) and len(numbers) > 0
            if is_table and set(numbers.values()) == set(range(len(numbers))):
                return list(map(str, sorted(numbers, key=numbers.__getitem__)))
    return []


def _stated_by(dataset: Any) -> list[str]:
    if names := numbered_names(dataset):
        return names
    classes = getattr(dataset, "classes", None)
    if isinstance(classes, (list, tuple, np.ndarray)) and all(isinstance(x, str) for x in classes):
        # A list with a name for each sample says nothing about the numbers.
        return list(map(str, classes)) if 2 * len(set(classes)) > len(classes) else []
    label_type = getattr(sys.modules.get("datasets"), "ClassLabel", None)
    if label_type and isinstance(features := getattr(dataset, "features", None), Mapping):
        labels = [each for each in features.values() if isinstance(each, label_type)]
        if len(labels) == 1:
            return list(labels[0].names)
    return []


def _keeps_numbers(transform: Any, count: int) -> bool:
    with contextlib.suppress(Exception):
        return all(operator.index(transform(number)) == number for number in range(count))
    return False


def _label_of(dataset: Any, index: int) -> int:
    item = dataset[index]
    return _class_of(item) if isinstance(item, Mapping) else operator.index(item[1])


def _passes_labels_on(outer: Any, inner: Any) -> bool:
    """Returns whether a wrapper of the user's has the labels of the dataset that it holds."""
    with contextlib.suppress(Exception):
        count = len(outer)
        return count == len(inner) and all(
            _label_of(outer, at) == _label_of(inner, at) for at in (0, count // 2, count - 1)
        )
    return False


def class_names(dataset: Any, depth: int = 4) -> list[str]:
    """Returns no names if they aren't known, or if the dataset may have renumbered its classes."""
    if names := _stated_by(dataset):
        transform = getattr(dataset, "target_transform", None)
        return names if transform is None or _keeps_numbers(transform, len(names)) else []
    if members := [class_names(each, depth) for each in wrapped_by(dataset)]:
        return members[0] if all(each == members[0] for each in members) else []
    for inner in graph.dict_of(dataset).values() if depth else ():
        is_dataset = hasattr(type(inner), "__getitem__") and graph.dict_of(inner)
        names = class_names(inner, depth - 1) if is_dataset else []
        if names and _passes_labels_on(dataset, inner):
            return names
    return []
