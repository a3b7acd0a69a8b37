"""Numbers that can't travel as fields are refused, and never turn into None."""

import pickle

import numpy as np
import pytest

from stoker._batches.packing import unpack
from stoker._data.collate import Collator
from stoker._data.fields import Fields
from stoker._data.outline import Outliner
from stoker._errors import BadInput

X = np.zeros(2, "f4")


def outliner_for(*items):
    collate = Collator(lambda: items, stacks_lists=True)
    fields = Fields([collate([item]) for item in items], None, True, [])
    outliner = Outliner(fields.names, items)
    outliner.begin()
    return fields, collate, outliner


@pytest.mark.parametrize("mask", [3, X])
def test_numbers_that_the_first_sample_lacks_are_refused(mask):
    items = [{"x": X, "name": "a", "mask": None}, {"x": X, "name": "b", "mask": mask}]
    _, _, outliner = outliner_for(*items)
    outliner.note_item(0, items[0])
    with pytest.raises(BadInput, match="numbers at 'mask'"):
        outliner.note_item(1, items[1])


def test_an_empty_list_is_no_text_if_other_samples_have_numbers_in_it():
    items = [{"x": X, "boxes": []}, {"x": X, "boxes": [[1, 2, 3, 4]]}]
    fields, collate, _ = outliner_for(*items)
    with pytest.raises(BadInput, match="the field 'boxes'"):
        fields.checked(collate([items[1]]), 1)


def test_plain_numbers_from_a_collate_pass_as_they_are():
    _, _, outliner = outliner_for({"x": X, "name": "a"})
    outliner.note_parts([(2, {"x": X, "name": ["a", "b"], "lengths": [3, 5]})])
    [layout] = pickle.loads(outliner.finish([], 1))
    assert unpack(layout, {"x": "column"}) == {"x": "column", "name": ["a", "b"], "lengths": [3, 5]}
