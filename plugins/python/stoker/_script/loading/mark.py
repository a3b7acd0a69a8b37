"""Lightning and accelerate build a new DataLoader from an old one's attributes, and accelerate
drops its class. So what makes a DataLoader Stoker's travels in one of those: its `timeout`."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple


class Recipe(NamedTuple):
    """Each loader calls `make` in place of unpickling `dataset`, with the same random states."""

    dataset: Any
    make: Callable[[], Any]
    states: dict[str, Any]


class Mark(float):
    def __new__(cls, timeout: float, _recipe: Recipe | None = None) -> "Mark":
        return super().__new__(cls, timeout)

    def __init__(self, _timeout: float, recipe: Recipe | None = None) -> None:
        self.recipe = recipe
        # A checkpoint holds this, as it does a sampler's generator.
        self.seeds = random.Random(0)

    def next_seed(self, first: int) -> int:
        """PyTorch draws only one seed for persistent workers, and each pass needs its own."""
        if self.seeds.getstate() != random.Random(0).getstate():
            return self.seeds.getrandbits(62)
        self.seeds.seed(first)
        return first
