"""One rank's model: the host's calls, and the parts that answer them."""

import ctypes
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch

from stoker import _abi, _api, _boundary, _device, _distributed, _host, _randomness, _state
from stoker._errors import add_remark
from stoker._host import Host, encoded
from stoker._lightning import lightning_base
from stoker._loans import Borrower, Part
from stoker._model import lent
from stoker._model.accumulators import is_accumulator
from stoker._model.archive import Archive
from stoker._model.attributes import Attributes
from stoker._model.automatic import Automatic
from stoker._model.average import Average
from stoker._model.batchnorm import synchronised
from stoker._model.evaluated import EvaluatedWeights
from stoker._model.evaluator import Evaluator
from stoker._model.logs import MARK, Logs
from stoker._model.manual import Manual
from stoker._model.methods import call_if_there, callback, own_method
from stoker._model.modes import Modes, keep_buffers, set_up_for_training
from stoker._model.objective import Objective
from stoker._model.optimizers import Optimizers
from stoker._model.outset import Outset
from stoker._model.predictor import Predictor
from stoker._model.recipe import Recipe
from stoker._model.results import Result, number
from stoker._model.stages import is_test
from stoker._model.updater import Updater
from stoker._model.weights import load_initial
from stoker._records import metrics_in
from stoker._registry import Registry


def _build(recipe: Recipe, host: Host, device: Any) -> tuple[Any, Any]:
    """The module and the loss."""
    _randomness.seed_all(host.seed)
    net = recipe.net.build()
    recipe.check_net(net)
    lent.lend_to(net, host, device)
    set_up_for_training(net)
    if host.weights:
        load_initial(net, _state.Reader(host.weights), recipe.options["strict_weights"])
    if recipe.options["sync_batchnorm"] and host.ranks > 1:
        net = synchronised(net, device.type == "cuda")
    net.to(device)
    return net, recipe.build_loss(device)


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
    shown = 16
    listed = ", ".join(map(str, batch.indices[: min(batch.rows, shown)])) if batch.rows else "none"
    more = f" and {batch.rows - shown} more" if batch.rows > shown else ""
    return f"The batch's samples, of data.{batch.set[0].name.decode()}: {listed}{more}"


