"""This imports and checks the model's options, without building anything."""

import inspect
import os
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from stoker._errors import BadInput, suggestion
from stoker._host import Host
from stoker._model.evaluation.stages import Stage, check_test_step
from stoker._model.lightning.overrides import refuse_uncalled, stages_in_use, warn_of_loaders
from stoker._model.methods import own_method, takes_labels
from stoker._model.optim.schedule import monitored_set, takes_metric
from stoker._model.sharding.options import FsdpOptions
from stoker._process import process
from stoker._user_code.targets import Target


def _check_keys(options: dict[str, Any], name: str, function: Any, reserved: set[str]) -> None:
    allowed = sorted(set(inspect.signature(function).parameters) - reserved)
    for key in sorted(set(options) - set(allowed)):
        advice = suggestion(key, allowed) or f"it takes {', '.join(allowed)}"
        raise BadInput(f"'{key}' can't be set here; {advice}", name)


def _configure_optimizers(net: Any, /, *by_place: Any, **by_name: Any) -> Any:
    return net.configure_optimizers(*by_place, **by_name)


class ModelConfig:
    def __init__(self, host: Host) -> None:
        options = self.options = host.options
        self.net = Target.of(host)
        run = host.run
        self.evaluated = [os.fsdecode(each[0].name) for each in run.sets[1 : run.set_count]]
        self.length = tuple(host.length)
        self._micro_batches: int = run.micro_batches
        self.trains, self.predicts = host.trains, host.predicts
        self._read_optimizer(host)
        self.loss = self.scheduler = None
        if "loss" in options:
            self.loss = Target(options["loss"], host, "loss").checked_as_function(2)
        if "scheduler" in options:
            self.scheduler = Target(options["scheduler"], host, "scheduler").checked(1)
        self._check_monitor()
        is_sharded = options.get("fsdp", False) is not False and not host.exports
        self.fsdp = FsdpOptions(host) if is_sharded else None
        if inspect.isclass(self.net.found):
            self.check_net(self.net.found)

        self.compile: dict[str, Any] | None = None
        if not isinstance(wanted := options["compile"], (bool, dict)):
            raise BadInput(
                "it must be true, false, or a table of torch.compile's arguments", "compile"
            )
        if wanted is not False:
            # Otherwise the kernels, and so the bits, depend on the shapes seen since the start.
            self.compile = {"dynamic": False, **({} if wanted is True else wanted)}
            _check_keys(self.compile, "compile", torch.compile, {"model"})
        self.ddp: dict[str, Any] = options.get("ddp", {})
        reserved = {"module", "device_ids", "output_device", "process_group", "device_mesh"}
        _check_keys(self.ddp, "ddp", DistributedDataParallel, reserved)

    def _read_optimizer(self, host: Host) -> None:
        spec = self.options.get("optimizer", {})
        self.configures = isinstance(spec, dict) and "target" not in spec
        if not self.configures:
            self.optimizer = Target(spec, host, "optimizer").checked(1)
            return
        spec = {**spec, "target": "configure_optimizers"}
        where = "optimizer" if "optimizer" in self.options else "target"
        if inspect.isfunction(method := own_method(self.net.found, "configure_optimizers")):
            Target(spec, host, where, found=method).checked(1)
        self.optimizer = Target(spec, host, where, found=_configure_optimizers)

    def _check_monitor(self) -> None:
        monitor = self.options.get("scheduler_monitor")
        kind = self.scheduler and self.scheduler.found
        if inspect.isclass(kind) and takes_metric(kind, bool(monitor)):
            monitored_set(monitor, self.evaluated)
        elif monitor and inspect.isclass(kind):
            raise BadInput(f"{kind.__name__} takes no metric; remove this", "scheduler_monitor")

    def build_loss(self, device: Any) -> Any:
        if self.loss is None:
            return None
        is_torchs = getattr(self.loss.found, "__module__", "").startswith("torch.")

        def adapted(name: str, value: Any) -> Any:
            if is_torchs and name in ("weight", "pos_weight") and isinstance(value, list):
                value = torch.tensor(value, dtype=torch.get_default_dtype())
            return value.to(device) if isinstance(value, torch.Tensor) else value

        self.loss.adapt = adapted
        return self.loss.function(2)

    def stages_of(self, net: Any) -> dict[str, Stage]:
        return {name: Stage(net, name, self.evaluated, self.trains) for name in self.evaluated}

    def check_net(self, net: Any) -> None:
        """`net` is a module or its class."""
        kind = net if isinstance(net, type) else type(net)
        if not issubclass(kind, torch.nn.Module):
            raise BadInput(f"{kind.__name__} must be a torch.nn.Module", "target")
        has_step = own_method(kind, "training_step")
        if self.loss is None and not has_step and not takes_labels(kind):
            raise BadInput(
                f"{kind.__name__} has no training_step; add one, or set model.loss, as "
                '{ target = "torch.nn:CrossEntropyLoss" }',
                "target",
            )
        configures = own_method(kind, "configure_optimizers")
        if self.configures and not configures:
            raise BadInput(
                f"{kind.__name__} has no configure_optimizers; add one, or set model.optimizer, as "
                '{ target = "torch.optim:AdamW" }',
                "target",
            )
        if has_step and "optimizer_idx" in inspect.signature(has_step).parameters:
            raise BadInput(
                "training_step gets no optimizer_idx; set automatic_optimization = False in the "
                "module, and step each of self.optimizers() there",
                "target",
            )
        has_forward = own_method(kind, "forward") not in (None, torch.nn.Module.forward)
        if self.predicts and not has_forward and not own_method(kind, "predict_step"):
            raise BadInput(f"{kind.__name__} has no forward; add a predict_step(batch)", "target")
        refuse_uncalled(
            net, stages_in_use(self.evaluated, self.trains, self.predicts), self.options
        )
        if self.trains:
            check_test_step(net, self.evaluated)
        self.is_manual(kind)
        is_first_look = process.role == "probe" or not inspect.isclass(self.net.found)
        if is_first_look and process.rank == 0:
            warn_of_loaders(kind)
            if self.loss and has_step:
                process.warn(f"model.loss is set, so {kind.__name__}.training_step is not used")
            if configures and not self.configures:
                process.warn("model.optimizer has a target, so configure_optimizers is not used")

    def is_manual(self, net: Any) -> bool:
        """Also refuses options that manual optimization can't serve. `net` may be a class."""
        if self.loss or getattr(net, "automatic_optimization", True):
            return False
        whose = "a step that makes its own updates"
        if self.fsdp:
            raise BadInput(f"{whose} can't be sharded; write a script for `stoker exec`", "fsdp")
        if self._micro_batches > 1:
            raise BadInput(
                f"{whose} gets whole batches; divide them there, and remove train.micro_batches"
            )
        if self.options["precision"] == "16-mixed":
            raise BadInput(f'{whose} gets no loss scaling; use "bf16-mixed"', "precision")
        for name, stage in {} if self.predicts else self.stages_of(net).items():
            if stage.step is None:
                wanted = "test_step" if stage.tests else "validation_step"
                raise BadInput(f"{whose} can't evaluate data.{name}; add a {wanted}")
        return True
