"""This weights the loss of one part of a batch, term by term."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from stoker._model.loss.tape import Slot
from stoker._model.loss.weighting import GIVEN, LossWeights, PartLoss, Term
from stoker._model.results import Download

# Half precision rounds this coarsely.
_REPLAY_TOLERANCE = 1e-2
# A rest that is this much smaller than the terms is what rounding has left of their subtraction.
_ROUNDING = 1e-5


class RecordedTerm(NamedTuple):
    key: int
    value: Any
    size: Any  # It is a number or a tensor for a mean, and None for a sum.
    source: Slot | None = None  # A CountForecast can give the size from this.


class Loss:
    """Until it is told otherwise, all of the loss is a rest."""

    def __init__(self, tensor: Any, rows: int, global_rows: int) -> None:
        self.tensor, self._rows = tensor, rows
        # With this factor, the mean by rows of a sum's parts is their sum.
        self._sum_factor = global_rows / rows
        self._terms: dict[Any, RecordedTerm] = {}
        self._replay: Callable[[dict[Slot, Any]], Any] | None = None
        self._has_rest_gradient = True
        self.has_given_weight = False

    def weigh_by(self, weight: Any, key: int = GIVEN) -> None:
        self._terms = {None: RecordedTerm(key, self.tensor, weight)}
        self._has_rest_gradient, self.has_given_weight = False, key == GIVEN

    def has_one_weight(self) -> bool:
        return self._replay is None

    def divide_into(
        self,
        terms: dict[Slot, RecordedTerm],
        replay: Callable[[dict[Slot, Any]], Any],
        has_rest: bool,
        has_rest_gradient: bool,
    ) -> None:
        """`replay` computes the loss again from other values of these terms."""
        self._terms, self._has_rest_gradient = terms, has_rest_gradient
        self._replay = replay if len(terms) + has_rest > 1 else None

    def means(self) -> list[RecordedTerm]:
        return [term for term in self._terms.values() if term.size is not None]

    def measure(self) -> PartLoss:
        """Waits for the numbers that decide the weights."""
        means = self.means()
        if self._replay is None:
            value, *size = Download([self.tensor, *(term.size for term in means)]).numbers()
            if not means:
                return PartLoss(self._rows, value, has_rest_gradient=True)
            term = Term(value if size[0] else 0.0, size[0])
            return PartLoss(self._rows, terms={means[0].key: term})
        value, replayed, *numbers = Download(
            [self.tensor, *self._values_of_terms(self._replay), *(term.size for term in means)]
        ).numbers()
        values = dict(zip((term.key for term in self._terms.values()), numbers, strict=False))
        sizes = numbers[len(values) :]
        scale = abs(replayed) + sum(map(abs, values.values()))
        if all(sizes) and not abs(value - replayed) <= _REPLAY_TOLERANCE * scale:
            # The step has changed its loss in a way that wasn't recorded, as through a view.
            self._terms, self._replay = {}, None
            return self.measure()
        terms = {
            term.key: Term(values.pop(term.key), size)
            for term, size in zip(means, sizes, strict=True)
        }
        rest = replayed - sum(term.value for term in terms.values())
        if abs(rest) <= _ROUNDING * scale < math.inf:
            rest = 0.0
        rest += (self._sum_factor - 1) * sum(values.values())
        return PartLoss(self._rows, rest, self._has_rest_gradient, terms=terms)

    def _values_of_terms(self, replay: Callable[[dict[Slot, Any]], Any]) -> list[Any]:
        """Returns the loss, and then each term times its coefficient."""
        with torch.inference_mode(False), torch.enable_grad():
            inputs = {
                slot: _zero_if_empty(term).detach().clone().requires_grad_()
                for slot, term in self._terms.items()
            }
            total = replay(inputs)
            values = list(inputs.values())
            slopes = torch.autograd.grad(total.sum(), values, materialize_grads=True)
        return [total, *(slope * each.detach() for slope, each in zip(slopes, values, strict=True))]

    def weighted(self, weights: LossWeights) -> Any:
        """Returns the tensor to backpropagate. It follows `measure`."""
        if self._replay is None:
            return self.tensor * next(iter(weights.terms.values()), weights.rest)
        inputs = {
            slot: term.value * self._sum_factor
            if term.size is None
            else _zero_if_empty(term) * (weights.terms[term.key] / weights.rest)
            for slot, term in self._terms.items()
        }
        return self._replay(inputs) * weights.rest


def _zero_if_empty(term: RecordedTerm) -> Any:
    """A mean over nothing is NaN."""
    if term.size is None:
        return term.value
    if isinstance(term.size, torch.Tensor):
        return torch.where(term.size != 0, term.value, 0)
    return term.value if term.size else term.value.nan_to_num(0, 0, 0)
