"""This sends the losses of the first steps after a checkpoint, so that a restart can be checked."""

import functools
import math
from typing import Any

import torch

from stoker._script.connection import Connection

_CHECKED_STEPS = 32


class LossWindow:
    """A step's loss is the sum of all that it has called `backward` on."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._steps_left = 0
        self._terms: list[Any] = []
        backward = torch.autograd.backward

        @functools.wraps(backward)
        def note_and_run(tensors: Any, *args: Any, **kwargs: Any) -> None:
            if self._steps_left and isinstance(tensors, torch.Tensor) and tensors.numel() == 1:
                self._terms.append(tensors.detach())
            backward(tensors, *args, **kwargs)

        torch.autograd.backward = note_and_run

    def open(self, steps: int = _CHECKED_STEPS) -> None:
        self._steps_left = max(self._steps_left, steps) if self._connection.rank == 0 else 0
        self._terms.clear()

    def after_step(self, step: int) -> bool:
        """Returns False if the step's loss is known not to be finite."""
        if not self._steps_left:
            return True
        terms, self._terms = self._terms, []
        loss = sum(each.item() for each in terms)
        if terms:
            self._connection.send("loss", step, loss)
        self._steps_left = max(self._steps_left - 1, not math.isfinite(loss))
        return math.isfinite(loss)
