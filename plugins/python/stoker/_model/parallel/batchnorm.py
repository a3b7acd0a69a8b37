"""This adapts batch normalisation to a batch that is divided among ranks or micro-batches."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional

from stoker._batches.views import Part
from stoker._errors import BadInput
from stoker._host import Host
from stoker._model.parallel.collectives import summed
from stoker._process import process
from stoker._torch_private import BatchNorm, BatchNormOfAnyShape


class SyncBatchNorm(BatchNormOfAnyShape):
    """PyTorch's SyncBatchNorm runs only on GPUs, and would count a placeholder's rows too."""

    def forward(self: Any, values: Any) -> Any:
        if values.ndim < 2:
            raise ValueError(f"batch normalisation needs rows and channels, not {values.shape}")
        if not self.training:
            return BatchNorm.forward(self, values)
        axes, by_channel = [0, *range(2, values.ndim)], [1, -1] + [1] * (values.ndim - 2)
        wide = values.to(torch.promote_types(values.dtype, torch.float32))
        share = float(not process.is_in_placeholder)
        own_count = wide.new_full([1], wide.numel() // wide.shape[1])
        sums = summed(torch.cat([wide.sum(axes), own_count]) * share)
        count = sums[-1].item()
        if count == 1 and self.track_running_stats:
            # A single value has no variance; see SingleRows.
            running = self.running_mean, self.running_var
            return functional.batch_norm(values, *running, self.weight, self.bias, eps=self.eps)
        mean = sums[:-1] / count
        centred = wide - mean.view(by_channel)
        variance = summed(centred.square().sum(axes) * share) / count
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
        if process.step_has_placeholders:
            return SyncBatchNorm.forward(self, values)
        return super().forward(values)


class SingleRows:
    """PyTorch refuses to normalise a single value for each channel, as a short last batch can leave
    it to a rank or a micro-batch. Such a row is normalised by the running statistics instead."""

    def __init__(self, modules: Any, host: Host) -> None:
        shared = (SyncBatchNorm, torch.nn.SyncBatchNorm) if host.ranks > 1 else ()
        self._names = {
            layer: name.partition(".")[2]
            for name, layer in modules.named_modules()
            if isinstance(layer, BatchNorm) and not isinstance(layer, shared)
        }
        self._shares: int = host.ranks * host.run.micro_batches
        self._batch_size: int = host.run.sets[0][0].batch_size
        self._changed: Any = None

    def allowed_in(self, parts: list[Part]) -> contextlib.AbstractContextManager[None]:
        """A placeholder, which has 0 rows, may be the copy of a single row."""
        is_needed = self._names and any(rows <= 1 for rows, _ in parts)
        return self._hooked() if is_needed else contextlib.nullcontext()

    @contextlib.contextmanager
    def _hooked(self) -> Iterator[None]:
        with contextlib.ExitStack() as hooks:
            for layer in self._names:
                hooks.enter_context(layer.register_forward_pre_hook(self._before))
                hooks.enter_context(layer.register_forward_hook(self._after, always_call=True))
            yield

    def _before(self, layer: Any, args: Any) -> Any:
        if not (layer.training and args and args[0].ndim > 1):
            return None
        if args[0].numel() != args[0].shape[1]:
            return None
        if self._batch_size < 2 * self._shares:
            raise BadInput(
                f"the batch normalisation '{self._names[layer]}' needs two rows, but even a full "
                f"batch leaves it only one; raise data.batch_size to {2 * self._shares}, or use "
                "fewer ranks or micro-batches, or take the statistics of all ranks with "
                "model.sync_batchnorm"
            )
        self._changed, layer.training = layer, False
        # Without running statistics, the row is its own mean.
        return None if layer.track_running_stats else (torch.cat([args[0]] * 2), *args[1:])

    def _after(self, layer: Any, _: Any, result: Any) -> Any:
        if self._changed is not layer:
            return None
        self._changed, layer.training = None, True
        return result if result is None or layer.track_running_stats else result[:1]


def _activate(layer: Any, _: Any, result: Any) -> Any:
    return layer.act(layer.drop(result))


def synchronised(net: Any, is_on_gpu: bool) -> Any:
    """PyTorch's conversion keeps a layer's children, but drops a subclass's own `forward`."""
    activated = []
    for name, layer in net.named_modules(remove_duplicate=False):
        origin = type(layer).forward.__module__ if isinstance(layer, BatchNorm) else "torch."
        if origin.startswith("torch."):
            continue
        if origin != "timm.layers.norm_act":
            raise BadInput(
                f"{name or 'the module'} is a {type(layer).__name__}, whose own `forward` would be "
                "lost; move that code into a module that holds a plain BatchNorm",
                "sync_batchnorm",
            )
        activated.append(name)
    net = torch.nn.SyncBatchNorm.convert_sync_batchnorm(net)
    kind: Any = _OnGpu if is_on_gpu else SyncBatchNorm
    for module in net.modules():
        if isinstance(module, torch.nn.SyncBatchNorm):
            module.__class__ = kind
    for layer in set(map(net.get_submodule, activated)):
        layer.register_forward_hook(_activate)
    return net
