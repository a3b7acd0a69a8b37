"""This saves and restores the state that a model or a hook keeps in plain attributes."""

import json
from collections.abc import Callable, Container
from typing import Any

from stoker._errors import listed
from stoker._host import Host
from stoker._process import process
from stoker._state import encoding, graph
from stoker._state.changes import Baseline

_ADVICE = "make it in the constructor, or give it a state_dict and pass it to stoker.register_state"


class PlainState:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.baseline = Baseline({})
        self._said: set[str] = set()

    def _say_once(self, say: Callable[[str], None], text: str, names: list[str]) -> None:
        if fresh := [name for name in names if name not in self._said]:
            self._said.update(fresh)
            if self._host.rank == 0:
                say(text.format(listed(fresh, 5)))

    def watch(
        self,
        roots: dict[str, Any],
        left_out: list[Any],
        attributes: Callable[[Any], dict[str, Any]] = graph.attributes_of,
        weights: Container[int] = (),
    ) -> Baseline:
        """Whatever differs from now on is saved, except in what is `left_out` or registered."""
        others = set(map(id, [*left_out, *self._host.registry.things()]))
        self.baseline = Baseline(roots, lambda each: id(each) not in others, attributes, weights)
        self._say_once(
            process.info,
            "{} is too large to compare in full, so it is saved only if a sample of it changes; "
            "if training changes it, pass it to stoker.register_state",
            self.baseline.sampled(),
        )
        return self.baseline

    def state(self, weights: Container[int] = ()) -> encoding.Packed | None:
        """Returns None if nothing has changed."""
        try:
            changes = self.baseline.changes(weights)
            stored = encoding.pack(changes, "an attribute") if changes else None
            json.dumps(stored and stored.tree)  # A huge integer would fail only in the writer.
        except Exception as error:  # The weights must be saved all the same.
            changes = {"edits": [], "objects": [], "lost": [f"some attribute ({error!r})"]}
            stored = encoding.pack(changes, "an attribute")
        self._say_once(
            process.warn,
            f"a checkpoint can't hold {{}}, which has changed; if results depend on it, {_ADVICE}",
            changes.get("lost", []),
        )
        return stored

    def restore(self, stored: encoding.Packed | None) -> None:
        self._say_once(
            process.warn,
            "{} had changed, but can't be restored, and is as the constructor made it; if results "
            f"depend on it, they will differ from the run's: {_ADVICE}",
            self.baseline.restore(encoding.unpack(stored)) if stored else [],
        )
