"""This finds the terms of a loss, by watching the PyTorch functions that a step calls."""

import enum
import functools
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from stoker._model.loss.divisors import counter_for, reduction_in
from stoker._model.loss.forecast import CountForecast
from stoker._model.loss.origins import Origin, Origins
from stoker._model.loss.recorded_loss import Loss, RecordedTerm
from stoker._model.loss.tape import Slot, Tape, found_in, is_in_place, replaced
from stoker._torch_private import (
    current_function_mode,
    without_current_function_mode,
    wrap_compiled_call,
)

# These operations keep a loss a linear function of its terms.
_CONVERSIONS = {"to", "float", "double", "type", "type_as", "cpu", "cuda", "clone", "contiguous"}
_ADDITIONS = {"add", "add_", "sub", "sub_", "__rsub__", "stack", "cat", "__setitem__"}
_PRODUCTS = {"mul", "mul_", "multiply"}
_QUOTIENTS = {"div", "div_", "divide", "true_divide"}
_RESHAPES = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "__getitem__"}
_LINEAR = _CONVERSIONS | _ADDITIONS | _PRODUCTS | _QUOTIENTS | _RESHAPES | {"neg", "sum", "mean"}
# These keep a count from being 0 as a divisor.
_FLOORS = {"clamp", "clamp_", "clamp_min", "clamp_min_", "clip", "maximum", "max"}
_COUNTS = {"sum", "count_nonzero"}
_TO_NUMBERS = {"item", "__float__"}
_ELEMENTWISE = {"abs", "pow", "__pow__", "square", "sqrt", "exp", "log", "relu", "norm"}
_SELECTIONS = {"__getitem__", "masked_select"}
_WATCHED = _LINEAR | _FLOORS | _ELEMENTWISE | _SELECTIONS | _COUNTS | _TO_NUMBERS | {"detach"}
# Only these matter as long as nothing is recorded.
_STARTS = _SELECTIONS | _COUNTS

# A larger tensor is no list of loss terms.
_MOST_TERMS = 256
# A number up to this size is added to a count only so that the divisor isn't 0.
_EPSILON = 1e-3


class _Holds(enum.Flag):
    MEAN = enum.auto()
    LIBRARY_SUM = enum.auto()  # The term is a loss with reduction="sum".
    OTHER_SUM = enum.auto()  # It may be a sum over rows, or over weights, classes or features.
    OTHER = enum.auto()
    REST_GRADIENT = enum.auto()  # Some gradient comes from outside the means.


class _Count(int):
    """Small integers share their identity, and a count needs its own."""


class _Expression(NamedTuple):
    """An expression is a tensor that is a linear function of terms."""

    tensor: Any  # Keeping the tensor keeps its id from being used again.
    holds: _Holds
    slot: Slot | None  # An expression of other sums alone needs no recording.


