"""What several ranks need in order to train as one."""

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from stoker import _abi, _arrays, _host, _packing
from stoker._errors import BadInput
from stoker._host import Host
from stoker._loans import Loan, Part


class _Whole(torch.nn.Module):
    """Lets DDP see any function of the modules as their forward pass."""

    def __init__(self, modules: Any) -> None:
        super().__init__()
        self.members = modules

    def forward(self, compute_loss: Callable[[], Any]) -> Any:
        return compute_loss()


class Team:
    def __init__(self, modules: Any, options: dict[str, Any], host: Host, gpu: Any) -> None:
        self._modules, self._host, self._gpu = modules, host, gpu
        self._collective = host.extension(b"stoker.collective/1", _abi.Collective)
        self._ddp = DistributedDataParallel(_Whole(modules), **options)
        self._frozen = [pair for pair in modules.named_parameters() if not pair[1].requires_grad]
        self._ticket = ctypes.c_uint64()
        self._sums: _arrays.Array = np.zeros(0)

        # DDP regroups its gradients in the order of its first backward pass, and a sum's rounding
        # depends on that. A pass that is thrown away gives every step of every start one layout.
        self.rehearsals_left = 0
        has_sparse = any(getattr(each, "sparse", False) is True for each in modules.modules())
        if options.get("static_graph") or has_sparse:
            self.rehearsals_left = 2
        elif not options.get("find_unused_parameters"):
            trained = [each for each in modules.parameters() if each.requires_grad]
            self._ddp(lambda: sum(each.sum().real.float() for each in trained)).backward()

    def evened(self, parts: list[Part], batch: _abi.Batch, wanted: int) -> list[Part]:
        """As many on every rank, since a pass may hold collectives. A stand-in has 0 rows."""
        missing = range(min(wanted, batch.most_rows) - len(parts))
        if batch.fewest_rows == 0:
            packed: list[Any] = [None, None]
            if self._host.rank == batch.fullest_rank:
                packer = _packing.Packer(parts[0][1])
                packed = [packer.layout, np.empty(packer.size, np.uint8)]
                packer.write(packed[1].ctypes.data)
            dist.broadcast_object_list(packed, batch.fullest_rank)
            if not parts:
                loan = Loan(self._gpu, copies=True)
                loan.host_address = packed[1].ctypes.data
                return [(0, _packing.unpack(packed[0], loan)) for _ in missing]
        # Each is a copy, since a step may change its batch.
        return parts + [(0, Loan(self._gpu, True).parts(batch, wanted)[0][1]) for _ in missing]

    def accumulating(self, is_last: bool) -> Any:
        return contextlib.nullcontext() if is_last else self._ddp.no_sync()

    def forward(self, compute_loss: Callable[[], Any]) -> Any:
        return self._ddp(compute_loss)

    def start_sum(self, *numbers: float) -> None:
        self._sums = np.array(numbers)
        tensor = _arrays.describe(self._sums.ctypes.data, "float64", self._sums.shape)
        _host.call(self._collective.all_reduce, self._collective, tensor, _abi.SUM, self._ticket)

    def finish_sum(self) -> list[float]:
        _host.call(self._collective.wait, self._collective, self._ticket)
        return list(map(float, self._sums))

    def check_gradients(self) -> None:
        """After the last backward pass."""
        for name, parameter in self._frozen:
            if parameter.grad is not None:
                raise BadInput(
                    f"{name.partition('.')[2]} was frozen when the module was built, so the ranks "
                    "don't share its gradient; freeze it later, in a hook, and set "
                    "model.ddp.find_unused_parameters = true"
                )
        try:
            self._ddp._check_reducer_finalized()
        except RuntimeError as error:
            if "find_unused_parameters" not in str(error):
                raise
            raise BadInput(
                "some parameters got no gradient in this step, so the ranks would drift apart; "
                "set model.ddp.find_unused_parameters = true"
            ) from error

    def share_buffers(self) -> None:
        """So that all evaluate what rank 0 saves."""
        if not self._ddp.broadcast_buffers:
            for buffer in self._modules.buffers():
                dist.broadcast(buffer, 0)
        elif self._ddp.will_sync_module_buffers():
            self._ddp._sync_buffers()
