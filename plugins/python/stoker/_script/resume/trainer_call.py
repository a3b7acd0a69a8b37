"""A framework's loop tells Stoker where it can be saved, so no points are looked for in it."""

import abc
import collections.abc
import dataclasses
from typing import Any

import torch

from stoker import _torch_private
from stoker._errors import BadInput
from stoker._process import process
from stoker._script.resume import generators
from stoker._script.resume.passes import Iterator
from stoker._script.resume.session import Driver, Place, current
from stoker._state import encoding, shards

_LONGEST_TEXT = 1000


def _flattened(key: str, value: Any) -> collections.abc.Iterator[tuple[str, Any]]:
    if isinstance(value, collections.abc.Mapping):
        for name, each in value.items():
            yield from _flattened(f"{key}.{name}", each)
    elif type(value) in (bool, int, float) and abs(value) < 2**63:
        yield key, value
    elif value is not None:
        yield key, str(value)[:_LONGEST_TEXT]


class TrainerCall(Driver, abc.ABC):
    """This is one call of a Trainer's `fit` or `train`. After a restart, the calls before the
    checkpoint's are made again in full, since the code that follows them needs their results."""

    def __init__(self, has_own_checkpoint: bool, reads_ahead: bool) -> None:
        self._session = session = current()
        self._outer = session.driver, session.passes.reads_ahead, session.is_repeating
        self._outer_step = process.script.status.step
        # A callback may train another model. That is part of one step of the outer call.
        self._is_nested = isinstance(session.driver, TrainerCall)
        session.trainer_calls += not self._is_nested
        is_stored = (
            "trainer" in session.stored
            and session.stored["trainer_calls"] == session.trainer_calls
            and not self._is_nested
        )
        # This is what `state` had returned, if the checkpoint was taken in this call.
        self.stored: dict[str, Any] | None = session.stored["trainer"] if is_stored else None
        self.has_begun = False
        self._names: list[str] = []
        self._updates = session.updates
        session.driver, session.passes.reads_ahead = self, reads_ahead
        session.is_repeating = self._is_nested or not session.is_restored
        self._is_saved = is_stored or (session.is_owner and not session.is_repeating)
        if has_own_checkpoint and not is_stored:
            self._give_up("the script gives it a checkpoint of its own")
        elif obstacle := self.obstacle():
            self._give_up(obstacle)

    def close(self) -> None:
        session = self._session
        session.driver, session.passes.reads_ahead, session.is_repeating = self._outer
        if self._is_nested:
            process.script.status.step = self._outer_step
            process.script.steps.follow_next_optimizer()
        else:
            session.is_repeating &= not session.is_restored
            session.set_can_save(False)
            session.registered.remove(self._names)

    @abc.abstractmethod
    def obstacle(self) -> str:
        """Returns why this call can't be resumed exactly, or "" if it can."""

    @abc.abstractmethod
    def state(self) -> dict[str, Any]:
        """Returns all state but that of the model, the optimizers and the generators."""

    @abc.abstractmethod
    def load(self, stored: dict[str, Any]) -> None: ...

    def begin(self, things: dict[str, Any], loader: Any) -> None:
        """Call this before the first batch is used. `things` are as for stoker.register_state, and
        `loader` is None if the batches don't come straight from one loader."""
        session, self.has_begun = self._session, True
        if not self._is_saved:
            return
        if getattr(type(loader), "__iter__", None) is not torch.utils.data.DataLoader.__iter__:
            self._give_up("its batches don't come from a single, ordinary DataLoader")
        elif obstacle := self._register(things):
            self._give_up(obstacle)
        process.script.steps.follow_next_optimizer()
        session.is_repeating = False
        if self.stored is not None and not any(each["leads"] for each in session.stored["loaders"]):
            session.restore(None)

    def _register(self, things: dict[str, Any]) -> str:
        """Tries a save, which runs the user's hooks. Returns why it can't be made, or else ""."""
        inner = (getattr(each, "optimizer", each) for each in things.values())
        if any(hasattr(each, "consolidate_state_dict") for each in inner):
            return "its optimizer is sharded"
        collectives = _torch_private.collectives_in_all_groups()
        try:
            with generators.preserved():
                encoding.check(self.state(), "its state")
            for name, thing in things.items():
                self._session.registered.add(name, thing)
                self._names.append(name)
        except Exception as error:
            return f"saving it fails with {type(error).__name__}: {error}"
        # Now and then, ranks begin to save at different steps.
        is_collective = _torch_private.collectives_in_all_groups() != collectives
        return "saving it needs a collective" if is_collective else ""

    def log_hyperparameters(self, values: dict[str, Any]) -> None:
        if values and not self._session.stored and process.rank == 0:
            process.script.send("hyperparameters", dict(_flattened("hparams", values)))

    def go_to(self, place: Place, lead: Iterator | None) -> None:
        self.load(shards.resolved(place["trainer"]))

    def iterator_of(self, loader: Any) -> Iterator | None:
        return self._session.passes.iterator_of(loader)

    def offer(self, lead: Iterator | None, is_ahead: bool) -> None:
        """`is_ahead` says that the framework has taken a batch from `lead` that it has not used."""

        def describe() -> Place:
            held = []
            if lead is not None:
                kept = dataclasses.replace(lead.current, batches=lead.current.batches - is_ahead)
                kept.before_next = kept.before_latest if is_ahead else None
                held = [(lead.loader, kept)]
            return {"trainer": self.state(), "loaders": self._session.passes.state(held, None)}

        # Without an update since the last batch, gradients are being accumulated.
        if self._is_saved and self._updates != self._session.updates:
            self._updates = self._session.updates
            self._session.offer("batch", describe)

    def _give_up(self, reason: str) -> None:
        if self.stored is not None:
            raise BadInput(
                f"the Trainer can't continue from its checkpoint, since {reason}; undo what has "
                "changed, or start a new run in another folder"
            )
        if self._is_saved:
            process.warn_once_on_rank_0(f"Stoker doesn't save or resume this Trainer: {reason}")
        self._is_saved = False
