"""Under automatic optimization, the ranks average their gradients with DistributedDataParallel."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from stoker._errors import BadInput
from stoker._host import Host
from stoker._model.parallel.rank_group import RankGroup
from stoker._torch_private import check_ddp_reduction


class Whole(torch.nn.Module):
    """Lets DDP and FSDP see any function of the modules as their forward pass."""

    def __init__(self, modules: Any) -> None:
        super().__init__()
        self.members = modules

    def forward(self, compute_loss: Callable[[], Any]) -> Any:
        return compute_loss()


class DdpGroup(RankGroup):
    shares_every_pass = False

    def __init__(self, modules: Any, options: dict[str, Any], host: Host) -> None:
        super().__init__(modules, host)
        self._ddp = DistributedDataParallel(Whole(modules), **options)
        self._frozen = [pair for pair in modules.named_parameters() if not pair[1].requires_grad]

        # DDP regroups its gradients in the order of its first backward pass, and a sum's rounding
        # depends on that. A pass that is thrown away gives every step of every start one layout.
        self.warm_ups_left = 0
        has_sparse = any(getattr(each, "sparse", False) is True for each in modules.modules())
        if options.get("static_graph") or has_sparse:
            self.warm_ups_left = 2
        elif not options.get("find_unused_parameters"):
            trained = [each for each in modules.parameters() if each.requires_grad]
            self._ddp(lambda: sum(each.sum().real.float() for each in trained)).backward()

    def accumulating(self, is_last: bool) -> Any:
        return contextlib.nullcontext() if is_last else self._ddp.no_sync()

    def forward(self, compute_loss: Callable[[], Any]) -> Any:
        return self._ddp(compute_loss)

    def check_gradients(self) -> None:
        """This must follow the last backward pass."""
        for name, parameter in self._frozen:
            if parameter.grad is not None:
                raise BadInput(
                    f"{name.partition('.')[2]} was frozen when the module was built, so the ranks "
                    "don't share its gradient; freeze it later, in a hook, and set "
                    "model.ddp.find_unused_parameters = true"
                )
        try:
            check_ddp_reduction(self._ddp)
        except RuntimeError as error:
            if "find_unused_parameters" not in str(error):
                raise
            raise BadInput(
                "some parameters got no gradient in this step, so the ranks would drift apart; "
                "set model.ddp.find_unused_parameters = true"
            ) from error

    def sync_buffers(self) -> None:
        if not self._ddp.broadcast_buffers or self._ddp.will_sync_module_buffers():
            super().sync_buffers()
