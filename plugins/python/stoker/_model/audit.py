"""Notices what would keep a resume from being exact."""

from typing import Any

import torch

from stoker import _api
from stoker._host import Host
from stoker._model import lent

_NUMBERS = (int, float, bool)


class Audit:
    def __init__(self, net: Any, host: Host) -> None:
        self._net, self._host = net, host
        self._built = self._numbers()
        self._has_told_of_numbers = self._has_told_of_ranks = False

    def _numbers(self) -> dict[str, Any]:
        found = {}
        for path, module in self._net.named_modules():
            has_extras = type(module).get_extra_state is not torch.nn.Module.get_extra_state
            for name, value in () if has_extras else vars(module).items():
                is_ours = name == "training" or name in lent.COUNTERS
                is_derived = name.startswith("_") or "cache" in name
                if type(value) in _NUMBERS and not is_ours and not is_derived:
                    found[f"{path}.{name}".lstrip(".")] = repr(value)
        return found

    def check_attributes(self) -> None:
        changed = [name for name, now in self._numbers().items() if self._built.get(name) != now]
        if changed and not self._has_told_of_numbers and self._host.rank == 0:
            self._has_told_of_numbers = True
            _api.warn(
                f"the module's {', '.join(changed[:3])} has changed, but is not saved; if a resume "
                "needs it, make it a buffer, or keep it in a dict for stoker.register_state"
            )

    def mark_of_weights(self) -> str:
        trained = [each.detach() for each in self._net.parameters() if each.is_floating_point()]
        return repr(torch.stack(torch._foreach_norm(trained)).tolist()) if trained else ""

    def compare(self, marks: list[str]) -> None:
        if len(set(marks)) > 1 and not self._has_told_of_ranks and self._host.rank == 0:
            self._has_told_of_ranks = True
            _api.warn(
                "the ranks' parameters differ, and only rank 0's are saved; whatever changes them "
                "outside the optimizer must do the same in every rank"
            )
