"""Under automatic optimization, Stoker makes the backward pass and the update."""

import math
from typing import TYPE_CHECKING, Any

from stoker import _abi
from stoker._batches.views import BatchViews, Part
from stoker._host import Host
from stoker._model.optim.updater import Updater
from stoker._model.parallel.batchnorm import SingleRows
from stoker._model.parallel.ddp import DdpGroup
from stoker._model.results import Result
from stoker._model.training.gradient import Gradient
from stoker._model.training.modes import keep_buffers
from stoker._model.training.step_runner import StepRunner
from stoker._process import process
from stoker._runtime import randomness

if TYPE_CHECKING:
    from stoker._model.sharding.group import FsdpGroup


class AutomaticOptimization:
    def __init__(
        self,
        modules: Any,
        runner: StepRunner,
        updater: Updater,
        group: "DdpGroup | FsdpGroup | None",
        host: Host,
    ) -> None:
        self._modules, self._updater = modules, updater
        self._micro_batches: int = host.run.micro_batches
        self.group = group
        self._gradient = Gradient(runner, updater, self.group, host)
        self._single_rows = SingleRows(modules, host)
        self._is_on_device = host.run.device.device_type != _abi.CPU

    def _warm_up(self, group: "DdpGroup | FsdpGroup", batch: _abi.Batch) -> None:
        put_back = keep_buffers(self._modules)
        with randomness.preserved():
            for _ in range(group.warm_ups_left):
                parts = BatchViews(process.gpu, copies=True).parts(batch, self._micro_batches)
                self._gradient.make(group.padded(parts, batch, self._micro_batches)[:1], batch)
        group.warm_ups_left = 0
        put_back()

    def step(self, parts: list[Part], batch: _abi.Batch) -> tuple[list[Result], bool]:
        """Returns this rank's results, and whether all was finite."""
        with self._single_rows.allowed_in(parts):
            if self.group and self.group.warm_ups_left:
                self._warm_up(self.group, batch)
            results, loss, updates = self._gradient.make(parts, batch)
            if not updates or not math.isfinite(loss):
                return results, not updates
            return results, self._updater.update(
                loss, lambda: self._gradient.make(parts, batch).loss, self._is_on_device
            )

    def state(self) -> Any:
        return {**(self._updater.state() or {}), "steady_loss": self._gradient.steady_loss.state}

    def restore(self, state: Any) -> None:
        steady_loss, scaler = self._gradient.steady_loss, dict(state or {})
        steady_loss.state = scaler.pop("steady_loss", steady_loss.state)
        self._updater.restore(scaler)
