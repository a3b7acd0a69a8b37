"""This saves a module's state_dict in safetensors, and loads it."""

from collections.abc import Container
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from stoker._arrays import local_of
from stoker._errors import BadInput, listed
from stoker._model.checkpoint.adapters import for_adapted
from stoker._model.checkpoint.float8 import dequantized
from stoker._model.checkpoint.keys import Keys
from stoker._process import process
from stoker._state import encoding
from stoker._state.groups import Reader, Writer, fitted


def _is_weight(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not is_lazy(value) and not value.is_sparse


def tensors_in(state: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in state.items() if _is_weight(each)}


def _matched(net: Any, stored: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the module's state, and the stored state under the module's names."""
    own = net.state_dict(keep_vars=True)
    keys = Keys(net)
    wrapped = {keys.plain(name): name for name in own}
    stored = {wrapped.get(keys.plain(name), name): value for name, value in stored.items()}
    # A tied weight may be there under any one of its names.
    found = {id(own[name]): value for name, value in stored.items() if name in own}
    return own, {name: found[id(each)] for name, each in own.items() if id(each) in found} | stored


def _load(
    net: Any,
    stored: dict[str, Any],
    whose: str,
    is_strict: bool,
    advice: str,
    left_out: Container[str] = (),
) -> None:
    own, stored = _matched(net, stored)
    misshapen = [
        name
        for name, value in own.items()
        if name in stored and _is_weight(value) and value.shape != stored[name].shape
    ]
    if not is_strict:
        stored = {name: value for name, value in stored.items() if name not in misshapen}
    targets = dict(net.named_parameters(remove_duplicate=False)) | own
    values = {name: fitted(each, targets.get(name)) for name, each in stored.items()}
    try:
        missing, unexpected = net.load_state_dict(values, strict=False)
    except RuntimeError as error:
        raise BadInput(f"{whose} does not fit the module; {advice}\n{error}") from error
    # A module may leave its frozen weights out of its own state_dict.
    plain = Keys(net).plain
    missing = [
        name
        for name in missing
        if name in own and not (name in misshapen or is_lazy(own[name]) or plain(name) in left_out)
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


class InitialWeights:
    """These are the tensors of model.weights."""

    def __init__(self, net: Any, reader: Reader, is_strict: bool) -> None:
        self._net, self._is_strict = net, is_strict
        own = list(Keys(net).renamed(net.state_dict()))
        stored = dequantized(reader.tensors("model"), set(own))
        self._stored, self._new = for_adapted(net, own, stored)

    def covered(self) -> set[int]:
        """Returns the ids of the module's tensors that `load` overwrites."""
        own, stored = _matched(self._net, self._stored)
        return {
            id(each)
            for name, each in tensors_in(own).items()
            if name in stored and stored[name].shape == each.shape
        }

    def load(self) -> None:
        loosely = "to load only what fits, set model.strict_weights = false"
        advice = loosely if self._is_strict else "its names must be the module's"
        if any(hasattr(each, "save_pretrained") for each in self._net.modules()):
            advice = (
                "transformers renames some models' weights as it loads them, so write such a "
                f"model anew with save_pretrained(folder, save_original_format=False); "
                f"otherwise, {advice}"
            )
        _load(self._net, self._stored, "model.weights", self._is_strict, advice, self._new)


class Weights:
    def __init__(self, net: Any) -> None:
        self._net = net
        weights = tensors_in(self.plain(net.state_dict()))
        for name, each in weights.items():
            if not encoding.is_storable(each.dtype):
                raise BadInput(f"{name} is {each.dtype}, which a checkpoint can't hold; convert it")
        self._built = set(weights)
        # These tensors are infinite by design, as a mask or a running minimum is.
        self._unbounded = {
            name
            for name, each in weights.items()
            if each.itemsize > 1 and local_of(each).isinf().any()
        }
        encoding.to_bytes(self.extras(net.state_dict()), "the module's state")
        self._check_own_names()

    def _check_own_names(self) -> None:
        """A state_dict may rename its tensors in a way that load_state_dict doesn't undo."""
        net, state = self._net, self._net.state_dict()
        usual = dict(net.named_parameters(remove_duplicate=False))
        usual |= dict(net.named_buffers(remove_duplicate=False))
        if tensors_in(state).keys() <= usual.keys():
            return
        loaded = net.load_state_dict(state, strict=False)
        if unknown := getattr(loaded, "unexpected_keys", []):
            raise BadInput(
                f"the module's state_dict has {listed(unknown, 4)}, which its load_state_dict "
                "doesn't take, so the run could not be resumed; keep the usual state_dict, and "
                'leave frozen weights out with model.save = "trained"'
            )

    def plain(self, state: dict[str, Any]) -> dict[str, Any]:
        return Keys(self._net).renamed(state)

    @staticmethod
    def extras(state: dict[str, Any]) -> dict[str, Any]:
        """Returns the entries that the weights' file can't hold."""
        return {
            name: each for name, each in state.items() if not (_is_weight(each) or is_lazy(each))
        }

    def save(self, writer: Writer, state: dict[str, Any]) -> None:
        for name, each in tensors_in(state).items():
            is_new_mask = name not in self._built and not local_of(each).isnan().any()
            if name in self._unbounded or is_new_mask:
                writer.allow_non_finite(name)
            writer.put("model", name, each)

    def load(self, reader: Reader, extras: dict[str, Any], left_out: set[str]) -> None:
        stored = reader.tensors("model") | extras
        _load(self._net, stored, "the checkpoint", True, "put the module's code back", left_out)
