"""This saves the state of a module and its loss that their state_dicts leave out."""

import collections
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.modules.lazy import LazyModuleMixin
from torch.utils.hooks import RemovableHandle

from stoker._host import Host
from stoker._model.checkpoint.keys import Keys, is_wrapper
from stoker._model.lightning.accumulators import is_accumulator
from stoker._model.lightning.trainer import TrainerState
from stoker._process import process
from stoker._state import graph
from stoker._state.changes import Baseline
from stoker._state.plain_state import PlainState
from stoker._torch_private import restore_parametrized_class


def _global_generators() -> dict[str, Any]:
    """A model often draws from a generator at the top of its file."""
    return {
        f"{module}:{name}": each
        for module in graph.users_modules()
        for name, each in graph.dict_of(sys.modules[module]).items()
        if graph.is_rng(each)
    }


class Attributes:
    def __init__(self, net: Any, loss: Any, trainer: TrainerState, host: Host) -> None:
        self._net, self._loss, self._trainer = net, loss, trainer
        self._state = PlainState(host)
        self._hooks: list[Any] = []
        self._layers: set[int] = set()
        self._lazy: set[int] = set()
        # A resume doesn't load model.weights, and under FSDP it skips the initialization. So what
        # start-up code takes from the first weights must be saved.
        self.loaded = self._watch() if host.weights or host.options.get("fsdp") else None
        process.module_attributes = self

    def _modules(self) -> dict[str, Any]:
        """Each layer is a root of the search, so that a wrapper around it changes no path."""
        found = {}
        for root, whole in (("model", self._net), ("loss", self._loss)):
            if isinstance(whole, torch.nn.Module):
                keys = Keys(whole)
                for path, module in whole.named_modules():
                    name = f"{root}.{keys.plain(path)}".rstrip(".")
                    found[f"{name} (wrapper of {path})" if is_wrapper(module) else name] = module
        return found

    def _weights(self) -> list[Any]:
        wholes = [each for each in (self._net, self._loss) if isinstance(each, torch.nn.Module)]
        found = []
        for whole in wholes:
            # A module's own state_dict may leave tensors out, or give copies of them.
            saved = whole.state_dict(keep_vars=True).keys()
            tensors = torch.nn.Module.state_dict(whole, keep_vars=True).items()
            found += [each for name, each in tensors if name in saved and torch.is_tensor(each)]
        return found

    def _attributes_of(self, thing: Any) -> dict[str, Any]:
        found = graph.attributes_of(thing)
        if any(thing is each for each in self._trainer.optimizers):
            # An optimizer's state_dict has the rest, but often lacks a counter that it keeps.
            return {name: each for name, each in found.items() if graph.is_plain(each)}
        if id(thing) not in self._layers:
            return found
        if is_accumulator(thing) and hasattr(type(thing), "metric_state"):
            # TorchMetrics' own state is saved through its protocol.
            own = thing.metric_state.keys()
            found = {key: each for key, each in found.items() if key[0] != "_" and key not in own}
        # A lazy layer removes its own hooks once it has its weights.
        hooks = (RemovableHandle, collections.OrderedDict) if id(thing) in self._lazy else ()
        return {
            name: each
            for name, each in found.items()
            if name != "training"
            and not self._trainer.is_counter(thing, name)
            and not isinstance(each, hooks)
        }

    def _optimizers(self) -> dict[str, Any]:
        return {
            **{f"optimizers[{at}]": each for at, each in enumerate(self._trainer.optimizers)},
            **{f"schedulers[{at}]": each for at, each in enumerate(self._trainer.schedulers)},
        }

    def parts(self) -> dict[str, Any]:
        """Names the objects of the model that a hook may refer to."""
        tensors = dict(self._net.named_parameters()) | dict(self._net.named_buffers())
        named = {f"model.{key}": each for key, each in Keys(self._net).renamed(tensors).items()}
        return self._modules() | named | self._optimizers()

    def note_start(self, *hooks: Any) -> None:
        """Every process gets here in the same state. A hook's constructor may change the module, so
        each hook calls this again."""
        self._hooks += hooks
        baseline = self._watch()
        if self.loaded:
            baseline.include_changes_since(self.loaded)

    def _watch(self) -> Baseline:
        modules, optimizers = self._modules(), self._optimizers()
        self._layers = set(map(id, modules.values()))
        self._lazy = {id(each) for each in modules.values() if isinstance(each, LazyModuleMixin)}
        weights = self._weights()
        return self._state.watch(
            {"loss": self._loss} | modules | optimizers | _global_generators(),
            [*filter(is_wrapper, modules.values()), *self._trainer.schedulers, *self._hooks],
            self._attributes_of,
            set(map(id, weights)),
        )

    def keep(self) -> Callable[[], None]:
        """Returns a function that puts back the attributes which training has changed so far."""
        weights = self._weights()
        return self._state.baseline.keep(set(map(id, weights)))

    def state(self) -> Any:
        weights = self._weights()
        return self._state.state(set(map(id, weights)))

    def restore(self, state: Any) -> None:
        """This must precede the weights, since it makes the layers that the run has added."""
        if isinstance(state, dict):  # Release 1.0.0 saved numbers and texts by layer and name.
            modules = dict(self._net.named_modules())
            for (path, name), value in state.items():
                if path in modules:
                    vars(modules[path])[name] = value
        elif state:
            self._state.restore(state)
            for module in self._net.modules():
                restore_parametrized_class(module)
                # A hook that is registered later must not take a restored hook's number.
                for hooks in vars(module).values():
                    if type(hooks) is collections.OrderedDict:
                        numbers = [key + 1 for key in hooks if type(key) is int]
                        RemovableHandle.next_id = max([RemovableHandle.next_id, *numbers])
