"""This reads and sets the states of a script's random number generators, and never seeds one."""

import contextlib
import functools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from stoker._process import process
from stoker._runtime import randomness
from stoker._state.registry import Access, access_to

States = dict[str, Any]
KINDS = (torch.Generator, random.Random, np.random.Generator, np.random.RandomState)


class _NumpyState:
    """A Trainer that reads ahead needs the state before each batch, and it seldom changes."""

    def __init__(self) -> None:
        self._words = randomness.numpy_words()
        self._raw = b""
        self._state: Any = None

    def get(self) -> Any:
        raw = self._words.raw if self._words is not None else b""
        # A normal number that is kept for the next draw lies outside of those words.
        if not raw or raw != self._raw or self._state[3]:
            self._raw, self._state = raw, np.random.get_state()
        return self._state

    def put(self, state: Any) -> None:
        self._raw = b""
        np.random.set_state(state)


def _globals() -> dict[str, Access]:
    found = {
        "python": Access(random.getstate, random.setstate),
        "numpy": Access(process.singleton(_NumpyState).get, process.singleton(_NumpyState).put),
        "torch": Access(torch.get_rng_state, torch.set_rng_state),
    }
    if torch.cuda.is_initialized():
        found["cuda"] = Access(torch.cuda.get_rng_state, torch.cuda.set_rng_state)
    return found


@functools.cache
def _is_generator(kind: Any) -> bool:
    return issubclass(kind, KINDS) and not issubclass(kind, random.SystemRandom)


def held_by(loader: Any) -> dict[str, Any]:
    """Returns the generators that a loader, its samplers and its dataset have as attributes."""
    inner = getattr(loader.batch_sampler, "sampler", None)
    owners = [loader, loader.sampler, loader.batch_sampler, inner, loader.dataset, loader.timeout]
    return {
        f"{number}.{name}": value
        for number, owner in enumerate(owners)
        for name, value in getattr(owner, "__dict__", {}).items()
        if _is_generator(value.__class__)
    }


def own_states(held: dict[str, Any]) -> States:
    return {name: access_to(name, each).get() for name, each in held.items()}


def restore_own(held: dict[str, Any], stored: States) -> None:
    for name in held.keys() & stored.keys():
        access_to(name, held[name]).put(stored[name])


def states(loader: Any = None) -> States:
    """Returns the states of the global generators, and of those that the loader holds."""
    own = own_states(held_by(loader)) if loader is not None else {}
    return own | {name: each.get() for name, each in _globals().items()}


def restore(stored: States, loader: Any = None) -> None:
    for name, each in _globals().items():
        if name in stored:
            each.put(stored[name])
    if loader is not None:
        restore_own(held_by(loader), stored)


@contextlib.contextmanager
def preserved(loader: Any = None) -> Iterator[None]:
    before = states(loader)
    try:
        yield
    finally:
        restore(before, loader)
