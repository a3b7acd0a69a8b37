"""The numbers and texts among a module's attributes, which its state_dict leaves out."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from stoker._model import lent
from stoker._model.accumulators import is_accumulator

_PLAIN = (int, float, bool, str, type(None))

# A layer's path, and the attribute's name.
Place = tuple[str, str]


class Attributes:
    """Those that a callback has changed are saved. Those that a step changes may belong to
    something that it builds on first use, so restoring them alone would do harm."""

    def __init__(self, net: Any) -> None:
        self._net = net
        self._built = self._present()
        self._saved: set[Place] = set()

    def _present(self) -> dict[Place, Any]:
        return {
            (path, name): value
            for path, module in self._net.named_modules()
            if type(module).get_extra_state is torch.nn.Module.get_extra_state
            and not is_accumulator(module)
            for name, value in vars(module).items()
            if type(value) in _PLAIN
            and name != "training"
            and "cache" not in name
            and not lent.is_counter(module, name)
        }

    def _changed_since(self, before: dict[Place, Any]) -> list[Place]:
        present = self._present().items()
        return [place for place, now in present if repr(before.get(place, ...)) != repr(now)]

    @contextlib.contextmanager
    def saving_changes(self) -> Iterator[None]:
        before = self._present()
        yield
        self._saved.update(self._changed_since(before))

    def unsaved(self) -> list[str]:
        """That have changed, and aren't private."""
        return [
            ".".join(place).lstrip(".")
            for place in self._changed_since(self._built)
            if place not in self._saved and not place[1].startswith("_")
        ]

    def state(self) -> dict[Place, Any]:
        present = self._present() if self._saved else {}
        return {place: present[place] for place in sorted(self._saved & present.keys())}

    def restore(self, state: dict[Place, Any]) -> None:
        modules = dict(self._net.named_modules())
        for (path, name), value in state.items():
            if path in modules:
                vars(modules[path])[name] = value
        self._saved = set(state)
