import math
import random

import numpy as np
from numpy.typing import NDArray


class MyPlugin:
    """Points in the plane, labelled by the ring that they lie on. Any PyTorch dataset does too."""

    classes = 3

    def __init__(self, count: int = 1000) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[NDArray[np.float32], int]:
        """From `index` and the global generators alone: any process may read any sample."""
        ring = index % 3
        radius, angle = random.gauss(ring, 0.1), random.uniform(0, math.tau)
        return np.array([radius * math.cos(angle), radius * math.sin(angle)], np.float32), ring