@functools.lru_cache(4096)
def _position_of(code: CodeType, offset: int) -> tuple[int, ...]:
    """From Python 3.11 on, a call's offset changes once the interpreter has specialised it."""
    if sys.version_info < (3, 11):
        return code.co_firstlineno, offset
    position = next(itertools.islice(code.co_positions(), offset // 2, None))
    return tuple(each or 0 for each in position)


class TermRecorder(TorchFunctionMode):
    """While it is entered, it records each mean whose count is known and the arithmetic that
    combines such means. Everything else becomes the loss's rest."""

    def __init__(
        self,
        rows: int,
        global_rows: int,
        forecast: CountForecast | None = None,
        watches: bool = True,
    ) -> None:
        super().__init__()
        self.watches = watches
        self._rows, self._global_rows, self._forecast = rows, global_rows, forecast
        self._trains = torch.is_grad_enabled()
        self._tape = Tape()
        self._terms: dict[Slot, RecordedTerm] = {}
        self._by_site: dict[int, list[tuple[Slot, int | None]]] = defaultdict(list)
        # These four are by a tensor's id. A list has one entry for each thing that counts.
        self._expressions: dict[int, _Expression] = {}
        self._counts: dict[int, tuple[Any, Any]] = {}
        self._lists: dict[int, Any] = {}
        self._quotients: dict[int, int] = {}
        self._origins = Origins(rows)
        self._origin_of_term: dict[Slot, Origin | None] = {}
        self._outermost: Any = None
        self.loss: Loss | None = None

    def __enter__(self) -> Any:
        self._outermost = sys._getframe(1)
        return super().__enter__() if self.watches else self  # type: ignore[no-untyped-call]

    def __exit__(self, *error: Any) -> None:
        self._outermost = None
        if self.watches:
            super().__exit__(*error)  # type: ignore[no-untyped-call]

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            return function(*args, **kwargs)
        name = getattr(function, "__name__", "")
        if name in _WATCHED and (self._expressions or self._lists or name in _STARTS):
            result = self._call(function, name, args, kwargs)
        else:
            result = function(*args, **kwargs)
            if "reduction" in kwargs and getattr(functional, name, None) is function:
                self._note_library_loss(function, args, kwargs, result)
        self._origins.note(name, args, kwargs, result)
        if self._forecast:
            self._forecast.note(function, name, args, kwargs, result)
        return result

    def _is_recording(self) -> bool:
        """What a training step computes without a gradient can't be computed again with one."""
        return torch.is_grad_enabled() or not self._trains

    def _site(self) -> int:
        """The calls that lead to a term tell it from the others, on every rank alike."""
        frame, calls = sys._getframe(1), []
        while frame is not self._outermost and frame.f_back:
            calls.append(_position_of(frame.f_code, frame.f_lasti))
            frame = frame.f_back
        return hash(tuple(calls))

    def _add_term(self, value: Any, size: Any, source: Any = None, target: Any = None) -> None:
        """A size of None makes the term a sum."""
        if not self._is_recording():
            return
        slot, site = self._tape.add_input(), self._site()
        # A float64 must hold the key exactly, since that is how it reaches the other ranks.
        key = hash((site, len(self._by_site[site]))) % 2**52
        length = len(target) if target is not None and target.ndim else None
        self._by_site[site].append((slot, length))
        self._origin_of_term[slot] = self._origins.of(size if target is None else target)
        self._terms[slot] = RecordedTerm(key, value.clone(), size, source)
        holds = _Holds.LIBRARY_SUM | _Holds.REST_GRADIENT if size is None else _Holds.MEAN
        self._expressions[id(value)] = _Expression(value, holds, slot)

    def note_sum(self, loss: Any) -> None:
        self._add_term(loss, None)

    def _note_library_loss(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        reduction = reduction_in(kwargs)
        if isinstance(args[0], torch.nn.Parameter):
            return
        if reduction == "none":
            self._lists[id(result)] = result
        elif reduction == "sum":
            self.note_sum(result)
        elif counter := counter_for(function, kwargs):
            target = args[1]
            source = self._forecast and self._forecast.source_of(target, counter)
            self._add_term(result, counter(target), source, target)

    def _call(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = found_in(args, kwargs, torch.Tensor)
        if any(id(each) in self._expressions for each in tensors):
            return self._call_on_expression(function, name, args, kwargs, tensors)
        result = function(*args, **kwargs)
        if not isinstance(result, torch.Tensor):
            return result
        lists = [each for each in tensors if id(each) in self._lists]
        if result.ndim == 0 and name in _COUNTS:
            self._expressions[id(result)] = _Expression(result, self._as_rest(result, True), None)
            if not result.requires_grad:
                self._counts[id(result)] = result, result
        elif result.ndim == 0 and name == "mean" and lists:
            self._add_term(result, lists[0].numel())
        elif 0 < result.ndim <= 2 and (
            any(len(each) == len(result) for each in lists if each.ndim)
            or (name in _SELECTIONS and any(each.dtype == torch.bool for each in tensors[1:]))
        ):
            # With more axes, an evaluation would keep all activations that follow a selection.
            self._lists[id(result)] = result
        return result

    @staticmethod
    def _as_rest(tensor: Any, is_sum: bool = False) -> _Holds:
        holds = _Holds.OTHER_SUM if is_sum else _Holds.OTHER
        return holds | _Holds.REST_GRADIENT if tensor.requires_grad else holds

    def _call_on_expression(
        self, function: Any, name: str, args: Any, kwargs: dict[str, Any], tensors: list[Any]
    ) -> Any:
        if name == "detach":
            result = function(*args)
            if not self._trains:
                self._expressions[id(result)] = self._expressions[id(args[0])]._replace(
                    tensor=result
                )
            return result
        if name in _TO_NUMBERS:
            number = function(*args)
            if id(args[0]) in self._counts:
                number = _Count(number) if type(number) is int else number
                self._counts[id(number)] = number, self._counts[id(args[0])][1]
            return number
        holds = self._holds_after(name, args, kwargs, tensors)
        size, count = self._divisor_in(name, args), self._count_after(name, args)
        slot = None
        known = [self._expressions[id(each)] for each in tensors if id(each) in self._expressions]
        if holds and any(each.slot for each in known):
            slot = self._tape.add(function, *replaced(args, kwargs, torch.Tensor, self._operand))
        result = function(*args, **kwargs)
        changed = args[0] if is_in_place(name) else result
        if not isinstance(changed, torch.Tensor):
            return result
        for notes in (self._expressions, self._counts, self._quotients):
            notes.pop(id(changed), None)
        if size is not None and changed.ndim == 0:
            source = self._forecast and self._forecast.source_of(size, torch.clone)
            self._add_term(changed, size, source)
            if isinstance(size, int) and id(changed) in self._expressions:
                self._quotients[id(changed)] = size
        elif holds:
            self._expressions[id(changed)] = _Expression(changed, holds, slot)
        if count is not None:
            self._expressions[id(changed)] = _Expression(changed, _Holds.OTHER_SUM, None)
            self._counts[id(changed)] = changed, count
        return result

    def _operand(self, tensor: Any) -> Any:
        """The step may still change a tensor in place, so the tape gets a copy."""
        known = self._expressions.get(id(tensor))
        return known.slot if known and known.slot else tensor.clone()

    def _holds_after(self, name: str, args: Any, kwargs: Any, tensors: list[Any]) -> _Holds | None:
        """Returns None if the result is no linear function of terms."""
        if name not in _LINEAR or not self._is_recording() or kwargs.get("rounding_mode"):
            return None
        if any(each.numel() > _MOST_TERMS for each in tensors):
            return None
        known = [self._expressions.get(id(each)) for each in tensors]
        if name in _ADDITIONS:
            holds = _Holds(0)
            for each, tensor in zip(known, tensors, strict=True):
                holds |= each.holds if each else self._as_rest(tensor)
            return holds
        if name in _PRODUCTS or name in _QUOTIENTS:
            first, *others = filter(None, known)
            if others or (name in _QUOTIENTS and first.tensor is not args[0]):
                return None
            if _Holds.LIBRARY_SUM in first.holds and self._may_make_a_mean(name, args):
                return None
            return first.holds
        return known[0].holds if known[0] else None

    def _may_make_a_mean(self, name: str, args: Any) -> bool:
        """A sum that is divided, or multiplied by 1 / rows, must no longer be added up as a sum."""
        factors = [each for each in args if isinstance(each, float)]
        return name in _QUOTIENTS or any(math.isclose(each * self._rows, 1) for each in factors)

    def _divisor_in(self, name: str, args: Any) -> Any:
        """Returns the count if the operation divides a sum by one, which makes a mean."""
        if name not in _QUOTIENTS or len(args) != 2:
            return None
        if id(args[0]) in self._quotients and isinstance(args[1], int):
            return self._quotients[id(args[0])] * args[1]
        dividend = self._expressions.get(id(args[0]))
        if dividend is None or _Holds.MEAN in dividend.holds:
            return None
        if _Holds.LIBRARY_SUM in dividend.holds and isinstance(args[1], int):
            return args[1]
        return self._counts.get(id(args[1]), (None, None))[1]

    def _count_after(self, name: str, args: Any) -> Any:
        """Returns the count that the operation's result still stands for, if there is one."""
        if not args or id(args[0]) not in self._counts:
            return None
        count, other = self._counts[id(args[0])][1], args[-1]
        if name == "mul" and isinstance(other, int):
            return count * other
        adds_epsilon = name == "add" and isinstance(other, float) and other <= _EPSILON
        if not (adds_epsilon or name in _FLOORS or name in _CONVERSIONS):
            return None
        return count.clone() if is_in_place(name) else count

    def _terms_of_single_rows(self) -> set[Slot]:
        """A loop over the rows makes a term for each. Those are no terms of the whole batch."""
        found = {slot for slot, origin in self._origin_of_term.items() if origin is Origin.ROW}
        # Where the origin is unknown, as for a list of targets, the number of terms tells.
        for made in self._by_site.values():
            if len(made) == self._rows > 1 and any(length != self._rows for _, length in made):
                found |= {slot for slot, _ in made if self._origin_of_term[slot] is None}
        return found

    def finish(self, returned: Any) -> None:
        """Takes what the step has returned as its loss: a number, a pair, or None."""
        if returned is None:
            return
        tensor, given_weight = returned if isinstance(returned, (tuple, list)) else (returned, None)
        self.loss = loss = Loss(tensor, self._rows, self._global_rows)
        expression = self._expressions.get(id(tensor))
        if given_weight is not None:
            loss.weigh_by(given_weight)
        elif expression and expression.slot:
            tape, slot, holds = self._tape, expression.slot, expression.holds
            sources, of_rows = self._tape.sources_of(slot), self._terms_of_single_rows()
            terms = {each: term for each, term in self._terms.items() if each in sources}
            # Sums keep their proportions: if one of them must weigh by rows, then all do.
            fixed = {
                each: term.value
                for each, term in terms.items()
                if (_Holds.OTHER_SUM in holds if term.size is None else each in of_rows)
            }
            loss.divide_into(
                {each: term for each, term in terms.items() if each not in fixed},
                lambda given: tape.run(slot, fixed | given),
                has_rest=holds != _Holds.MEAN or bool(fixed),
                has_rest_gradient=_Holds.REST_GRADIENT in holds or bool(fixed),
            )


def _unrecorded(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not isinstance(current_function_mode(), TermRecorder):
            return call(*args, **kwargs)
        with without_current_function_mode():
            return call(*args, **kwargs)

    return wrapper


def hide_compiled_layers(module: Any) -> None:
    """Keeps recorders out of the layers that the user has compiled. Under any TorchFunctionMode,
    torch.compile breaks its graph at calls such as `unflatten`."""
    if not wrap_compiled_call(module, _unrecorded):
        for child in module.children():
            hide_compiled_layers(child)
