"""This saves and restores the objects that a script has given to stoker.register_state."""

from typing import Any

import torch

from stoker import _torch_private
from stoker._errors import BadInput
from stoker._model.checkpoint.keys import Keys
from stoker._state.encoding import Reader, Writer, check, tensor_of
from stoker._state.registry import Registry


class Registered:
    def __init__(self, reader: Reader | None) -> None:
        self._reader = reader
        self._model: Any = None
        # Optimizers have a file to themselves, since it is mostly the same on all ranks.
        self._groups = {"optimizer": Registry(), "state": Registry()}
        self.restore()

    def add(self, name: str, thing: Any) -> None:
        is_module = isinstance(thing, torch.nn.Module)
        if is_module and _torch_private.is_sharded(thing):
            raise BadInput(f"the state '{name}' is sharded, and can't be saved yet; use DDP")
        if name != "model" or not is_module:
            is_optimizer = isinstance(thing, torch.optim.Optimizer)
            self._groups["optimizer" if is_optimizer else "state"].add(name, thing)
        elif self._model not in (None, thing):
            raise BadInput("the state 'model' is registered already; choose another name")
        else:
            check(thing.state_dict(), "the state 'model'")
            self._model = thing
            self._restore_model()

    def remove(self, names: list[str]) -> None:
        self._model = None if "model" in names else self._model
        for registry in self._groups.values():
            registry.remove(names)

    def has(self, thing: object) -> bool:
        return any(thing is each for group in self._groups.values() for each in group.things())

    @property
    def is_empty(self) -> bool:
        return self._model is None and not any(each.things() for each in self._groups.values())

    def save(self, writer: Writer) -> None:
        for name, registry in self._groups.items():
            writer.set_per_rank(name)
            writer.put_state(name, registry.state())
        if self._model is None:
            return
        keys = Keys(self._model)
        parameters = keys.renamed(dict(self._model.named_parameters(remove_duplicate=False)))
        # Buffers, such as a batch norm's statistics, may differ between ranks.
        own = {}
        for name, value in keys.renamed(self._model.state_dict()).items():
            if isinstance(value, torch.Tensor):
                writer.put("model", name, value)
            if name not in parameters:
                writer.allow_non_finite(name)
                own[name] = value
        writer.set_per_rank("buffers")
        writer.put_state("buffers", own)

    def restore(self) -> None:
        if self._reader is not None:
            for name, registry in self._groups.items():
                registry.restore(self._reader.state(name))
            self._restore_model()

    def switch_to(self, reader: Reader | None) -> None:
        self._reader = reader
        self.restore()

    def forget_checkpoint(self) -> None:
        self._reader = None

    def _restore_model(self) -> None:
        if self._reader is None or self._model is None or not self._reader.has("buffers"):
            return
        keys = Keys(self._model)
        names = {keys.plain(name): name for name in self._model.state_dict()}
        stored = {name: tensor_of(each) for name, each in self._reader.blocks("model").items()}
        stored |= self._reader.state("buffers")
        # A LightningModule sets this attribute if it leaves frozen weights out.
        is_strict = getattr(self._model, "strict_loading", True)
        renamed = {names.get(name, name): each for name, each in stored.items()}
        self._model.load_state_dict(renamed, strict=is_strict)
