"""These collectives gather objects and tensors from ranks whose shares may be uneven."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from stoker._errors import BadInput
from stoker._runtime.devices import open_device


def from_all_ranks(own: Any, ranks: int) -> list[Any]:
    objects = [own] * ranks
    if ranks > 1:
        dist.all_gather_object(objects, own)
    return objects


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, values: Any) -> Any:
        # A collective ignores strides, and a gradient is often transposed or expanded.
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(_context: Any, gradient: Any) -> Any:
        return summed(gradient)


# This returns the sum over all ranks. Gradients flow back to every rank.
summed: Callable[[Any], Any] = _Sum.apply


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, values: Any) -> Any:
        stacked = values.new_empty(dist.get_world_size(), *values.shape)
        dist.all_gather(list(stacked), values.contiguous())
        return stacked

    @staticmethod
    def backward(_context: Any, gradient: Any) -> Any:
        return summed(gradient)[dist.get_rank()]


def gathered(values: Any, keeps_gradient: bool = False) -> Any:
    """Returns the values with an axis for the ranks in front. Uneven rows are joined as if they
    were one rank's, so that flattening gives each row once."""
    gather: Callable[[Any], Any] = _Gather.apply
    values = torch.as_tensor(values, device=open_device())
    if not keeps_gradient:
        values = values.detach()
    if values.ndim == 0:
        return gather(values)
    shape = torch.tensor(values.shape, device=values.device)
    shapes = gather(shape).tolist()
    if any(each[1:] != shapes[0][1:] for each in shapes):
        raise BadInput(f"all_gather is given the shapes {shapes}; pad all axes but the first alike")
    rows = [each[0] for each in shapes]
    if len(set(rows)) == 1:
        return gather(values)
    padded = torch.cat([values, values.new_zeros(max(rows) - len(values), *values.shape[1:])])
    parts = zip(gather(padded), rows, strict=True)
    return torch.cat([part[:count] for part, count in parts])[None]
