"""What a module holds beside its state_dict: which layers train, and which parameters."""

from collections.abc import Callable
from typing import Any

import torch

from stoker import _api
from stoker._lightning import lightning_base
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
    """Lightning leaves all modes as they are. In a plain module, a pretrained layer often comes in
    evaluation mode, and is meant to stay so only if it is frozen. Without a step of its own, a
    module gets what a plain loop would give it."""
    if lightning_base(net):
        set_up(net)
        return
    built = _resting_in(net) if own_method(net, "training_step") else []
    kept = [each for each in built if not any(p.requires_grad for p in each.parameters())]
    if names := [name for name, each in net.named_modules() if each in built and each not in kept]:
        _api.info(
            f"{', '.join(names[:3]) or 'the module'} leaves evaluation mode, since it has trained "
            "parameters; to keep a layer so, freeze it, or call its eval() in setup(stage)"
        )
    _train_all_but(net, kept)
    if set_up(net):
        _train_all_but(net, _resting_in(net))


class Modes:
    """A single layer that has been put in evaluation mode stays so."""

    def __init__(self, modules: Any, net: Any) -> None:
        self._modules, self._net = modules, net
        # Lightning doesn't mend the mode of a module whose own code has switched it as a whole.
        self._mends = lightning_base(net) is None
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
        resting, self._resting = self._resting, None
        if resting is not None:
            self._modules.train()
            self._rest_only(resting)
        if self._mends and not self._net.training:
            self._modules.train()

    def evaluate(self, begins: bool = False) -> None:
        if self._resting is None:
            self._resting, begins = self._not_training(), True
        if begins or (self._mends and self._net.training):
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
