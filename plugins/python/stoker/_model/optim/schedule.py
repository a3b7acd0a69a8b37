"""A schedule steps one scheduler, by the clock or by a metric, or leaves that to the module."""

import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any

import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau

from stoker import _abi
from stoker._errors import BadInput
from stoker._model.evaluation.stages import is_test
from stoker._model.optim.settings import copy_of, merged, without_functions
from stoker._process import process
from stoker._state import encoding
from stoker._user_code.targets import signature_of

# For a scheduler of the user's own, these are the words that may end its argument's name.
_METRIC = re.compile("(.*_)?(metric|loss|score|acc|accuracy|error|wer|ppl|measure|result)s?")
_COUNT = re.compile("(.*_)?(step|epoch|iter|iteration|update|count|batch)s?(_idx|_num)?|it|[iknt]")


def steps_by_updates(scheduler: Any) -> bool:
    """timm's schedulers take `step_update(updates)` and `step(epochs)`, and heed one of them."""
    return callable(getattr(scheduler, "step_update", None))


def plateau_in(scheduler: Any) -> Any:
    """Returns PyTorch's plateau scheduler, if this is one or is timm's wrapper of one."""
    if isinstance(scheduler, _timms_plateau()):
        return scheduler.lr_scheduler
    return scheduler if isinstance(scheduler, ReduceLROnPlateau) else None


def _timms_plateau() -> Any:
    return getattr(sys.modules.get("timm.scheduler"), "PlateauLRScheduler", ())


def needed_by_step(scheduler: Any) -> inspect.Parameter | None:
    signature = signature_of(getattr(scheduler, "step", None))
    for each in signature.parameters.values() if signature else ():
        is_needed = each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        if is_needed and each.name != "self":
            return each
    return None


def takes_metric(scheduler: Any, has_monitor: bool) -> bool:
    """`scheduler` may be a class. A type or a protocol decides wherever there is one."""
    kind = scheduler if inspect.isclass(scheduler) else type(scheduler)
    if issubclass(kind, (ReduceLROnPlateau, _timms_plateau())):
        return True
    needed = None if steps_by_updates(scheduler) else needed_by_step(scheduler)
    if needed is None or needed.annotation in (int, "int") or _COUNT.fullmatch(needed.name):
        return False
    if not (has_monitor or _METRIC.fullmatch(needed.name)):
        raise BadInput(
            f"the scheduler's step takes '{needed.name}'; if that is a metric, name it as the "
            "monitor, and if it is a count, annotate it as an int"
        )
    return True


def monitored_set(monitor: str | None, evaluated: list[str]) -> str:
    named = (monitor or "").partition("/")[0]
    if named in evaluated:
        return named
    evaluated = [each for each in evaluated if not is_test(each)]
    if not evaluated or re.match("train(_|$)", named):
        raise BadInput(
            "the scheduler steps on a metric, which must be an evaluation's; "
            + (f'name one, as "{evaluated[0]}/loss"' if evaluated else "add a set, as [data.valid]")
        )
    return evaluated[0]


def _mean_of_ranks(own: Any) -> float | None:
    """Returns the ranks' mean, since their learning rates must stay equal."""
    sums = torch.tensor([0, 0] if own is None else [float(own), 1], dtype=torch.float64)
    if process.ranks > 1:
        torch.distributed.all_reduce(sums)
    total, count = sums.tolist()
    return total / count if count else None


