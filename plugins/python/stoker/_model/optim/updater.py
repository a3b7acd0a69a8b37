"""This turns a gradient into new weights, by loss scaling, clipping and the optimizers' steps."""

import collections
import contextlib
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from stoker._arrays import is_sharded, local_of
from stoker._errors import BadInput
from stoker._model.config import ModelConfig
from stoker._model.methods import callback
from stoker._model.optim.optimizers import Optimizers
from stoker._model.results import Download
from stoker._torch_private import foreach_mul_, foreach_norm
from stoker._user_code.lightning_types import lightning_base


def _needs_closure(optimizer: Any) -> bool:
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


def _norm_of(gradients: list[Any]) -> Any:
    values = [each.coalesce().values() if each.is_sparse else each for each in gradients]
    if not values:
        return None
    if not is_sharded(values[0]):
        return torch.linalg.vector_norm(torch.stack(foreach_norm(values))).detach()
    # Under hybrid sharding, several ranks hold each shard.
    by_copies = collections.defaultdict(list)
    for each in values:
        by_copies[each.device_mesh.size() // each.device_mesh.size(-1)].append(local_of(each))
    squares: Any = sum(
        torch.stack(foreach_norm(shards)).float().square().sum() / copies
        for copies, shards in by_copies.items()
    )
    torch.distributed.all_reduce(squares)
    return squares.sqrt()


class Updater:
    def __init__(
        self,
        net: Any,
        optimizers: Optimizers,
        config: ModelConfig,
        device: Any,
        skips_non_finite: bool,
    ) -> None:
        self._optimizers, self.parameters = optimizers, optimizers.parameters
        self._is_lightning = lightning_base(net) is not None
        self._with_closure = list(filter(_needs_closure, optimizers.all))
        self._before_step = callback(net, "on_before_optimizer_step")
        self._trained: dict[tuple[tuple[int, int], ...], list[Any]] = {}
        self._clip_norm, self._clip_value = (
            config.options["clip_norm"],
            config.options["clip_value"],
        )
        # Updating ahead is safe only if a bad gradient ends the run, with nothing saved after it.
        self._may_run_ahead = not (skips_non_finite or self._with_closure)
        # This is the latest gradient's norm. It is a tensor if the update has not waited for it.
        self.norm: Any = None
        self._norm_of_update_ahead: Download | None = None
        scales = config.options["precision"] == "16-mixed"
        self._scaler = torch.amp.GradScaler(device.type) if scales else None
        if scales and self._with_closure:
            raise BadInput('this optimizer takes no loss scaling; use "bf16-mixed"', "precision")

    @property
    def has_non_finite_weights(self) -> bool:
        """This waits for the latest backward pass."""
        download = self._norm_of_update_ahead
        return download is not None and not math.isfinite(download.numbers()[0])

    def clear(self) -> None:
        self.norm = None
        for parameter in self.parameters:
            parameter.grad = None

    def own_gradients_dropped(self) -> contextlib.AbstractContextManager[None]:
        """Lightning drops the gradients that a step makes by itself, as for adversarial inputs."""
        return self._gradients_set_aside() if self._is_lightning else contextlib.nullcontext()

    @contextlib.contextmanager
    def _gradients_set_aside(self) -> Iterator[None]:
        earlier = [each.grad for each in self.parameters]
        self.clear()
        yield
        for parameter, gradient in zip(self.parameters, earlier, strict=True):
            parameter.grad = gradient

    def backward(self, loss: Any) -> None:
        (self._scaler.scale(loss) if self._scaler else loss).backward()

    def with_gradient(self) -> list[Any]:
        return [each for each in self.parameters if each.grad is not None]

    def gradients(self) -> list[Any]:
        return [each.grad for each in self.parameters if each.grad is not None]

    def trained_by(self, optimizers: list[Any]) -> list[Any]:
        """Returns the parameters in the module's order, which is the same in every process."""
        key = tuple((id(each), len(each.param_groups)) for each in optimizers)
        if key not in self._trained:
            groups = [group for each in optimizers for group in self._optimizers.places_of(each)]
            places = sorted({place for group in groups for place in group})
            self._trained[key] = [self.parameters[place] for place in places]
        return self._trained[key]

    def _gradients_of(self, optimizers: list[Any]) -> list[Any]:
        parameters = self.trained_by(optimizers)
        return [gradient for each in parameters if (gradient := each.grad) is not None]

    def _measure(self, optimizers: list[Any]) -> Any:
        if self._before_step:
            for optimizer in optimizers:
                self._before_step(optimizer)
        return _norm_of(self._gradients_of(optimizers))

    def _clip(self, optimizers: list[Any], norm: Any) -> None:
        """PyTorch's clip_grad_norm_ can't take a known norm, and refuses sparse gradients."""
        if self._clip_norm:
            factor = (self._clip_norm / (norm + 1e-6)).clamp(max=1.0)
            foreach_mul_(list(map(local_of, self._gradients_of(optimizers))), factor)
        for gradient in self._gradients_of(optimizers) if self._clip_value else ():
            local_of(gradient).clamp_(-self._clip_value, self._clip_value)

    def check_and_clip(self, optimizers: list[Any]) -> bool:
        """Returns whether their gradient is finite."""
        if (norm := self._measure(optimizers)) is None:
            return True
        self.norm = norm.item()
        if is_finite := math.isfinite(self.norm):
            self._clip(optimizers, norm)
        return is_finite

    def _update_ahead(self) -> bool:
        """Queues the update before its gradient is known to be finite, which keeps a GPU busy."""
        optimizers = self._optimizers.all
        norm = self._measure(optimizers)
        if norm is not None:
            self.norm, self._norm_of_update_ahead = norm, Download([norm])
            self._clip(optimizers, norm)
        for optimizer in optimizers:
            optimizer.step()
        return True

    def _update_scaled(self, scaler: Any) -> bool:
        optimizers = [each for each in self._optimizers.all if self._gradients_of([each])]
        if not optimizers:
            return True
        for optimizer in optimizers:
            scaler.unscale_(optimizer)
        if is_good := self.check_and_clip(optimizers):
            for optimizer in optimizers:
                scaler.step(optimizer)
        scaler.update()
        # Overflows are how the scale is found, as long as a smaller one can help.
        return is_good or bool(scaler.get_scale() >= 1)

    def update(self, loss: float, again: Callable[[], float], is_on_device: bool) -> bool:
        """Returns False if the gradient is known not to be finite. `again` makes it anew, and
        gives the loss."""
        if self._scaler:
            return self._update_scaled(self._scaler)
        if is_on_device and self._may_run_ahead:
            return self._update_ahead()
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
