"""Under manual optimization, the step makes its own backward passes and updates."""

from typing import Any

from stoker import _abi
from stoker._batches.views import Part
from stoker._model.lightning.trainer import TrainerState
from stoker._model.optim.updater import Updater
from stoker._model.parallel.all_reduce import AllReduceGroup
from stoker._model.parallel.batchnorm import SingleRows
from stoker._model.results import Result
from stoker._model.training.step_runner import StepRunner
from stoker._process import process


class _NotFinite(BaseException):
    """This is no Exception, so that the step's own handlers let it pass."""


class ManualOptimization:
    def __init__(
        self, modules: Any, runner: StepRunner, updater: Updater, trainer: TrainerState
    ) -> None:
        self._runner, self._updater, self._trainer = runner, updater, trainer
        host, self._parameters = trainer.host, updater.parameters
        self.group = AllReduceGroup(modules, host) if host.ranks > 1 else None
        self._single_rows = SingleRows(modules, host)
        self._is_in_step = False
        for optimizer in trainer.optimizers:
            optimizer.register_step_pre_hook(self._before_update)

    def _check(self, optimizer: Any) -> None:
        if self.group:
            self.group.share_assigned(self._updater.trained_by([optimizer]))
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
        """Returns this rank's results, and whether all was finite."""
        ((rows, data),) = parts
        if self.group:
            self.group.sync_buffers()
            self.group.share = rows / batch.global_rows
            process.is_in_placeholder = rows == 0
            process.step_has_placeholders = batch.fewest_rows == 0
        self._is_in_step = True
        try:
            with self._single_rows.allowed_in(parts):
                result = self._runner.train(data, max(rows, 1), batch)
        except _NotFinite:
            self._updater.clear()
            self._trainer.untoggle_all()
            return [], False
        finally:
            self._is_in_step = False
        return [{"loss": (0, 0)} | result] if rows else [], True

    def state(self) -> Any:
        """A step may leave gradients for the next."""
        return {
            place: (each.grad, self.group is None or self.group.is_shared(each))
            for place, each in enumerate(self._parameters)
            if each.grad is not None
        }

    def restore(self, state: Any) -> None:
        for place, (gradient, is_shared) in state.items():
            parameter = self._parameters[place]
            if not gradient.is_sparse:
                gradient = parameter.detach().clone().copy_(gradient)  # This keeps its strides.
            parameter.grad = gradient.to(parameter.device)
            if self.group and is_shared:
                self.group.note_shared(parameter)
