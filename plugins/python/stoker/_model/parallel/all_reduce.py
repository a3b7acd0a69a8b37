"""Under manual optimization, the ranks average their gradients after each backward pass. DDP can't
do that, since it expects one backward pass for each forward pass."""

import weakref
from typing import Any

import torch
import torch.distributed as dist

from stoker._errors import BadInput
from stoker._host import Host
from stoker._model.parallel.rank_group import RankGroup
from stoker._torch_private import call_after_backward, version_of

_BUCKET_BYTES = 32 << 20


def _buckets(gradients: list[Any]) -> list[list[Any]]:
    buckets: list[list[Any]] = []
    size = 0
    for each in gradients:
        if not buckets or size >= _BUCKET_BYTES or buckets[-1][0].dtype != each.dtype:
            buckets.append([])
            size = 0
        buckets[-1].append(each)
        size += each.nbytes
    return buckets


class AllReduceGroup(RankGroup):
    def __init__(self, modules: Any, host: Host) -> None:
        super().__init__(modules, host)
        self._parameters = list(modules.parameters())
        self.broadcast(self._parameters)
        self.share = 0.0  # This is this rank's share of the batch's rows.
        self._touched: set[int] = set()
        # This maps a parameter's id to the gradient that all ranks have alike, and its version.
        self._shared: dict[int, tuple[weakref.ref[Any], int]] = {}
        for each in self._parameters:
            if each.is_floating_point() or each.is_complex():
                was_trained = each.requires_grad
                each.requires_grad_().register_post_accumulate_grad_hook(self._touch)
                each.requires_grad_(was_trained)

    def _touch(self, parameter: Any) -> None:
        if not self._touched:
            call_after_backward(self._share_touched)
        self._touched.add(id(parameter))

    def _share_touched(self) -> None:
        touched, self._touched = self._touched, set()
        self._share(self._parameters, [id(each) in touched for each in self._parameters])

    def is_shared(self, parameter: Any) -> bool:
        gradient, known = parameter.grad, self._shared.get(id(parameter))
        if gradient is None or known is None:
            return gradient is None
        return known[1] == version_of(gradient) and known[0]() is gradient

    def note_shared(self, parameter: Any) -> None:
        self._shared[id(parameter)] = weakref.ref(parameter.grad), version_of(parameter.grad)

    def share_assigned(self, parameters: list[Any]) -> None:
        """Averages the gradients that no backward pass has made, or that have changed since."""
        self._share(parameters, [not self.is_shared(each) for each in parameters])

    def _share(self, parameters: list[Any], wanted: list[bool]) -> None:
        """The shares add up to 1, so what an earlier pass has left is kept."""
        votes = self.sum(list(map(float, wanted)))
        chosen = [each for each, count in zip(parameters, votes, strict=True) if count]
        for each in chosen:
            if each.grad is None:
                each.grad = torch.zeros_like(each)
            elif each.grad.is_sparse:
                raise BadInput(
                    "several ranks can't share a sparse gradient in a step that makes its own "
                    "updates; set sparse=False in the layer"
                )
        with torch.no_grad():
            for bucket in _buckets([each.grad for each in chosen]):
                flat = torch.cat([each.reshape(-1) for each in bucket])
                dist.all_reduce(flat.mul_(self.share) if self.share else flat.zero_())
                pieces = flat.split([each.numel() for each in bucket])
                for each, piece in zip(bucket, pieces, strict=True):
                    each.copy_(piece.view(each.shape))
        for each in chosen:
            self.note_shared(each)
