"""One rank's model: its steps, evaluations and checkpoints."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import torch

from stoker import _abi, _api, _boundary, _distributed, _host, _randomness, _state
from stoker._errors import add_remark
from stoker._host import Host, encoded
from stoker._loans import Borrower, Loan, Part
from stoker._model.batchnorm import synchronised
from stoker._model.gradient import Gradient, number
from stoker._model.objective import Objective
from stoker._model.recipe import Recipe
from stoker._model.results import Result
from stoker._model.team import Team
from stoker._model.updater import Updater
from stoker._model.weights import Weights, load_initial


def _take_gpu(host: Host) -> Any:
    """PyTorch then queues its work on the stream on which batches arrive."""
    if host.run.device.device_type != _abi.CUDA:
        return None
    gpu = torch.device("cuda", host.run.device.device_id)
    torch.cuda.set_device(gpu)
    torch.cuda.init()
    stream = host.extension(b"stoker.device/1", _abi.Device).stream
    torch.cuda.set_stream(torch.cuda.ExternalStream(stream, gpu))
    _randomness.add_torch("cuda", torch.cuda.default_generators[gpu.index])
    return gpu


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
        self._gpu = gpu = _take_gpu(host)
        self._simulated = None if gpu else host.extension(b"stoker.device/1", _abi.Device)
        device = gpu or torch.device("cpu")
        torch.set_num_threads(host.raw.threads)
        _distributed.join(host, gpu.index if gpu else None)
        recipe = Recipe(host)

        _randomness.seed_all(host.seed)
        net = recipe.net.build()
        recipe.check_net(type(net))
        if recipe.weights:
            load_initial(net, recipe.weights, recipe.options["strict_weights"])
        if recipe.options["sync_batchnorm"] and host.ranks > 1:
            net = synchronised(net, gpu is not None)
        loss = recipe.build_loss(device)
        # A loss may have parameters and buffers of its own.
        self._loss = loss if isinstance(loss, torch.nn.Module) else torch.nn.Identity()
        self._modules = torch.nn.ModuleList([net, self._loss]).to(device)
        self._net = net
        self._is_training: bool | None = None

        self._team = Team(self._modules, recipe.ddp, host, gpu) if host.ranks > 1 else None
        self._updater = Updater(list(self._modules.parameters()), recipe, device)
        self._objective = Objective(net, loss, recipe, device)
        self._gradient = Gradient(self._objective, self._updater, self._team, host.ranks)
        self._weights = Weights(net)
        self._borrower = Borrower(gpu)
        self._micro_batches: int = host.run.micro_batches
        self._skips_non_finite = bool(host.run.skips_non_finite)
        if host.rank > 0:
            _randomness.seed_all(_randomness.derive(host.seed, host.rank))
        host.adopt_callbacks(net)
        _api.trained_module = net

    def _with_parts(
        self, batch: _abi.Batch, wanted: int, use: Callable[..., None], at: int
    ) -> None:
        if self._simulated and batch.rows:
            # Its memory is the host's, once its stream has caught up.
            _host.call(self._simulated.download, self._simulated, None, None, 0)
        loan = self._borrower.borrow()
        try:
            use(loan.parts(batch, wanted), batch, _abi.Report.from_address(at))
        except Exception as error:
            add_remark(error, _samples_in(batch))
            raise
        self._borrower.give_back(loan, batch)

    def _set_mode(self, is_training: bool) -> None:
        """Only when it changes, since a hook may have set that of single layers."""
        is_switch, self._is_training = self._is_training is not is_training, is_training
        if is_switch or self._net.training is not is_training:
            self._modules.train(is_training)
        if is_switch and self._team and not is_training:
            self._team.share_buffers()

    def _keep_buffers(self) -> Callable[[], None]:
        """Gives a function that puts them back."""
        lazy = torch.nn.parameter.is_lazy
        kept = [(each, each.clone()) for each in self._modules.buffers() if not lazy(each)]

        def put_back() -> None:
            with torch.no_grad():
                for buffer, before in kept:
                    buffer.copy_(before)

        return put_back

    def _rehearse(self, team: Team, batch: _abi.Batch) -> None:
        put_back = self._keep_buffers()
        with _randomness.preserved():
            for _ in range(team.rehearsals_left):
                parts = Loan(self._gpu, copies=True).parts(batch, self._micro_batches)
                self._gradient.make(team.evened(parts, batch, self._micro_batches)[:1], batch)
        team.rehearsals_left = 0
        put_back()

    def train(self, batch: int, report: int) -> None:
        self._with_parts(_abi.Batch.from_address(batch), self._micro_batches, self._train, report)

    def _train(self, parts: list[Part], batch: _abi.Batch, report: _abi.Report) -> None:
        self._set_mode(True)
        if self._team:
            if self._team.rehearsals_left:
                self._rehearse(self._team, batch)
            parts = self._team.evened(parts, batch, self._micro_batches)
        rate = self._updater.follow(batch.clock[0])
        put_back = self._keep_buffers() if self._skips_non_finite else None
        results, loss, weight = self._gradient.make(parts, batch)
        is_good = weight == 0 or (
            math.isfinite(loss)
            and self._updater.update(loss, lambda: self._gradient.make(parts, batch).loss)
        )
        _report(results, report)
        if rate is not None:
            report.add(ctypes.addressof(report), b"lr", rate, 1)
        if not is_good:
            report.not_finite(ctypes.addressof(report))
            if put_back:
                put_back()

    def evaluate(self, batch: int, report: int) -> None:
        self._with_parts(_abi.Batch.from_address(batch), 1, self._evaluate, report)

    def _evaluate(self, parts: list[Part], batch: _abi.Batch, report: _abi.Report) -> None:
        self._set_mode(False)
        put_back = self._keep_buffers() if self._objective.evaluates_by_training_step else None
        for rows, data in parts:
            with _randomness.preserved():
                _randomness.seed_all(_randomness.derive(batch.random_key, batch.positions[0]))
                _report([self._objective.evaluate(data, rows, batch)], report)
        if put_back:
            put_back()

    def save(self, address: int) -> None:
        writer = _state.Writer(address)
        random = [_randomness.states()] * self.host.ranks
        if self._team:
            torch.distributed.all_gather_object(random, random[0])
        if self.host.rank == 0:
            extras = self._weights.save(writer)
            writer.put_state("optimizer", self._updater.state())
            rest = {"random": random, "extras": extras, "loss": self._loss.state_dict()}
            writer.put_state("training", rest)

    def load(self, address: int) -> None:
        reader = _state.Reader(address)
        rest = reader.state("training")
        self._weights.load(reader, rest["extras"])
        self._loss.load_state_dict(rest["loss"])
        self._updater.restore(reader.state("optimizer"))
        if self.host.rank < len(rest["random"]):
            _randomness.restore(rest["random"][self.host.rank])

    def numerics(self, out: Any) -> None:
        if self._gpu:
            where = f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
        else:
            where = torch.backends.cpu.get_cpu_capability()
        self.lend(out, f"PyTorch {torch.__version__}, {where}")

    def close(self) -> None:
        _distributed.stop_counting()
        if self._gpu:
            torch.cuda.set_stream(torch.cuda.default_stream(self._gpu))
        super().close()
