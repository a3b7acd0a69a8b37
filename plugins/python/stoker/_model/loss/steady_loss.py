"""Watching a step costs microseconds for each of its PyTorch calls. Most losses have a single
weight, which autograd has saved anyway, so the watching ends once a loss has proved to be such."""

import math
from typing import Any

from stoker._model.loss.divisors import saved_divisors_of, top_nodes_of
from stoker._model.loss.recorded_loss import Loss
from stoker._model.loss.weighting import GIVEN, PartLoss

_WATCHED_STEPS = 100


def _shape_of(loss: Loss) -> list[str]:
    return [type(node).__name__ for node in top_nodes_of(loss.tensor)]


def _is_saved(loss: Loss, own: PartLoss) -> bool:
    """Returns whether the loss's weight can be told without watching."""
    if loss.has_given_weight or not own.terms:
        return True
    (term,), saved = own.terms.values(), saved_divisors_of(loss.tensor)
    return len(saved) == 1 and math.isclose(float(saved[0]), term.size, rel_tol=1e-4)


class SteadyLoss:
    def __init__(self) -> None:
        self.state: dict[str, Any] = {"is_steady": True}

    def is_known_at(self, step: int) -> bool:
        return bool(self.state["is_steady"] and step >= self.state.get("known_from", step + 1))

    def weigh(self, loss: Loss) -> None:
        """Takes an unwatched loss. If that has changed its form, it weighs by rows this once."""
        if loss.has_given_weight:
            return
        if _shape_of(loss) != self.state["shape"] or GIVEN in self.state["keys"]:
            self.state["is_steady"] = False
            return
        for key, size in zip(self.state["keys"], saved_divisors_of(loss.tensor), strict=False):
            loss.weigh_by(size, key)

    def learn_from_watched(self, loss: Loss, own: PartLoss, step: int) -> None:
        if not self.state["is_steady"]:
            return
        form = {"shape": _shape_of(loss), "keys": list(own.terms)}
        self.state = {"known_from": step + _WATCHED_STEPS, **form, **self.state}
        is_same = all(self.state[name] == each for name, each in form.items())
        self.state["is_steady"] = is_same and loss.has_one_weight() and _is_saved(loss, own)

    def compare(self, parts: list[PartLoss]) -> None:
        """If one rank's loss has changed, all ranks watch their losses again."""
        for part in parts if "keys" in self.state else ():
            if part.rows and not part.is_skipped and list(part.terms) != self.state["keys"]:
                self.state["is_steady"] = False
