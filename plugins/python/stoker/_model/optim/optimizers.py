"""This builds and saves the optimizers and schedulers, from the config or configure_optimizers."""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from stoker import _abi
from stoker._errors import BadInput
from stoker._model.config import ModelConfig
from stoker._model.optim.schedule import Schedule, steps_by_updates
from stoker._model.optim.settings import apply_changes, settings_of, without_functions
from stoker._state import encoding
from stoker._state.groups import Stored, fitted
from stoker._state.registry import lay_out_like_parameters
from stoker._torch_private import mark_as_stepped, tree_map_only
from stoker._user_code.lightning_types import lightning_base

_ANOTHER = "for another, start a new run with model.weights"


def _collect(given: Any, optimizers: list[Any], schedulers: list[dict[str, Any]]) -> None:
    """Takes any form that Lightning allows for the result of configure_optimizers."""
    if hasattr(given, "param_groups") and hasattr(given, "zero_grad"):
        optimizers.append(given)
    elif isinstance(given, (list, tuple)):
        for each in given:
            _collect(each, optimizers, schedulers)
    elif isinstance(given, Mapping) and "optimizer" in given:
        _collect(given["optimizer"], optimizers, schedulers)
        if (inner := given.get("lr_scheduler", given.get("scheduler"))) is not None:
            schedulers.append(
                {**given, **(inner if isinstance(inner, Mapping) else {"scheduler": inner})}
            )
    elif isinstance(given, Mapping) and "scheduler" in given:
        schedulers.append(dict(given))
    elif hasattr(given, "step"):
        schedulers.append({"scheduler": given})
    elif given is not None:
        raise BadInput(
            f"it gives a {type(given).__name__} for an optimizer; give an optimizer, a list of "
            'them and one of schedulers, or {"optimizer": ..., "lr_scheduler": ...}'
        )


def _fuse(optimizers: list[Any]) -> None:
    groups = [group for each in optimizers for group in each.param_groups if "fused" in group]
    if not groups:
        raise BadInput("the optimizer has no fused kernel", "fused")
    for group in groups:
        group.update(fused=True, foreach=None)


def _fit_state(stored: dict[str, Any], optimizer: Any) -> None:
    """Shards each parameter's state as the parameter is sharded now."""
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    keys = [key for group in stored["param_groups"] for key in group["params"]]
    for key, parameter in zip(keys, parameters, strict=False):
        if key in stored.get("state", {}):
            fit = functools.partial(fitted, template=parameter)
            stored["state"][key] = tree_map_only((Stored, torch.Tensor), fit, stored["state"][key])


