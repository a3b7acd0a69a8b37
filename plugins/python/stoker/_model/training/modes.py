"""This tracks which layers are in training mode, and which parameters are frozen."""

from collections.abc import Callable
from typing import Any

import torch

from stoker._model.methods import own_method, set_up
from stoker._process import process
from stoker._user_code.lightning_types import lightning_base


def keep_buffers(modules: Any) -> Callable[[], None]:
    """Returns a function that restores the buffers' present values."""
    lazy = torch.nn.parameter.is_lazy
    kept = [(each, each.clone()) for each in modules.buffers() if not lazy(each)]

    def put_back() -> None:
        with torch.no_grad():
            for buffer, before in kept:
                buffer.copy_(before)

    return put_back


def _eval_layers_in(net: Any) -> list[Any]:
    """Returns the outermost layers that are in evaluation mode."""
    if not net.training:
        return [net]
    return [layer for child in net.children() for layer in _eval_layers_in(child)]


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
    built = _eval_layers_in(net) if own_method(net, "training_step") else []
    kept = [each for each in built if not any(p.requires_grad for p in each.parameters())]
    if names := [name for name, each in net.named_modules() if each in built and each not in kept]:
        process.info(
            f"{', '.join(names[:3]) or 'the module'} leaves evaluation mode, since it has trained "
            "parameters; to keep a layer so, freeze it, or call its eval() in setup(stage)"
        )
    _train_all_but(net, kept)
    if set_up(net):
        _train_all_but(net, _eval_layers_in(net))


class Modes:
    """A single layer that has been put in evaluation mode stays so."""

    def __init__(self, modules: Any, net: Any) -> None:
        self._modules, self._net = modules, net
        # Lightning doesn't correct the mode of a module whose own code has switched it as a whole.
        self._corrects_mode = lightning_base(net) is None
        # This names the layers that were not training when an evaluation began. It is None during
        # training.
        self._in_eval: list[str] | None = None
        # What is frozen by now will be so again when a checkpoint is loaded.
        self._frozen_at_first = self._frozen()

    def _not_training(self) -> list[str]:
        return [name for name, each in self._modules.named_modules() if not each.training]

    def _set_eval_layers(self, names: list[str]) -> None:
        in_eval = set(names)
        for name, each in self._modules.named_modules():
            if each.training == (name in in_eval):
                each.train(not each.training)
                each.training = name not in in_eval  # Its own train() may have ignored the call.

    def _frozen(self) -> set[str]:
        return {name for name, each in self._modules.named_parameters() if not each.requires_grad}

    def train(self) -> None:
        in_eval, self._in_eval = self._in_eval, None
        if in_eval is not None:
            self._modules.train()
            self._set_eval_layers(in_eval)
        if self._corrects_mode and not self._net.training:
            self._modules.train()

    def evaluate(self, begins: bool = False) -> None:
        if self._in_eval is None:
            self._in_eval, begins = self._not_training(), True
        if begins or (self._corrects_mode and self._net.training):
            self._modules.eval()

    def state(self) -> dict[str, Any]:
        toggled = self._frozen() ^ self._frozen_at_first
        frozen = {name: name not in self._frozen_at_first for name in sorted(toggled)}
        return {"resting": self._in_eval, "now": self._not_training(), "frozen": frozen}

    def restore(self, state: dict[str, Any]) -> None:
        self._in_eval = state["resting"]
        self._set_eval_layers(state["now"])
        for name, is_frozen in state["frozen"].items():
            self._modules.get_parameter(name).requires_grad_(not is_frozen)
