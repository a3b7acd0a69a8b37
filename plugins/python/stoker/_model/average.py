"""An exponential moving average of the parameters that are trained."""

from typing import Any

import torch

from stoker import _state
from stoker._model.keys import Keys
from stoker._torch_private import foreach_lerp_

_GROUP = "ema"


class Average:
    def __init__(self, net: Any, options: dict[str, Any]) -> None:
        self._net, self._keys = net, Keys(net)
        self._parameters = self._keys.renamed(dict(net.named_parameters()))
        self._decay: float = options["ema_decay"]
        self._warms_up: bool = options["ema_warmup"]
        self.evaluates: bool = options["ema_evaluates"]
        self._updates = 0
        self._shadows: dict[str, Any] = {}

    def _add(self, name: str, values: Any) -> None:
        """Half precision would round the small changes away."""
        parameter = self._parameters[name]
        dtype = torch.promote_types(parameter.dtype, torch.float32)
        self._shadows[name] = torch.empty_like(parameter, dtype=dtype).copy_(values.detach())

    def update(self) -> None:
        decay = self._decay
        if self._warms_up:
            decay = min(decay, (1 + self._updates) / (10 + self._updates))
        self._updates += 1
        if shadows := self._shadows:
            present = [
                self._parameters[name].detach().to(each.dtype) for name, each in shadows.items()
            ]
            foreach_lerp_(list(shadows.values()), present, 1 - decay)
        for name, each in self._parameters.items():
            if each.requires_grad and name not in shadows:
                self._add(name, each)

    def evaluated(self) -> list[tuple[Any, Any]]:
        """Gives each parameter with its average, if evaluations use the averages."""
        pairs = [(self._parameters[name], each) for name, each in self._shadows.items()]
        return pairs if self.evaluates else []

    def save(self, writer: _state.Writer, weights: dict[str, Any]) -> dict[str, Any]:
        """As a whole state_dict. Gives the rest of its state, for the caller to keep."""
        tied = self._keys.renamed(dict(self._net.named_parameters(remove_duplicate=False)))
        shadows = {id(self._parameters[name]): each for name, each in self._shadows.items()}
        for name, each in weights.items():
            writer.put(_GROUP, name, shadows.get(id(tied.get(name)), each))
        # A state_dict may rename parameters, or leave some out.
        others = {name: each for name, each in self._shadows.items() if name not in weights}
        return {"updates": self._updates, "names": list(self._shadows), "others": others}

    def load(self, reader: _state.Reader, state: dict[str, Any]) -> None:
        """For an evaluation, `state` needs only "others"."""
        self._updates = state.get("updates", 0)
        others, blocks = state["others"], reader.blocks(_GROUP)
        stored = [name for name in self._parameters if name in blocks or name in others]
        for name in state.get("names", stored):
            values = others[name] if name in others else _state.tensor_of(blocks[name])
            self._add(self._keys.plain(name), values)
