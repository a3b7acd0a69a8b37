"""The gradient of a whole batch's mean loss, however it is divided among passes and ranks."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from stoker import _abi
from stoker._loans import Part
from stoker._model.batchnorm import SyncBatchNorm
from stoker._model.ddp import DdpTeam
from stoker._model.download import ResultDownload
from stoker._model.objective import Objective
from stoker._model.results import Result
from stoker._model.updater import Updater


class Outcome(NamedTuple):
    results: list[Result]  # this rank's
    loss: float  # these two over all ranks
    weight: float


@contextlib.contextmanager
def _without_nans(loss: Any) -> Iterator[None]:
    """A mean over nothing is 0/0, and stays NaN when it is multiplied by its weight of 0. That is
    removed wherever it arises, since a layer may pass its gradient to other ranks."""

    def cleaned(gradients: tuple[Any, ...], _: Any) -> tuple[Any, ...]:
        return tuple(each if each is None else each.nan_to_num(0, 0, 0) for each in gradients)

    nodes, waiting = set(), [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes and node.next_functions:
            nodes.add(node)
            waiting += [each for each, _ in node.next_functions]
    hooks = [node.register_hook(cleaned) for node in nodes]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()


class Gradient:
    def __init__(
        self, objective: Objective, updater: Updater, team: DdpTeam | None, ranks: int
    ) -> None:
        self._objective, self._updater, self._team, self._ranks = objective, updater, team, ranks

    def make(self, parts: list[Part], batch: _abi.Batch) -> Outcome:
        self._updater.clear()
        if self._team or len(parts) > 1:
            return self._accumulate(parts, batch)
        rows, data = parts[0]
        result = self._objective.train(data, rows, batch)
        download = ResultDownload(result)
        self._updater.backward(result["loss"][0])
        result = download.result()
        return Outcome([result], *result["loss"])

    def _forward(self, part: Part, batch: _abi.Batch) -> tuple[Any, Result]:
        rows, data = part
        results = []

        def compute_loss() -> Any:
            results.append(self._objective.train(data, max(rows, 1), batch))
            return results[0]["loss"][0]

        SyncBatchNorm.counts_rows = rows > 0
        return self._team.forward(compute_loss) if self._team else compute_loss(), results[0]

    def _weight_of_a_row(self, weight: float, rows: float) -> float:
        """Half precision has no room for a guess that is wrong by a row's pixels or tokens."""
        if self._team:
            self._team.start_sum(weight, rows)
            weight, rows = self._team.finish_sum()
        return weight / rows if 0 < weight < math.inf else 1.0

    def _accumulate(self, parts: list[Part], batch: _abi.Batch) -> Outcome:
        # The true divisor is known only after the last pass. This is right if weights are rows.
        guessed: float = batch.global_rows
        SyncBatchNorm.has_stand_ins = batch.fewest_rows < len(parts)
        team = self._team
        results: list[Result] = []
        loss_sum = weight_sum = 0.0
        for part in parts:
            is_last = len(results) + 1 == len(parts)
            with team.accumulating(is_last) if team else contextlib.nullcontext():
                loss, result = self._forward(part, batch)
                results.append(ResultDownload(result).result() if part[0] else {})
                mean, weight = results[-1].get("loss", (0.0, 0.0))
                loss_sum += mean * weight if weight else 0.0
                weight_sum += weight
                if self._updater.scales_loss and len(results) == 1:
                    guessed *= self._weight_of_a_row(weight, part[0])
                if team and is_last:
                    team.start_sum(loss_sum, weight_sum)
                with contextlib.nullcontext() if weight else _without_nans(loss):
                    # DDP takes the mean of the ranks' gradients.
                    self._updater.backward(loss * (weight * self._ranks / guessed))
        if team:
            team.check_gradients()
            loss_sum, weight_sum = team.finish_sum()
        if weight_sum not in (0, guessed) and math.isfinite(weight_sum):
            torch._foreach_mul_(self._updater.gradients(), guessed / weight_sum)
        return Outcome(results, loss_sum / weight_sum if weight_sum else 0.0, weight_sum)
