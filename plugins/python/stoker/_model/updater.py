"""From a gradient to new weights: loss scaling, clipping and the optimizers' steps."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch

from stoker._errors import BadInput
from stoker._model.methods import callback
from stoker._model.optimizers import Optimizers
from stoker._model.recipe import Recipe


def _needs_closure(optimizer: Any) -> bool:
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


def _norm_of(gradients: list[Any]) -> Any:
    values = [each.coalesce().values() if each.is_sparse else each for each in gradients]
    if not values:
        return None
    return torch.linalg.vector_norm(torch.stack(torch._foreach_norm(values))).detach()


class Updater:
    def __init__(self, net: Any, optimizers: Optimizers, recipe: Recipe, device: Any) -> None:
        self._optimizers = optimizers
        self._with_closure = list(filter(_needs_closure, optimizers.all))
        self._before_step = callback(net, "on_before_optimizer_step")
        self._trained: dict[tuple[tuple[int, int], ...], list[Any]] = {}
        self._clip_norm, self._clip_value = (
            recipe.options[key] for key in ("clip_norm", "clip_value")
        )
        self._norm_ahead: Any = None
        self.scales_loss = scales = recipe.options["precision"] == "16-mixed"
        self._scaler = torch.amp.GradScaler(device.type) if scales else None
        if scales and self._with_closure:
            raise BadInput('this optimizer takes no loss scaling; use "bf16-mixed"', "precision")

    def clear(self) -> None:
        self._norm_ahead = None
        for parameter in self._optimizers.parameters:
            parameter.grad = None

    def backward(self, loss: Any) -> None:
        (self._scaler.scale(loss) if self._scaler else loss).backward()

    def gradients(self) -> list[Any]:
        return [each.grad for each in self._optimizers.parameters if each.grad is not None]

    def trained_by(self, optimizers: list[Any]) -> list[Any]:
        """In the module's order, which is the same in every process."""
        key = tuple((id(each), len(each.param_groups)) for each in optimizers)
        if key not in self._trained:
            groups = [group for each in optimizers for group in self._optimizers.places_of(each)]
            places = sorted({place for group in groups for place in group})
            self._trained[key] = [self._optimizers.parameters[place] for place in places]
        return self._trained[key]

    def _gradients_of(self, optimizers: list[Any]) -> list[Any]:
        parameters = self.trained_by(optimizers)
        return [gradient for each in parameters if (gradient := each.grad) is not None]

    def measure_ahead(self) -> None:
        """Queues the check's work while a GPU is still busy with the backward pass."""
        if not (self._scaler or self._before_step):
            self._norm_ahead = _norm_of(self._gradients_of(self._optimizers.all))

    def check_and_clip(self, optimizers: list[Any]) -> bool:
        """Says whether their gradient is finite."""
        for optimizer in optimizers if self._before_step else ():
            self._before_step(optimizer)  # type: ignore[misc]
        norm, self._norm_ahead = self._norm_ahead, None
        if norm is None and (norm := _norm_of(self._gradients_of(optimizers))) is None:
            return True
        if not math.isfinite(norm):
            return False
        if self._clip_norm:
            factor = (self._clip_norm / (norm + 1e-6)).clamp(max=1.0)
            torch._foreach_mul_(self._gradients_of(optimizers), factor)
        if self._clip_value:
            torch.nn.utils.clip_grad_value_(self.trained_by(optimizers), self._clip_value)
        return True

    def _update_scaled(self, scaler: Any) -> bool:
        optimizers = [
            optimizer
            for optimizer in self._optimizers.all
            if any(each.grad is not None for each in self.trained_by([optimizer]))
        ]
        for optimizer in optimizers:
            scaler.unscale_(optimizer)
        if is_good := self.check_and_clip(optimizers):
            for optimizer in optimizers:
                scaler.step(optimizer)
        scaler.update()
        # Overflows are how the scale is found, as long as a smaller one can help.
        return is_good or bool(scaler.get_scale() >= 1)

    def update(self, loss: float, again: Callable[[], float]) -> bool:
        """Says whether the gradient was finite. `again` makes it anew, and gives the loss."""
        if self._scaler:
            return self._update_scaled(self._scaler)
        optimizers = self._optimizers.all
        if not self.check_and_clip(optimizers):
            return False
        known = [loss]

        def closure() -> float:
            if known:
                return known.pop()
            value = again()
            self.check_and_clip(optimizers)
            return value

        for optimizer in optimizers:
            optimizer.step(closure) if optimizer in self._with_closure else optimizer.step()
        return True

    def state(self) -> Any:
        return self._scaler.state_dict() if self._scaler else None

    def restore(self, state: Any) -> None:
        if self._scaler and state:
            self._scaler.load_state_dict(state)
