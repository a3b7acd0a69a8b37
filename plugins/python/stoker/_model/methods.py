"""The methods that a module may have, under Lightning's names."""

import inspect
from collections.abc import Callable
from typing import Any

from stoker import _api
from stoker._preparing import is_lightnings
from stoker._targets import signature_of

_CALLED = (
    "on_train_start",
    "on_train_epoch_start",
    "on_before_optimizer_step",
    "on_train_batch_end",
    "on_train_epoch_end",
    "on_validation_epoch_start",
    "on_validation_epoch_end",
    "on_validation_end",
)
_LIKE_THEM = (
    *("on_train", "on_validation", "on_fit", "on_before", "on_after", "on_epoch", "on_batch"),
    *("on_save_checkpoint", "on_load_checkpoint", "configure_gradient_clipping", "configure_model"),
    *("optimizer_step", "lr_scheduler_step", "training_epoch_end", "validation_epoch_end"),
)


def own_method(owner: Any, name: str) -> Any:
    """None if it has none, or only a LightningModule's placeholder."""
    method = getattr(owner, name, None)
    return method if callable(method) and not is_lightnings(method) else None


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
    if signature is None or "stage" not in signature.parameters:
        return False
    net.setup(stage="fit")
    return True


def takes_labels(kind: Any) -> bool:
    """Hugging Face's models then give their own loss."""
    signature = signature_of(kind.forward)
    return signature is not None and "labels" in signature.parameters


def warn_of_uncalled(kind: type) -> None:
    for name in dir(kind):
        if name.startswith(_LIKE_THEM) and name not in _CALLED and own_method(kind, name):
            _api.warn(f"{name} is never called; these are: validation_end, {', '.join(_CALLED)}")