class Learner(_boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        device = _device.open_device(host)
        self._gpu = gpu = device if device.type == "cuda" else None
        self._simulated = None if gpu else host.extension(b"stoker.device/1", _abi.Device)
        torch.set_num_threads(host.raw.threads)
        if host.is_deterministic:
            _device.make_deterministic()
        _distributed.join(host, gpu.index if gpu else None)
        self._skips_non_finite = bool(host.run.skips_non_finite)
        self._assemble(Recipe(host), device)
        self._borrower = Borrower(gpu)
        self._micro_batches: int = host.run.micro_batches
        self._after_update = callback(self._net, "on_train_batch_end")
        self._is_deterministic = host.is_deterministic and _device.is_still_deterministic()
        if host.rank > 0:
            _randomness.seed_all(_randomness.derive(host.seed, host.rank))
        host.adopt_callbacks(self._net)
        _api.trained_module = self._net

    def _assemble(self, recipe: Recipe, device: Any) -> None:
        host, gpu = self.host, self._gpu
        net, loss = _build(recipe, host, device)
        self._net = net
        self._is_lightning = lightning_base(net) is not None
        self._has_even_epochs = _has_even_epochs(host)
        self._has_test_set = any(map(is_test, recipe.evaluated))
        self._counts_updates = lent.counts_updates()
        self._last_validated = [None, *(each for each in recipe.evaluated if not is_test(each))][-1]
        # A module that has no `log` needs no collectives for it.
        ranks = host.ranks if lent.is_lent_to(net) or any(map(is_accumulator, net.modules())) else 1
        self._logs = lent.logs = Logs(net, host.rank, ranks)
        # A loss may have parameters and buffers of its own.
        loss_module = loss if isinstance(loss, torch.nn.Module) else torch.nn.Identity()
        self._modules = modules = torch.nn.ModuleList([net, loss_module.to(device)])
        is_manual = recipe.is_manual(net)
        self._optimizers = optimizers = Optimizers(
            net, list(modules.parameters()), recipe, is_manual
        )
        lent.optimizers[:] = optimizers.all
        lent.schedulers[:] = [each.scheduler for each in optimizers.schedules]
        self._updater = updater = Updater(net, optimizers, recipe, device, self._skips_non_finite)
        self._objective = objective = Objective(net, loss, recipe, device, is_manual)
        self._stepper = (
            Manual(modules, objective, optimizers, updater, host, gpu)
            if is_manual
            else Automatic(modules, objective, updater, recipe.ddp, host, gpu)
        )
        self._modes = modes = Modes(modules, net)
        self._average = average = (
            Average(net, recipe.options) if recipe.options["ema_decay"] else None
        )
        evaluated = EvaluatedWeights(net, optimizers.all, average)
        self._attributes = Attributes(net, loss, host)
        call_if_there(net, "on_fit_start")
        call_if_there(net, "on_train_start")
        modes.note_start()
        self._attributes.note_start()
        ours = Registry()
        ours.add("marks", lent.marks)
        ours.add("metrics", self._logs.latest)
        theirs = {
            "theirs": host.registry,
            "attributes": self._attributes,
            "accumulators": self._logs,
        }
        outset, team = Outset(net, theirs), self._stepper.team
        self._evaluator = evaluator = Evaluator(
            modules, objective, modes, evaluated, outset, team, recipe, host
        )
        self._predictor = Predictor(net, loss, objective, modes, evaluated)
        by_rank = {"step": self._stepper, "modes": modes, "ours": ours, **theirs}
        self._archive = Archive(modules, optimizers, evaluated, evaluator, outset, by_rank, host)

    def _with_report(self, batch: int, wanted: int, use: Callable[..., None], address: int) -> None:
        report = _abi.Report.from_address(address)
        if self._updater.has_spoilt_weights:
            # The host reads a GPU's reports a few batches late, and then ends the run.
            report.not_finite(address)
        else:
            self._with_parts(_abi.Batch.from_address(batch), wanted, use, report)

    def _with_parts(
        self, batch: _abi.Batch, wanted: int, use: Callable[..., None], sink: Any
    ) -> None:
        self.host.enter(batch.clock[0], batch.set[0].name)
        if self._simulated and batch.rows:
            # Its memory is the host's, once its stream has caught up.
            _host.call(self._simulated.download, self._simulated, None, None, 0)
        loan = self._borrower.borrow()
        try:
            use(loan.parts(batch, wanted), batch, sink)
        except Exception as error:
            add_remark(error, _samples_in(batch))
            raise
        self._borrower.give_back(loan, batch)

    def train(self, batch: int, report: int) -> None:
        self._with_report(batch, self._micro_batches, self._train, report)
        if self._is_deterministic:
            self._is_deterministic = _device.is_still_deterministic()

    def _train(self, parts: list[Part], batch: _abi.Batch, report: _abi.Report) -> None:
        clock = batch.clock[0]
        lent.set_counters(clock.step - 1, clock.epoch)
        self._modes.train()
        self._optimizers.step_due_plateaus()
        rates = self._optimizers.follow(clock, self.host.length[0])
        if self._counts_updates:
            lent.marks.setdefault("updates", clock.step - 1)
        self._logs.rows = batch.rows
        if lent.marks["epoch"] < clock.epoch:
            lent.marks["epoch"] = clock.epoch
            call_if_there(self._net, "on_train_epoch_start")
        if team := self._stepper.team:
            parts = team.evened(parts, batch, self._micro_batches)
        put_back = keep_buffers(self._modules) if self._skips_non_finite else None
        results, is_good = self._stepper.step(parts, batch)
        entries = self._objective.take_entries()
        lent.set_counters(clock.step, clock.epoch)
        self._optimizers.end_step(batch.number)
        results = [self._logs.of_training(each, is_good) for each in results]
        _report(results, report)
        for name, rate in rates:
            if not any(name.decode() in each for each in results):
                report.add(ctypes.addressof(report), name, rate, 1)
        if is_good:
            self._after_good_step(entries, parts[-1][1], batch)
        else:
            report.not_finite(ctypes.addressof(report))
            if put_back:
                put_back()
        if self._last_validated is None and not self._updater.has_spoilt_weights:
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
        self._optimizers.follow(ahead, total_steps and total_steps + 1)

    def _enter(self, clock: _abi.Clock, set_name: bytes) -> None:
        self.host.enter(clock, set_name)
        lent.set_counters(clock.step, clock.epoch)

    def evaluate(self, batch: int, report: int) -> None:
        self._with_report(batch, 1, self._evaluate, report)

    def _evaluate(self, parts: list[Part], batch: _abi.Batch, report: _abi.Report) -> None:
        self._enter(batch.clock[0], batch.set[0].name)
        name = os.fsdecode(batch.set[0].name)
        if self.host.trains and batch.clock[0].step == 0:
            self._evaluator.try_batch(name, parts, batch)
        else:
            _report(self._evaluator.evaluate(name, parts, batch), report)

    def predict(self, batch_address: int, outputs: int) -> None:
        batch = _abi.Batch.from_address(batch_address)
        self._enter(batch.clock[0], batch.set[0].name)
        self._with_parts(batch, 1, self._predictor.predict, _abi.Outputs.from_address(outputs))

    def repeats_evaluations(self) -> bool:
        return self._evaluator.starts_over

    def end_evaluation(self, set_address: int, clock: int, report: int) -> None:
        name = _abi.Set.from_address(set_address).name
        self._enter(_abi.Clock.from_address(clock), name)
        _report([self._evaluator.end(os.fsdecode(name))], _abi.Report.from_address(report))

    def after_evaluation(self, address: int) -> None:
        evaluation = _abi.Evaluation.from_address(address)
        name, metrics = os.fsdecode(evaluation.set[0].name), metrics_in(evaluation)
        for schedule in self._optimizers.schedules:
            schedule.hear(name, metrics)
        self._evaluator.after_evaluation(name, metrics)
        if name == self._last_validated:
            self._end_last_epoch(evaluation.clock[0])

    def _end_epoch(self, clock: _abi.Clock) -> None:
        self._enter(clock, b"train")
        if lent.marks.get("closed") == clock.step:
            return
        if on_end := callback(self._net, "on_train_epoch_end"):
            self._modes.train()
        self._logs.report_epoch(on_end)
        lent.marks["closed"] = clock.step

    def _end_last_epoch(self, clock: _abi.Clock) -> None:
        """Lightning ends the last epoch before it tests, and also if the last step cuts it short.
        A plain module's callback doesn't come early, so that a resume with more steps gives the
        longer run's weights."""
        if clock.step not in (self.host.length[0], lent.marks.get("last")):
            return
        if self._is_last_of_epoch(clock) and not (self._is_lightning and self._has_test_set):
            return
        if self._is_lightning or not own_method(self._net, "on_train_epoch_end"):
            self._end_epoch(clock)

    def after_epoch(self, clock: int) -> None:
        self._optimizers.step_due_plateaus()
        if self._is_lightning:
            self._step_schedulers(_abi.Clock.from_address(clock), True)
        # While a failed run's steps are made again, training goes on after a callback's error.
        try:
            self._end_epoch(_abi.Clock.from_address(clock))
        finally:
            self._optimizers.end_epoch(_abi.Clock.from_address(clock).epoch)
            self._logs.forget_epoch()

    def save(self, address: int) -> None:
        self._archive.save(address)

    def load(self, address: int) -> None:
        self._archive.load(address)

    def numerics(self, out: Any) -> None:
        if self._gpu:
            where = f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
        else:
            where = torch.backends.cpu.get_cpu_capability()
        self.lend(out, f"PyTorch {torch.__version__}, {where}")

    def close(self) -> None:
        _distributed.stop_counting()
        super().close()
