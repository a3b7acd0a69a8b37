"""The methods that a module may have, under Lightning's names."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from stoker._lightning import is_lightnings, lightning_base
from stoker._targets import signature_of


def own_method(owner: Any, name: str) -> Any:
    """None if it has none, or only a LightningModule's placeholder."""
    method = getattr(owner, name, None)
    is_method = callable(method) and not isinstance(method, torch.nn.Module)
    return method if is_method and not is_lightnings(method, name) else None


def places_in(method: Any) -> int:
    """How many arguments it takes in order."""
    signature = signature_of(method)
    kinds = [each.kind for each in signature.parameters.values()] if signature else []
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return 99
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


def callback(net: Any, name: str) -> Callable[..., Any] | None:
    """It is given only as many of its arguments as it takes."""
    if (method := own_method(net, name)) is None:
        return None
    places = places_in(method)
    return lambda *arguments: method(*arguments[:places])


def call_if_there(net: Any, name: str, *arguments: Any) -> Any:
    method = callback(net, name)
    return method(*arguments) if method else None


def set_up(net: Any) -> bool:
    """Says whether it did. Many a module has a `setup` with another meaning."""
    signature = signature_of(own_method(net, "setup"))
    if signature is None or not ("stage" in signature.parameters or lightning_base(net)):
        return False
    net.setup(stage="fit")
    return True


def takes_labels(kind: Any) -> bool:
    """Hugging Face's models then give their own loss."""
    signature = signature_of(kind.forward)
    return signature is not None and "labels" in signature.parameters
