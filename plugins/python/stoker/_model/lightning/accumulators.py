"""An accumulator is a metric that collects many batches by itself, as those of TorchMetrics do."""

from typing import Any

import torch

from stoker._runtime.devices import open_device
from stoker._torch_private import tree_map_only


def is_accumulator(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("update", "compute", "reset"))


class Accumulators:
    def __init__(self, net: Any) -> None:
        self.by_path = {path: each for path, each in net.named_modules() if is_accumulator(each)}
        self.paths = {id(each): path for path, each in self.by_path.items()}
        self._built = {
            path: dict(vars(each))
            for path, each in self.by_path.items()
            if hasattr(each, "update_called")
        }

    def _state_of(self, path: str) -> dict[str, Any]:
        """Wrappers, such as MinMaxMetric, also keep numbers outside their metric_state."""
        metric, built = self.by_path[path], self._built[path]
        changed = {
            name: each
            for name, each in vars(metric).items()
            if isinstance(each, (int, float, torch.Tensor)) and each is not built.get(name)
        }
        return changed | metric.metric_state if metric.update_called else changed

    def state(self) -> dict[str, Any]:
        return {path: state for path in self._built if (state := self._state_of(path))}

    def restore(self, state: dict[str, Any]) -> None:
        layers = tree_map_only(torch.Tensor, lambda each: each.to(open_device()), state)
        for path in layers.keys() & self.by_path.keys():
            for name, value in layers[path].items():
                setattr(self.by_path[path], name, value)
