"""This reads and sets the states of a script's random number generators, and never seeds one."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from stoker._state.registry import Access, access_to

States = dict[str, Any]
KINDS = (torch.Generator, random.Random, np.random.Generator, np.random.RandomState)


def _globals() -> dict[str, Access]:
    found = {
        "python": Access(random.getstate, random.setstate),
        "numpy": Access(np.random.get_state, np.random.set_state),
        "torch": Access(torch.get_rng_state, torch.set_rng_state),
    }
    if torch.cuda.is_initialized():
        found["cuda"] = Access(torch.cuda.get_rng_state, torch.cuda.set_rng_state)
    return found


def held_by(loader: Any) -> dict[str, Any]:
    """Returns the generators that a loader, its samplers and its dataset have as attributes."""
    inner = getattr(loader.batch_sampler, "sampler", None)
    owners = [loader, loader.sampler, loader.batch_sampler, inner, loader.dataset, loader.timeout]
    return {
        f"{number}.{name}": value
        for number, owner in enumerate(owners)
        for name, value in getattr(owner, "__dict__", {}).items()
        if isinstance(value, KINDS) and not isinstance(value, random.SystemRandom)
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
