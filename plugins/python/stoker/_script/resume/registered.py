"""This saves and restores the objects that a script has given to stoker.register_state."""

import functools
import sys
from typing import Any

import torch

from stoker import _torch_private
from stoker._arrays import is_sharded
from stoker._errors import BadInput
from stoker._model.checkpoint.keys import Keys
from stoker._state.encoding import check
from stoker._state.groups import Reader, Stored, Writer
from stoker._state.registry import Registry
from stoker._state.shards import resolved


@functools.cache
def _has_rank_0(mesh: Any) -> bool:
    return 0 in mesh.mesh


class Registered:
    def __init__(self, reader: Reader | None) -> None:
        self._reader = reader
        self._model: Any = None
        self._units: dict[str, list[Any]] = {}
        # Optimizers have a file to themselves, since it is mostly the same on all ranks.
        self._groups = {"optimizer": Registry(), "state": Registry()}
        self.restore()

    def add(self, name: str, thing: Any) -> None:
        is_module = isinstance(thing, torch.nn.Module)
        if is_module and _torch_private.has_flat_parameters(thing):
            raise BadInput(
                f"the state '{name}' is wrapped in FullyShardedDataParallel, whose shards can't be "
                "saved apart; use its successor, torch.distributed.fsdp.fully_shard"
            )
        unit = getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", ())
        if is_module:
            self._units[name] = [each for each in thing.modules() if isinstance(each, unit)]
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
        self._units = {name: each for name, each in self._units.items() if name not in names}
        for registry in self._groups.values():
            registry.remove(names)

    def reshard(self) -> None:
        """After an evaluation, FSDP keeps some weights gathered, until `state_dict` frees them. A
        rank that saved alone would then gather them alone, so all ranks free them beforehand."""
        for units in self._units.values():
            for unit in units:
                unit.reshard()

    def things(self) -> list[Any]:
        model = [] if self._model is None else [self._model]
        return model + [each for group in self._groups.values() for each in group.things()]

    def has(self, thing: object) -> bool:
        return any(thing is each for each in self.things())

    @property
    def is_empty(self) -> bool:
        return not self.things()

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
            # With a mesh for each replica, as under tensor parallelism, rank 0's makes the model.
            is_replica = is_sharded(value) and not _has_rank_0(value.device_mesh)
            if isinstance(value, torch.Tensor) and not is_replica:
                writer.put("model", name, value)
            if name not in parameters:
                writer.allow_non_finite(name)
            if name not in parameters or is_replica:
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
        present = self._model.state_dict()
        names = {keys.plain(name): name for name in present}
        stored = self._reader.tensors("model") | resolved(self._reader.state("buffers"))
        # A LightningModule sets this attribute if it leaves frozen weights out.
        is_strict = getattr(self._model, "strict_loading", True)
        renamed = {names.get(name, name): each for name, each in stored.items()}
        values = {
            name: each.like(present.get(name)) if isinstance(each, Stored) else each
            for name, each in renamed.items()
        }
        self._model.load_state_dict(values, strict=is_strict)
