"""The global generators of `random`, NumPy and PyTorch, as far as they have been imported."""

import contextlib
import random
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


generators = [Generator("python", random.seed, random.getstate, random.setstate)]
_latest_key = 0


def _add(generator: Generator) -> None:
    generators.append(generator)
    generator.seed(_latest_key)


def _add_numpy() -> None:
    import numpy as np
    from numpy.random import mtrand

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
