"""State is stored as JSON beside raw tensors, and registered objects are restored in place."""

import collections
import random
from pathlib import Path

import numpy as np
import pytest
import torch

from stoker import BadInput
from stoker._state import encoding
from stoker._state.registry import Registry

VALUES = [
    {"a": [1, 2.5, None, True], (1, 2): {3}, "b": (b"bytes", frozenset("x"), Path("a/b"))},
    [collections.Counter("aab"), collections.OrderedDict(b=1, a=2), collections.deque([1], 3)],
    [np.arange(6, dtype="f2").reshape(2, 3).T, np.int8(3), np.zeros((0, 2)), np.array(["a", "b"])],
    [torch.ones(2, dtype=torch.bfloat16), torch.tensor(True), torch.tensor([1j]).conj()],
    torch.sparse_coo_tensor([[1, 1, 0]], [1.0, 2.0, 3.0], (2,)),
    [float("inf"), float("nan"), 2**70],
]


@pytest.mark.parametrize("value", VALUES)
def test_a_value_comes_back_from_bytes_and_from_text(value):
    assert repr(encoding.copy_of(value, "it")) == repr(value)
    assert repr(encoding.from_text(encoding.to_text(value, "it").encode())) == repr(value)


def test_the_bytes_are_those_that_the_format_describes():
    head = b'[["dict", ["a"], [["array", 0]]], [["uint8", [2]]]]'
    assert encoding.to_bytes({"a": np.array([7, 8], np.uint8)}, "it") == head + b"\n\x07\x08"


def test_what_cannot_be_stored_or_read_is_named():
    with pytest.raises(BadInput, match=r"it\['a'\]\[1\] is a object"):
        encoding.check({"a": [1, object()]}, "it")
    with pytest.raises(BadInput, match="use a newer Stoker"):
        encoding.from_bytes(b'[["later", 0], []]\n')


def test_registered_objects_are_restored_in_place_even_if_they_are_registered_later():
    def build():
        return {
            "rng": random.Random(1),
            "sum": torch.zeros(2),
            "seen": collections.defaultdict(list),
        }

    first, second, saving, loading = build(), build(), Registry(), Registry()
    for name, thing in first.items():
        saving.add(name, thing)
    first["seen"]["a"].append(first["rng"].random())
    first["sum"] += 1
    loading.add("rng", second["rng"])
    loading.restore(encoding.copy_of(saving.state(), "it"))
    loading.add("sum", second["sum"])
    loading.add("seen", second["seen"])
    assert encoding.is_same(loading.state(), saving.state())
    with pytest.raises(BadInput, match="registered already"):
        loading.add("sum", torch.zeros(2))
