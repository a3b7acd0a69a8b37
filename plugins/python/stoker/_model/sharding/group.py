"""Under FSDP, each backward pass leaves every rank the gradient of its own shards."""

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

from torch.distributed.fsdp import FSDPModule

from stoker._errors import BadInput, listed
from stoker._host import Host
from stoker._model.parallel.collectives import from_all_ranks
from stoker._model.parallel.rank_group import RankGroup


class FsdpGroup(RankGroup):
    warm_ups_left = 0
    shares_every_pass = True

    def __init__(self, modules: Any, root: Any, host: Host) -> None:
        super().__init__(modules, host)
        self._root, self._is_in_step = root, False
        self._units = [each for each in root.modules() if isinstance(each, FSDPModule)]
        self._parameters = dict(modules.named_parameters())
        self._buffers_are_synced = False
        # FSDP takes the first unit that runs for the root.
        self.run(lambda: None)
        inner = {id(each) for unit in self._units[1:] for each in unit.modules()}
        for module in modules.modules():
            if id(module) not in inner and list(module.parameters(recurse=False)):
                module.register_forward_pre_hook(self._enter)
                module.register_forward_hook(self._leave, always_call=True)
        self._depth = 0

    def _enter(self, *_: Any) -> None:
        """A callback or a hook may call the module outside any step."""
        if not self._is_in_step:
            self._depth += 1
            self._root.unshard()

    def _leave(self, *_: Any) -> None:
        if not self._is_in_step:
            self._depth -= 1
            if self._depth == 0:
                self._root.reshard()

    def _gathered(self, function: Callable[[], Any]) -> Any:
        self._is_in_step = True
        try:
            return self._root(function)
        finally:
            self._is_in_step = False

    def _reshard(self) -> None:
        """Without a backward pass, FSDP would keep whole weights that an update then outdates."""
        for unit in self._units:
            unit.reshard()

    def run(self, function: Callable[[], Any]) -> Any:
        results = []
        try:
            self._gathered(lambda: results.append(function()))
        finally:
            self._reshard()
        return results[0]

    def accumulating(self, is_last: bool) -> Any:
        """Putting off the reduction would keep the whole gradient on every rank."""
        if not self._buffers_are_synced:
            self.sync_buffers()
        self._buffers_are_synced = not is_last
        return contextlib.nullcontext()

    def forward(self, compute_loss: Callable[[], Any]) -> Any:
        if (loss := self._gathered(compute_loss)) is None:
            self._reshard()
        return loss

    def check_gradients(self) -> None:
        """FSDP adds up whichever gradients each rank has, even if they are of other parameters."""
        used = [each.grad is not None for each in self._parameters.values()]
        if len({each[0] for each in self.gather([zlib.crc32(bytes(used))])}) > 1:
            by_parameter = zip(*from_all_ranks(used, self._host.ranks), strict=True)
            names = [
                name.partition(".")[2]
                for name, flags in zip(self._parameters, by_parameter, strict=True)
                if len(set(flags)) > 1
            ]
            raise BadInput(
                f"only some ranks have used {listed(names, 4)} in this step, which FSDP can't add "
                "up; use them on every rank, if only as 0 * weight.sum()"
            )
