"""The index of an `enumerate` around a loader is saved without a search of all objects."""

import gc
import weakref
from itertools import islice

import pytest
from tqdm import tqdm

from stoker._script.resume.enumerations import Enumerations


class Batches:
    """Like a loader's iterator in a script, this takes a snapshot before each batch."""

    def __init__(self, enumerations, restored=None):
        self.enumerations, self.restored, self.saved = enumerations, restored, None

    def __iter__(self):
        return self

    def __next__(self):
        if self.restored:
            self.enumerations.restore(self, self.restored)
            self.restored = None
        self.saved = self.enumerations.indices(self)
        return "batch"


def numbered(batches):
    for index, _ in enumerate(batches, 100):
        yield index


@pytest.fixture
def searches(monkeypatch):
    """Lists the searches of all objects. Only the test itself collects garbage."""
    made, plain = [], gc.get_objects

    def get_objects(generation=None):
        made.extend([None] * (generation is None))
        return plain(generation)

    monkeypatch.setattr(gc, "get_objects", get_objects)
    gc.freeze()
    gc.disable()
    yield made
    gc.enable()
    gc.unfreeze()


@pytest.mark.parametrize("wrap", [iter, tqdm, lambda each: zip(each, range(9), strict=False)])
def test_all_objects_are_searched_once_for_all_passes(searches, wrap):
    enumerations = Enumerations()
    for epoch in range(3):
        batches = Batches(enumerations)
        for index, _ in islice(enumerate(wrap(batches), 10 * epoch), 4):
            assert batches.saved == [index]
            gc.collect()
    assert len(searches) == 1


def test_a_loop_without_an_enumerate_is_searched_once(searches):
    batches = Batches(Enumerations())
    for _ in islice(batches, 4):
        assert batches.saved == []
    assert len(searches) == 1


@pytest.mark.parametrize("is_old", [False, True])
def test_a_new_enumerate_around_the_same_iterator_is_noticed(searches, is_old):
    batches = Batches(Enumerations())
    stream = numbered(batches)
    for _ in range(3):
        steps = enumerate(islice(stream, 3))
        if is_old:
            gc.collect()
        for index, inner in steps:
            assert batches.saved == [inner, index]
    assert len(searches) == (3 if is_old else 1)


def test_a_loop_that_keeps_its_pairs_gets_the_right_indices(searches):
    enumerations, kept = Enumerations(), []
    for _ in range(3):
        batches = Batches(enumerations)
        for pair in islice(enumerate(batches), 3):
            kept.append(pair)
            assert batches.saved == [pair[0]]
            gc.collect()


def test_an_abandoned_iterator_ends_at_once(searches):
    enumerations = Enumerations()
    batches = Batches(enumerations)
    for index, _ in enumerate(numbered(batches)):
        if index == 2:
            break
    reference = weakref.ref(batches)
    del batches
    assert reference() is None


def test_each_of_two_gets_its_own_index_back(searches):
    batches = Batches(Enumerations(), restored=[107, 3])
    assert list(islice(enumerate(numbered(batches)), 2)) == [(3, 107), (4, 108)]
