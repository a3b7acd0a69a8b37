"""This collects the steps' records from all ranks, in the dataset's order, for validation_end."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from stoker._arrays import is_array
from stoker._errors import BadInput
from stoker._model.parallel.collectives import from_all_ranks
from stoker._state import encoding
from stoker._torch_private import tree_map_only

# A piece is a batch's first position, its samples, and its records.
Piece = tuple[int, list[int], bytes]


def _are_columns(records: Any, count: int) -> bool:
    return type(records) is tuple and all(
        (isinstance(each, (list, tuple)) or (is_array(each) and each.ndim)) and len(each) == count
        for each in records
    )


def _unsqueezed(parts: list[Any], counts: list[int]) -> list[Any]:
    """squeeze() takes the first axis from a batch of one."""
    if not all(map(is_array, parts)):
        return parts
    axes = max(1, *(each.ndim for each in parts))
    return [
        each[None] if count == 1 and each.ndim == axes - 1 else each
        for each, count in zip(parts, counts, strict=True)
    ]


def _joined(parts: list[Any], counts: list[int], order: list[int]) -> Any:
    """Records that are not one for each sample stay in the order of their batches."""
    first = parts[0]
    if all(isinstance(each, Mapping) and each.keys() == first.keys() for each in parts):
        return {key: _joined([each[key] for each in parts], counts, order) for key in first}
    if any(isinstance(each, Mapping) for each in parts):
        raise BadInput(
            'the "records" of two batches have different keys; return the same each time'
        )
    if all(_are_columns(each, count) for each, count in zip(parts, counts, strict=True)):
        return tuple(_joined(list(each), counts, order) for each in zip(*parts, strict=True))
    parts = _unsqueezed(parts, counts)
    are_arrays = all(is_array(each) and each.ndim for each in parts)
    lists = [each if isinstance(each, (list, tuple)) or np.ndim(each) else [each] for each in parts]
    is_by_sample = list(map(len, lists)) == counts
    if are_arrays and len({(type(each), each.shape[1:]) for each in parts}) == 1:
        whole = torch.cat(parts) if isinstance(first, torch.Tensor) else np.concatenate(parts)
        return whole[order] if is_by_sample else whole
    rows = list(itertools.chain.from_iterable(lists))
    return [rows[at] for at in order] if is_by_sample else rows


class Records:
    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        self.pieces: list[Piece] = []

    def add(self, position: int, indices: list[int], records: Any) -> None:
        """Copies the records, since they may lie in the ring."""
        on_host = tree_map_only(torch.Tensor, torch.Tensor.cpu, records)
        self.pieces.append((position, indices, encoding.to_bytes(on_host, 'a step\'s "records"')))

    def of_all_ranks(self) -> list[Piece]:
        gathered = from_all_ranks(self.pieces, self._ranks)
        return sorted(itertools.chain.from_iterable(gathered), key=lambda piece: piece[0])

    def take(self) -> Any:
        pieces, self.pieces = self.of_all_ranks(), []
        if not pieces:
            return []
        indices = [index for piece in pieces for index in piece[1]]
        return _joined(
            [encoding.from_bytes(piece[2]) for piece in pieces],
            [len(piece[1]) for piece in pieces],
            sorted(range(len(indices)), key=indices.__getitem__),
        )
