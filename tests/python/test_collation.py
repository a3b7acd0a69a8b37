"""Samples become a batch, which passes through memory as it does from a loader to a rank."""

import collections

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from stoker import BadInput
from stoker._batches.packing import Column, Packer, unpack
from stoker._batches.views import BatchViews, shares
from stoker._data.collate import Collator

Point = collections.namedtuple("Point", "x y")


def received(items, survey=None):
    packer = Packer(Collator(lambda: survey or items)(items))
    memory, views = np.empty(packer.size, np.uint8), BatchViews(None, copies=True)
    views.host_address = memory.ctypes.data
    packer.write(views.host_address)
    return unpack(packer.layout, views)


@pytest.mark.parametrize(
    "item_at",
    [
        lambda at: (torch.full((2, 3), at / 2).t(), at),
        lambda at: {"x": np.arange(4, dtype="f4") + at, "weight": at / 3, "name": str(at)},
        lambda at: Point(np.int16(at), [at > 0, torch.tensor(at, dtype=torch.bfloat16)]),
    ],
)
def test_a_batch_is_the_one_that_pytorch_makes(item_at):
    items = list(map(item_at, range(3)))
    assert repr(received(items)) == repr(default_collate(items))


def test_what_varies_in_length_stays_with_its_sample():
    arrays = received([{"x": np.ones(length)} for length in (1, 2)])["x"]
    assert [each.shape for each in arrays] == [(1,), (2,)]
    lists = received([{"x": [1, 2]}, {"x": [3, 4]}], survey=[{"x": [1]}, {"x": [1, 2]}])["x"]
    assert [each.tolist() for each in lists] == [[1, 2], [3, 4]]


def test_an_outline_takes_its_fields_out_of_the_columns():
    columns = {"x": 1, "other": 2}
    assert unpack(Packer([Column("x"), "text"]).layout, columns) == [1, "text"]
    assert columns == {"other": 2}


def test_what_cannot_pass_between_processes_is_refused():
    with pytest.raises(BadInput, match="can't pass between processes"):
        Packer([lambda: None])


@pytest.mark.parametrize(("total", "lengths"), [(7, [3, 2, 2]), (2, [1, 1]), (0, [])])
def test_rows_are_shared_evenly_and_no_share_is_empty(total, lengths):
    assert [len(range(total)[each]) for each in shares(total, 3)] == lengths
