"""The global generators of `random`, NumPy and PyTorch, as far as they have been imported, and the
source of seeds for generators that are made without one."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from stoker._imports import after_import

_MASK = 2**64 - 1

States = dict[str, Any]


class Generator(NamedTuple):
    name: str
    seed: Callable[[int], object]
    get: Callable[[], Any]  # gives something that == compares
    set: Callable[[Any], object]


class _Seeds:
    """Inside this context, a generator that is made without a seed gets one that follows the latest
    key, in place of one from the operating system."""

    def __init__(self) -> None:
        self.state = 0, 0
        self.depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1

    def seed(self, key: int) -> None:
        self.state = key, 0

    def restore(self, state: tuple[int, int]) -> None:
        self.state = state

    def draw(self) -> int:
        key, count = self.state
        self.state = key, count + 1
        return _at(key, count)


seeding_new_generators = _seeds = _Seeds()
_init_random = random.Random.__init__


def _init_seeded(self: random.Random, x: Any = None) -> None:
    if x is None and _seeds.depth:
        from stoker._graph import is_foreign

        # Libraries use such generators for names that must be unique, as those of temporary files.
        if not is_foreign(sys._getframe(1).f_globals.get("__name__")):
            x = _seeds.draw()
    _init_random(self, x)


random.Random.__init__ = _init_seeded  # type: ignore[method-assign]

generators = [
    Generator("python", random.seed, random.getstate, random.setstate),
    Generator("seeds", _seeds.seed, lambda: _seeds.state, _seeds.restore),
]
_latest_key = 0


def _add(generator: Generator) -> None:
    generators.append(generator)
    generator.seed(_latest_key)


def _add_numpy() -> None:
    import numpy as np
    from numpy.random import bit_generator, mtrand

    module: Any = bit_generator
    from_system = module.randbits
    module.randbits = lambda count: _seeds.draw() if _seeds.depth else from_system(count)

    def get() -> tuple[Any, ...]:
        state: Any = mtrand.get_state()
        return (state[1].tobytes(), *state[2:])

    def put(state: Any) -> None:
        mtrand.set_state(
            ("MT19937", np.frombuffer(state[0], np.uint32), state[1], state[2], state[3])
        )

    # PyTorch runs the same algorithm on the key's lower half.
    _add(Generator("numpy", lambda key: mtrand.seed((key >> 32 ^ key) & 0xFFFFFFFF), get, put))


def add_torch(name: str, generator: Any) -> None:
    import torch

    _add(
        Generator(
            name,
            generator.manual_seed,
            lambda: generator.get_state().numpy().tobytes(),
            lambda state: generator.set_state(
                torch.frombuffer(bytearray(state), dtype=torch.uint8)
            ),
        )
    )


def _add_torch_cpu() -> None:
    import torch

    add_torch("torch", torch.default_generator)


after_import("numpy.random", _add_numpy)
after_import("torch", _add_torch_cpu)


def _at(key: int, position: int) -> int:
    bits = key + (position + 1) * 0x9E3779B97F4A7C15 & _MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
    return bits ^ bits >> 31


def derive(key: int, label: int) -> int:
    """As stoker_random_derive."""
    return _at(_at(~key & _MASK, 0), label)


def sibling(key: int, label: int, other: int) -> int:
    """Gives derive(parent, other), where key is derive(parent, label). It inverts `_at`."""
    if other == label:
        return key
    bits = (key ^ key >> 31 ^ key >> 62) * pow(0x94D049BB133111EB, -1, 2**64) & _MASK
    bits = (bits ^ bits >> 27 ^ bits >> 54) * pow(0xBF58476D1CE4E5B9, -1, 2**64) & _MASK
    return _at(bits ^ bits >> 30 ^ bits >> 60, other - label - 1)


def seed_all(key: int) -> None:
    """And any that is imported before the next call."""
    global _latest_key
    _latest_key = key
    for generator in generators:
        generator.seed(key)


def states() -> States:
    return {generator.name: generator.get() for generator in generators}


def restore(stored: States) -> None:
    for generator in generators:
        if generator.name in stored:
            generator.set(stored[generator.name])


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    before = states()
    try:
        yield
    finally:
        restore(before)
