"""Reads an iterable dataset, from wherever an order begins."""

import contextlib
import ctypes
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _abi, _api, _randomness, _state
from stoker._data.indexed import SURVEYED
from stoker._data.wrappers import set_epoch
from stoker._errors import BadInput
from stoker._host import Host
from stoker._loans import shares

_END = object()
_STATE = "the dataset's state"


def _warn_if_divided_twice(dataset: Any) -> None:
    members = [each for kind in type(dataset).__mro__ for each in vars(kind).values()]
    codes = [
        getattr(dataset, "gi_code", None),
        *(getattr(each, "__code__", None) for each in members),
    ]
    is_suspect = any(
        "get_rank" in code.co_names or "RANK" in code.co_consts for code in codes if code
    )
    if is_suspect and _api.rank() == 0:
        _api.warn(
            "it asks for its rank; if it divides its samples by that, set shards = "
            '"by_rank_and_worker", or Stoker divides them again and most are lost'
        )


class Stream:
    samples = _abi.UNKNOWN_COUNT

    def __init__(self, dataset: Any, build: Callable[[], Any], host: Host) -> None:
        self._dataset, self._build, self._host = dataset, build, host
        self._sharding: str = host.options["shards"]
        self._trains = host.raw.table == b"data.train"
        self._has_state = hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")
        self._initial = _state.to_bytes(dataset.state_dict(), _STATE) if self._has_state else b""
        self._iterator: Iterator[Any] | None = None
        self._pass = -1
        self._place = 0
        # A shuffling buffer's draws belong to no one sample, so generators run on through a pass.
        self._random: _randomness.States = {}

    def first_items(self, count: int) -> list[Any]:
        """The same in every process."""
        dataset = self._build()
        with self._as_worker(dataset, 0, 1, 0):
            return list(itertools.islice(dataset, count))

    def survey(self, _order: _abi.Order | None) -> Iterator[Any]:
        with contextlib.suppress(Exception):  # it is reported when its turn comes
            yield from self.first_items(SURVEYED)

    @contextlib.contextmanager
    def _as_worker(self, dataset: Any, number: int, count: int, seed: int) -> Iterator[None]:
        if self._sharding == "stoker":
            yield
            return
        from torch.utils.data._utils import worker

        worker._worker_info = worker.WorkerInfo(
            id=number, num_workers=count, seed=seed, dataset=dataset
        )
        try:
            yield
        finally:
            worker._worker_info = None

    def _key(self, order: _abi.Order) -> int:
        shard = 0 if self._sharding == "stoker" else self._host.rank * order.shards + order.shard
        return _randomness.derive(order.pass_key, shard)

    def _iterate(self, number: int) -> Iterator[Any]:
        set_epoch(self._dataset, number)
        iterator: Iterator[Any] = iter(self._dataset)
        return iterator

    def _continue(self, saved: dict[str, Any]) -> Iterator[Any]:
        self._dataset.load_state_dict(saved["state"])
        iterator = self._iterate(saved["pass"])
        _randomness.restore(saved["random"])
        return iterator

    def _finishes(self, saved: dict[str, Any], order: _abi.Order) -> bool:
        """Takes the last pass to its end, where a dataset rewinds itself and counts its epochs.
        That is near, unless the pass was cut short."""
        near: int = 2 * (order.rows + 1) * self._host.ranks
        return sum(1 for _ in itertools.islice(self._continue(saved), near)) < near

    def _open(self, order: _abi.Order) -> Iterator[Any]:
        """The result depends on the order alone, and not on what this process has read before."""
        is_used, self._iterator = self._pass >= 0, None
        self._pass, self._place = order.pass_, 0
        if not is_used and self._sharding == "stoker" and self._host.ranks > 1:
            _warn_if_divided_twice(self._dataset)
        saved = None
        if order.state_bytes and self._has_state:
            saved = _state.from_bytes(ctypes.string_at(order.state, order.state_bytes))
        _randomness.seed_all(self._key(order))
        if saved and saved["pass"] == order.pass_ and saved["place"] <= order.indices[0]:
            self._place = saved["place"]
            return self._continue(saved)
        if not self._has_state:
            # Whatever it remembers of earlier passes would be lost in a restart.
            if is_used:
                self._dataset = self._build()
            if self._trains and order.indices[0] >= 10_000:
                _api.info(
                    f"it has no state_dict, so its first {order.indices[0]} items are replayed"
                )
        elif not (saved and saved["pass"] < order.pass_ and self._finishes(saved, order)):
            self._dataset.load_state_dict(_state.from_bytes(self._initial))
        _randomness.seed_all(self._key(order))
        return self._iterate(order.pass_)

    def _pull(self, order: _abi.Order) -> list[Any]:
        first: int = order.indices[0]
        if self._iterator is None or order.pass_ != self._pass or first < self._place:
            iterator = self._open(order)
        else:
            # It is put back only after a success, since a failure loses its place.
            iterator, self._iterator = self._iterator, None
            _randomness.restore(self._random)
        begin, address = order.begin_sample, ctypes.addressof(order)
        items = []
        for place in range(self._place, first + order.rows):
            if not begin(address, place):
                raise BadInput("it crashes or hangs there, and a stream's samples can't be skipped")
            if (item := next(iterator, _END)) is _END:
                # One that rewinds itself would otherwise start again.
                iterator = itertools.chain()
                break
            self._place += 1
            if place >= first:
                items.append(item)
        self._iterator, self._random = iterator, _randomness.states()
        return items

    def read(self, order: _abi.Order, _must_be_listed: bool) -> list[tuple[int, Any]]:
        """Each micro-batch's rows and items."""
        number, count = order.shard, order.shards
        if self._sharding == "by_worker":
            number, count = self._host.rank * count + number, self._host.ranks * count
        with self._as_worker(self._dataset, number, count, self._key(order) >> 32):
            items = self._pull(order)
            if self._has_state and len(items) == order.rows:
                state = self._dataset.state_dict()
                saved = {"pass": self._pass, "place": self._place, "random": self._random}
                packed = _state.to_bytes({**saved, "state": state}, _STATE)
                order.keep_state(ctypes.addressof(order), packed, len(packed))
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
