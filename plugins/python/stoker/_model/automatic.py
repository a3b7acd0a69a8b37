"""A step in which Stoker makes the backward pass and the update."""

import math
from typing import Any

from stoker import _abi, _randomness
from stoker._host import Host
from stoker._loans import Loan, Part
from stoker._model.batchnorm import LoneRows
from stoker._model.ddp import DdpTeam
from stoker._model.gradient import Gradient
from stoker._model.modes import keep_buffers
from stoker._model.objective import Objective
from stoker._model.results import Result
from stoker._model.updater import Updater


class Automatic:
    def __init__(
        self,
        modules: Any,
        objective: Objective,
        updater: Updater,
        ddp: dict[str, Any],
        host: Host,
        gpu: Any,
    ) -> None:
        self._modules, self._updater, self._gpu = modules, updater, gpu
        self._micro_batches: int = host.run.micro_batches
        self.team = DdpTeam(modules, ddp, host, gpu) if host.ranks > 1 else None
        self._gradient = Gradient(objective, updater, self.team, host)
        self._lone_rows = LoneRows(modules, host)
        self._is_on_device = host.run.device.device_type != _abi.CPU

    def _rehearse(self, team: DdpTeam, batch: _abi.Batch) -> None:
        put_back = keep_buffers(self._modules)
        with _randomness.preserved():
            for _ in range(team.rehearsals_left):
                parts = Loan(self._gpu, copies=True).parts(batch, self._micro_batches)
                self._gradient.make(team.evened(parts, batch, self._micro_batches)[:1], batch)
        team.rehearsals_left = 0
        put_back()

    def step(self, parts: list[Part], batch: _abi.Batch) -> tuple[list[Result], bool]:
        """Gives this rank's results, and whether all was finite."""
        with self._lone_rows.allowed_in(parts):
            return self._step(parts, batch)

    def _step(self, parts: list[Part], batch: _abi.Batch) -> tuple[list[Result], bool]:
        if self.team and self.team.rehearsals_left:
            self._rehearse(self.team, batch)
        results, loss, updates = self._gradient.make(parts, batch)
        is_good = not updates or (
            math.isfinite(loss)
            and self._updater.update(
                loss, lambda: self._gradient.make(parts, batch).loss, self._is_on_device
            )
        )
        return results, is_good

    def state(self) -> Any:
        return {**(self._updater.state() or {}), "steady_loss": self._gradient.steady_loss.state}

    def restore(self, state: Any) -> None:
        steady_loss, scaler = self._gradient.steady_loss, dict(state or {})
        steady_loss.state = scaler.pop("steady_loss", steady_loss.state)
        self._updater.restore(scaler)
