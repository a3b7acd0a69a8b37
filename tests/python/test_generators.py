"""Random numbers follow a key."""

import random
from types import SimpleNamespace

import numpy as np
import torch

from stoker._data.generators import Generators
from stoker._runtime import randomness


def global_draws():
    return random.random(), np.random.random(), torch.rand(1).item()


def test_a_key_decides_all_global_draws_and_preserved_undoes_draws():
    randomness.seed_all(5)
    expected = global_draws()
    randomness.seed_all(5)
    with randomness.preserved():
        global_draws()
    assert global_draws() == expected != global_draws()


def test_a_key_leads_to_its_siblings():
    for label, other in [(0, 1), (7, 2), (3, 3)]:
        key = randomness.derive(99, label)
        assert randomness.sibling(key, label, other) == randomness.derive(99, other)


def test_a_datasets_generators_follow_the_key_and_are_put_back():
    rngs = [random.Random(1), random.Random(1), np.random.default_rng(), np.random.RandomState()]
    generators = Generators()
    generators.follow(SimpleNamespace(rngs=rngs), "builtins")
    before = generators.own_states()

    def draws(key):
        with generators.isolated():
            generators.seed(key)
            return [each.random() for each in (*rngs, random.Random(), np.random.default_rng())]

    first = draws(1)
    assert first == draws(1) and not set(first) & set(draws(2))
    assert first[0] == first[1], "generators that began alike must stay alike"
    assert generators.own_states() == before
    assert random.Random().random() != random.Random().random()