class Schedule:
    def __init__(self, scheduler: Any, optimizer: Any, length: Any) -> None:
        """Until `configure` is called, only the module steps the scheduler."""
        if inspect.isclass(scheduler) or not hasattr(scheduler, "step"):
            raise BadInput(f"{scheduler!r} is no scheduler; give an object that has a `step`")
        self.scheduler, self.optimizer = scheduler, optimizer
        # At most one of these is set. Only a schedule with an interval is a function of the clock.
        self.interval: str | None = None
        self._event: str | None = None  # It is "step", "epoch" or "evaluation".
        self._monitor, self._frequency, self._is_strict = "", 1, True
        self._takes_count = self._by_updates = self._is_due = False
        self._ticks = self._updates = 0
        # A LambdaLR's functions may depend on the run's length, which its state doesn't show.
        self._length = length if hasattr(scheduler, "lr_lambdas") else None
        try:
            self._built = copy_of(self._own_state())
        except BadInput:
            self._built = None

    def configure(self, entry: Mapping[str, Any], sets: list[str], is_lightning: bool) -> None:
        """The entry has the keys of Lightning's scheduler dict."""
        interval, frequency = entry.get("interval", "epoch"), entry.get("frequency", 1)
        if interval not in ("step", "epoch") or not (isinstance(frequency, int) and frequency > 0):
            raise BadInput(
                f"a scheduler's interval is {interval!r} and its frequency {frequency!r}; give "
                '"step" or "epoch", and a whole number from 1'
            )
        self._frequency, self._is_strict = frequency, entry.get("strict", True)
        scheduler, monitor = self.scheduler, entry.get("monitor")
        self._takes_count = steps_by_updates(scheduler)
        if not (entry.get("reduce_on_plateau") or takes_metric(scheduler, bool(monitor))):
            self._by_updates = steps_by_updates(scheduler)
            self._takes_count |= needed_by_step(scheduler) is not None
            if is_lightning and interval == "step" and frequency > 1:
                self._event = interval  # Lightning counts this frequency anew in each epoch.
            else:
                self.interval = interval
        elif is_lightning and monitor:
            self._event, self._monitor = interval, monitor
        elif not monitor and getattr(plateau_in(scheduler), "mode", None) == "max":
            raise BadInput(
                'the scheduler\'s mode is "max", but it would step on the loss; set its mode to '
                '"min", or name a metric in model.scheduler_monitor'
            )
        else:
            prefix = monitored_set(monitor, sets) + "/"
            self._event = "evaluation"
            self._monitor = prefix + (monitor or "loss").removeprefix(prefix)

    def _step(self, *metric: float) -> None:
        self.scheduler.step(*[self._ticks] * self._takes_count, *metric)

    def _tick(self, *metric: float) -> None:
        self._ticks += 1
        if self._ticks % self._frequency == 0:
            self._step(*metric)

    def advance_to(self, clock: _abi.Clock, total_steps: int | None) -> None:
        """Steps up to the clock, skipped steps included, but never beyond the estimated total."""
        step = min(clock.step, total_steps or clock.step)
        while self._by_updates and self._updates < step - 1:
            self._updates += 1
            self.scheduler.step_update(self._updates)
            if self._updates % 1024 == 0:
                process.progress()
        while self._ticks < (clock.epoch if self.interval == "epoch" else step) - 1:
            self._tick()
            if self._ticks % 1024 == 0:
                process.progress()

    def end(self, event: str, number: int) -> None:
        """Takes the number of an epoch, or of a step within its epoch. Both count from 1."""
        if event != self._event:
            return
        self._ticks += 1
        if number % self._frequency == 0 and self._monitor:
            self._is_due = True
        elif number % self._frequency == 0:
            self._step()

    def step_if_due(self, logged: Mapping[str, Any]) -> None:
        """Lightning reads a monitored metric only after the validation that follows a step."""
        if not self._is_due:
            return
        if (metric := _mean_of_ranks(logged.get(self._monitor))) is not None:
            self._step(metric)
        elif self._is_strict:
            raise BadInput(
                f"the scheduler steps on {self._monitor} after each {self._event}, but the metrics "
                f"so far are {', '.join(logged) or 'none'}; monitor one of those, or "
                'give the scheduler a "frequency" or "strict": False'
            )
        self._is_due = False

    def step_after_evaluation(self, set_name: str, metrics: dict[str, float]) -> None:
        if self._event != "evaluation" or not self._monitor.startswith(set_name + "/"):
            return
        if self._monitor not in metrics:
            raise BadInput(
                f"the scheduler steps on {self._monitor}, but the evaluation gave only "
                f"{', '.join(metrics)}; set model.scheduler_monitor to one of those"
            )
        self._tick(metrics[self._monitor])

    def _wraps_plateau(self) -> bool:
        """timm's state_dict leaves out how long its plateau scheduler has waited."""
        return plateau_in(self.scheduler) not in (None, self.scheduler)

    def _own_state(self) -> Any:
        if self._wraps_plateau():
            inner = plateau_in(self.scheduler).state_dict()
            more = {"plateau": inner, "restore_lr": self.scheduler.restore_lr}
            return without_functions(self.scheduler.state_dict() | more)
        if hasattr(self.scheduler, "state_dict"):
            return without_functions(self.scheduler.state_dict())
        members = vars(self.scheduler).items()
        return without_functions({key: each for key, each in members if each is not self.optimizer})

    def state(self) -> dict[str, Any]:
        """A scheduler that follows the clock needs no storable state, since it can be replayed."""
        own = None if self.interval and self._built is None else self._own_state()
        place = {"ticks": self._ticks, "updates": self._updates, "is_due": self._is_due}
        return {**place, "built": self._built, "own": own, "length": self._length}

    def can_take(self, state: dict[str, Any]) -> bool:
        return (
            state["own"] is not None
            and ("updates" in state or not self._by_updates)
            and state["length"] == self._length
            and encoding.is_same(state["built"], self._built)
        )

    def restore(self, state: dict[str, Any]) -> None:
        self._ticks, self._updates = state["ticks"], state.get("updates", 0)
        self._is_due = state.get("is_due", False)
        own = merged(state["own"], state["built"], self._built)
        getattr(self.scheduler, "load_state_dict", vars(self.scheduler).update)(own)
        if self._wraps_plateau() and "plateau" in own:
            plateau_in(self.scheduler).load_state_dict(own["plateau"])
            self.scheduler.restore_lr = own["restore_lr"]
