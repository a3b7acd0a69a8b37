import random

import numpy as np
from numpy.typing import NDArray


class MyPlugin:
    """Zeroes a random share of a field's numbers."""

    def __init__(self, share: float = 0.1) -> None:
        self.share = share

    def __call__(self, field: NDArray[np.float32]) -> NDArray[np.float32]:
        """The global generators are seeded for each sample."""
        generator = np.random.default_rng(random.getrandbits(64))
        field[generator.random(field.shape) < self.share] = 0
        return field
