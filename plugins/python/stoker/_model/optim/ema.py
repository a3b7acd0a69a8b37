"""This keeps an exponential moving average of the parameters that are trained."""

from typing import Any

import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn

from stoker._arrays import local_of
from stoker._model.checkpoint.keys import Keys
from stoker._state.groups import Reader, Writer, fitted

_GROUP = "ema"


class MovingAverage:
    """PyTorch's AveragedModel would copy the whole module, with its frozen parameters."""

    def __init__(self, net: Any, options: dict[str, Any]) -> None:
        self._net, self._keys = net, Keys(net)
        self._parameters = self._keys.renamed(dict(net.named_parameters()))
        self._decay: float = options["ema_decay"]
        self._warms_up: bool = options["ema_warmup"]
        self.evaluates: bool = options["ema_evaluates"]
        self._updates = 0
        self._lerp = get_ema_multi_avg_fn(self._decay)
        self._averages: dict[str, Any] = {}

    def _add(self, name: str, values: Any) -> None:
        """Half precision would round the small changes away."""
        parameter = self._parameters[name]
        dtype = torch.promote_types(parameter.dtype, torch.float32)
        self._averages[name] = torch.empty_like(parameter, dtype=dtype).copy_(values.detach())

    def update(self) -> None:
        early = (1 + self._updates) / (10 + self._updates)
        lerp = get_ema_multi_avg_fn(early) if self._warms_up and early < self._decay else self._lerp
        self._updates += 1
        if averages := self._averages:
            pairs = [(self._parameters[name], each) for name, each in averages.items()]
            present = [local_of(new).to(old.dtype) for new, old in pairs]
            lerp(list(map(local_of, averages.values())), present, None)
        for name, each in self._parameters.items():
            if each.requires_grad and name not in averages:
                self._add(name, each)

    def evaluated(self) -> list[tuple[Any, Any]]:
        """Returns each parameter with its average, if evaluations use the averages."""
        pairs = [(self._parameters[name], each) for name, each in self._averages.items()]
        return pairs if self.evaluates else []

    def save(self, writer: Writer, weights: dict[str, Any]) -> dict[str, Any]:
        """Saves a whole state_dict, and returns the rest of the state for the caller to keep."""
        tied = self._keys.renamed(dict(self._net.named_parameters(remove_duplicate=False)))
        averages = {id(self._parameters[name]): each for name, each in self._averages.items()}
        for name, each in weights.items():
            writer.put(_GROUP, name, averages.get(id(tied.get(name)), each))
        # A state_dict may rename parameters, or leave some out.
        others = {name: each for name, each in self._averages.items() if name not in weights}
        return {"updates": self._updates, "names": list(self._averages), "others": others}

    def load(self, reader: Reader, state: dict[str, Any]) -> None:
        """For an evaluation, `state` needs only "others"."""
        self._updates = state.get("updates", 0)
        stored = reader.tensors(_GROUP) | state["others"]
        for name in state.get("names", [name for name in self._parameters if name in stored]):
            plain = self._keys.plain(name)
            self._add(plain, fitted(stored[name], self._parameters[plain]))
