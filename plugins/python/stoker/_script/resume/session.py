"""This takes a script's checkpoints at the points that its loop offers, and restores the newest.

Such a point comes after an update, just before the next batch or the next epoch. A restarted script
runs from its top, and what it does on the way to that point may change its state. So the state is
restored twice: when it is registered, and again at the point."""

import time
from collections.abc import Callable
from typing import Any

import torch

from stoker._errors import BadInput, HostError
from stoker._process import process
from stoker._script.resume import forgotten, generators
from stoker._script.resume.losses import LossWindow
from stoker._script.resume.passes import Iterator, Passes
from stoker._script.resume.registered import Registered
from stoker._script.resume.store import Part, Store
from stoker._state.groups import Writer

# A place says where a loop is. docs/formats.md lists its keys.
Place = dict[str, Any]
_SIGNAL_SECONDS = 5
_STEPS_AFTER_SNAPSHOT = 2


class Driver:
    """A driver follows a loop, and offers the session its points."""

    def before_batch(self, iterator: Iterator) -> None:
        pass

    def after_batch(self, iterator: Iterator) -> None:
        pass

    def after_update(self) -> None:
        pass

    def go_to(self, place: Place, lead: Iterator | None) -> None:
        """Restores what only the driver knows."""

    def needed_steps(self) -> list[int]:
        """Returns the steps of the older checkpoints that a resume from here reads too."""
        return []

    def at_exit(self) -> None:
        pass


def current() -> "Session":
    session: Session = process.script.session or Session()
    return session


