"""This seeds the global generators of `random`, NumPy and PyTorch, as far as those have been
imported. It also seeds the generators that are made without a seed."""

import contextlib
import ctypes
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from stoker._process import process
from stoker._runtime.import_hooks import after_import

_MASK = 2**64 - 1

States = dict[str, Any]


class Generator(NamedTuple):
    name: str
    seed: Callable[[int], object]
    get: Callable[[], Any]  # Its results can be compared with ==.
    set: Callable[[Any], object]
    # This one is quicker, and has enough of the state to notice and undo draws, but not a seeding.
    quick: "Generator | None" = None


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


def numpy_words() -> Any:
    """Returns the memory of NumPy's global twister, which has 624 words and a position, or None.
    Reading that takes a fiftieth of get_state's time."""
    import numpy as np

    bits = getattr(np.random, "get_bit_generator", object)()
    if not isinstance(bits, np.random.MT19937):
        return None
    words: Any = (ctypes.c_char * (625 * 4)).from_address(bits.ctypes.state_address)
    words.owner = bits
    return words


class GlobalGenerators:
    """Making this object patches `random` and NumPy, so a process has only one."""

    def __init__(self) -> None:
        self.new_seeds = seeds = _Seeds()
        self.latest_key = 0
        self.all = [
            Generator("python", random.seed, random.getstate, random.setstate),
            Generator("seeds", seeds.seed, lambda: seeds.state, seeds.restore),
        ]
        init_random = random.Random.__init__

        def init_seeded(self: random.Random, x: Any = None) -> None:
            if x is None and seeds.depth:
                from stoker._state.graph import is_foreign

                # Libraries use such generators for unique names, as those of temporary files.
                if not is_foreign(sys._getframe(1).f_globals.get("__name__")):
                    x = seeds.draw()
            init_random(self, x)

        random.Random.__init__ = init_seeded  # type: ignore[method-assign]
        after_import("numpy.random", self._add_numpy)
        after_import(
            "torch", lambda: self.add_torch("torch", sys.modules["torch"].default_generator)
        )

    def _add(self, generator: Generator) -> None:
        self.all.append(generator)
        generator.seed(self.latest_key)

    def _add_numpy(self) -> None:
        import numpy as np
        from numpy.random import bit_generator, mtrand

        module: Any = bit_generator
        from_system, seeds = module.randbits, self.new_seeds
        module.randbits = lambda count: seeds.draw() if seeds.depth else from_system(count)

        def get() -> tuple[Any, ...]:
            state: Any = mtrand.get_state()
            return (state[1].tobytes(), *state[2:])

        def put(state: Any) -> None:
            legacy: Any = "MT19937", np.frombuffer(state[0], np.uint32), *state[1:]
            mtrand.set_state(legacy)

        # PyTorch runs the same algorithm on the key's lower half, so NumPy needs another seed.
        def seed(key: int) -> None:
            mtrand.seed((key >> 32 ^ key) & 0xFFFFFFFF)

        quick = None
        if (words := numpy_words()) is not None:
            quick = Generator("numpy", seed, lambda: words.raw, partial(setattr, words, "raw"))
        self._add(Generator("numpy", seed, get, put, quick))

    def add_torch(self, name: str, generator: Any) -> None:
        import torch

        def get() -> Any:
            return generator.get_state().numpy().tobytes()

        def put(state: bytes) -> None:
            generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))

        self._add(Generator(name, generator.manual_seed, get, put))


def global_generators() -> GlobalGenerators:
    return process.singleton(GlobalGenerators)


def _at(key: int, position: int) -> int:
    bits = key + (position + 1) * 0x9E3779B97F4A7C15 & _MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
    return bits ^ bits >> 31


def derive(key: int, label: int) -> int:
    """This computes the same as stoker_random_derive."""
    return _at(_at(~key & _MASK, 0), label)


def sibling(key: int, label: int, other: int) -> int:
    """Returns derive(parent, other), where key is derive(parent, label). It inverts `_at`."""
    if other == label:
        return key
    bits = (key ^ key >> 31 ^ key >> 62) * pow(0x94D049BB133111EB, -1, 2**64) & _MASK
    bits = (bits ^ bits >> 27 ^ bits >> 54) * pow(0xBF58476D1CE4E5B9, -1, 2**64) & _MASK
    return _at(bits ^ bits >> 30 ^ bits >> 60, other - label - 1)


def seed_all(key: int) -> None:
    """A generator that is imported before the next call gets this seed too."""
    generators = global_generators()
    generators.latest_key = key
    for generator in generators.all:
        generator.seed(key)


def states(generators: list[Generator] | None = None) -> States:
    return {each.name: each.get() for each in generators or global_generators().all}


def restore(stored: States, generators: list[Generator] | None = None) -> None:
    for each in generators or global_generators().all:
        if each.name in stored:
            each.set(stored[each.name])


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    before = states()
    try:
        yield
    finally:
        restore(before)
