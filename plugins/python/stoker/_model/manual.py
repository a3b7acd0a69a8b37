"""A step that makes its own backward passes and updates."""

from typing import Any

from stoker import _abi
from stoker._host import Host
from stoker._loans import Part
from stoker._model import lent
from stoker._model.batchnorm import LoneRows, SyncBatchNorm
from stoker._model.objective import Objective
from stoker._model.optimizers import Optimizers
from stoker._model.results import Result
from stoker._model.sharing import SharingTeam
from stoker._model.updater import Updater


class _NotFinite(BaseException):
    """No Exception, so that the step's own handlers let it pass."""


class Manual:
    def __init__(
        self,
        modules: Any,
        objective: Objective,
        optimizers: Optimizers,
        updater: Updater,
        host: Host,
        gpu: Any,
    ) -> None:
        self._objective, self._updater = objective, updater
        self._parameters = optimizers.parameters
        self.team = SharingTeam(modules, host, gpu) if host.ranks > 1 else None
        self._lone_rows = LoneRows(modules, host)
        self._is_in_step = False
        for optimizer in optimizers.all:
            optimizer.register_step_pre_hook(self._before_update)

    def _check(self, optimizer: Any) -> None:
        if self.team:
            self.team.share_assigned(self._updater.trained_by([optimizer]))
        # A GradScaler of the module's own may leave the check to a fused optimizer.
        if not hasattr(optimizer, "found_inf") and not self._updater.check_and_clip([optimizer]):
            raise _NotFinite

    def _before_update(self, optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not self._is_in_step:
            return None
        closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
        if not callable(closure):
            self._check(optimizer)
            return None

        def checked() -> Any:
            loss = closure()
            self._check(optimizer)
            return loss

        return args[:1], {**kwargs, "closure": checked}

    def step(self, parts: list[Part], batch: _abi.Batch) -> tuple[list[Result], bool]:
        """Gives this rank's results, and whether all was finite."""
        ((rows, data),) = parts
        if self.team:
            self.team.share_buffers()
            self.team.share = rows / batch.global_rows
            SyncBatchNorm.counts_rows, SyncBatchNorm.has_stand_ins = (
                rows > 0,
                batch.fewest_rows == 0,
            )
        self._is_in_step = True
        try:
            with self._lone_rows.allowed_in(parts):
                result = self._objective.train(data, max(rows, 1), batch)
        except _NotFinite:
            self._updater.clear()
            lent.untoggle_all()
            return [], False
        finally:
            self._is_in_step = False
        return [{"loss": (0, 0)} | result] if rows else [], True

    def state(self) -> Any:
        """A step may leave gradients for the next."""
        return {
            place: (each.grad, self.team is None or self.team.is_shared(each))
            for place, each in enumerate(self._parameters)
            if each.grad is not None
        }

    def restore(self, state: Any) -> None:
        for place, (gradient, is_shared) in state.items():
            parameter = self._parameters[place]
            if not gradient.is_sparse:
                gradient = parameter.detach().clone().copy_(gradient)  # with its strides
            parameter.grad = gradient.to(parameter.device)
            if self.team and is_shared:
                self.team.note_shared(parameter)
