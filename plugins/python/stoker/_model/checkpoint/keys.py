"""This names a module's tensors as if no wrapper compiled or distributed the module."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import torch

from stoker._torch_private import COMPILED_MODULE

_PARALLEL = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)
_Value = TypeVar("_Value")


def is_wrapper(module: Any) -> bool:
    return isinstance(module, _PARALLEL) or COMPILED_MODULE in dict(module.named_children())


class Keys:
    def __init__(self, net: Any) -> None:
        self._parallel = {
            f"{path}.module".lstrip(".")
            for path, module in net.named_modules(remove_duplicate=False)
            if isinstance(module, _PARALLEL)
        }

    def _parts(self, key: str) -> Iterator[str]:
        parts = key.split(".")
        for count, part in enumerate(parts, 1):
            if part != COMPILED_MODULE and not (
                part == "module" and ".".join(parts[:count]) in self._parallel
            ):
                yield part

    def plain(self, key: str) -> str:
        return ".".join(self._parts(key))

    def renamed(self, named: Mapping[str, _Value]) -> dict[str, _Value]:
        return {self.plain(key): each for key, each in named.items()}
