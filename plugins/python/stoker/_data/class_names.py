"""The names of a dataset's classes, in the order of their numbers."""

import contextlib
import operator
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker import _graph
from stoker._data.wrappers import wrapped_by


def numbered_names(dataset: Any) -> list[str]:
    """Gives the names from a table of their numbers. timm's ImageDataset has it in its reader."""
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
    if isinstance(item, Mapping):
        return operator.index(next(item[key] for key in ("y", "label", "labels") if key in item))
    return operator.index(item[1])


def _passes_labels_on(outer: Any, inner: Any) -> bool:
    """Says whether a wrapper of the user's has the labels of the dataset that it holds."""
    with contextlib.suppress(Exception):
        count = len(outer)
        return count == len(inner) and all(
            _label_of(outer, index) == _label_of(inner, index)
            for index in (0, count // 2, count - 1)
        )
    return False


def class_names(dataset: Any, depth: int = 4) -> list[str]:
    """Gives none if they aren't known, or if its code may have renumbered the classes."""
    if names := _stated_by(dataset):
        transform = getattr(dataset, "target_transform", None)
        return names if transform is None or _keeps_numbers(transform, len(names)) else []
    if members := [class_names(each, depth) for each in wrapped_by(dataset)]:
        return members[0] if all(each == members[0] for each in members) else []
    for inner in _graph.dict_of(dataset).values() if depth else ():
        is_dataset = hasattr(type(inner), "__getitem__") and _graph.dict_of(inner)
        names = class_names(inner, depth - 1) if is_dataset else []
        if names and _passes_labels_on(dataset, inner):
            return names
    return []
