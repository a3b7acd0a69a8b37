"""This reads an iterable dataset, from wherever an order begins.

One object serves pass after pass, as in a plain loop. Each batch carries a bookmark, from which
another process gets to the same place. The bookmark offers two short cuts: the dataset's own
state_dict from a few items earlier, and its attributes at the start of the pass. A short cut counts
only if the latest items come again, so a short cut that loses something is not taken."""

import contextlib
import copy
import ctypes
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _abi
from stoker._batches.views import shares
from stoker._data.digest import digest_of
from stoker._data.generators import Generators
from stoker._data.indexed import SURVEYED
from stoker._data.shards import Shards
from stoker._data.wrappers import set_epoch
from stoker._errors import BadInput
from stoker._host import Host
from stoker._process import process
from stoker._runtime import randomness
from stoker._state import encoding, graph
from stoker._state.changes import Baseline

_END = object()
_STATE = "the dataset's state"
# At least this many items are read again to try a short cut.
_REREAD = 64
# Larger changes are a cache as a rule, and every batch would have to carry them.
_MOST_CHANGED_BYTES = 1 << 18
_LONG_REPLAY = 10_000


def _load(dataset: Any, state: Any) -> list[tuple[Any, str, Any, Any]]:
    """Returns the holder, name, old and new value of each attribute that load_state_dict sets."""
    before = list(graph.walk({"dataset": dataset}))
    dataset.load_state_dict(state)
    return [
        (node.thing, name, old, new)
        for node in before
        for name, new in (graph.dict_of(node.thing) if node.attributes else {}).items()
        if (old := node.attributes.get(name)) is not new
        and not (graph.is_plain(old) and graph.is_plain(new) and old == new)
    ]


