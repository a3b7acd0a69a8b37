"""This finds the points at which a script's own loop can be saved, and takes a restart there."""

import collections.abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils.data import SequentialSampler

from stoker._errors import BadInput
from stoker._process import process
from stoker._script.resume import counters, generators, nesting
from stoker._script.resume.enumerations import Enumerations, Site
from stoker._script.resume.passes import Iterator, Pass, Scope
from stoker._script.resume.session import Driver, Place, Session, current

# A loop that has offered no point after this many updates never will.
_PATIENCE = 20
_CURES = {
    "cycle": "repeat the loader with a generator, whose body is `while True: yield from loader`",
    "islice": "count the batches with enumerate, and leave the loop with break",
}
_CURES["for loop"] = "write that loop as `for step in stoker.epochs(steps)`"
_CURES["zip"] = f"{_CURES['islice']}; in place of a cycle, {_CURES['cycle']}"


class _Batch(NamedTuple):
    loader: Any
    source: Pass
    number: int
    indices: list[int | None]

    def pass_after(self) -> Pass:
        indices = [None if each is None else each + 1 for each in self.indices]
        return dataclasses.replace(self.source, batches=self.number, bookmarks=[], indices=indices)


def own_loop() -> "Loop":
    session = current()
    if not isinstance(session.own_loop, Loop):
        is_driving = session.driver is session.own_loop
        session.own_loop = Loop(session)
        session.driver = session.own_loop if is_driving else session.driver
    return session.own_loop


