"""This keeps the place of each DataLoader, and takes a resumed one back there.

A pass is one iteration over a loader. It is resumed by running its sampler again from the same
random state, and dropping the indices that were used. So no sample is read twice, except from an
IterableDataset, which has no indices. That is read again from its start, or from a bookmark."""

import dataclasses
import functools
import inspect
import itertools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from torch.utils.data import IterableDataset

from stoker import _torch_private
from stoker._process import process
from stoker._script.resume import generators
from stoker._state.encoding import is_same

# This says which call of stoker.epochs is at which epoch, from the outermost to the innermost.
Scope = tuple[tuple[int, int], ...]


@dataclasses.dataclass
class Pass:
    kind: str  # It tells this loader from others, in any attempt.
    scope: Scope
    is_lazy: bool  # A generator has begun it, so a resumed script may begin it at any time.
    at_start: generators.States
    at_first_draw: generators.States | None = None
    batches: int = 0
    outlives_scope: bool = False
    is_left_over: bool = False  # An earlier epoch has begun it, and no later one has used it.
    is_replaced_early: bool = False  # Its line of code has replaced an unfinished pass before.
    # A batch that was read ahead is read again after a resume, and must get the same draws.
    before_latest: generators.States | None = None
    before_next: generators.States | None = None
    # Stoker's loaders give these for a stream. They are from before the latest batch.
    bookmarks: list[bytes | None] = dataclasses.field(default_factory=list)
    # Each `enumerate` around it gives this to the next batch. None stands for one that has ended.
    indices: list[int | None] = dataclasses.field(default_factory=list)

    def goes_on_in(self, scope: Scope) -> bool:
        """An iterator of an earlier epoch may only be waiting to be replaced."""
        return self.is_lazy or self.outlives_scope or scope[: len(self.scope)] == self.scope


class Iterator:
    """This stands in for a loader's iterator. Unlike a persistent one, it ends with its pass."""

    current: Pass

    def __init__(self, passes: "Passes", loader: Any, begin: Callable[[], Any], origin: object):
        """`origin` is the place in the code that has made it."""
        self._passes, self.loader, self._begin, self.origin = passes, loader, begin, origin
        self.plain: Any = None
        self.is_resumed = False
        # Lightning reads ahead from a loader without a length.
        self._may_be_ahead = passes.reads_ahead or _length_of(loader) is None

    def start(self, current: Pass, is_resumed: bool) -> None:
        # The workers of an earlier pass should end first.
        self.plain, self.current, self.is_resumed = None, current, is_resumed
        self.plain = self._begin()

    def __iter__(self) -> "Iterator":
        return self

    def __len__(self) -> int:
        return len(self.plain)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)

    def __next__(self) -> Any:
        passes = self._passes
        if not passes.is_in_loop():
            return next(self.plain)
        if self.is_resumed:
            passes.set_aside_if_early(self)
        passes.session.before_batch(self)
        current = self.current
        if current.at_first_draw is None:
            passes.expect_first_draw(self.loader, current)
        bookmarks = list(getattr(self.plain, "bookmarks", ()))
        try:
            batch = self._fetch()
        except StopIteration:
            passes.end(self)
            raise
        current.batches, current.bookmarks = current.batches + 1, bookmarks
        current.outlives_scope |= passes.scope[: len(current.scope)] != current.scope
        passes.session.driver.after_batch(self)
        return batch

    def _fetch(self) -> Any:
        current = self.current
        if current.before_next is not None:
            with generators.preserved():
                generators.restore(current.before_next, self.loader)
                current.before_latest, current.before_next = current.before_next, None
                return next(self.plain)
        if self._may_be_ahead:
            current.before_latest = generators.states(self.loader)
        return next(self.plain)

    def is_at_end(self) -> bool:
        is_counted = not isinstance(self.loader.dataset, IterableDataset)
        return is_counted and self.current.batches == _length_of(self.loader)


def _length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


def _kind_of(loader: Any) -> str:
    dataset = loader.dataset
    return (
        f"{type(dataset).__name__} with {_length_of(dataset)} samples, "
        f"{type(loader.sampler).__name__} and batches of {loader.batch_size}"
    )


