"""The index of an `enumerate` around a loader is followed without searching all objects again."""

import gc
import weakref
from itertools import count, cycle, islice
from types import SimpleNamespace

import pytest
from tqdm import tqdm

from stoker._script.resume.enumerations import Enumerations


class Batches:
    """Like a loader's iterator in a script, this looks at its wrappers before each batch."""

    def __init__(self, enumerations, restored=()):
        self.enumerations, self.current = enumerations, SimpleNamespace(indices=restored)

    def __iter__(self):
        return self

    def __next__(self):
        site = self.enumerations.around(self)
        self.saved, self.obstacle = site.next_indices(), site.obstacle
        return "batch"


class Prefetcher:
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.batches)


def numbered(batches):
    for index, _ in enumerate(batches, 100):
        yield index


@pytest.fixture(autouse=True)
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


LOOPS = {
    "plain": enumerate,
    "tqdm inside": lambda batches, start: enumerate(tqdm(batches), start),
    "tqdm outside": lambda batches, start: tqdm(enumerate(batches, start)),
    "zip": lambda batches, start: enumerate(zip(batches, tqdm(count()), strict=False), start),
    "filter": lambda batches, start: enumerate(filter(None, batches), start),
    "class": lambda batches, start: enumerate(Prefetcher(batches), start),
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("age", [gc.collect, gc.freeze])
def test_all_objects_are_searched_once_for_all_passes(searches, loop, age):
    enumerations = Enumerations()
    for epoch in range(3):
        batches = Batches(enumerations)
        for index, _ in LOOPS[loop](batches, 10 * epoch):
            assert (batches.saved, batches.obstacle) == ([index], "")
            age()
            if index % 10 == 3:
                break
    assert len(searches) == 1


def test_a_loop_that_only_goes_through_its_loaders_has_no_index(searches):
    loaders = Batches(Enumerations()), Batches(Enumerations())
    for _ in range(3):
        for _, (batches, _) in enumerate(zip(loaders, (1, 2), strict=True)):
            next(batches)
            assert (batches.saved, batches.obstacle) == ([], "")
    assert len(searches) == len(loaders)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_new_enumerate_around_the_same_iterator_is_noticed(searches, is_old):
    batches = Batches(Enumerations())
    stream = numbered(batches)
    for _ in range(3):
        steps = enumerate(stream)
        if is_old:
            gc.collect()
        for index, inner in steps:
            assert batches.saved == [inner, index]
            if index == 2:
                break
    assert len(searches) == (3 if is_old else 1)


def test_a_pair_that_the_loop_already_held_costs_one_more_search(searches):
    batches = Batches(Enumerations())
    steps = enumerate(each for part in (["cached"], batches) for each in part)
    pair = next(steps)
    for index in range(1, 6):
        gc.collect()
        pair = next(steps)
        assert batches.saved == [pair[0]] == [index]
    assert len(searches) == 2


def test_an_abandoned_iterator_ends_at_once():
    enumerations = Enumerations()
    batches = Batches(enumerations)
    for index, _ in enumerate(numbered(batches)):
        if index == 2:
            break
    reference = weakref.ref(batches)
    del batches
    assert reference() is None


def test_an_enumerate_that_is_being_freed_is_left_alone():
    batches = Batches(Enumerations())

    def stubborn():
        is_closed = False
        while True:
            batch = next(batches)
            if is_closed:
                return
            try:
                yield batch
            except GeneratorExit:
                is_closed = True

    for _ in enumerate(stubborn()):
        break
    assert batches.saved == []


def test_each_of_two_gets_its_own_index_back():
    steps = enumerate(numbered(Batches(Enumerations(), restored=[107, 3])))
    assert [next(steps), next(steps)] == [(3, 107), (4, 108)]


def test_an_enumerate_around_two_loaders_is_restored_once():
    enumerations = Enumerations()
    both = Batches(enumerations, restored=[7]), Batches(enumerations, restored=[7])
    steps = enumerate(next(each) for each in both)
    assert [index for index, _ in steps] == [7, 8]


def test_each_loader_in_a_zip_has_its_own_wrappers_and_is_searched_for_once(searches):
    enumerations = Enumerations()
    for _ in range(3):
        plain, counted = Batches(enumerations), Batches(enumerations)
        for _, (index, _) in zip(plain, enumerate(counted), strict=False):
            assert (plain.saved, counted.saved) == ([], [index])
            if index == 3:
                break
    assert len(searches) == 2


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("islice", lambda batches: enumerate(tqdm(islice(batches, 5)))),
        ("cycle", cycle),
        ("cycle", lambda batches: cycle(islice(batches, 5))),
        ("zip", lambda batches: zip(batches, islice(count(), 5), strict=False)),
        ("zip", lambda batches: zip(range(5), batches, strict=False)),
        ("zip", lambda batches: zip(numbered(batches), count(), strict=False)),
    ],
)
def test_a_count_that_cannot_be_restored_is_named(name, wrap):
    batches = Batches(Enumerations())
    next(wrap(batches))
    assert batches.obstacle == name
