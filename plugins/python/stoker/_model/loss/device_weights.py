"""This weighs a rank's loss on the device, so that its backward pass is queued without a wait.

It serves a steady loss, which has a single count, in a step that has one part on each rank."""

from typing import Any

import torch
import torch.distributed as dist

from stoker._model.loss.divisors import top_nodes_of
from stoker._model.loss.recorded_loss import Loss
from stoker._model.results import Download


class DeviceWeights:
    def __init__(self, loss: Loss, rows: int, ranks: int) -> None:
        tensor = loss.tensor
        size = next((term.size for term in loss.means()), rows)
        # A tensor that is made from a number in any other way would wait for the device.
        size = size if torch.is_tensor(size) else tensor.new_full((), size, dtype=torch.float64)
        size, counts = size.detach().double().reshape(()), size.reshape(()) != 0
        own = torch.where(counts, tensor.detach().reshape(()) * size, 0)
        totals = torch.stack([own, size])
        dist.all_reduce(totals)
        self._download = Download([own, *totals])

        def cleaned(gradients: tuple[Any, ...], _: Any) -> tuple[Any, ...]:
            return tuple(
                each if each is None else torch.where(counts, each, 0) for each in gradients
            )

        # A mean over nothing is 0/0, which must not reach the other ranks' gradient.
        for node in top_nodes_of(tensor) if loss.means() else ():
            if node is not None and node.next_functions:
                node.register_hook(cleaned)
        share = torch.where(counts, size / totals[1], 0)
        # DDP takes the mean of the ranks' gradients.
        self.weighted = tensor * share.to(tensor.dtype) * ranks

    def losses(self) -> tuple[float, float, bool]:
        """Returns this rank's term of the batch's loss, that loss, and whether anything counts."""
        own, whole, size = self._download.numbers()
        return (own / size, whole / size, True) if size else (0.0, 0.0, False)
