"""This finds the points at which a script's own loop can be saved, and takes a restart back there.

Such a point comes after an update, just before the next batch or the next epoch. A restarted script
runs from its top, and what it does on the way to that point may change its state. So the state is
restored twice: when it is registered, and again at the point."""

import collections.abc
import dataclasses
import time
from typing import Any

import torch

from stoker._errors import BadInput
from stoker._process import process
from stoker._script.resume import counters, generators
from stoker._script.resume.losses import LossWindow
from stoker._script.resume.passes import Iterator, Pass, Passes, Scope
from stoker._script.resume.registered import Registered
from stoker._script.resume.store import Store
from stoker._state.encoding import Writer

_SIGNAL_SECONDS = 5


class Loop:
    def __init__(self) -> None:
        self._connection = connection = process.script
        connection.become_rank()
        self._store = Store(connection)
        reader = self._store.open_newest()
        self._stored: dict[str, Any] = reader.state("loop") if reader else {}
        self._registered = Registered(reader)
        self._passes = Passes(self, self._stored.get("loaders", []), self._stored.get("scope", ()))
        self._losses = LossWindow(connection)
        self._losses.open()
        self._has_reached_point = not self._stored

        self.scope: Scope = ()
        self._calls = [0]  # how many calls of `epochs` each scope has begun
        self._epoch_starts: list[generators.States] = []
        # These are the kinds of loader that have given batches since the last update, and for it.
        self._fed: set[str] = set()
        self._feeders: set[str] = set()
        self._first_fed: tuple[Any, Pass] | None = None
        # This is where the script was at its latest update, for the save at its exit.
        self._at_update: tuple[Scope, int, tuple[Any, Pass] | None, int] = ((), 0, None, 0)

        self._step = self._stored.get("step", 0)
        self._ranks = 0
        self._request = 0
        self._saved_point = self._step, ""
        self._can_save = False
        self._updates = 0
        connection.loop = self
        if self._stored or not connection.status.timed_steps:
            connection.status.step = self._step
        if self._stored:
            process.info(f"resuming from step {self._step}")
        if connection.settings["attempt"] > 1 and self._store.rank == 0:
            varies = torch.cuda.is_initialized() and not torch.are_deterministic_algorithms_enabled()
            connection.send("restored", self._step, varies)

    @property
    def has_checkpoint(self) -> bool:
        return self._saved_point[0] > 0

    def register(self, name: str, thing: Any) -> None:
        self._registered.add(name, thing)

    def is_registered(self, thing: object) -> bool:
        return any(thing is each for each in self._registered.things())

    def epochs(self, count: int) -> collections.abc.Iterator[int]:
        outer, call = self.scope, self._calls[-1]
        self._calls[-1] += 1
        depth, first = len(outer), 0
        if not self._has_reached_point and self._stored["scope"][:depth] == outer:
            stored_call, epoch = (*self._stored["scope"], (self._stored["calls"], 0))[depth]
            if call < stored_call:
                return
            first = epoch if call == stored_call else 0
        try:
            for epoch in range(first, max(first, count) + 1):
                self.scope, self._calls[depth + 1 :] = (*outer, (call, epoch)), [0]
                self._begin_epoch(depth, is_end=epoch >= count)
                if epoch < count:
                    yield epoch
        finally:
            self.scope = outer
            del self._calls[depth + 1 :], self._epoch_starts[depth:]

    def _begin_epoch(self, depth: int, is_end: bool) -> None:
        stored = self._stored
        if self._has_reached_point:
            is_whole = not self._fed & self._feeders
            if is_end and depth == 0 and self._updates:
                self._at_point(None, must_save=True)
                self._set_can_save(False)
            elif is_whole:
                self._at_point(None)
        elif stored["scope"] == self.scope and stored["batches"] is None:
            self._restore()
        elif stored["scope"][: depth + 1] == self.scope and depth < len(stored["epoch_starts"]):
            generators.restore(stored["epoch_starts"][depth])
        self._epoch_starts[depth:] = [generators.states()]

    def before_batch(self, iterator: Iterator) -> None:
        if self._stored and self._passes.leads(iterator):
            if iterator.current.batches == self._stored["batches"]:
                self._restore()
                counters.restore_indices(iterator, self._stored["indices"])
        elif (
            iterator.current.kind in self._feeders
            and not self._fed & self._feeders
            and torch.is_grad_enabled()
            # Outside `epochs`, a resume couldn't tell this pass's end from the next one's start.
            and (self.scope or not iterator.is_at_end())
        ):
            self._at_point(iterator)

    def after_batch(self, iterator: Iterator) -> None:
        if torch.is_grad_enabled():
            kind = iterator.current.kind
            if not self._fed & self._feeders and (kind in self._feeders or not self._feeders):
                self._first_fed = iterator.loader, iterator.current
            self._fed.add(kind)

    def after_update(self) -> None:
        if not self._updates:
            self._at_first_update()
        self._updates += 1
        if self._fed:
            self._feeders, self._fed = self._feeders & self._fed or self._fed, set()
        fed = self._first_fed
        self._at_update = self.scope, self._calls[-1], fed, fed[1].batches if fed else 0
        if (step := self._connection.status.step) != self._step:
            self._step = step
            self._losses.after_step(step)

    def _at_first_update(self) -> None:
        self._ranks, rank = self._connection.ranks, self._connection.rank
        if rank != self._store.rank:
            raise BadInput(
                f"rank {rank} has registered its state before it knew its rank; call "
                "stoker.register_state after init_process_group"
            )
        if self._stored.get("ranks", self._ranks) != self._ranks:
            raise BadInput(
                f"the checkpoint is from {self._stored['ranks']} ranks, and each has its own place "
                f"in the data; resume on as many, and not on {self._ranks}"
            )
        if not self._has_reached_point:
            loaders = [each["kind"] for each in self._stored["loaders"] if each["leads"]]
            place = f"a loader of {loaders[0]}" if loaders else "a call of stoker.epochs"
            raise BadInput(
                f"the checkpoint was taken in {place}, but the script trains without having come "
                "to it; undo what has changed, or start a new run in another folder"
            )
        self._stored = {}
        self._passes.finish_catching_up()
        self._registered.forget_checkpoint()
        self._store.close_reader()

    def _restore(self) -> None:
        self._registered.restore()
        self._passes.restore_generators()
        generators.restore(self._stored["generators"])
        self._losses.open()
        counters.warn_if_changed(self._stored["variables"])
        self._has_reached_point = True

    def _is_requested(self) -> bool:
        status = self._connection.status
        return bool(status.save_request != self._request and self._step >= status.save_step)

    def _is_due(self) -> bool:
        every = self._connection.settings["save_every_steps"]
        is_multiple = every and self._step // every > self._saved_point[0] // every
        return bool(is_multiple or self._is_requested())

    def _at_point(self, lead: Iterator | None, must_save: bool = False) -> None:
        status = self._connection.status
        if not self._updates or status.stop_signal or self._registered.is_empty:
            return
        self._set_can_save(True)
        point = "epoch" if lead is None else "batch"
        if not must_save and (not self._is_due() or self._saved_point == (self._step, point)):
            return
        request = status.save_request if self._is_requested() else 0
        self._request = request or self._request
        stops = bool(request and status.stops_after_save)
        place = self._place(self.scope, self._calls[-1], lead)
        place["variables"] = counters.variables()
        place["indices"] = [] if lead is None else counters.indices_of(lead)
        self._save("end" if must_save else point, place, request, waits=stops or must_save)
        # The ranks go on if one of them has missed this step, and then a new request comes.
        deadline = time.monotonic() + _SIGNAL_SECONDS
        while stops and status.save_request == request and time.monotonic() < deadline:
            is_signalled = status.stop_signal
            time.sleep(0.01)
            if is_signalled:
                break

    def _set_can_save(self, can_save: bool) -> None:
        if can_save != self._can_save:
            self._can_save = can_save
            self._connection.send("can_save", can_save)

    def _place(self, scope: Scope, calls: int, lead: Iterator | None) -> dict[str, Any]:
        return {
            "step": self._step,
            "ranks": self._ranks,
            "scope": scope,
            "calls": calls,
            "batches": None if lead is None else lead.current.batches,
            "variables": {},
            "indices": [],
            "generators": generators.states(),
            "epoch_starts": self._epoch_starts[: len(scope) - (lead is None)],
            "loaders": self._passes.state(scope, lead),
        }

    def _save(self, point: str, place: dict[str, Any], request: int, waits: bool) -> None:
        def fill(writer: Writer) -> None:
            self._registered.save(writer)
            writer.set_per_rank("loop")
            writer.put_state("loop", place)

        part = {
            "step": self._step,
            "transaction": f"-{self._connection.settings['attempt']}-{point}",
            "request": request,
            "ranks": self._ranks,
            "is_last": point == "exit",
        }
        self._saved_point = self._step, point
        self._store.save(part, fill, waits)
        self._losses.open()

    def at_exit(self, has_failed: bool) -> None:
        """The last checkpoint lies where the loop would have gone on, so a run can be extended."""
        self._store.wait()
        is_stopped = self._connection.status.stop_signal
        if self._step == self._saved_point[0] or has_failed or is_stopped or not self._can_save:
            return
        scope, calls, fed, batches = self._at_update
        lead = None
        if fed is not None:
            lead = Iterator(self._passes, fed[0], None, dataclasses.replace(fed[1], batches=batches))
        elif scope:
            scope, calls = (*scope[:-1], (scope[-1][0], scope[-1][1] + 1)), 0
        self._save("exit", self._place(scope, calls, lead), 0, waits=True)
