"""This assembles one rank's model from its parts, and answers the host's calls."""

import ctypes
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch

from stoker import _abi
from stoker._batches.views import Part, SlotKeeper
from stoker._errors import BadInput, add_remark, listed
from stoker._host import Host, encoded
from stoker._model.building import BuiltModel
from stoker._model.checkpoint.attributes import Attributes
from stoker._model.checkpoint.model_state import ModelState
from stoker._model.config import ModelConfig
from stoker._model.evaluation.evaluated_weights import EvaluatedWeights
from stoker._model.evaluation.evaluator import Evaluator
from stoker._model.evaluation.pre_evaluation import PreEvaluationState
from stoker._model.evaluation.predictor import Predictor
from stoker._model.evaluation.stages import is_test
from stoker._model.lightning.accumulators import is_accumulator
from stoker._model.lightning.logs import MARK, Logs
from stoker._model.lightning.trainer import wants_trainer
from stoker._model.methods import call_if_there, callback, own_method
from stoker._model.optim.ema import MovingAverage
from stoker._model.optim.norm_report import NormReport
from stoker._model.optim.optimizers import Optimizers
from stoker._model.optim.updater import Updater
from stoker._model.parallel.ddp import DdpGroup
from stoker._model.results import Result, number
from stoker._model.training.automatic import AutomaticOptimization
from stoker._model.training.manual import ManualOptimization
from stoker._model.training.modes import Modes, keep_buffers
from stoker._model.training.step_runner import StepRunner
from stoker._plugins import boundary
from stoker._process import process
from stoker._records import metrics_in
from stoker._runtime import devices, randomness, versions
from stoker._runtime.distributed import Distributed
from stoker._state.registry import Registry
from stoker._user_code.lightning_types import lightning_base


def _has_even_epochs(host: Host) -> bool:
    """A stream or a batch sampler may give each epoch another number of steps."""
    total_steps, total_epochs, steps_per_epoch = host.length
    if not (total_steps and total_epochs and steps_per_epoch):
        return False
    training = host.run.sets[0][0]
    batches = training.samples / training.batch_size
    return total_steps == total_epochs * steps_per_epoch and abs(batches - steps_per_epoch) < 1


def _report(results: list[Result], report: _abi.Report) -> None:
    add, address = report.add, ctypes.addressof(report)
    for result in results:
        for name, (mean, given_weight) in result.items():
            weight = number(given_weight)
            add(address, encoded(name), number(mean) * weight if weight else 0.0, weight)


def _samples_in(batch: _abi.Batch) -> str:
    samples = listed(list(map(str, batch.indices[: batch.rows])), 16) if batch.rows else "none"
    return f"The batch's samples, of data.{batch.set[0].name.decode()}: {samples}"


