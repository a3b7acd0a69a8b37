"""Lightning's all_gather, for ranks whose shares of a batch or set may be uneven."""

from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn.functional as differentiable

from stoker import _api
from stoker._errors import BadInput


def _of_each_rank(values: Any, keeps_gradient: bool = False) -> list[Any]:
    if keeps_gradient:
        return list(differentiable.all_gather(values))
    parts = [torch.empty_like(values) for _ in range(_api.ranks())]
    dist.all_gather(parts, values.detach())
    return parts


def gathered(values: Any, keeps_gradient: bool = False) -> Any:
    """With an axis for the ranks in front. Uneven rows are joined as if they were one rank's, so
    that flattening gives each row once."""
    values = torch.as_tensor(values, device=_api.device()).contiguous()
    if values.ndim == 0:
        return torch.stack(_of_each_rank(values, keeps_gradient))
    shape = torch.tensor(values.shape, device=values.device)
    shapes = torch.stack(_of_each_rank(shape)).tolist()
    if any(each[1:] != shapes[0][1:] for each in shapes):
        raise BadInput(f"all_gather is given the shapes {shapes}; pad all axes but the first alike")
    rows = [each[0] for each in shapes]
    if len(set(rows)) == 1:
        return torch.stack(_of_each_rank(values, keeps_gradient))
    padded = torch.cat([values, values.new_zeros(max(rows) - len(values), *values.shape[1:])])
    parts = zip(_of_each_rank(padded, keeps_gradient), rows, strict=True)
    return torch.cat([part[:count] for part, count in parts])[None]