class Stream:
    samples = _abi.UNKNOWN_COUNT

    def __init__(
        self, dataset: Any, build: Callable[[], Any], generators: Generators, host: Host
    ) -> None:
        self._dataset, self._build, self._generators = dataset, build, generators
        self.shards = Shards(build, generators, host)
        self._shards_itself = host.options["shards"] != "stoker"
        self._trains = host.raw.table == b"data.train"
        self._has_state = hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")
        if self._has_state:
            encoding.check(dataset.state_dict(), _STATE)
        self._iterator: Iterator[Any] | None = None
        self._pass = -1
        self._place = 0
        # A shuffling buffer's draws belong to no one sample, so generators run on through a pass.
        self._random = generators.own_states()
        self.digests = dict(enumerate(self.shards.check(process.role == "probe")))

    def survey(self) -> Iterator[Any]:
        with contextlib.suppress(Exception):  # A failure is reported when its turn comes.
            yield from list(self.shards.first_items(SURVEYED))

    def _reset(self) -> None:
        """Makes the dataset as it was built."""
        self._iterator = None
        if self._pass >= 0:
            self._dataset = self._build()
            self._generators.follow(self._dataset)
        else:
            self._generators.restore(self._random)
        self._pass = 0
        self._baseline = Baseline({"dataset": self._dataset} if self._trains else {})

    def _changes(self) -> encoding.Packed:
        changes = encoding.pack(self._baseline.changes(), _STATE)
        is_small = len(encoding.to_bytes(changes, _STATE)) <= _MOST_CHANGED_BYTES
        return changes if is_small else encoding.pack({}, _STATE)

    def _begin(self, number: int, anchor: dict[str, Any] | None = None) -> None:
        """Begins a pass, or continues it from an anchor with the dataset's state_dict."""
        self._start = self._changes(), encoding.to_bytes(self._generators.own_states(), _STATE)
        self._pass, self._place = number, anchor["place"] if anchor else 0
        self._anchor: dict[str, Any] = {"place": 0}
        self._next_anchor = self._anchor
        self._checks: dict[int, str] = {}
        randomness.seed_all(self.shards.key(self._order, number))
        with self._as_worker():
            self._loaded = _load(self._dataset, copy.deepcopy(anchor["state"])) if anchor else []
            set_epoch(self._dataset, number)
            self._unread = self._changes() if self._shards_itself else None
            self._iterator = iter(self._dataset)
        if anchor:
            self._generators.restore(anchor["random"])

    def _begin_from(self, number: int, start: Any, anchor: dict[str, Any] | None = None) -> None:
        self._reset()
        if start:
            changes, generators = start
            self._baseline.restore(encoding.unpack(changes))
            self._generators.restore(encoding.from_bytes(generators))
        self._begin(number, anchor)

    def _as_worker(self) -> contextlib.AbstractContextManager[None]:
        seed = self.shards.key(self._order, self._pass) >> 32
        return self.shards.as_worker(self._dataset, self.shards.worker(self._order), seed)

    def _items(self, end: int | None) -> Iterator[Any]:
        """Reads up to a place, or to the end of the pass."""
        assert self._iterator is not None
        begin, address = self._order.begin_sample, ctypes.addressof(self._order)
        is_ordered = self._pass == self._order.pass_
        with self._as_worker():
            while end is None or self._place < end:
                if not begin(address, self._place if is_ordered else _abi.NO_SAMPLE):
                    raise BadInput(
                        "it crashes or hangs there, and a stream's samples can't be skipped"
                    )
                if (item := next(self._iterator, _END)) is _END:
                    # An iterator that rewinds itself would otherwise start again.
                    self._iterator = itertools.chain()
                    return
                self._place += 1
                yield item

    def _skip_to(self, end: int | None) -> None:
        long = _LONG_REPLAY + self._order.rows * process.ranks
        for count, _ in enumerate(self._items(end)):
            if count == long and self._trains:
                process.info(
                    f"pass {self._pass + 1} is read again to find the place; a state_dict that "
                    "holds any buffer too would save that time"
                )

    def _next_pass(self) -> None:
        self._skip_to(None)
        # What load_state_dict has left behind could make every later pass begin at that place.
        left = [each for each in self._loaded if vars(each[0]).get(each[1]) is each[3]]
        if any(old is not None for _, _, old, _ in left):
            self._begin_from(self._pass, self._start)
            self._skip_to(None)
        else:
            for holder, name, _, _ in left:
                vars(holder)[name] = None
        self._begin(self._pass + 1)
        first = list(self._items(1))
        # A shard may be empty in one pass only, but then the dataset has moved on.
        if not first and (not self._shards_itself or self._changes() == self._unread):
            # A pass uses this dataset up, as it does a generator.
            number, generators = self._pass, self._generators.own_states()
            self._reset()
            self._generators.restore(generators)
            self._begin(number)
        else:
            self._iterator, self._place = itertools.chain(first, self._iterator or ()), 0

    def _advance_to_pass(self, number: int) -> None:
        while self._pass < number:
            self._next_pass()

    def _repeats(self, checks: dict[int, str]) -> bool:
        for place, digest in checks.items():
            self._skip_to(place)
            if list(map(digest_of, self._items(place + 1))) != [digest]:
                return False
        return True

    def _recover(self) -> None:
        """Goes to the order's bookmark, whatever this process has read before."""
        order, saved = self._order, None
        if order.state_bytes:
            saved = encoding.from_bytes(ctypes.string_at(order.state, order.state_bytes))
        checks = saved.pop("checks", {}) if saved else {}
        # An evaluation's bookmark may be from the end of the evaluation before.
        if not saved or (saved["pass"], max(checks, default=0)) > (order.pass_, order.indices[0]):
            self._begin_from(0, None)
            return
        number, start = saved.pop("pass"), saved.pop("start", None)
        if number == order.pass_ and saved["place"] > order.indices[0]:
            saved = {"place": 0}
        ways = [(number, start, saved)] if "state" in saved and self._has_state else []
        ways += [(number, start, None)] if number > 0 and start else []
        for way in [*ways, (0, None, None)]:
            self._begin_from(*way)
            self._advance_to_pass(number)
            if not self.shards.is_repeatable or self._repeats(checks):
                self._anchor = self._next_anchor = saved
                self._checks = checks
                return
        process.warn(
            f"pass {number + 1} gives other items than it did before, so some samples may be lost "
            "or repeated in it, unless only the code that decodes them has changed"
        )

    def _seek(self) -> None:
        first: int = self._order.indices[0]
        if self._iterator is not None and (self._pass, self._place) <= (self._order.pass_, first):
            self._generators.restore(self._random)
        else:
            self._recover()
        self._advance_to_pass(self._order.pass_)
        self._skip_to(first)

    def _bookmark(self, items: list[Any]) -> bytes:
        self._checks[self._place - 1] = digest_of(items[-1])
        # After a short batch, the dataset may have rewound itself.
        if len(items) == self._order.rows and self._place >= self._next_anchor["place"] + _REREAD:
            self._anchor, self._next_anchor = self._next_anchor, {"place": self._place}
            place = self._anchor["place"]
            self._checks = {at: each for at, each in self._checks.items() if at >= place}
            if self._has_state:
                with self._as_worker():
                    # It is copied, since it may refer to what the dataset goes on changing.
                    state = encoding.copy_of(self._dataset.state_dict(), _STATE)
                self._next_anchor = {"place": self._place, "state": state, "random": self._random}
        saved = {"pass": self._pass, "start": self._start, "checks": self._checks}
        return encoding.to_bytes(saved | self._anchor, _STATE)

    def read(self, order: _abi.Order, _must_be_listed: bool) -> list[tuple[int, Any]]:
        """Returns each micro-batch's number of rows, and its items."""
        self._order, items = order, []
        try:
            if not self.shards.is_duplicate(order):
                self._seek()
                items = list(self._items(order.indices[0] + order.rows))
                self._random = self._generators.states()
            if items:
                bookmark = self._bookmark(items)
                order.keep_state(ctypes.addressof(order), bookmark, len(bookmark))
        except BaseException:
            self._iterator = None  # A failure loses the place.
            raise
        order.rows = len(items)
        return [
            (run.stop - run.start, items[run]) for run in shares(len(items), order.micro_batches)
        ]


def is_stream(dataset: Any) -> bool:
    data = sys.modules.get("torch.utils.data")
    if data and isinstance(dataset, data.DataLoader):
        raise BadInput("it gives a DataLoader; name its dataset, which Stoker batches", "target")
    if data and isinstance(dataset, data.IterableDataset):
        return True
    is_indexed = hasattr(dataset, "__getitem__") or hasattr(dataset, "__getitems__")
    if is_indexed and hasattr(dataset, "__len__"):
        return False
    if hasattr(dataset, "__iter__"):
        return True
    raise BadInput(
        f"it gives a {type(dataset).__name__}, but a dataset needs __len__ and __getitem__, "
        "or __iter__",
        "target",
    )