class Passes:
    def __init__(self, session: Any, stored: list[dict[str, Any]]) -> None:
        """`stored` is what `state` has returned."""
        self.session = session
        self.scope: Scope = ()
        # The loop takes each batch from its DataLoader before it uses the previous one.
        self.reads_ahead = False
        self._is_catching_up = bool(stored)
        self._unclaimed = list(stored)
        self._claimed: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._iterators: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._set_aside: weakref.WeakSet[Iterator] = weakref.WeakSet()
        self._restored: dict[int, object] = {}
        self._on_first_draw: Callable[[Any], None] | None = None
        self._checks_draws = False
        _torch_private.wrap_data_loading(
            begin=self._tracked, draw=self._hooked, fetch=self._checked
        )

    def iterator_of(self, loader: Any) -> Iterator | None:
        reference = self._iterators.get(loader) if loader is not None else None
        return reference() if reference else None

    def unfinished(self) -> list[Iterator]:
        return [each for each in map(self.iterator_of, self._iterators) if each is not None]

    def state(self, held: list[tuple[Any, Pass]], scope: Scope | None) -> list[dict[str, Any]]:
        """The loop's next batch comes from the first of the passes in `held`. With a scope, the
        other unfinished passes are kept too."""
        entries = []
        for loader in self._iterators:
            current = next((each for owner, each in held if owner is loader), None)
            iterator, is_left_over = self.iterator_of(loader), False
            if current is None and iterator is not None and scope is not None:
                current, is_left_over = iterator.current, not iterator.current.goes_on_in(scope)
            entries.append(
                {
                    "kind": _kind_of(loader),
                    "generators": generators.own_states(generators.held_by(loader)),
                    "pass": vars(current) | {"is_left_over": is_left_over} if current else None,
                    "leads": bool(held) and held[0][0] is loader,
                }
            )
        waiting = [each | {"leads": False} for each in self._unclaimed]
        return sorted(entries + waiting, key=lambda x: not x["pass"] or x["pass"]["is_left_over"])

    def is_in_loop(self) -> bool:
        """Forked children and other threads use loaders too."""
        script = process.script
        is_own = script.session is self.session and threading.get_ident() == script.main_thread
        return is_own and not self.session.is_repeating

    def is_at_checkpoint(self, iterator: Iterator) -> bool:
        """Returns whether the checkpoint was taken just before this iterator's next batch."""
        if not iterator.is_resumed:
            return False
        entry = self._claimed[iterator.loader]
        return bool(
            entry["leads"]
            and entry["pass"]
            and entry["pass"]["batches"] == iterator.current.batches
        )

    def restore_generators(self) -> None:
        for loader, entry in self._claimed.items():
            generators.restore_own(generators.held_by(loader), entry["generators"])

    def finish_catching_up(self) -> None:
        self._is_catching_up = False
        for loader, entry in self._claimed.items():
            iterator = self._iterators[loader]()
            if iterator is not None and iterator.is_resumed:
                entry["pass"] = None

    def end(self, iterator: Iterator) -> None:
        if self._iterators[iterator.loader]() is iterator:
            self._iterators[iterator.loader] = lambda: None
        if iterator.is_resumed:
            self._claimed[iterator.loader]["pass"] = None

    def expect_first_draw(self, loader: Any, current: Pass) -> None:
        def note(_: Any) -> None:
            current.at_first_draw = generators.states(loader)

        self._on_first_draw = note

    def _tracked(self, plain: Callable[[Any], Any]) -> Any:
        @functools.wraps(plain)
        def begin(loader: Any) -> Any:
            if not self.is_in_loop():
                return plain(loader)
            code, offset = sys._getframe(1).f_code, sys._getframe(1).f_lasti
            iterator = Iterator(self, loader, functools.partial(plain, loader), (code, offset))
            try:
                self._begin(iterator, bool(code.co_flags & inspect.CO_GENERATOR))
            finally:
                self._on_first_draw, self._checks_draws = None, False
            self._iterators[loader] = weakref.ref(iterator)
            return iterator

        return begin

    def _begin(self, iterator: Iterator, is_lazy: bool) -> None:
        loader, previous = iterator.loader, self.iterator_of(iterator.loader)
        is_first = loader not in self._iterators
        entry = self._claim(loader) if is_first else self._claimed.get(loader)
        stored = Pass(**entry["pass"]) if entry and entry["pass"] else None
        is_in_time = self._is_catching_up or (stored and stored.is_lazy and is_lazy and is_first)
        if stored and is_in_time and self._is_continued(loader, stored):
            self._resume(iterator, stored)
            is_on_demand = self.session.is_restored and self._is_follower(loader) and not is_lazy
            if not (is_on_demand and iterator.is_at_end()):
                return
            # The original run found that pass exhausted, and began a new one here.
            next(iterator.plain, None)
            self._claimed[loader]["pass"], is_first = None, False
        # Persistent workers draw their seed only in the first pass, which lies before the resume.
        self._start(iterator, is_lazy, bool(entry and is_first and loader.persistent_workers))
        iterator.current.is_replaced_early = bool(
            (previous is not None and previous.origin == iterator.origin)
            or (stored and stored.is_replaced_early)
        )

    def _is_follower(self, loader: Any) -> bool:
        """Returns whether the checkpoint is a loop's, and knows the loader but isn't led by it."""
        entry = self._claimed.get(loader)
        return bool(entry and not entry["leads"] and "trainer" not in self.session.stored)

    def _is_continued(self, loader: Any, stored: Pass) -> bool:
        """Returns whether a new iterator takes up the stored pass."""
        if self._is_follower(loader):
            if not self.session.is_restored:
                return True
            # An iterator that is made in an `except` block stands in for one that was missing.
            if (stored.is_left_over or stored.is_replaced_early) and not sys.exc_info()[0]:
                return False
        # A script may look at a first batch before it enters its loop.
        return stored.scope != self.session.stored.get("scope") or stored.scope == self.scope

    def _start(self, iterator: Iterator, is_lazy: bool, undoes_seed: bool = False) -> None:
        loader = iterator.loader
        current = Pass(_kind_of(loader), self.scope, is_lazy, generators.states(loader))
        self.expect_first_draw(loader, current)
        if undoes_seed:
            current.at_first_draw, self._checks_draws = current.at_start, True
            self._on_first_draw = lambda _: generators.restore(current.at_start, loader)
        iterator.start(current, is_resumed=False)

    def set_aside_if_early(self, iterator: Iterator) -> None:
        """The code before the checkpoint gets its batches from a new pass, as it did at first."""
        if not self.session.is_restored and self._is_follower(iterator.loader):
            self._start(iterator, iterator.current.is_lazy)
            self._set_aside.add(iterator)

    def take_up_passes(self) -> None:
        """Gives each iterator that was asked too early its stored pass back."""
        for iterator in list(self._set_aside):
            if self.iterator_of(iterator.loader) is iterator:
                self._resume(iterator, Pass(**self._claimed[iterator.loader]["pass"]))
        self._set_aside.clear()

    def _claim(self, loader: Any) -> dict[str, Any] | None:
        kind = _kind_of(loader)
        at = next((at for at, each in enumerate(self._unclaimed) if each["kind"] == kind), None)
        if at is None:
            return None
        entry = self._claimed[loader] = self._unclaimed.pop(at)
        # Another loader, or the script itself, may have drawn from a shared one since the resume.
        held = {
            name: each
            for name, each in generators.held_by(loader).items()
            if id(each) not in self._restored and not self.session.registered.has(each)
        }
        generators.restore_own(held, entry["generators"])
        self._restored |= {id(each): each for each in held.values()}
        return entry

    def _resume(self, iterator: Iterator, stored: Pass) -> None:
        loader = iterator.loader
        is_stream = isinstance(loader.dataset, IterableDataset)

        def skip(plain: Any) -> None:
            if stored.at_first_draw is not None:
                generators.restore(stored.at_first_draw, loader)
            plain.bookmarks = stored.bookmarks
            for _ in range(0 if is_stream else stored.batches):
                _torch_private.draw_indices(plain)

        if is_stream and stored.batches and not any(stored.bookmarks):
            process.info(f"reading {stored.batches} batches of {stored.kind} again, to pass them")
        with generators.preserved(loader):
            generators.restore(stored.at_start, loader)
            self._on_first_draw = skip
            self._checks_draws = not is_stream and (stored.batches > 0 or loader.persistent_workers)
            iterator.start(stored, is_resumed=True)
            # Only a loader with workers draws indices before the first batch is asked for.
            if self._on_first_draw is not None:
                self._on_first_draw = None
                skip(iterator.plain)
            for _ in itertools.islice(iterator.plain, stored.batches if is_stream else 0):
                pass
        self._checks_draws = False

    def _hooked(self, plain: Callable[[Any], Any]) -> Any:
        @functools.wraps(plain)
        def draw(iterator: Any) -> Any:
            action = self._on_first_draw
            if action is not None and self.is_in_loop():
                self._on_first_draw = None
                action(iterator)
            return plain(iterator)

        return draw

    def _checked(self, plain: Callable[..., Any]) -> Any:
        """Only a worker that is forked for a resumed pass inherits `_checks_draws`."""

        @functools.wraps(plain)
        def fetch(*arguments: Any) -> Any:
            if not self._checks_draws:
                return plain(*arguments)
            self._checks_draws, before = False, generators.states()
            batch = plain(*arguments)
            if not is_same(before, generators.states()):
                process.script.send("notice", "draws", 0, "")
            return batch

        return fetch
