"""This reduces the values of `self.log` over an epoch or an evaluation, as Lightning does."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from stoker._errors import BadInput
from stoker._model.lightning.accumulators import Accumulators, is_accumulator
from stoker._model.parallel.collectives import from_all_ranks, gathered
from stoker._model.results import Result, number
from stoker._process import process

# A step's logged values travel among its results, so that only the passes which count are counted.
# Their keys there are MARK, a serial number, MARK and the name.
MARK = "\0"
_COMBINE: dict[str, Any] = {"mean": np.add, "sum": np.add, "min": np.minimum, "max": np.maximum}
_FUNCTIONS = {torch.mean: "mean", torch.sum: "sum", torch.min: "min", torch.max: "max"}
_FUNCTIONS |= {sum: "sum", min: "min", max: "max"}


class Rule(NamedTuple):
    on_step: bool
    on_epoch: bool
    reduction: str


def _reduction(name: str, reduce_fx: Any) -> str:
    is_text = isinstance(reduce_fx, str)
    reduction = reduce_fx.lower().replace("avg", "mean") if is_text else _FUNCTIONS.get(reduce_fx)
    if reduction not in _COMBINE:
        raise BadInput(
            f'the reduce_fx of {name} must be "mean", "sum", "min" or "max"; for any other, log '
            "a TorchMetric"
        )
    return str(reduction)


def _scalar(name: str, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return float(value)
    if value.numel() != 1:
        raise BadInput(f"{name} is logged with the shape {list(value.shape)}; log one number")
    # The value may be a parameter, which an update changes before it is read.
    return value.detach().clone().reshape(())


class Period:
    """Holds one rank's logs of an epoch, of an evaluation, or of the callback that ends either."""

    def __init__(self, accumulators: Accumulators) -> None:
        self._accumulators = accumulators
        self.rules: dict[str, Rule] = {}
        self.metrics: dict[str, Any] = {}  # These accumulators have been logged.
        self._totals: dict[str, tuple[float, float]] = {}  # Each total comes with its weight.

    def add(self, name: str, value: float, weight: float) -> None:
        if weight:
            is_mean = self.rules[name].reduction == "mean"
            self._combine(name, value * weight if is_mean else value, weight)

    def _combine(self, name: str, total: float, weight: float) -> None:
        if name in self._totals:
            earlier, earlier_weight = self._totals[name]
            total = float(_COMBINE[self.rules[name].reduction](earlier, total))
            weight += earlier_weight
        self._totals[name] = total, weight

    def state(self) -> dict[str, Any]:
        paths = self._accumulators.paths
        return {
            "rules": {name: tuple(rule) for name, rule in self.rules.items()},
            "totals": self._totals,
            "metrics": {
                name: paths[id(each)] for name, each in self.metrics.items() if id(each) in paths
            },
        }

    def merge(self, state: dict[str, Any]) -> None:
        layers = self._accumulators.by_path
        self.rules |= {name: Rule(*rule) for name, rule in state["rules"].items()}
        self.metrics |= {
            name: layers[path] for name, path in state["metrics"].items() if path in layers
        }
        for name, (total, weight) in state["totals"].items():
            self._combine(name, total, weight)

    def values(self) -> dict[str, float]:
        return {
            name: total / weight if self.rules[name].reduction == "mean" else total
            for name, (total, weight) in self._totals.items()
        }

    def reset_metrics(self) -> None:
        for each in self.metrics.values():
            each.reset()


