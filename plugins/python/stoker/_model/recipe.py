"""The model's options, imported and checked without building anything."""

import difflib
import inspect
import os
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from stoker import _api, _host
from stoker._errors import BadInput
from stoker._host import Host
from stoker._targets import Target


def _check_keys(options: dict[str, Any], name: str, function: Any, ours: set[str]) -> None:
    allowed = sorted(set(inspect.signature(function).parameters) - ours)
    for key in sorted(set(options) - set(allowed)):
        close = difflib.get_close_matches(key, allowed, 1)
        advice = f"did you mean '{close[0]}'?" if close else f"it takes {', '.join(allowed)}"
        raise BadInput(f"'{key}' can't be set here; {advice}", name)


class Recipe:
    def __init__(self, host: Host) -> None:
        options = self.options = host.options
        self.net = Target.of(host)
        self.optimizer = Target(options["optimizer"], host, "optimizer").checked(1)
        self.loss = self.scheduler = None
        if "loss" in options:
            self.loss = Target(options["loss"], host, "loss").checked_as_function(2)
        if "scheduler" in options:
            self.scheduler = Target(options["scheduler"], host, "scheduler").checked(1)
            if self.scheduler.found is torch.optim.lr_scheduler.ReduceLROnPlateau:
                raise BadInput(
                    "it needs a metric; choose one that goes by steps or epochs", "scheduler"
                )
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
        ours = {"module", "device_ids", "output_device", "process_group", "device_mesh"}
        _check_keys(self.ddp, "ddp", DistributedDataParallel, ours)

        self.weights: str | None = options.get("weights")
        if self.weights:
            import safetensors  # noqa: F401

            if not os.path.isfile(self.weights):
                raise BadInput(
                    f"there is no file {self.weights}; name a safetensors file", "weights"
                )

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

    def check_net(self, kind: type) -> None:
        if not issubclass(kind, torch.nn.Module):
            raise BadInput(f"{kind.__name__} must be a torch.nn.Module", "target")
        if self.loss is None and not hasattr(kind, "training_step"):
            raise BadInput(
                f"{kind.__name__} has no training_step; add one, or set model.loss, as "
                '{ target = "torch.nn:CrossEntropyLoss" }',
                "target",
            )
        if self.loss and hasattr(kind, "training_step") and _host.role == "probe":
            _api.warn(f"model.loss is set, so {kind.__name__}.training_step is not used")
