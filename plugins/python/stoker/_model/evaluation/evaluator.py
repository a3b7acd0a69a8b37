"""This runs an evaluation, from its first batch to the metrics of the whole set."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from stoker import _abi
from stoker._batches.views import Part
from stoker._errors import BadInput, add_remark
from stoker._model.config import ModelConfig
from stoker._model.evaluation.evaluated_weights import EvaluatedWeights
from stoker._model.evaluation.pre_evaluation import PreEvaluationState, Snapshot
from stoker._model.evaluation.predictor import seed_for
from stoker._model.evaluation.records import Records
from stoker._model.evaluation.stages import Stage, set_up_for_testing
from stoker._model.lightning.accumulators import is_accumulator
from stoker._model.lightning.logs import Rule
from stoker._model.lightning.trainer import TrainerState
from stoker._model.methods import callback
from stoker._model.parallel.collectives import from_all_ranks
from stoker._model.parallel.rank_group import RankGroup
from stoker._model.results import Result, metrics_of
from stoker._model.training.modes import Modes, keep_buffers
from stoker._model.training.step_runner import StepRunner
from stoker._process import process
from stoker._runtime import randomness
from stoker._user_code.lightning_types import lightning_base


class Evaluator:
    def __init__(
        self,
        modules: Any,
        runner: StepRunner,
        modes: Modes,
        weights: EvaluatedWeights,
        pre_evaluation: PreEvaluationState,
        group: RankGroup | None,
        config: ModelConfig,
        trainer: TrainerState,
    ) -> None:
        self._modules, self._net, self._runner = modules, modules[0], runner
        self._modes, self.weights, self._group, self._host = modes, weights, group, trainer.host
        self.pre_evaluation, self._trainer, self._logs = pre_evaluation, trainer, trainer.logs
        self._stages = config.stages_of(self._net)
        self._has_loss = config.loss is not None
        self._is_lightning = lightning_base(self._net) is not None
        self._has_rows = False
        self._records = Records(self._host.ranks)
        self._period = self._logs.new_period()
        # A resume starts an evaluation over if the module collects what no checkpoint holds.
        self.starts_over = bool(self._logs.accumulators.by_path) or any(
            each.gathers or self._is_undone(each) for each in self._stages.values()
        )
        self._open: Any = None  # During an evaluation, this is the host's position.
        self._enables_grad = False
        self._before: tuple[Snapshot, dict[str, Any]] | None = None

    def _uses_training_step(self, stage: Stage) -> bool:
        return stage.step is None and not self._has_loss

    def _is_undone(self, stage: Stage) -> bool:
        """Lightning tests only after training, and never evaluates with a training_step. So
        neither may leave a trace in the module that training could see."""
        if not self._host.trains:
            return False
        if stage.tests:
            return stage.step is not None or stage.gathers or self._uses_training_step(stage)
        has_metrics = bool(self._logs.accumulators.by_path) and not stage.gathers
        return self._uses_training_step(stage) and (self._is_lightning or has_metrics)

    @contextlib.contextmanager
    def _isolated(self, label: int) -> Iterator[None]:
        """How often a run evaluates must not change the random numbers of training."""
        with randomness.preserved(), torch.set_grad_enabled(self._enables_grad):
            randomness.seed_all(randomness.derive(self._host.seed, label))
            yield

    @contextlib.contextmanager
    def _logging(self, stage: Stage) -> Iterator[None]:
        self._logs.evaluation = self._period
        self._logs.evaluates_by_training_step = stage.step is None
        try:
            yield
        finally:
            self._logs.evaluation = None

    def _keep(self, stage: Stage) -> None:
        # A callback may swap other weights in, and a test_step may adapt them.
        with_parameters = bool(stage.on_start) or stage.step_name == "test_step"
        left_out = self._trainer.optimizers + self._trainer.schedulers
        self._before = Snapshot(self._modules, with_parameters, left_out), dict(self._logs.latest)
        # A step that shares a metric with training must not count training's batches.
        for metric in self._logs.epoch.metrics.values():
            if id(metric) in self._logs.accumulators.paths:
                metric.reset()

    def _undo(self) -> None:
        if self._before:
            (snapshot, latest), self._before = self._before, None
            snapshot.restore()
            self._logs.latest.clear()
            self._logs.latest.update(latest)

    def _start(self, stage: Stage) -> None:
        self._runner.set_loss.start()
        self._period, self._enables_grad = self._logs.new_period(), False
        with self._isolated(0), self._logging(stage):
            if stage.sets_up:
                set_up_for_testing(self._net)
            for method in stage.on_start:
                method()
            # A model that differentiates its output turns gradients on for the evaluation there.
            self._enables_grad = torch.is_grad_enabled()

    def _enter(self, stage: Stage, is_first_batch: bool) -> None:
        begins = is_first_batch or self._open != self._host.position
        self._modes.evaluate(begins)
        if begins and self._is_lightning and not stage.tests and stage.step:
            self._net.zero_grad()
        if begins and self.starts_over:
            self.pre_evaluation.keep()
        if begins and self._is_undone(stage):
            self._keep(stage)
        self.weights.swap_in()
        if begins:
            self._open, self._has_rows = self._host.position, False
            self._records.pieces.clear()
            if self._group:
                self._group.sync_buffers()
            self._start(stage)

    def _step(self, stage: Stage, part: Part, batch: _abi.Batch) -> Result:
        rows, data = part
        put_back = keep_buffers(self._modules) if self._uses_training_step(stage) else None
        grad_mode = torch.set_grad_enabled(self._enables_grad)
        with grad_mode, randomness.preserved(), self._logging(stage):
            seed_for(batch)
            step = functools.partial(self._runner.evaluate, data, rows, batch)
            result: Result = self._group.run(step) if self._group else step()
        if put_back:
            put_back()
        entries = self._runner.take_entries()
        if not rows:
            return {}
        for name, each in entries.items():
            if is_accumulator(each):
                self._period.metrics[name] = each
                self._period.rules[name] = Rule(False, True, "mean")
        if "records" in entries and stage.takes_records:
            self._records.add(batch.positions[0], batch.indices[:rows], entries["records"])
        elif "records" in entries:
            process.warn_once_on_rank_0(
                f'a step returns "records", but the module has no {stage.summary_name}(records)'
            )
        return result

    def _step_placeholder(self, stage: Stage, part: Part, batch: _abi.Batch) -> None:
        """Under FSDP, a rank without rows must join the others' passes, but count nothing."""
        left_out = self._trainer.optimizers + self._trainer.schedulers
        snapshot, period = Snapshot(self._modules, False, left_out), self._period
        self._period = self._logs.new_period()
        try:
            self._step(stage, part, batch)
        finally:
            self._period = period
            snapshot.restore()

    def _try(self, stage: Stage, parts: list[Part], batch: _abi.Batch, first: Any = None) -> None:
        self._modes.evaluate(True)
        self._keep(stage)
        try:
            if first:
                with self._isolated(0):
                    first()
                self._modes.evaluate(True)
            self._start(stage)
            for part in parts:
                self._step(stage, part, batch)
        finally:
            self._records.pieces.clear()
            self._undo()
            self._modes.train()

    def try_batch(self, set_name: str, parts: list[Part], batch: _abi.Batch) -> None:
        """Evaluates a batch before training, to find faults early, and then undoes that."""
        stage = self._stages[set_name]
        on_epoch_start = callback(self._net, "on_train_epoch_start")
        has_failed = False
        try:
            self._try(stage, parts, batch)
        except Exception:
            if not on_epoch_start:
                raise
            has_failed = True
        # Every real evaluation comes after that callback, so it may need what that sets up.
        if on_epoch_start and any(from_all_ranks(has_failed, self._host.ranks)):
            self._try(stage, parts, batch, on_epoch_start)

    def evaluate(self, set_name: str, parts: list[Part], batch: _abi.Batch) -> list[Result]:
        stage = self._stages[set_name]
        self._enter(stage, batch.number == 0)
        if parts and parts[0][0] == 0:
            self._step_placeholder(stage, parts[0], batch)
        if not batch.rows:
            return []
        self._has_rows = True
        # A module that gathers by itself needs what its steps have left in its attributes.
        undoes = self._uses_training_step(stage) and not stage.gathers
        undo = self.pre_evaluation.keep_attributes() if undoes else None
        returned, logged = self._logs.split(self._step(stage, parts[0], batch))
        if undo:
            undo()
        result = dict(returned)
        for name, value, weight in logged:
            rule, short = self._period.rules[name], name.removeprefix(f"{set_name}/")
            if rule.on_step:
                process.log(f"{set_name}/{short}_step", value)
            is_overruled = short in returned and not self._is_lightning
            if rule.on_epoch and name not in self._period.metrics and not is_overruled:
                self._period.add(name, value, weight)
                if short == "loss":  # The host watches each batch's loss for NaNs.
                    result[short] = value, weight
        return [result]

    def _gathered(self, stage: Stage, set_name: str) -> Any:
        records = self._records.take() if stage.takes_records else None
        if isinstance(records, list) and not records and process.rank == 0:
            process.warn(
                f"{stage.summary_name} gets nothing from data.{set_name}; make {stage.step_name} "
                'return {"records": ...}'
            )
        return records

    def end(self, set_name: str) -> Result:
        stage = self._stages[set_name]
        self._enter(stage, False)
        records = self._gathered(stage, set_name)
        metrics: dict[str, Any] = self._runner.set_loss.metrics()
        try:
            with self._isolated(1), self._logs.closing(self._period) as logged_at_end:
                for name, (value, rule) in self._logs.reduced(self._period).items():
                    metrics[name] = value
                    if rule.on_step:
                        metrics[f"{name}_epoch"] = value
                returned = stage.summary(records) if stage.summary else None
                if stage.on_epoch_end:
                    stage.on_epoch_end()
        except Exception as error:
            if self.starts_over and not self._has_rows:
                add_remark(
                    error,
                    f"This rank got no rows of data.{set_name}. Its batch_size is for all ranks "
                    "together; raise it to their number.",
                )
            raise
        finally:
            self._open = None
            self.weights.swap_out()
        if not isinstance(returned, Mapping | None):
            raise BadInput(
                f"{stage.summary_name} returns a {type(returned).__name__}; name its numbers, as "
                '{"wer": 0.1}'
            )
        result = metrics_of({**metrics, **logged_at_end, **(returned or {})}, 1)
        if not self._host.trains:
            # No after_evaluation follows, so there are no metrics for a plain module's callback.
            self._finish(stage.on_end if self._is_lightning else None)
        return {name.removeprefix(f"{set_name}/"): each for name, each in result.items()}

    def after_evaluation(self, set_name: str, metrics: dict[str, float]) -> None:
        stage = self._stages[set_name]
        short = {name.partition("/")[2]: value for name, value in metrics.items()}
        if self._is_lightning:
            # A name that training has logged, such as "loss", keeps training's value.
            short = {key: each for key, each in short.items() if key not in self._logs.epoch.rules}
        if not stage.tests or self._before:
            self._logs.latest |= metrics | short
        self._finish(stage.on_end and functools.partial(stage.on_end, metrics))
        # A test set's "loss" must not pass for validation's.
        self._logs.latest |= metrics if stage.tests else metrics | short

    def _finish(self, on_end: Any) -> None:
        try:
            if on_end:
                with self._isolated(2):
                    on_end()
        finally:
            self._period.reset_metrics()
            self._undo()
            self.pre_evaluation.forget()

    def state(self) -> Any:
        """All ranks must call this together."""
        if self._open is None or self.starts_over:
            return None
        logs = from_all_ranks(self._period.state(), self._host.ranks)
        records, losses = self._records.of_all_ranks(), self._runner.set_loss.of_all_ranks()
        return self._open, records, losses, *logs

    def restore(self, state: Any) -> None:
        if state is not None and not self.starts_over:
            self._open, pieces, *more = state
            losses, *logs = more or [[]]
            self._runner.set_loss.start(losses if self._host.rank == 0 else [])
            self._records.pieces = pieces if self._host.rank == 0 else []
            self._logs.merge_own_share(self._period, logs)
