"""Lightning's all_gather, for ranks whose shares of a batch or set may be uneven."""

from typing import Any

import torch
import torch.distributed as dist

from stoker import _api
from stoker._errors import BadInput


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


def summed(values: Any) -> Any:
    """Returns the sum over all ranks. Gradients flow back to every rank."""
    return _Sum.apply(values)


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
    """With an axis for the ranks in front. Uneven rows are joined as if they were one rank's, so
    that flattening gives each row once."""
    values = torch.as_tensor(values, device=_api.device())
    if not keeps_gradient:
        values = values.detach()
    if values.ndim == 0:
        return _Gather.apply(values)
    shape = torch.tensor(values.shape, device=values.device)
    shapes = _Gather.apply(shape).tolist()
    if any(each[1:] != shapes[0][1:] for each in shapes):
        raise BadInput(f"all_gather is given the shapes {shapes}; pad all axes but the first alike")
    rows = [each[0] for each in shapes]
    if len(set(rows)) == 1:
        return _Gather.apply(values)
    padded = torch.cat([values, values.new_zeros(max(rows) - len(values), *values.shape[1:])])
    parts = zip(_Gather.apply(padded), rows, strict=True)
    return torch.cat([part[:count] for part, count in parts])[None]