class Logs:
    def __init__(self, net: Any, rank: int, ranks: int) -> None:
        self._rank, self._ranks = rank, ranks
        self.accumulators = Accumulators(net)
        self.latest: dict[str, Any] = {}  # These are Lightning's callback_metrics.
        self.epoch = self.new_period()
        self.evaluation: Period | None = None
        self._closing: Period | None = None
        self.rows = 1  # The latest training batch had this many.
        # A training_step that evaluates has chosen on_step and on_epoch for training.
        self.evaluates_by_training_step = False

    def new_period(self) -> Period:
        return Period(self.accumulators)

    def log(
        self,
        name: str,
        value: Any,
        step: dict[str, Any] | None,
        on_step: bool | None,
        on_epoch: bool | None,
        reduce_fx: Any,
        syncs: bool,
        batch_size: int | None,
    ) -> None:
        """`step` collects the values while a step is running."""
        reduction = _reduction(name, reduce_fx)
        if self._closing:
            self._log_at_close(self._closing, name, value, reduction, syncs, batch_size)
            return
        period, trains = self.evaluation or self.epoch, self.evaluation is None
        if not trains and self.evaluates_by_training_step:
            on_step = on_epoch = None
        rule = period.rules[name] = Rule(
            trains if on_step is None else bool(on_step),
            not trains if on_epoch is None else bool(on_epoch),
            reduction,
        )
        if is_metric := is_accumulator(value):
            period.metrics[name] = value
            if not rule.on_step:
                return
            # Lightning logs the batch's value, which only a call of the metric leaves.
            value = getattr(value, "_forward_cache", None) if step is not None else value.compute()
            if value is None:
                return
        value = _scalar(name, value)
        if step is not None:
            key = f"{MARK}{len(step)}{MARK}{name}"
            step[key] = value if batch_size is None else (value, batch_size)
            return
        if rule.on_epoch and not is_metric:
            period.add(name, number(value), batch_size or self.rows)
        if rule.on_step:
            self.latest[name] = value = number(value)
            process.log(name, value)

    def _log_at_close(
        self, period: Period, name: str, value: Any, reduction: str, syncs: bool, weight: int | None
    ) -> None:
        """All ranks make the same calls here, so it may use collectives."""
        period.rules[name] = Rule(False, True, reduction)
        if is_accumulator(value):
            period.metrics[name], value, syncs = value, value.compute(), False
        value = _scalar(name, value)
        if syncs and self._ranks > 1:
            value = getattr(torch, reduction)(gathered(value).double())
        period.add(name, number(value), weight or 1)

    def split(self, result: Result) -> tuple[Result, list[tuple[str, float, float]]]:
        """Returns what a step has returned, and the name, value and weight of each of its logs."""
        logged = [
            (key.split(MARK, 2)[2], number(value), number(weight))
            for key, (value, weight) in result.items()
            if key.startswith(MARK)
        ]
        return {key: each for key, each in result.items() if not key.startswith(MARK)}, logged

    def of_training(self, result: Result, counts: bool) -> Result:
        """Adds a step's logs to the epoch's if it `counts`, and gives the step's metrics."""
        if not self.epoch.rules:
            return result
        returned, logged = self.split(result)
        metrics: Result = {}
        for name, value, weight in logged:
            rule = self.epoch.rules[name]
            if rule.on_epoch and counts and name not in self.epoch.metrics:
                self.epoch.add(name, value, weight)
            if rule.on_step:
                metrics[name.removeprefix("train/")] = value, weight
                self.latest[name] = value
                if rule.on_epoch:
                    self.latest[f"{name}_step"] = value
        # A step that makes its own updates and returns no loss has one of weight 0.
        return metrics | {
            name: each for name, each in returned.items() if name not in metrics or number(each[1])
        }

    def merge_own_share(self, period: Period, states: list[dict[str, Any]]) -> None:
        """Each state counts once, even if a resume has changed the number of ranks."""
        for state in states[self._rank :: self._ranks]:
            period.merge(state)

    def reduced(self, period: Period) -> dict[str, tuple[float, Rule]]:
        """Returns the period's values over all ranks. They also become the latest ones."""
        whole = self.new_period()
        for state in from_all_ranks(period.state(), self._ranks):
            whole.merge(state)
        # A metric's `compute` is a collective, so a rank that had no rows must call it too.
        period.metrics = whole.metrics | period.metrics
        values = whole.values() | {
            name: number(_scalar(name, each.compute()))
            for name, each in period.metrics.items()
            if whole.rules[name].on_epoch
        }
        self.latest |= values
        self.latest |= {
            f"{name}_epoch": values[name] for name in values if whole.rules[name].on_step
        }
        return {name: (value, whole.rules[name]) for name, value in values.items()}

    @contextlib.contextmanager
    def closing(self, period: Period) -> Iterator[dict[str, float]]:
        """Encloses the callbacks that end a period. The dict gets what they have logged."""
        self._closing = closing = self.new_period()
        values: dict[str, float] = {}
        try:
            yield values
        finally:
            self._closing = None
        values |= closing.values()
        self.latest |= values
        period.metrics |= closing.metrics
        period.rules = closing.rules | period.rules

    def report_epoch(self, on_end: Any) -> None:
        for logged, (value, rule) in self.reduced(self.epoch).items():
            name = logged.removeprefix("train/")
            process.log(f"train/{name}_epoch", value)
            # Stoker's own series of steps have these two names.
            if not rule.on_step and name not in ("loss", "lr"):
                process.log(f"train/{name}", value)
        with self.closing(self.epoch) as values:
            if on_end:
                on_end()
        for name, value in values.items():
            process.log(name, value)

    def forget_epoch(self) -> None:
        self.epoch.reset_metrics()
        self.epoch = self.new_period()

    def state(self) -> dict[str, Any]:
        """All ranks must call it."""
        epoch = from_all_ranks(self.epoch.state(), self._ranks)
        return {"layers": self.accumulators.state(), "epoch": epoch}

    def restore(self, state: dict[str, Any]) -> None:
        self.accumulators.restore(state["layers"])
        self.merge_own_share(self.epoch, state.get("epoch", []))
