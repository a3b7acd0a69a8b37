"""This sends the losses of the first steps after a checkpoint, so that a restart can be checked."""

import functools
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

    def open(self) -> None:
        self._steps_left = _CHECKED_STEPS if self._connection.rank == 0 else 0
        self._terms.clear()

    def after_step(self, step: int) -> None:
        if self._steps_left:
            self._steps_left -= 1
            terms, self._terms = self._terms, []
            if terms:
                self._connection.send("loss", step, sum(each.item() for each in terms))