class Loop(Driver):
    def __init__(self, session: Session) -> None:
        self._session, self._passes = session, session.passes
        self._calls = [0]  # how many calls of `epochs` each scope has begun
        # These are the steps at which calls have ended. A key is a call's scope and its number.
        self._ends: dict[tuple[Scope, int], int] = dict(session.stored.get("ends", {}))
        # A call's end is saved only if the script trains on in that scope.
        self._unsaved_end: tuple[Scope, Callable[[], None] | None] | None = None
        self._epoch_starts: list[generators.States] = []
        self._epoch_loops: list[nesting.Lines] = []  # These ask for the epochs of each scope.
        # These passes have given batches since the last update. The keys are their kinds.
        self._fed: dict[str, _Batch] = {}
        # These kinds of loader give batches for every update, unlike one for validation.
        self._feeders: set[str] = set()
        self._has_found_point = False
        self._enumerations = Enumerations()
        # Each `enumerate` gives these to the batch that is being asked for.
        self._indices: list[int | None] = []
        # A cycle asks its loader only at first, but is an obstacle until its scope ends.
        self._scope_with_cycle: Scope | None = None
        self._at_update: tuple[Scope, int, list[_Batch]] = ((), 0, [])

    def register(self, name: str, thing: Any) -> None:
        self._session.registered.add(name, thing)

    @property
    def _target(self) -> Place:
        """Returns the place that the script has yet to come back to, if it is in this loop."""
        session = self._session
        return {} if session.is_restored or "trainer" in session.stored else session.stored

    def epochs(self, start: int, stop: int) -> collections.abc.Iterator[int]:
        outer, call = self._passes.scope, self._calls[-1]
        self._calls[-1] += 1
        depth, first, target = len(outer), start, self._target
        if target and target["scope"][:depth] == outer:
            stored_call, epoch = (*target["scope"], (target["calls"], start))[depth]
            if call < stored_call:
                self._session.revisit(self._ends.get((outer, call)))
                return
            self._session.end_revisit()
            first = epoch if call == stored_call else start
        self._save_end()
        self._epoch_loops[depth:] = [nesting.running_lines()]
        try:
            for epoch in range(first, max(first, stop) + 1):
                self._enter((*outer, (call, epoch)))
                self._begin_epoch(depth, is_end=epoch >= stop)
                if epoch < stop:
                    yield epoch
        except GeneratorExit:
            # The loop was left by `break`, or by an exception.
            if self._passes.scope == (*outer, (call, epoch)) and not self._target:
                self._enter((*outer, (call, stop)))
                self._end_call(is_certain=False)
            raise
        finally:
            self._passes.scope = outer
            del self._calls[depth + 1 :], self._epoch_starts[depth:], self._epoch_loops[depth:]

    def _enter(self, scope: Scope) -> None:
        self._passes.scope, self._calls[len(scope) :] = scope, [0]
        if self._unsaved_end and scope[: len(self._unsaved_end[0])] != self._unsaved_end[0]:
            self._unsaved_end = None
        if not self._target:
            ends = self._ends.items()
            self._ends = {key: step for key, step in ends if scope[: len(key[0])] == key[0]}

    def _end_call(self, is_certain: bool) -> None:
        """The end of an outermost call that has run out is certain to be wanted."""
        *outer, (call, _) = self._passes.scope
        self._ends[tuple(outer), call] = self._session.step
        if is_certain:
            self._offer("end", None)
        else:
            self._unsaved_end = tuple(outer), self._session.copy_end(lambda: self._describe(None))

    def _save_end(self) -> None:
        end, self._unsaved_end = self._unsaved_end, None
        if end and end[1]:
            end[1]()

    def needed_steps(self) -> list[int]:
        return sorted(self._ends.values())

    def _begin_epoch(self, depth: int, is_end: bool) -> None:
        scope, target = self._passes.scope, self._target
        if not target:
            if is_end:
                self._end_call(is_certain=depth == 0)
            elif self._feeders.isdisjoint(self._fed):
                self._offer("epoch", None)
        elif target["scope"] == scope and not any(each["leads"] for each in target["loaders"]):
            self._session.restore(None)
        elif target["scope"][: depth + 1] == scope and depth < len(target["epoch_starts"]):
            generators.restore(target["epoch_starts"][depth])
        self._epoch_starts[depth:] = [generators.states()]

    def before_batch(self, iterator: Iterator) -> None:
        site = self._enumerations.around(iterator)
        if site.obstacle == "cycle":
            self._note_cycle(iterator)
        if not torch.is_grad_enabled():
            return
        self._indices = site.next_indices()
        if not (
            iterator.current.kind in self._feeders
            and self._feeders.isdisjoint(self._fed)
            # Until an epoch's first update, the epoch's own point is the simpler one to resume.
            and (not self._passes.scope or self._at_update[0] == self._passes.scope)
            and not (iterator.is_at_end() and self._is_end_ambiguous(iterator))
        ):
            return
        if not (obstacle := self._obstacle_at(site)):
            self._offer("batch", iterator)
        else:
            self._has_found_point = True
            process.warn_once_on_rank_0(
                f"a resume can't restore the count of the {obstacle} that asks for batches, so the "
                "script is saved only between the epochs of stoker.epochs; to be saved after any "
                f"update, {_CURES[obstacle]}"
            )

    def _is_end_ambiguous(self, iterator: Iterator) -> bool:
        """Outside `epochs`, a resume couldn't tell this pass's end from the next one's start. Nor
        is it known yet whether another loader's pass outlives this one."""
        return not self._passes.scope or self._passes.unfinished() != [iterator]

    def _obstacle_at(self, site: Site) -> str:
        if self._scope_with_cycle == self._passes.scope:
            return "cycle"
        if self._epoch_loops and site.loop and self._epoch_loops[-1].isdisjoint(site.loop):
            return "for loop"
        return site.obstacle

    def _note_cycle(self, iterator: Iterator) -> None:
        if not torch.is_grad_enabled() and type(iterator.loader.sampler) is SequentialSampler:
            # Such a validation has no effect on the weights, so a restart may begin it anew.
            self._passes.end(iterator)
            return
        self._scope_with_cycle = self._passes.scope
        if iterator.current.scope != self._passes.scope and not self._session.registered.is_empty:
            raise BadInput(
                "an itertools.cycle around a loader lasts longer than one epoch of stoker.epochs, "
                f"and a resume can't restore the batches that it keeps; {_CURES['cycle']}"
            )

    def after_batch(self, iterator: Iterator) -> None:
        if torch.is_grad_enabled():
            source = iterator.current
            self._fed[source.kind] = _Batch(iterator.loader, source, source.batches, self._indices)

    def after_update(self) -> None:
        fed = self._at_update[2]
        if self._fed:
            self._feeders = self._feeders.intersection(self._fed) or set(self._fed)
            fed = list(self._fed.values())
            self._fed = {}
        self._at_update = self._passes.scope, self._calls[-1], fed
        if self._session.updates == _PATIENCE and not (self._passes.scope or self._has_found_point):
            process.warn_once_on_rank_0(
                "the script is not saved, since its loop doesn't ask a DataLoader for a batch "
                "after each update; count its steps with `for step in stoker.epochs(steps)`"
            )

    def _offer(self, point: str, lead: Iterator | None) -> None:
        self._has_found_point = True
        self._save_end()
        self._session.offer(point, lambda: self._describe(lead))

    def _describe(self, lead: Iterator | None) -> Place:
        held = [] if lead is None else [(lead.loader, lead.current)]
        # The variable that counts the epochs gets its value only after this point.
        last_epoch = self._passes.scope[-1][1] - 1 if lead is None else None
        variables = counters.variables().items()
        return self._place(self._passes.scope, self._calls[-1], held) | {
            "variables": {name: each for name, each in variables if each != last_epoch}
        }

    def _place(self, scope: Scope, calls: int, held: list[tuple[Any, Pass]]) -> Place:
        self._enumerations.note_indices_in_passes()
        return {
            "scope": scope,
            "calls": calls,
            "ends": self._ends,
            "epoch_starts": self._epoch_starts[: len(scope) - (not held)],
            "loaders": self._passes.state(held, scope),
        }

    def go_to(self, place: Place, lead: Iterator | None) -> None:
        counters.warn_if_changed(place.get("variables", {}))
        others = [each["pass"] for each in place["loaders"] if each["pass"] and not each["leads"]]
        if any(index is not None for each in others for index in each["indices"]):
            self._enumerations.note_what_exists()
        if lead is None:
            return
        site = self._enumerations.around(lead)
        self._indices = site.next_indices()
        if site.obstacle:
            raise BadInput(
                f"the checkpoint lies inside a loop over {site.obstacle}, whose count can't be "
                f"restored; {_CURES[site.obstacle]}"
            )
        if len(self._indices) != len(lead.current.indices):
            process.warn_once_on_rank_0(
                "the calls of enumerate around the loader have changed since the checkpoint, so "
                "their indices start over in this epoch"
            )

    def at_exit(self) -> None:
        """The last checkpoint lies where the loop would have gone on, so a run can be extended."""
        scope, calls, fed = self._at_update
        held = [(x.loader, x.pass_after()) for x in fed if x.source.kind in self._feeders]
        if scope and not held:
            scope, calls = (*scope[:-1], (scope[-1][0], scope[-1][1] + 1)), 0
        self._session.offer("exit", lambda: self._place(scope, calls, held))
