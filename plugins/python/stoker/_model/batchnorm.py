"""Batch normalisation over all ranks. PyTorch's own runs only on GPUs, and counts all rows."""

from typing import Any

import torch
from torch.distributed.nn.functional import all_reduce

from stoker._torch_private import BatchNorm


class SyncBatchNorm(BatchNorm):
    # Rows that only stand in for an empty share have no say in the statistics.
    counts_rows = True
    has_stand_ins = False  # on any rank, in this step

    def _check_input_dim(self, values: Any) -> None:
        if values.ndim < 2:
            raise ValueError(f"batch normalisation needs rows and channels, not {values.shape}")

    def forward(self, values: Any) -> Any:
        if not self.training:
            return BatchNorm.forward(self, values)
        self._check_input_dim(values)
        axes, by_channel = [0, *range(2, values.ndim)], [1, -1] + [1] * (values.ndim - 2)
        wide = values.to(torch.promote_types(values.dtype, torch.float32))
        share = float(SyncBatchNorm.counts_rows)
        own_count = wide.new_full([1], wide.numel() // wide.shape[1])
        sums = all_reduce(torch.cat([wide.sum(axes), own_count]) * share)
        count = sums[-1].item()
        mean = sums[:-1] / count
        centred = wide - mean.view(by_channel)
        variance = all_reduce(centred.square().sum(axes) * share) / count
        if self.track_running_stats:
            with torch.no_grad():
                self.num_batches_tracked += 1
                rate = (
                    1 / self.num_batches_tracked.item() if self.momentum is None else self.momentum
                )
                self.running_mean.lerp_(mean.to(self.running_mean), rate)
                unbiased = variance * (count / max(count - 1, 1))
                self.running_var.lerp_(unbiased.to(self.running_var), rate)
        result = centred * (variance + self.eps).rsqrt().view(by_channel)
        if self.affine:
            result = result * self.weight.view(by_channel) + self.bias.view(by_channel)
        return result.to(values.dtype)


class _OnGpu(torch.nn.SyncBatchNorm):
    def forward(self, values: Any) -> Any:
        if SyncBatchNorm.has_stand_ins:
            return SyncBatchNorm.forward(self, values)
        return super().forward(values)


def synchronised(net: Any, is_on_gpu: bool) -> Any:
    net = torch.nn.SyncBatchNorm.convert_sync_batchnorm(net)
    for module in net.modules():
        if isinstance(module, torch.nn.SyncBatchNorm):
            module.__class__ = _OnGpu if is_on_gpu else SyncBatchNorm
    return net
