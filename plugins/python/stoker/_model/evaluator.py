"""An evaluation, from its first batch to the metrics of the whole set."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from stoker import _abi, _api, _randomness
from stoker._errors import BadInput, add_remark
from stoker._host import Host
from stoker._loans import Part
from stoker._model import lent
from stoker._model.accumulators import is_accumulator, take
from stoker._model.average import Average
from stoker._model.methods import call_if_there, own_method, places_in
from stoker._model.modes import Modes, keep_buffers
from stoker._model.objective import Objective
from stoker._model.outset import Outset
from stoker._model.records import Records
from stoker._model.results import Result, metrics_of
from stoker._model.team import Team

_BRACKETS = ("on_validation_epoch_start", "on_validation_epoch_end")


@functools.cache
def _warn_of_unread_records() -> None:
    if _api.rank() == 0:
        _api.warn('a step returns "records", but the module has no validation_end(records)')


class Evaluator:
    def __init__(
        self,
        modules: Any,
        objective: Objective,
        modes: Modes,
        average: Average | None,
        outset: Outset,
        team: Team | None,
        host: Host,
    ) -> None:
        self._modules, self._net, self._objective = modules, modules[0], objective
        self._modes, self._average, self._team, self._host = modes, average, team, host
        self._outset = outset
        self._has_rows = False
        self._records = Records(host.ranks)
        end = own_method(self._net, "validation_end")
        self._takes_records = end is not None and places_in(end) > 0
        # Then the module gathers something by itself, which no checkpoint holds.
        self.starts_over = (
            (end is not None and not self._takes_records)
            or any(own_method(self._net, name) for name in (*_BRACKETS, "on_validation_end"))
            or bool(lent.accumulators)
        )
        self._accumulators: dict[str, Any] = {}
        self._open: Any = None  # the host's moment, during an evaluation

    @contextlib.contextmanager
    def apart(self, label: int) -> Iterator[None]:
        """So that how often it evaluates changes nothing in training."""
        with _randomness.preserved(), torch.no_grad():
            _randomness.seed_all(_randomness.derive(self._host.seed, label))
            yield

    def _enter(self, is_first_batch: bool) -> None:
        self._modes.evaluate()
        begins = is_first_batch or self._open != self._host.moment
        if begins and self.starts_over:
            self._outset.keep()
        if self._average:
            self._average.put_in()
        if begins:
            self._open, self._has_rows = self._host.moment, False
            self._records.pieces.clear()
            if self._team:
                self._team.share_buffers()
            with self.apart(0):
                call_if_there(self._net, _BRACKETS[0])

    def evaluate(self, parts: list[Part], batch: _abi.Batch) -> list[Result]:
        self._enter(batch.number == 0)
        if not parts:
            return []
        ((rows, data),) = parts
        self._has_rows = True
        put_back = (
            keep_buffers(self._modules) if self._objective.evaluates_by_training_step else None
        )
        with _randomness.preserved():
            _randomness.seed_all(_randomness.derive(batch.random_key, batch.positions[0]))
            result = self._objective.evaluate(data, rows, batch)
        if put_back:
            put_back()
        entries = self._objective.take_entries()
        self._accumulators |= {name: each for name, each in entries.items() if is_accumulator(each)}
        if "records" in entries and self._takes_records:
            self._records.add(batch.positions[0], batch.indices[:rows], entries["records"])
        elif "records" in entries:
            _warn_of_unread_records()
        return [result]

    def _gathered(self, set_name: str) -> Any:
        records = self._records.take() if self._takes_records else None
        if isinstance(records, list) and not records and _api.rank() == 0:
            _api.warn(
                f"validation_end gets nothing from data.{set_name}; make validation_step return "
                '{"records": ...}'
            )
        return records

    def end(self, set_name: str) -> Result:
        self._enter(False)
        records = self._gathered(set_name)
        lent.logged = logged = lent.accumulators.of_all_ranks(self._accumulators)
        self._accumulators, lent.is_closing = {}, True
        try:
            with self.apart(1):
                returned = call_if_there(self._net, "validation_end", records)
                call_if_there(self._net, _BRACKETS[1])
                logged |= {
                    name: take(each) for name, each in logged.items() if is_accumulator(each)
                }
        except Exception as error:
            if self.starts_over and not self._has_rows:
                add_remark(
                    error,
                    f"This rank got no rows of data.{set_name}. Its batch_size is for all ranks "
                    "together; raise it to their number.",
                )
            raise
        finally:
            lent.logged, lent.is_closing = None, False
        if not isinstance(returned, Mapping | None):
            raise BadInput(
                f"validation_end returns a {type(returned).__name__}; name its numbers, as "
                '{"wer": 0.1}'
            )
        self._open = None
        self._outset.forget()
        if self._average:
            self._average.take_out()
        return metrics_of({**logged, **(returned or {})}, 1)

    def state(self) -> Any:
        """In all ranks together."""
        if self._open is None or self.starts_over or not self._takes_records:
            return None
        return self._open, self._records.of_all_ranks()

    def restore(self, state: Any) -> None:
        if state is not None and not self.starts_over:
            self._open, pieces = state
            self._records.pieces = pieces if self._host.rank == 0 else []
