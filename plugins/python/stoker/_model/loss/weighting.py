"""This arithmetic joins the losses of a batch's parts, or of an evaluation's batches.

A loss is a sum of terms and a rest. A term is a mean over a known count, and weighs by that count.
The rest weighs by rows."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from stoker._model.parallel.collectives import from_all_ranks

# GIVEN is the key of a loss whose weight the step gives, and _REST stands for the rest.
GIVEN, _REST = -1, -2


class Term(NamedTuple):
    value: float  # It includes the term's coefficient, and is 0 for a mean over nothing.
    size: float
    # This is the size in all of the rank's micro-batches, if the first micro-batch shows it.
    total_size: float = math.nan


@dataclass
class PartLoss:
    rows: float
    rest: float = 0.0
    has_rest_gradient: bool = False
    is_skipped: bool = False
    terms: dict[int, Term] = field(default_factory=dict)

    def structure(self) -> frozenset[int]:
        return frozenset([*self.terms, *([_REST] if self.rest else [])])

    def as_mean(self) -> tuple[float, float]:
        """Returns the loss, and its weight if it has only one."""
        terms = list(self.terms.values())
        size = terms[0].size if len(terms) == 1 and not self.rest else self.rows
        return self.rest + sum(term.value for term in terms), size

    def to_numbers(self) -> list[float]:
        terms = [number for key, term in self.terms.items() for number in (key, *term)]
        return [self.rows, self.rest, self.has_rest_gradient, self.is_skipped, *terms]

    @staticmethod
    def from_numbers(numbers: list[float]) -> "PartLoss":
        rows, rest, has_rest_gradient, is_skipped, *flat = numbers
        terms = {int(flat[at]): Term(*flat[at + 1 : at + 4]) for at in range(0, len(flat), 4)}
        return PartLoss(rows, rest, bool(has_rest_gradient), bool(is_skipped), terms)


class LossWeights(NamedTuple):
    rest: float
    terms: dict[int, float]

    def applied_to(self, part: PartLoss) -> float:
        terms = (weight * part.terms[key].value for key, weight in self.terms.items() if weight)
        return self.rest * part.rest + sum(terms)


def _divisors_of(parts: list[PartLoss]) -> dict[int, float]:
    """A term that a part leaves out has a count of 0 there. But if no part has all terms, the parts
    have taken different branches, and each term gets only the share of its branch's rows."""
    sizes: Counter[int] = Counter()
    rows: Counter[int] = Counter()
    for part in parts:
        sizes.update({key: term.size for key, term in part.terms.items()})
        rows.update(dict.fromkeys(part.terms, part.rows))
    structures = {part.structure() for part in parts}
    if frozenset().union(*structures) in structures:
        return dict(sizes)
    all_rows = sum(part.rows for part in parts)
    return {key: size * all_rows / rows[key] for key, size in sizes.items()}


def _weights_of(part: PartLoss, rows: float, divisors: dict[int, float]) -> LossWeights:
    """A term without a divisor weighs by rows."""
    share = part.rows / rows
    terms = {
        key: term.size / divisors[key] if divisors.get(key) else share * bool(term.size)
        for key, term in part.terms.items()
    }
    return LossWeights(share, terms)


