"""This saves a module's state_dict in safetensors, and loads it."""

from typing import Any

import torch
from torch.nn.parameter import is_lazy

from stoker._errors import BadInput, listed
from stoker._model.checkpoint.keys import Keys
from stoker._process import process
from stoker._state import encoding


def _is_weight(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not is_lazy(value) and not value.is_sparse


def tensors_in(state: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in state.items() if _is_weight(each)}


def _load(net: Any, stored: dict[str, Any], whose: str, is_strict: bool, advice: str) -> None:
    own = net.state_dict(keep_vars=True)
    keys = Keys(net)
    wrapped = {keys.plain(name): name for name in own}
    stored = {wrapped.get(keys.plain(name), name): value for name, value in stored.items()}
    # A tied weight may be there under any one of its names.
    found = {id(own[name]): value for name, value in stored.items() if name in own}
    stored = {name: found[id(value)] for name, value in own.items() if id(value) in found} | stored
    misshapen = [
        name
        for name, value in own.items()
        if name in stored and _is_weight(value) and value.shape != stored[name].shape
    ]
    if not is_strict:
        stored = {name: value for name, value in stored.items() if name not in misshapen}
    try:
        missing, unexpected = net.load_state_dict(stored, strict=False)
    except RuntimeError as error:
        raise BadInput(f"{whose} does not fit the module; {advice}\n{error}") from error
    # A module may leave its frozen weights out of its own state_dict.
    missing = [
        name for name in missing if name in own and name not in misshapen and not is_lazy(own[name])
    ]
    faults = [
        text.format(listed(names, 4))
        for text, names in [
            ("lacks {}", missing),
            ("has {}, which the module lacks", unexpected),
            ("has another shape for {}", [] if is_strict else misshapen),
        ]
        if names
    ]
    if faults and (is_strict or not own.keys() & stored.keys()):
        raise BadInput(f"{whose} {', and '.join(faults)}; {advice}")
    if faults:
        process.info(f"{whose} {', and '.join(faults)}")


def _stored_in(reader: encoding.Reader) -> dict[str, Any]:
    return {name: encoding.tensor_of(each) for name, each in reader.blocks("model").items()}


def load_initial(net: Any, reader: encoding.Reader, is_strict: bool) -> None:
    loosely = "to load only what fits, set model.strict_weights = false"
    advice = loosely if is_strict else "its names must be the module's"
    _load(net, _stored_in(reader), "model.weights", is_strict, advice)


class Weights:
    def __init__(self, net: Any) -> None:
        self._net = net
        weights = tensors_in(self.plain(net.state_dict()))
        for name, each in weights.items():
            if not encoding.is_storable(each.dtype):
                raise BadInput(f"{name} is {each.dtype}, which a checkpoint can't hold; convert it")
        self._built = set(weights)
        # These tensors are infinite by design, as a mask or a running minimum is.
        self._unbounded = {name for name, each in weights.items() if each.isinf().any()}
        encoding.to_bytes(self.extras(net.state_dict()), "the module's state")

    def plain(self, state: dict[str, Any]) -> dict[str, Any]:
        return Keys(self._net).renamed(state)

    @staticmethod
    def extras(state: dict[str, Any]) -> dict[str, Any]:
        """Returns the entries that the weights' file can't hold."""
        return {
            name: each for name, each in state.items() if not (_is_weight(each) or is_lazy(each))
        }

    def save(self, writer: encoding.Writer, state: dict[str, Any]) -> None:
        for name, each in tensors_in(state).items():
            is_new_mask = name not in self._built and not each.isnan().any()
            if name in self._unbounded or is_new_mask:
                writer.allow_non_finite(name)
            writer.put("model", name, each)

    def load(self, reader: encoding.Reader, extras: dict[str, Any]) -> None:
        stored = _stored_in(reader) | extras
        _load(self._net, stored, "the checkpoint", True, "put the module's code back")