class Optimizers:
    def __init__(
        self, net: Any, parameters: list[Any], config: ModelConfig, is_manual: bool
    ) -> None:
        if not parameters:
            raise BadInput(
                "it has no parameters; keep its layers in attributes or a ModuleList", "target"
            )
        self.parameters = parameters
        self._places = {id(each): place for place, each in enumerate(parameters)}
        self.all: list[Any] = []
        described: list[dict[str, Any]] = []
        _collect(
            config.optimizer.build(net if config.configures else parameters), self.all, described
        )
        if not self.all:
            raise BadInput(f"{config.optimizer.name} gives no optimizer; return one")
        if config.options.get("fused"):
            _fuse(self.all)
        self.schedules: list[Schedule] = []
        self._add_schedules(described, net, config, is_manual)
        self._by_clock = [each for each in self.schedules if each.interval]
        self._rated = [
            (f"lr_{place + 1}".encode() if place else b"lr", optimizer)
            for place, optimizer in enumerate(self.all)
            if self._schedules_of(optimizer)
        ]
        self._built = list(map(settings_of, self.all))
        for optimizer in self.all:
            # A resumed or skipped first step is not the mistake that schedulers warn of.
            mark_as_stepped(optimizer)
        encoding.check(self.state(), "the optimizer's state")

    def _add_schedules(
        self, described: list[Any], net: Any, config: ModelConfig, is_manual: bool
    ) -> None:
        if config.scheduler and described:
            raise BadInput(
                f"{config.optimizer.name} gives a scheduler already; keep one", "scheduler"
            )
        if config.scheduler:
            for optimizer in self.all:
                scheduler = config.scheduler.build(optimizer)
                # Such a scheduler gets both counts, and its own arguments say which one matters.
                takes_both = steps_by_updates(scheduler)
                interval = "epoch" if takes_both else config.options["scheduler_interval"]
                described.append(
                    {"scheduler": scheduler, "optimizer": optimizer, "interval": interval}
                )
        is_lightning = not config.scheduler and lightning_base(net) is not None
        for entry in described:
            optimizer = getattr(
                entry["scheduler"], "optimizer", entry.get("optimizer", self.all[0])
            )
            schedule = Schedule(entry["scheduler"], optimizer, config.length)
            self.schedules.append(schedule)
            if config.scheduler or not is_manual:
                monitor = config.options.get("scheduler_monitor", entry.get("monitor"))
                schedule.configure({**entry, "monitor": monitor}, config.evaluated, is_lightning)

    def _schedules_of(self, optimizer: Any) -> list[Schedule]:
        return [each for each in self.schedules if each.optimizer is optimizer]

    def places_of(self, optimizer: Any) -> list[list[int]]:
        """Returns the positions of each group's parameters among the module's parameters."""
        try:
            return [
                [self._places[id(each)] for each in group["params"]]
                for group in optimizer.param_groups
            ]
        except KeyError:
            raise BadInput(
                "an optimizer has a tensor that is no parameter of the module, so it wouldn't be "
                "saved; make it an nn.Parameter, in an attribute"
            ) from None

    def advance_to(self, clock: _abi.Clock, total_steps: int | None) -> list[tuple[bytes, float]]:
        """Steps the schedulers up to the clock, and returns the scheduled learning rates."""
        for schedule in self._by_clock:
            schedule.advance_to(clock, total_steps)
        return [(name, float(each.param_groups[0]["lr"])) for name, each in self._rated]

    def end_step(self, batch_number: int) -> None:
        """This follows each update. The batch's number counts from 0 in each epoch."""
        for schedule in self.schedules:
            schedule.end("step", batch_number + 1)

    def step_due_plateaus(self, logged: Mapping[str, Any]) -> None:
        """This is called when the evaluations after a step are over."""
        for schedule in self.schedules:
            schedule.step_if_due(logged)

    def end_epoch(self, epoch: int, logged: Mapping[str, Any]) -> None:
        for schedule in self.schedules:
            schedule.end("epoch", epoch)
        self.step_due_plateaus(logged)

    def estimated_bytes(self) -> int:
        """An optimizer makes its state only in the first step, so this goes by its settings."""
        return sum(
            each.nbytes * (2 if "betas" in group else bool(group.get("momentum")))
            for optimizer in self.all
            for group in optimizer.param_groups
            for each in group["params"]
            if each.requires_grad and not torch.nn.parameter.is_lazy(each)
        )

    def state(self) -> dict[str, Any]:
        return {
            "optimizers": [
                {
                    "kind": type(optimizer).__name__,
                    "places": self.places_of(optimizer),
                    "built": built,
                    "own": without_functions(optimizer.state_dict()),
                }
                for optimizer, built in zip(self.all, self._built, strict=True)
            ],
            "schedules": [each.state() for each in self.schedules],
        }

    def _regroup(self, optimizer: Any, stored: list[list[int]]) -> None:
        """A group may come from a set, in any order, or have been added during the run."""
        built = self.places_of(optimizer)
        if list(map(sorted, built)) != list(map(sorted, stored[: len(built)])):
            raise BadInput(f"the checkpoint's optimizer has other parameter groups; {_ANOTHER}")
        for number, places in enumerate(stored):
            members = [self.parameters[place] for place in places]
            if number < len(built):
                optimizer.param_groups[number]["params"][:] = members
            else:
                optimizer.add_param_group({"params": members})

    def restore(self, state: dict[str, Any]) -> None:
        kinds = [each["kind"] for each in state["optimizers"]]
        if kinds != [type(each).__name__ for each in self.all]:
            raise BadInput(
                f"the checkpoint's is {' and '.join(kinds)}, and only its `args` can change; "
                + _ANOTHER,
                "optimizer",
            )
        if len(state["schedules"]) != len(self.schedules):
            raise BadInput(f"the checkpoint has {len(state['schedules'])} schedulers; {_ANOTHER}")
        states = dict(zip(self.schedules, state["schedules"], strict=True))
        for optimizer, built, stored in zip(
            self.all, self._built, state["optimizers"], strict=True
        ):
            self._regroup(optimizer, stored["places"])
            for group, made in zip(
                stored["own"]["param_groups"], optimizer.param_groups, strict=False
            ):
                group.update({key: each for key, each in made.items() if callable(each)})
            _fit_state(stored["own"], optimizer)
            optimizer.load_state_dict(stored["own"])
            lay_out_like_parameters(optimizer)
            own = self._schedules_of(optimizer)
            is_same = encoding.is_same(stored["built"], built) and all(
                each.can_take(states[each]) for each in own
            )
            # A replayed schedule goes on where a run with the present settings would be.
            replays = bool(own) and not is_same and all(each.interval for each in own)
            apply_changes(optimizer.param_groups, stored["built"], built, replays)
            for each in own if replays else ():
                del states[each]
        for schedule, stored in states.items():
            if stored["own"] is not None:
                schedule.restore(stored)
