"""This recognises Lightning's classes and methods, without importing Lightning."""

import sys
from typing import Any


def _base_classes() -> list[type]:
    packages = map(sys.modules.get, ("lightning.pytorch", "pytorch_lightning"))
    return [base for each in packages if (base := getattr(each, "LightningModule", None))]


def lightning_base(net: Any) -> type | None:
    """Returns the LightningModule class from which a module, or its class, derives."""
    kind = net if isinstance(net, type) else type(net)
    return next((base for base in _base_classes() if issubclass(kind, base)), None)


def is_lightning_default(method: Any, name: str) -> bool:
    """Returns whether a method is LightningModule's own, and not an override."""
    function = getattr(method, "__func__", method)
    return any(getattr(base, name, None) is function for base in _base_classes())
