"""What a module holds beside its state_dict: which layers train, and which parameters."""

from collections.abc import Callable
from typing import Any

import torch

from stoker._model.methods import own_method, set_up


def keep_buffers(modules: Any) -> Callable[[], None]:
    """Gives a function that puts them back."""
    lazy = torch.nn.parameter.is_lazy
    kept = [(each, each.clone()) for each in modules.buffers() if not lazy(each)]

    def put_back() -> None:
        with torch.no_grad():
            for buffer, before in kept:
                buffer.copy_(before)

    return put_back


def _resting_in(net: Any) -> list[Any]:
    """The outermost layers that are in evaluation mode."""
    if not net.training:
        return [net]
    return [layer for child in net.children() for layer in _resting_in(child)]


def _train_all_but(net: Any, layers: list[Any]) -> None:
    net.train()
    for layer in layers:
        if layer is not net:
            layer.eval()


def set_up_for_training(net: Any) -> None:
    """A pretrained layer often comes in evaluation mode, and is meant to stay so only if frozen.
    Without a step of its own, a module gets what a plain loop would give it."""
    built = _resting_in(net) if own_method(net, "training_step") else []
    _train_all_but(
        net, [each for each in built if not any(p.requires_grad for p in each.parameters())]
    )
    if set_up(net):
        _train_all_but(net, _resting_in(net))


class Modes:
    """A single layer that has been put in evaluation mode stays so."""

    def __init__(self, modules: Any, net: Any) -> None:
        self._modules, self._net = modules, net
        # The layers that were not training when an evaluation began; None during training.
        self._resting: list[str] | None = None
        self._frozen_at_first = self._frozen()

    def note_start(self) -> None:
        """What is frozen by now will be so again when a checkpoint is loaded."""
        self._frozen_at_first = self._frozen()

    def _not_training(self) -> list[str]:
        return [name for name, each in self._modules.named_modules() if not each.training]

    def _rest_only(self, names: list[str]) -> None:
        resting = set(names)
        for name, each in self._modules.named_modules():
            if each.training == (name in resting):
                each.train(not each.training)
                each.training = name not in resting  # whatever its own method thinks

    def _frozen(self) -> set[str]:
        return {name for name, each in self._modules.named_parameters() if not each.requires_grad}

    def train(self) -> None:
        if not self._net.training:
            self._modules.train()
            if self._resting and "0" not in self._resting:
                self._rest_only(self._resting)
        elif self._resting is not None:
            self._modules[1].train()
        self._resting = None

    def evaluate(self) -> None:
        if self._resting is None:
            self._resting = self._not_training()
        elif not self._net.training:
            return
        self._modules.eval()

    def state(self) -> dict[str, Any]:
        toggled = self._frozen() ^ self._frozen_at_first
        frozen = {name: name not in self._frozen_at_first for name in sorted(toggled)}
        return {"resting": self._resting, "now": self._not_training(), "frozen": frozen}

    def restore(self, state: dict[str, Any]) -> None:
        self._resting = state["resting"]
        self._rest_only(state["now"])
        for name, is_frozen in state["frozen"].items():
            self._modules.get_parameter(name).requires_grad_(not is_frozen)
