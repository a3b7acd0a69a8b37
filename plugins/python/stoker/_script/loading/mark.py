"""Lightning and accelerate build a new DataLoader from an old one's attributes, and accelerate
drops its class. So what puts a loader on the ring travels in one of those: its `timeout`."""

import random
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Recipe(NamedTuple):
    """Each loader calls `make` in place of unpickling `dataset`, with the same random states."""

    dataset: Any
    make: Callable[[], Any]
    states: dict[str, Any]
    token: uuid.UUID


class Mark(float):
    def __new__(cls, timeout: float, _recipe: Recipe | None = None) -> "Mark":
        return super().__new__(cls, timeout)

    def __init__(self, _timeout: float, recipe: Recipe | None = None) -> None:
        self.recipe = recipe
        # PyTorch draws only one seed for persistent workers, and a resume needs one for each pass.
        self.seeds = random.Random(torch.initial_seed())
