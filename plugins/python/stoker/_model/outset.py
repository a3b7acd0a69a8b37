"""A module's state from before an evaluation, for a checkpoint from which that will start over."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from stoker import _state
from stoker._model.methods import own_method


class Outset:
    def __init__(self, net: Any, by_rank: dict[str, Any]) -> None:
        """Those `by_rank` have a `state` that an evaluation may change."""
        self._net, self._by_rank = net, by_rank
        # These methods may change the weights. Without them, a copy would be a waste.
        self._may_change_parameters = own_method(net, "test_step") or any(
            own_method(net, f"on_{stage}_{moment}")
            for stage in ("validation", "test")
            for moment in ("start", "epoch_start")
        )
        self.weights: dict[str, Any] | None = None
        self._states: dict[str, bytes] = {}
        self._put_back: Callable[[], None] | None = None

    def keep(self) -> None:
        self.weights = weights = self._net.state_dict(keep_vars=True)
        for name, each in weights.items():
            if not isinstance(each, torch.Tensor):
                weights[name] = copy.deepcopy(each)
            elif not torch.nn.parameter.is_lazy(each) and (
                self._may_change_parameters or not isinstance(each, torch.nn.Parameter)
            ):
                weights[name] = each.detach().to("cpu", copy=True)
        self._states = {
            name: _state.to_bytes(each.state(), "the state") for name, each in self._by_rank.items()
        }

    def keep_attributes(self) -> Callable[[], None]:
        """Gives a function that undoes what a `training_step` does to them while it evaluates."""
        self._put_back = self._put_back or self._by_rank["attributes"].keep()
        return self._put_back

    def forget(self) -> None:
        self.weights, self._states, self._put_back = None, {}, None

    def states(self) -> dict[str, Any]:
        return {name: _state.from_bytes(each) for name, each in self._states.items()}
