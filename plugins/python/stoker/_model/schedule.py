"""One scheduler, stepped by the clock, by a metric or by the module itself."""

import inspect
import re
from typing import Any

from stoker import _abi, _api, _state
from stoker._errors import BadInput
from stoker._model.settings import copy_of, merged, without_functions
from stoker._targets import signature_of

# What the argument of a scheduler's `step` is called.
_METRIC = re.compile("metric|loss|score|acc|err|wer|val|ppl|measure|result")
_COUNT = re.compile("step|epoch|iter|update|count|batch|time|^(it|[iknt])$")


def _needed_by_step(scheduler: Any) -> str | None:
    signature = signature_of(getattr(scheduler, "step", None))
    for each in signature.parameters.values() if signature else ():
        is_needed = each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        if is_needed and each.name != "self":
            return each.name
    return None


def takes_metric(scheduler: Any) -> bool:
    """Or its class."""
    name = _needed_by_step(scheduler)
    return name is not None and bool(_METRIC.search(name) or not _COUNT.search(name))


def monitored_set(monitor: str | None, evaluated: list[str]) -> str:
    named = (monitor or "").partition("/")[0]
    if not evaluated or (named not in evaluated and re.match("train(_|$)", named)):
        raise BadInput(
            "the scheduler steps on a metric, which must be an evaluation's; "
            + (f'name one, as "{evaluated[0]}/loss"' if evaluated else "add a set, as [data.valid]")
        )
    return named if named in evaluated else evaluated[0]


class Schedule:
    def __init__(self, scheduler: Any, optimizer: Any, length: Any) -> None:
        """Until it is told what to go by, only the module steps it."""
        if inspect.isclass(scheduler) or not hasattr(scheduler, "step"):
            raise BadInput(f"{scheduler!r} is no scheduler; give an object that has a `step`")
        self.scheduler, self.optimizer = scheduler, optimizer
        self.interval: str | None = None
        self._monitor, self._frequency = "", 1
        self._takes_count = bool(_needed_by_step(scheduler)) and not takes_metric(scheduler)
        self._ticks = 0
        # Its functions may depend on the run's length, which its state doesn't show.
        self._length = length if hasattr(scheduler, "lr_lambdas") else None
        try:
            self._built = copy_of(self._own_state())
        except BadInput:
            self._built = None

    def go_by(self, interval: str, frequency: int, monitor: str | None, sets: list[str]) -> None:
        if interval not in ("step", "epoch") or not (isinstance(frequency, int) and frequency > 0):
            raise BadInput(
                f"a scheduler's interval is {interval!r} and its frequency {frequency!r}; give "
                '"step" or "epoch", and a whole number from 1'
            )
        self._frequency = frequency
        if takes_metric(self.scheduler):
            if not monitor and not _METRIC.search(name := _needed_by_step(self.scheduler) or ""):
                raise BadInput(
                    f"the scheduler's step takes '{name}'; if that is a metric, name it as the "
                    "monitor, and if it is a count, call it 'step' or 'epoch'"
                )
            prefix = monitored_set(monitor, sets) + "/"
            self._monitor = prefix + (monitor or "loss").removeprefix(prefix)
        else:
            self.interval = interval

    def _tick(self, *metric: float) -> None:
        self._ticks += 1
        if self._ticks % self._frequency == 0:
            self.scheduler.step(*([self._ticks] if self._takes_count else metric))

    def follow(self, clock: _abi.Clock, total_steps: int | None) -> None:
        """Up to this step, skipped ones included. A total that is an estimate is never passed."""
        now = (
            clock.epoch if self.interval == "epoch" else min(clock.step, total_steps or clock.step)
        )
        while self._ticks < now - 1:
            self._tick()
            if self._ticks % 1024 == 0:
                _api.progress()

    def hear(self, set_name: str, metrics: dict[str, float]) -> None:
        if not self._monitor.startswith(set_name + "/"):
            return
        if self._monitor not in metrics:
            raise BadInput(
                f"the scheduler steps on {self._monitor}, but the evaluation gave only "
                f"{', '.join(metrics)}; set model.scheduler_monitor to one of those"
            )
        self._tick(metrics[self._monitor])

    def _own_state(self) -> Any:
        if hasattr(self.scheduler, "state_dict"):
            return without_functions(self.scheduler.state_dict())
        members = vars(self.scheduler).items()
        return without_functions({key: each for key, each in members if each is not self.optimizer})

    def state(self) -> dict[str, Any]:
        """One that goes by the clock can be replayed instead."""
        own = None if self.interval and self._built is None else self._own_state()
        return {"ticks": self._ticks, "built": self._built, "own": own, "length": self._length}

    def can_take(self, state: dict[str, Any]) -> bool:
        return (
            state["own"] is not None
            and state["length"] == self._length
            and _state.is_same(state["built"], self._built)
        )

    def restore(self, state: dict[str, Any]) -> None:
        self._ticks = state["ticks"]
        own = merged(state["own"], state["built"], self._built)
        getattr(self.scheduler, "load_state_dict", vars(self.scheduler).update)(own)
