"""This builds a rank's module and its loss, and gives them their first weights."""

import contextlib
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.parameter import is_lazy

from stoker._errors import BadInput
from stoker._host import Host
from stoker._model.checkpoint.weights import InitialWeights
from stoker._model.config import ModelConfig
from stoker._model.lightning.trainer import attach_trainer
from stoker._model.parallel.batchnorm import synchronised
from stoker._model.sharding.deferred import DeferredInit
from stoker._model.training.modes import set_up_for_training
from stoker._runtime import randomness
from stoker._state.groups import Reader

if TYPE_CHECKING:
    from stoker._model.sharding.group import FsdpGroup


class BuiltModel:
    def __init__(self, config: ModelConfig, host: Host, device: Any) -> None:
        self._config, self._host = config, host
        self.sharded: FsdpGroup | None = None
        deferred = DeferredInit()
        randomness.seed_all(host.seed)
        with deferred.recording() if config.fsdp else contextlib.nullcontext():
            self.net = config.net.build()
            config.check_net(self.net)
            self.trainer = attach_trainer(self.net, host, device)
            set_up_for_training(self.net)
            if not config.fsdp and (initial := self._initial_weights()):
                initial.load()
            if config.options["sync_batchnorm"] and host.ranks > 1:
                self.net = synchronised(self.net, device.type == "cuda")
            self.loss = config.build_loss(device)
        # A loss may have parameters and buffers of its own.
        loss_module = self.loss if isinstance(self.loss, torch.nn.Module) else torch.nn.Identity()
        self.modules = torch.nn.ModuleList([self.net, loss_module])
        if config.fsdp:
            self._shard(deferred, device)
        else:
            self._move_to(device)

    def _initial_weights(self) -> InitialWeights | None:
        if not self._host.weights:
            return None
        is_strict = self._config.options["strict_weights"]
        return InitialWeights(self.net, Reader(self._host.weights), is_strict)

    def _move_to(self, device: Any) -> None:
        self.net.to(device)
        self.modules[1].to(device)
        if self._config.options.get("channels_last"):
            if not any(each.ndim == 4 for each in self.net.parameters() if not is_lazy(each)):
                raise BadInput("it is for 2D convolutions, and the model has none", "channels_last")
            self.net.to(memory_format=torch.channels_last)

    def _shard(self, deferred: DeferredInit, device: Any) -> None:
        # Older releases of PyTorch lack what these import.
        from stoker._model.sharding.group import FsdpGroup
        from stoker._model.sharding.plan import ShardedModules

        assert self._config.fsdp
        sharded = ShardedModules(self.modules, deferred, self._config.fsdp, self._host, device)
        initial = self._initial_weights()
        sharded.initialize(initial.covered() if initial else ())
        if initial:
            initial.load()
        self.sharded = FsdpGroup(self.modules, sharded.root, self._host)
