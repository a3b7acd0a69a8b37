"""Metrics that gather over many batches by themselves, as TorchMetrics' do."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from stoker import _api


def is_accumulator(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("update", "compute", "reset"))


def take(accumulator: Any) -> Any:
    value = accumulator.compute()
    accumulator.reset()
    return value


class Accumulators:
    def __init__(self, net: Any, ranks: int) -> None:
        self._ranks = ranks
        self._layers = {path: each for path, each in net.named_modules() if is_accumulator(each)}
        self._paths = {id(each): path for path, each in self._layers.items()}
        # Those logged in this epoch, each with whether its value for the epoch is wanted.
        self.in_training: dict[str, tuple[Any, bool]] = {}

    def __bool__(self) -> bool:
        return bool(self._layers)

    def of_all_ranks(self, logged: dict[str, Any]) -> dict[str, Any]:
        """Their `compute` is a collective, so a rank that had no rows must call it too."""
        if self._ranks == 1 or not self._layers:
            return logged
        own = {name: self._paths.get(id(each)) for name, each in logged.items()}
        gathered = [own] * self._ranks
        torch.distributed.all_gather_object(gathered, own)
        paths = {name: path for theirs in gathered for name, path in theirs.items() if path}
        return {name: self._layers[path] for name, path in paths.items()} | logged

    def close_epoch(self) -> None:
        logged, self.in_training = self.in_training, {}
        for name, (each, is_wanted) in logged.items():
            if is_wanted:
                _api.log(f"train/{name.removeprefix('train/')}_epoch", each.compute())
        for each, _ in logged.values():
            each.reset()

    def state(self) -> dict[str, Any]:
        return {
            "layers": {
                path: {**each.metric_state, "_update_count": each._update_count}
                for path, each in self._layers.items()
                if hasattr(each, "metric_state") and each._update_count
            },
            "in_training": {
                name: (self._paths[id(each)], is_wanted)
                for name, (each, is_wanted) in self.in_training.items()
                if id(each) in self._paths
            },
        }

    def restore(self, state: dict[str, Any]) -> None:
        layers = tree_map_only(torch.Tensor, lambda each: each.to(_api.device()), state["layers"])
        for path in layers.keys() & self._layers.keys():
            for name, value in layers[path].items():
                setattr(self._layers[path], name, value)
        self.in_training = {
            name: (self._layers[path], is_wanted)
            for name, (path, is_wanted) in state["in_training"].items()
            if path in self._layers
        }
