"""Notices what would keep a resume from being exact."""

from typing import Any

import torch

from stoker import _api
from stoker._host import Host
from stoker._torch_private import foreach_norm


class Audit:
    def __init__(self, net: Any, host: Host) -> None:
        self._net, self._host = net, host
        self._has_told_of_ranks = False

    def compare_ranks(self) -> None:
        """All ranks call this together."""
        trained = [each.detach() for each in self._net.parameters() if each.is_floating_point()]
        if self._host.ranks == 1 or not trained:
            return
        marks = [repr(torch.stack(foreach_norm(trained)).tolist())] * self._host.ranks
        torch.distributed.all_gather_object(marks, marks[0])
        if len(set(marks)) > 1 and not self._has_told_of_ranks and self._host.rank == 0:
            self._has_told_of_ranks = True
            _api.warn(
                "the ranks' parameters differ, and only rank 0's are saved; whatever changes them "
                "outside the optimizer must do the same in every rank"
            )
