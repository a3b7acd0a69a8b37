"""This computes the gradient of a batch's mean loss, however the batch is divided."""

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from stoker import _abi
from stoker._arrays import local_of
from stoker._batches.views import Part
from stoker._errors import BadInput
from stoker._host import Host
from stoker._model.loss.device_weights import DeviceWeights
from stoker._model.loss.divisors import saved_divisors_of
from stoker._model.loss.forecast import CountForecast
from stoker._model.loss.recorded_loss import Loss
from stoker._model.loss.steady_loss import SteadyLoss
from stoker._model.loss.terms import TermRecorder
from stoker._model.loss.weighting import PartLoss, StepLoss, Term
from stoker._model.optim.updater import Updater
from stoker._model.parallel.ddp import DdpGroup
from stoker._model.results import Result, ResultDownload
from stoker._model.training.step_runner import StepRunner
from stoker._process import process
from stoker._torch_private import foreach_mul_

if TYPE_CHECKING:
    from stoker._model.sharding.group import FsdpGroup


class Outcome(NamedTuple):
    results: list[Result]  # These are this rank's.
    loss: float  # This is the whole batch's.
    updates: bool  # It is false if nothing in the batch counts.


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
        self, runner: StepRunner, updater: Updater, group: "DdpGroup | FsdpGroup | None", host: Host
    ) -> None:
        self._runner, self._updater, self._group, self._host = runner, updater, group, host
        self.steady_loss = SteadyLoss()

    def make(self, parts: list[Part], batch: _abi.Batch) -> Outcome:
        self._updater.clear()
        if self._group or len(parts) > 1:
            return _DividedStep(self, parts, batch).run()
        rows, data = parts[0]
        with self._updater.own_gradients_dropped():
            result = self._runner.train(data, rows, batch)
        download = ResultDownload(result)
        if "loss" not in result:
            return Outcome([{**download.result(), "loss": (0.0, 0.0)}], 0.0, True)
        tensor = result["loss"][0]
        # The backward pass frees the counts, and a GPU's loss isn't known before that.
        may_be_nan = tensor.is_cuda or math.isnan(tensor.item())
        divisors = saved_divisors_of(tensor) if may_be_nan else []
        self._updater.backward(tensor)
        result = download.result()
        loss, weight = result["loss"]
        if weight and math.isnan(loss) and not all(divisors):
            # A mean over nothing is NaN, but the other terms still have their gradient.
            result["loss"] = 0.0, 0.0
            values = [
                each.coalesce().values()
                if each.is_sparse
                else each.nan_to_num_(0, math.inf, -math.inf)
                for each in self._updater.gradients()
            ]
            return Outcome([result], 0.0, any(each.any() for each in values))
        return Outcome([result], loss, weight != 0)


