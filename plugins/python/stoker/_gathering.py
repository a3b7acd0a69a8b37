"""What each rank has, through the host's collectives."""

import ctypes
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker import _abi, _arrays, _host, _state
from stoker._host import Host


def _described(array: _arrays.Array) -> _abi.DLTensor:
    return _arrays.describe(array.ctypes.data, _arrays.name_of(array.dtype), array.shape)


def _exchange(host: Host, own: bytes, sends_first: bool) -> Iterator[tuple[int, bytes]]:
    collective, ticket = host.extension(b"stoker.collective/1", _abi.Collective), ctypes.c_uint64()

    def together(operation: Any, *arguments: Any) -> None:
        _host.call(operation, collective, *arguments, ticket)
        _host.call(collective.wait, collective, ticket)

    mark = np.array([len(own), *np.frombuffer(hashlib.sha256(own).digest(), np.int64)], np.int64)
    marks = np.empty((host.ranks, len(mark)), np.int64)
    together(collective.all_gather, _described(mark), _described(marks))
    for rank in range(host.ranks):
        if (marks[rank] != marks[0]).any() or (rank == 0 and sends_first):
            theirs = np.frombuffer(
                bytearray(own if rank == host.rank else int(marks[rank, 0])), np.uint8
            )
            together(collective.broadcast, _described(theirs), rank)
            yield rank, theirs.tobytes()


def gather_distinct(host: Host, state: Any, for_all: bool = False) -> dict[int, Any]:
    """Rank 0's, and that of each rank whose state differs from it. Unless it is `for_all`, the
    result is only for rank 0."""
    states = {0: state}
    if host.ranks > 1:
        for rank, theirs in _exchange(host, _state.to_bytes(state, "the state"), for_all):
            if for_all or host.rank == 0:
                states[rank] = _state.from_bytes(theirs)
    return states


def own_among(states: dict[int, Any], host: Host) -> Any:
    return states.get(host.rank, states[0])