class StepLoss:
    """Weighs the parts of one training batch. They come in rounds of one part from each rank, and
    each round needs its weights for its backward pass, before the later rounds are known."""

    def __init__(self, rows: int, rounds: int, ranks: int) -> None:
        self._rows, self._rounds_left = rows, rounds
        self._parts: list[PartLoss] = []
        self._divisors: dict[int, float] = {}
        # While all terms share one count, a guess at its total can be put right afterwards.
        self._is_guessing = False
        self._guess = float(rows)
        self.by_rank = [0.0] * ranks  # These add up to the batch's loss.

    def has_weight(self) -> bool:
        """Returns whether anything in the batch counts."""
        return any(
            part.has_rest_gradient or any(term.size for term in part.terms.values())
            for part in self._parts
        )

    def add(self, parts: list[PartLoss]) -> tuple[float, list[LossWeights]]:
        """Returns the factor for the gradient of the earlier rounds, and each rank's weights."""
        earlier, real = self._parts, [part for part in parts if part.rows]
        self._parts = earlier + real
        self._rounds_left -= 1
        factor = 1.0
        if not earlier:
            self._plan()
        elif self._is_guessing:
            factor = self._correct_guess(earlier)
        if self._is_guessing:
            self._divisors = {key: self._guess for part in real for key in part.terms}
        weights = [_weights_of(part, self._rows, self._divisors) for part in parts]
        self.by_rank = [
            before * factor + each.applied_to(part)
            for before, each, part in zip(self.by_rank, weights, parts, strict=True)
        ]
        return factor, weights

    def _plan(self) -> None:
        parts = self._parts
        if not self._rounds_left:
            self._divisors = _divisors_of(parts)
            return
        keys = {key for part in parts for key in part.terms}
        for key in keys:
            total = sum(
                part.terms[key].total_size if key in part.terms else math.nan for part in parts
            )
            if not math.isnan(total):
                self._divisors[key] = total
        are_forecast = len(keys) > 1 and keys == self._divisors.keys()
        size = _common_size(parts)
        self._is_guessing = size is not None and not are_forecast
        if size:
            # Half precision has no room for a guess that is wrong by a row's pixels or tokens.
            self._guess *= size / sum(part.rows for part in parts)

    def _correct_guess(self, earlier: list[PartLoss]) -> float:
        guess, size = self._guess, _common_size(self._parts)
        if size is None:
            # The earlier parts together get the share of their rows, and the others go by rows.
            self._is_guessing, self._divisors = False, {}
            share = sum(part.rows for part in earlier) / self._rows
            return share * guess / size if (size := _common_size(earlier)) else 1.0
        if size and not self._rounds_left:
            self._guess = size
        return guess / self._guess


def _common_size(parts: list[PartLoss]) -> float | None:
    """Returns the parts' total count if their whole gradient comes from terms that share it."""
    # A step often returns a loss of 0 where no label counts.
    parts = [part for part in parts if part.terms or part.rest]
    sizes = [{term.size for term in part.terms.values()} for part in parts]
    if len({frozenset(part.terms) for part in parts}) > 1 or any(
        part.has_rest_gradient or len(each) != 1 for part, each in zip(parts, sizes, strict=True)
    ):
        return None
    return sum(each.pop() for each in sizes)


def _mean(first: float, first_weight: float, second: float, second_weight: float) -> float:
    total = first_weight + second_weight
    return (first * first_weight + second * second_weight) / total if total else 0.0


class SetLoss:
    """Computes the loss of an evaluation, as if the whole set were one batch."""

    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        self._by_structure: dict[frozenset[int], PartLoss] = {}

    def start(self, earlier: Iterable[list[float]] = ()) -> None:
        """An evaluation that a stop has interrupted goes on from what `of_all_ranks` gave."""
        self._by_structure = {}
        for numbers in earlier:
            self.add(PartLoss.from_numbers(numbers))

    def add(self, part: PartLoss) -> None:
        known = self._by_structure.setdefault(part.structure(), part)
        if known is part:
            return
        known.rest = _mean(known.rest, known.rows, part.rest, part.rows)
        known.rows += part.rows
        for key, term in part.terms.items():
            old = known.terms[key]
            value = _mean(old.value, old.size, term.value, term.size)
            known.terms[key] = Term(value, old.size + term.size)

    def of_all_ranks(self) -> list[list[float]]:
        own = [part.to_numbers() for part in self._by_structure.values()]
        return [numbers for of_rank in from_all_ranks(own, self._ranks) for numbers in of_rank]

    def metrics(self) -> dict[str, float]:
        """All ranks call it. The host itself takes the mean of a loss that has only one weight."""
        parts = list(map(PartLoss.from_numbers, self.of_all_ranks()))
        structures = {part.structure() for part in parts}
        if len(structures) < 2 and sum(map(len, structures)) < 2:
            return {}
        rows, divisors = sum(part.rows for part in parts), _divisors_of(parts)
        return {"loss": sum(_weights_of(part, rows, divisors).applied_to(part) for part in parts)}
