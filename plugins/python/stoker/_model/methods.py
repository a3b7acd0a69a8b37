"""These functions find the methods that a module may have, under Lightning's names."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from stoker._user_code.lightning_types import is_lightning_default, lightning_base
from stoker._user_code.targets import signature_of


def own_method(owner: Any, name: str) -> Any:
    """Returns None if the owner lacks the method, or only inherits LightningModule's empty one."""
    method = getattr(owner, name, None)
    is_method = callable(method) and not isinstance(method, torch.nn.Module)
    return method if is_method and not is_lightning_default(method, name) else None


def positional_count(method: Any) -> int:
    """Returns how many positional arguments the method takes."""
    signature = signature_of(method)
    kinds = [each.kind for each in signature.parameters.values()] if signature else []
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return 99
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


def callback(net: Any, name: str) -> Callable[..., Any] | None:
    """Returns a function that passes the method only as many arguments as it takes."""
    if (method := own_method(net, name)) is None:
        return None
    places = positional_count(method)
    return lambda *arguments: method(*arguments[:places])


def call_if_there(net: Any, name: str, *arguments: Any) -> Any:
    method = callback(net, name)
    return method(*arguments) if method else None


def set_up(net: Any) -> bool:
    """Returns whether it has called `setup`. Many modules have a `setup` with another meaning."""
    signature = signature_of(own_method(net, "setup"))
    if signature is None or not ("stage" in signature.parameters or lightning_base(net)):
        return False
    net.setup(stage="fit")
    return True


def takes_labels(kind: Any) -> bool:
    """Hugging Face's models return their own loss when they are given labels."""
    signature = signature_of(kind.forward)
    return signature is not None and "labels" in signature.parameters
