"""The ranks' states, through the host's collectives."""

import ctypes
import hashlib
from typing import Any

import numpy as np

from stoker import _abi, _arrays, _host, _state
from stoker._host import Host


def _described(array: _arrays.Array) -> _abi.DLTensor:
    return _arrays.describe(array.ctypes.data, _arrays.name_of(array.dtype), array.shape)


def gather_distinct(host: Host, state: Any) -> dict[int, Any]:
    """For rank 0: its own, and that of each rank whose state differs from it."""
    states = {0: state}
    if host.ranks == 1:
        return states
    collective, ticket = host.extension(b"stoker.collective/1", _abi.Collective), ctypes.c_uint64()

    def together(operation: Any, *arguments: Any) -> None:
        _host.call(operation, collective, *arguments, ticket)
        _host.call(collective.wait, collective, ticket)

    own = _state.to_bytes(state, "the state")
    mark = np.array([len(own), *np.frombuffer(hashlib.sha256(own).digest(), np.int64)], np.int64)
    marks = np.empty((host.ranks, len(mark)), np.int64)
    together(collective.all_gather, _described(mark), _described(marks))
    for rank in np.flatnonzero((marks != marks[0]).any(1)).tolist():
        theirs = np.frombuffer(
            bytearray(own if rank == host.rank else int(marks[rank, 0])), np.uint8
        )
        together(collective.broadcast, _described(theirs), rank)
        if host.rank == 0:
            states[rank] = _state.from_bytes(theirs.tobytes())
    return states
