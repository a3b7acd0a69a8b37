"""Under FSDP, each backward pass leaves every rank the gradient of its own shards."""

import contextlib
import functools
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
        self._units: list[Any] = [each for each in root.modules() if isinstance(each, FSDPModule)]
        # For each pass of the step, this names the parameters that have got a gradient.
        self._used: list[set[str]] = []
        for name, each in modules.named_parameters():
            if each.is_floating_point():
                requires_grad = each.requires_grad
                note = functools.partial(self._note_use, name.partition(".")[2])
                each.requires_grad_().register_post_accumulate_grad_hook(note)
                each.requires_grad_(requires_grad)
        self._begins_step = True
        # FSDP takes the first unit that runs for the root.
        self.run(lambda: None)
        inner = {id(each) for unit in self._units[1:] for each in unit.modules()}
        for module in modules.modules():
            if id(module) not in inner and list(module.parameters(recurse=False)):
                module.register_forward_pre_hook(self._enter)
                module.register_forward_hook(self._leave, always_call=True)
        self._depth = 0

    def _note_use(self, name: str, _parameter: Any) -> None:
        if self._used:
            self._used[-1].add(name)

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
        self._reshard()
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
        if self._begins_step:
            self.sync_buffers()
            self._used.clear()
        self._begins_step = is_last
        self._used.append(set())
        return contextlib.nullcontext()

    def forward(self, compute_loss: Callable[[], Any]) -> Any:
        if (loss := self._gathered(compute_loss)) is None:
            self._reshard()
        return loss

    def check_gradients(self) -> None:
        """FSDP adds up whichever gradients each rank has, even if they are of other parameters."""
        checksum = zlib.crc32(repr(list(map(sorted, self._used))).encode())
        if len({each[0] for each in self.gather([checksum])}) > 1:
            by_pass = zip(*from_all_ranks(self._used, self._host.ranks), strict=True)
            names = sorted(
                {name for sets in by_pass for name in set.union(*sets) - set.intersection(*sets)}
            )
            raise BadInput(
                f"only some ranks have used {listed(names, 4)} in this step, which FSDP can't add "
                "up; use them on every rank, if only as 0 * weight.sum()"
            )