class Session:
    def __init__(self) -> None:
        self._connection = connection = process.script
        connection.become_rank()
        self._store = Store(connection)
        self.is_owner = self._claim()
        reader = self._store.open_newest() if self.is_owner else None
        # This is the checkpoint's place, until the script has made an update from there.
        self.stored: Place = reader.state("loop") if reader else {}
        self.is_restored = not self.stored
        self.registered = Registered(reader)
        self.passes = Passes(self, self.stored.get("loaders", []))
        self.own_loop = self.driver = Driver()
        self.trainer_calls = 0
        # The script makes updates that lie before the checkpoint, and can't be left out.
        self.is_repeating = "trainer" in self.stored
        self.step = self.stored.get("step", 0)
        self.updates = 0

        self._losses = LossWindow(connection)
        self._watcher = None if self.stored else forgotten.Watcher(self.registered)
        self._ranks = self._request = self._snapshot = 0
        self._saved = self.step, ""
        # As in ipc/recovery.hpp, a run that is killed again and again must still get somewhere.
        lost = connection.settings["lost_step"]
        self._recovery_steps = (self.step + lost) // 2, lost
        self._can_save = self._is_revisiting = False
        connection.session = self
        if not self.is_owner:
            return
        if self.stored or not connection.status.timed_steps:
            connection.status.step = 0 if self.is_repeating else self.step
        if self.stored:
            process.info(f"resuming from step {self.step}")
        else:
            self._losses.open()
        if connection.settings["attempt"] > 1 and self._store.rank == 0:
            is_deterministic = torch.are_deterministic_algorithms_enabled()
            connection.send("restored", self.step, torch.cuda.is_initialized() > is_deterministic)

    def _claim(self) -> bool:
        """A script that can't be saved must still run, unless it would start over."""
        reason = "the command trains in several processes; give each its own run"
        try:
            if self._store.claim():
                return True
        except OSError as error:
            if self._store.has_any():
                raise
            reason = str(error)
        process.warn_once_on_rank_0(f"this process is not saved or resumed: {reason}")
        return False

    def before_batch(self, iterator: Iterator) -> None:
        if self.stored and self.passes.is_at_checkpoint(iterator):
            self.restore(iterator)
        else:
            self.driver.before_batch(iterator)

    def revisit(self, step: int | None) -> None:
        """Restores the state at the end of a call of stoker.epochs that is being skipped."""
        try:
            reader = None if step is None else self._store.open_step(step)
        except HostError:
            reader = None
        if reader is None:
            self.end_revisit()
            process.warn_once_on_rank_0(
                "a finished call of stoker.epochs has no checkpoint of its end, so the code after "
                "it sees a later state than it did; don't rely on what that code computes again"
            )
            return
        self._is_revisiting = True
        self.registered.switch_to(reader)
        generators.restore(reader.state("loop")["generators"])

    def end_revisit(self) -> None:
        if self._is_revisiting:
            self._is_revisiting = False
            self.registered.switch_to(self._store.open_newest())

    def restore(self, lead: Iterator | None) -> None:
        self.end_revisit()
        self.passes.take_up_passes()
        self.registered.restore()
        self.driver.go_to(self.stored, lead)
        self.passes.restore_generators()
        generators.restore(self.stored["generators"])
        self._connection.status.step = self.step
        self.trainer_calls = self.stored["trainer_calls"]
        self._losses.open()
        self.is_restored = True

    def after_update(self, optimizer: torch.optim.Optimizer) -> None:
        if self.is_repeating or not self.is_owner:
            return
        if self._watcher is not None and self.driver is self.own_loop:
            self._watcher.after_update(optimizer)
        if not self.updates:
            self._at_first_update()
        self.updates += 1
        self.driver.after_update()
        if (step := self._connection.status.step) != self.step:
            self.step = step
            self._store.after_step(self._losses.after_step(step))

    def _at_first_update(self) -> None:
        self._ranks, rank = self._connection.ranks, self._connection.rank
        if rank != self._store.rank:
            raise BadInput(
                f"rank {rank} has registered its state before it knew its rank; call "
                "stoker.register_state after init_process_group"
            )
        if self.stored.get("ranks", self._ranks) != self._ranks:
            raise BadInput(
                f"the checkpoint is from {self.stored['ranks']} ranks, and each has its own place "
                f"in the data; resume on as many, and not on {self._ranks}"
            )
        if not self.is_restored:
            loaders = [each["kind"] for each in self.stored["loaders"] if each["leads"]]
            place = f"a loader of {loaders[0]}" if loaders else "a call of stoker.epochs"
            raise BadInput(
                f"the checkpoint was taken in {place}, but the script trains without having come "
                "to it; undo what has changed, or start a new run in another folder"
            )
        self.stored = {}
        self.passes.finish_catching_up()
        self.registered.forget_checkpoint()
        self._store.close_reader()

    def offer(self, point: str, describe: Callable[[], Place]) -> None:
        """Saves if that is due, and always at the points "end" and "exit"."""
        status = self._connection.status
        if not self.updates or status.stop_signal or self.registered.is_empty:
            return
        self.registered.reshard()
        if self._watcher is not None:
            self._watcher.points += 1
        while status.is_held:
            time.sleep(0.0001)
        is_final = point in ("end", "exit")
        latest = status.save_request
        request = latest if latest != self._request and self.step >= status.save_step else 0
        every, saved = self._connection.settings["save_every_steps"], self._saved[0]
        is_due = (every and self.step // every > saved // every) or any(
            saved < each <= self.step for each in (*self._recovery_steps, status.previous_save_step)
        )
        self.set_can_save(True)
        # The checkpoint of a call's end must not be replaced.
        is_new = self._saved not in ((self.step, point), (self.step, "end"))
        if (is_final or request or is_due) and is_new:
            if self._store.is_contested():
                self.is_owner, self.updates = False, 0
                self.set_can_save(False)
                return
            self._request = request or self._request
            stops = bool(request and status.stops_after_save)
            self._save(point, describe, request, waits=stops or is_final)
            if stops:
                self._wait_for_signal(request)
        elif status.snapshot_request != self._snapshot and self.step >= status.snapshot_step:
            self._snapshot = status.snapshot_request
            with generators.preserved():
                self._store.take_snapshot(self._snapshot, *self._part(point, describe, 0))
            self._losses.open(_STEPS_AFTER_SNAPSHOT)
        if is_final:
            self.set_can_save(False)

    def copy_end(self, describe: Callable[[], Place]) -> Callable[[], None] | None:
        """Copies the state at the end of a call of stoker.epochs. Returns a function that saves it,
        which must be called before any other point is offered, if at all."""
        if not self.updates or self.registered.is_empty or self._saved == (self.step, "end"):
            return None
        step = self.step
        with generators.preserved():
            write = self._store.copy(*self._part("end", describe, 0))

        def save() -> None:
            self._saved = step, "end"
            write(True)

        return save

    def set_can_save(self, can_save: bool) -> None:
        if can_save != self._can_save:
            self._can_save = can_save
            self._connection.send("can_save", can_save)

    def _part(
        self, point: str, describe: Callable[[], Place], request: int
    ) -> tuple[Part, Callable[[Writer], None]]:
        def fill(writer: Writer) -> None:
            place = {
                "step": self.step,
                "ranks": self._ranks,
                "trainer_calls": self.trainer_calls,
                "generators": generators.states(),
            }
            writer.set_per_rank("loop")
            writer.put_state("loop", place | describe())
            self.registered.save(writer)

        part = {
            "step": self.step,
            "transaction": f"-{self._connection.settings['attempt']}-{point}",
            "request": request,
            "ranks": self._ranks,
            "is_last": point == "exit",
            "needs": self.own_loop.needed_steps(),
        }
        return part, fill

    def _save(self, point: str, describe: Callable[[], Place], request: int, waits: bool) -> None:
        self._saved = self.step, point
        with generators.preserved():
            self._store.copy(*self._part(point, describe, request))(waits)
        self._losses.open()

    def _wait_for_signal(self, request: int) -> None:
        """The ranks go on if one of them has missed this step, and then a new request comes."""
        status = self._connection.status
        deadline, is_signalled = time.monotonic() + _SIGNAL_SECONDS, False
        while not is_signalled and status.save_request == request and time.monotonic() < deadline:
            is_signalled = status.has_got_stop
            time.sleep(0.01)

    def at_exit(self, has_failed: bool) -> None:
        self._store.wait()
        if self._can_save and self.step > self._saved[0] and not has_failed:
            self.driver.at_exit()