class TorchModel(boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        device = devices.open_device()
        gpu = process.gpu
        self._simulated = None if gpu else host.extension(b"stoker.device/1", _abi.Device)
        torch.set_num_threads(host.raw.threads)
        if host.is_deterministic:
            devices.make_deterministic()
        process.singleton(Distributed).join(host, gpu.index if gpu else None)
        self._skips_non_finite = bool(host.run.skips_non_finite)
        self._assemble(ModelConfig(host), device)
        self._slot_keeper = SlotKeeper(gpu, host)
        self._norm_report = NormReport()
        self._micro_batches: int = host.run.micro_batches
        self._after_update = callback(self._net, "on_train_batch_end")
        self._is_deterministic = host.is_deterministic and devices.is_still_deterministic()
        if host.rank > 0:
            randomness.seed_all(randomness.derive(host.seed, host.rank))
        host.add_callbacks(self._net)
        process.module = self._net

    def _assemble(self, config: ModelConfig, device: Any) -> None:
        host, built = self.host, BuiltModel(config, self.host, device)
        self._net = net = built.net
        self._modules = modules = built.modules
        self._trainer = trainer = built.trainer
        self._sharded, loss = built.sharded, built.loss
        self._is_lightning = lightning_base(net) is not None
        self._has_even_epochs = _has_even_epochs(host)
        self._has_test_set = any(map(is_test, config.evaluated))
        self._counts_updates = trainer.counts_updates()
        self._last_validated = [None, *(each for each in config.evaluated if not is_test(each))][-1]
        # A module that has no `log` needs no collectives for it.
        ranks = host.ranks if wants_trainer(net) or any(map(is_accumulator, net.modules())) else 1
        self._logs = trainer.logs = Logs(net, host.rank, ranks)
        self._is_manual = is_manual = config.is_manual(net)
        parameters = list(modules.parameters())
        self._optimizers = optimizers = Optimizers(net, parameters, config, is_manual)
        trainer.optimizers[:] = optimizers.all
        trainer.schedulers[:] = [each.scheduler for each in optimizers.schedules]
        self._updater = updater = Updater(net, optimizers, config, device, self._skips_non_finite)
        self._runner = runner = StepRunner(net, loss, config, trainer, is_manual)
        self._stepper: ManualOptimization | AutomaticOptimization
        if is_manual:
            self._stepper = ManualOptimization(modules, runner, updater, trainer)
        else:
            replicated = host.ranks > 1 and not self._sharded
            shared = DdpGroup(modules, config.ddp, host) if replicated else self._sharded
            self._stepper = AutomaticOptimization(modules, runner, updater, shared, host)
        self._average = MovingAverage(net, config.options) if config.options["ema_decay"] else None
        evaluated = EvaluatedWeights(net, optimizers.all, self._average)
        attributes = Attributes(net, loss, trainer, host)
        call_if_there(net, "on_fit_start")
        call_if_there(net, "on_train_start")
        self._modes = modes = Modes(modules, net)
        attributes.note_start()
        trainer_state = Registry()
        trainer_state.add("marks", trainer.progress)
        trainer_state.add("metrics", self._logs.latest)
        # The keys are stored in checkpoints.
        of_user = {"theirs": host.registry, "attributes": attributes, "accumulators": self._logs}
        pre_evaluation, group = PreEvaluationState(net, of_user), self._stepper.group
        self._evaluator = evaluator = Evaluator(
            modules, runner, modes, evaluated, pre_evaluation, group, config, trainer
        )
        self.repeats_evaluations = evaluator.starts_over
        self._predictor = Predictor(net, loss, runner, modes, evaluated, group)
        by_rank = {"step": self._stepper, "modes": modes, "ours": trainer_state, **of_user}
        self._state = ModelState(modules, optimizers, evaluator, by_rank, host)

    def _with_report(self, batch: int, wanted: int, use: Callable[..., None], address: int) -> None:
        def use_if_finite(parts: list[Part], batch: _abi.Batch, report: _abi.Report) -> None:
            if self._updater.has_non_finite_weights:
                # The host reads a GPU's reports a few batches late, and then ends the run.
                report.not_finite(address)
            else:
                use(parts, batch, report)

        raw = _abi.Batch.from_address(batch)
        self._with_parts(raw, wanted, use_if_finite, _abi.Report.from_address(address))

    def _with_parts(
        self, batch: _abi.Batch, wanted: int, use: Callable[..., None], sink: Any
    ) -> None:
        self.host.enter(batch.clock[0], batch.set[0].name)
        if self._simulated and batch.rows:
            # A simulated device's memory is the host's, once its stream has caught up.
            process.call(self._simulated.download, self._simulated, None, None, 0)
        views = self._slot_keeper.begin_batch()
        try:
            use(views.parts(batch, wanted), batch, sink)
        except Exception as error:
            add_remark(error, _samples_in(batch))
            raise
        self._slot_keeper.end_batch(views, batch)

    def train(self, batch: int, report: int) -> None:
        self._with_report(batch, self._micro_batches, self._train, report)
        self._norm_report.send(report)
        if self._is_deterministic:
            self._is_deterministic = devices.is_still_deterministic()

    def _train(self, parts: list[Part], batch: _abi.Batch, report: _abi.Report) -> None:
        clock = batch.clock[0]
        self._trainer.set_counters(clock.step - 1, clock.epoch)
        self._modes.train()
        self._optimizers.step_due_plateaus(self._logs.latest)
        rates = self._optimizers.advance_to(clock, self.host.length[0])
        if self._counts_updates:
            self._trainer.progress.setdefault("updates", clock.step - 1)
        self._logs.rows = batch.rows
        if self._trainer.progress["epoch"] < clock.epoch:
            self._trainer.progress["epoch"] = clock.epoch
            call_if_there(self._net, "on_train_epoch_start")
        if group := self._stepper.group:
            parts = group.padded(parts, batch, self._micro_batches)
        put_back = keep_buffers(self._modules) if self._skips_non_finite else None
        results, is_good = self._stepper.step(parts, batch)
        entries = self._runner.take_entries()
        self._trainer.set_counters(clock.step, clock.epoch)
        self._optimizers.end_step(batch.number)
        results = [self._logs.of_training(each, is_good) for each in results]
        _report(results, report)
        for name, rate in rates:
            if not any(name.decode() in each for each in results):
                report.add(ctypes.addressof(report), name, rate, 1)
        if is_good and not self._is_manual:
            self._norm_report.prepare(self._updater.norm, results)
        # A callback must not see weights that an update ahead has spoilt.
        if is_good and not (self._after_update and self._updater.has_non_finite_weights):
            self._after_good_step(entries, parts[-1][1], batch)
        else:
            report.not_finite(ctypes.addressof(report))
            if put_back:
                put_back()
        if self._last_validated is None:
            self._end_last_epoch(clock)

    def _after_good_step(self, entries: Mapping[Any, Any], data: Any, batch: _abi.Batch) -> None:
        if self._is_lightning:
            self._step_schedulers(batch.clock[0], self._is_last_of_epoch(batch.clock[0]))
        if self._after_update:
            outputs = {key: each for key, each in entries.items() if not str(key).startswith(MARK)}
            if isinstance(loss := outputs.get("loss"), torch.Tensor):
                outputs["loss"] = loss.detach()
            self._after_update(outputs, data, batch.number)
        if self._average:
            self._average.update()

    def _is_last_of_epoch(self, clock: _abi.Clock) -> bool:
        return self._has_even_epochs and clock.step % (self.host.length[2] or 1) == 0

    def _step_schedulers(self, clock: _abi.Clock, ends_epoch: bool) -> None:
        """Lightning's callbacks see the next step's learning rate, and may change it."""
        ahead = _abi.Clock(step=clock.step + 1, epoch=clock.epoch + ends_epoch)
        total_steps = self.host.length[0]
        self._optimizers.advance_to(ahead, total_steps and total_steps + 1)

    def _enter(self, clock: _abi.Clock, set_name: bytes) -> None:
        self.host.enter(clock, set_name)
        self._trainer.set_counters(clock.step, clock.epoch)

    def _for_all_ranks(self, parts: list[Part], batch: _abi.Batch) -> list[Part]:
        """A sharded module can run only on all ranks together."""
        return self._sharded.padded(parts, batch, 1) if self._sharded else parts

    def evaluate(self, batch: int, report: int) -> None:
        self._with_report(batch, 1, self._evaluate, report)

    def _evaluate(self, parts: list[Part], batch: _abi.Batch, report: _abi.Report) -> None:
        self._enter(batch.clock[0], batch.set[0].name)
        name, parts = os.fsdecode(batch.set[0].name), self._for_all_ranks(parts, batch)
        if self.host.trains and batch.clock[0].step == 0:
            self._evaluator.try_batch(name, parts, batch)
        else:
            _report(self._evaluator.evaluate(name, parts, batch), report)

    def predict(self, batch_address: int, outputs: int) -> None:
        batch = _abi.Batch.from_address(batch_address)
        self._enter(batch.clock[0], batch.set[0].name)
        self._with_parts(batch, 1, self._predict, _abi.Outputs.from_address(outputs))

    def _predict(self, parts: list[Part], batch: _abi.Batch, outputs: _abi.Outputs) -> None:
        self._predictor.predict(self._for_all_ranks(parts, batch), batch, outputs)

    def end_evaluation(self, set_address: int, clock: int, report: int) -> None:
        name = _abi.Set.from_address(set_address).name
        self._enter(_abi.Clock.from_address(clock), name)
        _report([self._evaluator.end(os.fsdecode(name))], _abi.Report.from_address(report))

    def after_evaluation(self, address: int) -> None:
        evaluation = _abi.Evaluation.from_address(address)
        name, metrics = os.fsdecode(evaluation.set[0].name), metrics_in(evaluation)
        for schedule in self._optimizers.schedules:
            schedule.step_after_evaluation(name, metrics)
        self._evaluator.after_evaluation(name, metrics)
        if name == self._last_validated:
            self._end_last_epoch(evaluation.clock[0])

    def _end_epoch(self, clock: _abi.Clock) -> None:
        self._enter(clock, b"train")
        if self._trainer.progress.get("closed") == clock.step:
            return
        if on_end := callback(self._net, "on_train_epoch_end"):
            self._modes.train()
        self._logs.report_epoch(on_end)
        self._trainer.progress["closed"] = clock.step

    def _end_last_epoch(self, clock: _abi.Clock) -> None:
        """Lightning ends the last epoch before it tests, and also if the last step cuts it short.
        A plain module's callback doesn't come early, so that a resume with more steps gives the
        longer run's weights."""
        if clock.step not in (self.host.length[0], self._trainer.progress.get("last")):
            return
        if self._updater.has_non_finite_weights:
            return
        if self._is_last_of_epoch(clock) and not (self._is_lightning and self._has_test_set):
            return
        if self._is_lightning or not own_method(self._net, "on_train_epoch_end"):
            self._end_epoch(clock)

    def after_epoch(self, address: int) -> None:
        clock = _abi.Clock.from_address(address)
        self._optimizers.step_due_plateaus(self._logs.latest)
        if self._is_lightning:
            self._step_schedulers(clock, True)
        # While a failed run's steps are made again, training goes on after a callback's error.
        try:
            self._end_epoch(clock)
        finally:
            self._optimizers.end_epoch(clock.epoch, self._logs.latest)
            self._logs.forget_epoch()

    def save(self, address: int) -> None:
        self._state.save(address)

    def load(self, address: int) -> None:
        self._state.load(address)

    def export_weights(self, folder: bytes, address: int) -> None:
        self._state.export(os.fsdecode(folder), address)

    def checkpoint_bytes(self, out: Any) -> None:
        out[0] = self._state.estimated_bytes()

    def numerics(self, out: Any) -> None:
        if process.gpu:
            where = f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
        else:
            where = torch.backends.cpu.get_cpu_capability()
        self.return_text(out, f"PyTorch {torch.__version__}, {where}")

    def close(self) -> None:
        process.singleton(Distributed).stop_counting()
        super().close()


def _check(host: Host) -> None:
    versions.mention_newer_torch()
    ModelConfig(host)


def _check_device(kind: int) -> None:
    if kind == _abi.CUDA and not torch.cuda.is_available():
        raise BadInput(f"PyTorch {torch.__version__} can't use CUDA here; install a build that can")


PLUGIN = boundary.plugin(
    TorchModel,
    _abi.ModelApi(
        check=boundary.check(_check),
        check_device=boundary.guarded(_check_device),
        spans_ranks=1,
        takes_packed=1,
        takes_weights=1,
        repeats_evaluations=lambda handle: process.instances[handle].repeats_evaluations,
        **boundary.methods(
            TorchModel, "train", "after_epoch", "save", "load", "numerics", "predict"
        ),
        **boundary.methods(TorchModel, "export_weights", "checkpoint_bytes"),
        **boundary.methods(TorchModel, "evaluate", "end_evaluation", "after_evaluation"),
    ),
)