class _DividedStep:
    """Runs one batch's passes on this rank. Before each backward pass, the ranks tell each other
    what their losses consist of."""

    def __init__(self, owner: Gradient, parts: list[Part], batch: _abi.Batch) -> None:
        self._runner, self._updater, self._group = owner._runner, owner._updater, owner._group
        self._rank, self._ranks = owner._host.rank, owner._host.ranks
        self._steady_loss, self._parts, self._batch = owner.steady_loss, parts, batch
        self._is_on_device = owner._host.run.device.device_type != _abi.CPU
        self._whole = StepLoss(batch.global_rows, len(parts), self._ranks)
        self._results: list[Result] = []
        self._forecast_sizes: dict[int, list[Any]] = {}
        self._has_empty_mean = self._has_skipped = self._has_given_weight = False
        self._has_gradient = False
        self._late: tuple[DeviceWeights, ResultDownload] | None = None

    def run(self) -> Outcome:
        group, batch = self._group, self._batch
        process.step_has_placeholders = batch.fewest_rows < len(self._parts)
        for number, (rows, _) in enumerate(self._parts, 1):
            process.is_in_placeholder = rows == 0
            with (
                group.accumulating(number == len(self._parts))
                if group
                else contextlib.nullcontext()
            ):
                loss = group.forward(self._forward) if group else self._forward()
                if loss is not None:
                    self._has_gradient = True
                    with _without_nans(loss) if self._has_empty_mean else contextlib.nullcontext():
                        self._updater.backward(loss)
        if group and self._has_gradient:
            group.check_gradients()
        if self._late:
            own, whole, has_weight = self._late[0].losses()
            self._results.append(self._late[1].result())
        else:
            own, whole = self._whole.by_rank[self._rank], sum(self._whole.by_rank)
            has_weight = self._whole.has_weight()
        own_rows = sum(rows for rows, _ in self._parts)
        if own_rows and not self._has_given_weight:
            # The mean of these by rows is the batch's loss.
            mean = own * batch.global_rows / own_rows
            for result in self._results:
                result.pop("loss", None)
            self._results[0]["loss"] = mean, own_rows * has_weight
        return Outcome(self._results, whole, has_weight or self._has_skipped)

    def _forward(self) -> Any:
        """Runs the next part's step, and returns the tensor to backpropagate, if there is one."""
        number, batch = len(self._results), self._batch
        rows, data = self._parts[number]
        step = batch.clock[0].step
        watches = not self._steady_loss.is_known_at(step)
        forecasts = watches and number == 0 and rows and len(self._parts) > 1
        forecast = CountForecast(data) if forecasts else None
        recorder = TermRecorder(max(rows, 1), batch.global_rows, forecast, watches)
        with self._updater.own_gradients_dropped():
            result = self._runner.train(data, max(rows, 1), batch, recorder)
        loss, download = recorder.loss, ResultDownload(result if rows else {})
        if loss and rows and not watches:
            self._steady_loss.weigh(loss)
        if self._all_can_read_late(loss, watches) and loss:
            self._late = DeviceWeights(loss, rows, self._ranks), download
            return self._late[0].weighted
        self._results.append(download.result())
        own = PartLoss(rows, is_skipped=loss is None)
        if loss and rows:
            own = loss.measure()
            if watches:
                self._steady_loss.learn_from_watched(loss, own, step)
            self._has_given_weight |= loss.has_given_weight
            self._apply_forecast(own, loss, forecast, number)
        parts = [own]
        if self._group:
            parts = list(map(PartLoss.from_numbers, self._group.gather(own.to_numbers())))
            self._steady_loss.compare(parts)
        factor, weights = self._whole.add(parts)
        if factor != 1 and (gradients := self._updater.gradients()):
            foreach_mul_(list(map(local_of, gradients)), factor)
        self._has_empty_mean = not (rows and all(term.size for term in own.terms.values()))
        if loss is None or any(part.is_skipped for part in parts):
            return self._skip(parts, is_last=number + 1 == len(self._parts))
        # DDP and FSDP take the mean of the ranks' gradients.
        return loss.weighted(weights[self._rank]) * self._ranks if rows else result["loss"][0] * 0

    def _all_can_read_late(self, loss: Loss | None, watches: bool) -> bool:
        """The ranks agree on this through the host, and so without waiting for their devices."""
        has_one_part = len(self._parts) == 1 and self._batch.fewest_rows > 0
        if not (self._group and self._is_on_device and has_one_part):
            return False
        is_steady = not watches and self._steady_loss.state["is_steady"]
        return self._group.sum([float(not (loss and is_steady) or loss.has_given_weight)]) == [0]

    def _apply_forecast(
        self, own: PartLoss, loss: Loss, forecast: CountForecast | None, number: int
    ) -> None:
        """Terms with different counts need their totals before the first backward pass."""
        if forecast and len(own.terms) + own.has_rest_gradient > 1:
            for term in loss.means():
                if term.source is None:
                    continue
                later = [
                    forecast.count_in(data, term.source) if rows else 0
                    for rows, data in self._parts[1:]
                ]
                if all(each is not None for each in later):
                    sizes = [own.terms[term.key].size, *map(float, later)]
                    self._forecast_sizes[term.key] = sizes
        for key in own.terms.keys() & self._forecast_sizes.keys():
            # With the forecast sizes, a term's weights add up to 1 even if the forecast is wrong.
            sizes, (value, size, _) = self._forecast_sizes[key], own.terms[key]
            own.terms[key] = Term(value, sizes[number] if size else 0, sum(sizes))

    def _skip(self, parts: list[PartLoss], is_last: bool) -> Any:
        if any(part.rows and not part.is_skipped for part in parts):
            ranks = ", ".join(str(rank) for rank, part in enumerate(parts) if part.is_skipped)
            raise BadInput(
                f"training_step has returned None on only some ranks ({ranks}), so the others "
                "would wait for their gradient; return None on all ranks together, or return "
                '{"loss": (loss, 0)} for a share that must not count'
            )
        self._has_skipped = True
        if self._group and not self._group.shares_every_pass and is_last and self._has_gradient:
            # Only a backward pass makes DDP share the gradient of the earlier micro-batches.
            return 0 * sum(each.sum().real.float() for each in self._updater.with_gradient())
        return None
