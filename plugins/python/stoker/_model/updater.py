"""From a gradient to new weights: loss scaling, clipping, the optimizer and its schedule."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch

from stoker import _abi, _api, _state
from stoker._errors import BadInput
from stoker._model.recipe import Recipe


def _without_functions(state: Any) -> Any:
    """A scheduler has those again once it is built."""
    if type(state) is dict:
        return {key: _without_functions(each) for key, each in state.items() if not callable(each)}
    return list(map(_without_functions, state)) if type(state) is list else state


def _scale_rates(scheduler: Any, factor: float) -> None:
    if hasattr(scheduler, "base_lrs"):
        scheduler.base_lrs = [rate * factor for rate in scheduler.base_lrs]
    for inner in getattr(scheduler, "_schedulers", []):
        _scale_rates(inner, factor)


class Updater:
    def __init__(self, parameters: list[Any], recipe: Recipe, device: Any) -> None:
        if not parameters:
            raise BadInput(
                "it has no parameters; keep its layers in attributes or a ModuleList", "target"
            )
        self.parameters = parameters
        self._optimizer = recipe.optimizer.build(parameters)
        self._settings = _without_functions(dict(self._optimizer.defaults))
        closure = inspect.signature(self._optimizer.step).parameters.get("closure")
        self._needs_closure = closure is not None and closure.default is closure.empty
        self._scheduler = recipe.scheduler.build(self._optimizer) if recipe.scheduler else None
        self._goes_by_epoch = recipe.options["scheduler_interval"] == "epoch"
        self._scheduled = 0
        # A resumed or skipped first step is not the mistake that schedulers warn of.
        self._optimizer._opt_called = True
        self._clip_norm, self._clip_value = (
            recipe.options[key] for key in ("clip_norm", "clip_value")
        )
        self.scales_loss = scales = recipe.options["precision"] == "16-mixed"
        self._scaler = torch.amp.GradScaler(device.type) if scales else None
        if scales and self._needs_closure:
            raise BadInput('this optimizer takes no loss scaling; use "bf16-mixed"', "precision")
        _state.to_bytes(self.state(), "the optimizer's state")

    def follow(self, clock: _abi.Clock) -> float | None:
        """Steps the schedule up to this step, skipped ones included. Gives its rate."""
        if self._scheduler is None:
            return None
        while self._scheduled < (clock.epoch if self._goes_by_epoch else clock.step) - 1:
            self._scheduler.step()
            self._scheduled += 1
        return float(self._optimizer.param_groups[0]["lr"])

    def clear(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def backward(self, loss: Any) -> None:
        (self._scaler.scale(loss) if self._scaler else loss).backward()

    def gradients(self) -> list[Any]:
        return [gradient for each in self.parameters if (gradient := each.grad) is not None]

    def _check_and_clip(self) -> bool:
        gradients = self.gradients()
        values = [each.coalesce().values() if each.is_sparse else each for each in gradients]
        if not values:
            return True
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(values)))
        if not math.isfinite(norm):
            return False
        if self._clip_norm:
            torch._foreach_mul_(gradients, (self._clip_norm / (norm + 1e-6)).clamp(max=1.0))
        if self._clip_value:
            torch.nn.utils.clip_grad_value_(self.parameters, self._clip_value)
        return True

    def update(self, loss: float, again: Callable[[], float]) -> bool:
        """Says whether the gradient was finite. `again` makes it anew, and gives the loss."""
        if self._scaler:
            self._scaler.unscale_(self._optimizer)
            # Overflows are how the scale is found, as long as a smaller one can help.
            is_good = self._check_and_clip()
            if is_good:
                self._scaler.step(self._optimizer)
            self._scaler.update()
            return is_good or bool(self._scaler.get_scale() >= 1)
        if not self._check_and_clip():
            return False
        if not self._needs_closure:
            self._optimizer.step()
            return True
        known = [loss]

        def closure() -> float:
            if known:
                return known.pop()
            value = again()
            self._check_and_clip()
            return value

        self._optimizer.step(closure)
        return True

    def state(self) -> dict[str, Any]:
        return {
            "kind": type(self._optimizer).__name__,
            "settings": self._settings,
            "optimizer": _without_functions(self._optimizer.state_dict()),
            "scheduler": _without_functions(self._scheduler.state_dict())
            if self._scheduler
            else None,
            "scheduled": self._scheduled,
            "scaler": self._scaler.state_dict() if self._scaler else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        if state["kind"] != type(self._optimizer).__name__:
            raise BadInput(
                f"the checkpoint's is {state['kind']}, and only its `args` can change; for "
                "another, start a new run with model.weights",
                "optimizer",
            )
        stored_groups = state["optimizer"]["param_groups"]
        for stored, built in zip(stored_groups, self._optimizer.param_groups, strict=False):
            stored.update({key: each for key, each in built.items() if callable(each)})
        self._optimizer.load_state_dict(state["optimizer"])
        if self._scheduler:
            self._scheduler.load_state_dict(state["scheduler"])
        self._scheduled = state["scheduled"]
        if self._scaler and state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        for key, now in self._settings.items():
            if (before := state["settings"].get(key, now)) != now:
                self._change(key, before, now)

    def _change(self, key: str, before: Any, now: Any) -> None:
        """Loading has put back the settings of a config that has since changed."""
        _api.info(f"the optimizer's {key} changes from {before} to {now}")
        if key == "lr" and before:
            _scale_rates(self._scheduler, now / before)
        for group in self._optimizer.param_groups:
            for name in {"lr", "initial_lr"}.intersection(group) if key == "lr" else [key]:
                if group[name] == before:
                    group[name] = now
                elif key == "lr" and before:
                    group[name] = group[name] * (now / before)
