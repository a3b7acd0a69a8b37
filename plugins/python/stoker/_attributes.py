"""The state that a model or a hook keeps in plain attributes, to and from a checkpoint."""

import json
from collections.abc import Callable, Container
from typing import Any

from stoker import _api, _graph, _state
from stoker._changes import Baseline
from stoker._host import Host

_CURE = "make it in the constructor, or give it a state_dict and pass it to stoker.register_state"

# The `torch` model's Attributes, which a hook needs and must not import PyTorch for.
of_model: Any = None


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


class PlainState:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.baseline = Baseline({})
        self._said: set[str] = set()

    def _say_once(self, say: Callable[[str], None], text: str, names: list[str]) -> None:
        if fresh := [name for name in names if name not in self._said]:
            self._said.update(fresh)
            if self._host.rank == 0:
                say(text.format(_listed(fresh)))

    def watch(
        self,
        roots: dict[str, Any],
        left_out: list[Any],
        attributes: Callable[[Any], dict[str, Any]] = _graph.attributes_of,
        weights: Container[int] = (),
    ) -> Baseline:
        """Whatever differs from now on is saved, except in what is `left_out` or registered."""
        others = set(map(id, [*left_out, *self._host.registry.things()]))
        self.baseline = Baseline(roots, lambda each: id(each) not in others, attributes, weights)
        self._say_once(
            _api.info,
            "{} is too large to compare in full, so it is saved only if a sample of it changes; "
            "if training changes it, pass it to stoker.register_state",
            self.baseline.sampled(),
        )
        return self.baseline

    def state(self, weights: Container[int] = ()) -> _state.Packed | None:
        """Gives None if nothing has changed."""
        try:
            changes = self.baseline.changes(weights)
            stored = _state.pack(changes, "an attribute") if changes else None
            json.dumps(stored and stored.tree)  # a huge integer would fail only in the writer
        except Exception as error:  # the weights must be saved all the same
            changes = {"edits": [], "objects": [], "lost": [f"some attribute ({error!r})"]}
            stored = _state.pack(changes, "an attribute")
        self._say_once(
            _api.warn,
            f"a checkpoint can't hold {{}}, which has changed; if results depend on it, {_CURE}",
            changes.get("lost", []),
        )
        return stored

    def restore(self, stored: _state.Packed | None) -> None:
        self._say_once(
            _api.warn,
            "{} had changed, but can't be restored, and is as the constructor made it; if results "
            f"depend on it, they will differ from the run's: {_CURE}",
            self.baseline.restore(_state.unpack(stored)) if stored else [],
        )
