"""Answers the host's orders from a user's dataset."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _abi, _boundary, _host, _randomness
from stoker._data.collate import Collator
from stoker._data.fields import Fields, packed_labels
from stoker._data.indexed import SURVEYED, Indexed
from stoker._data.labels import labels_of
from stoker._data.sampling import OPTIONS, Sampling
from stoker._data.stream import Stream, is_stream
from stoker._errors import BadInput
from stoker._host import Host
from stoker._packing import Packer
from stoker._targets import Target


class Dataset(_boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._name = host.raw.table.removeprefix(b"data.")
        # In a rank, the model draws from the same generators.
        self._apart = _randomness.preserved if _host.role == "rank" else contextlib.nullcontext
        with self._apart():
            self._open(host)

    def _open(self, host: Host) -> None:
        self._target = Target.of(host)
        self._has_collate = "collate" in host.options
        self._collate: Callable[[Any], Any] = Collator(self._survey)
        if self._has_collate:
            collate = Target(host.options["collate"], host, "collate").checked_as_function(1)
            self._collate = collate.function(1)
        samplers = [name for name in OPTIONS if name in host.options]
        self._theirs = self._build()
        host.adopt_callbacks(self._theirs)
        shards_itself = host.options["shards"] != "stoker"
        self._source: Indexed | Stream
        self._sampling: Sampling | None = None
        if is_stream(self._theirs):
            if samplers:
                raise BadInput("an iterable has no indices to choose from; remove it", samplers[0])
            self._source = Stream(self._theirs, self._build, host)
        elif shards_itself:
            raise BadInput(
                "it is for iterables, and this dataset is map-style; remove it", "shards"
            )
        else:
            self._source = Indexed(self._theirs, host.raw.random_key)
            if samplers:
                self._sampling = Sampling(host, self._theirs, self._source.enter)
        self._order: _abi.Order | None = None
        self._info = _abi.DatasetInfo(samples=self._source.samples, shards_itself=shards_itself)
        self._fields = None
        if not host.may_pack:
            one_by_one = (
                host.wants_samples and isinstance(self._source, Indexed) and not self._has_collate
            )
            self._info.reads_samples = one_by_one
            if one_by_one:
                self._collate = Collator(self._survey, stacks_lists=True)
            seen = [self._collate([item]) for item in self._survey()] if one_by_one else []
            self._fields = Fields(
                seen or [self._first_batch()], self._theirs, one_by_one, host.training_fields
            )
            self._fields.declare_in(self._info)
            self._blame(_abi.NO_SAMPLE)
        else:
            self._info.packed_labels = packed_labels(self._theirs)

    def _build(self) -> Any:
        # The same for all sets and processes, so that a random split agrees with itself.
        _randomness.seed_all(self.host.seed)
        self.host.registry.refusal = (
            "a dataset's state isn't saved, since any loader may read any sample; make a sample "
            "depend on its index and epoch alone, or give an iterable a state_dict"
        )
        # A stream may be built again for a later pass.
        moment, self.host.moment = self.host.moment, (0, 0, None)
        try:
            return self._target.build()
        finally:
            self.host.moment = moment

    def _survey(self) -> Iterator[Any]:
        if isinstance(self._source, Indexed):
            yield from self._source.survey(self._blame)
        else:
            yield from self._source.survey(self._order)
        self._blame(_abi.NO_SAMPLE)

    def _blame(self, index: int) -> bool:
        """False if that sample is known to crash or hang."""
        if self._order is not None:
            return bool(self._order.begin_sample(ctypes.addressof(self._order), index))
        return bool(self.host.raw.look_at(ctypes.addressof(self.host.raw), index))

    def _first_batch(self) -> Any:
        if isinstance(self._source, Stream):
            for item in self._source.first_items(1):
                return self._collate([item])
        else:
            tried = min(self._source.samples, SURVEYED)
            for index in range(1, tried):
                with contextlib.suppress(Exception):
                    if self._blame(index - 1):
                        return self._collate(self._source.read_one(index - 1, 0, index - 1))
            if tried and self._blame(tried - 1):
                return self._collate(self._source.read_one(tried - 1, 0, tried - 1))
        raise BadInput("it has no samples; check its `args`", "target")

    def describe(self, out: Any) -> None:
        out[0] = ctypes.addressof(self._info)

    def fingerprint(self, out: Any) -> None:
        method = getattr(self._theirs, "fingerprint", None)
        self.lend(out, method() if callable(method) else "")

    def list(self, number: int, _key: int, out: Any) -> None:
        if self._sampling:
            with self._apart():
                out[0] = self._sampling.list(number)

    def labels(self, address: int) -> None:
        assert isinstance(self._source, Indexed)
        labels = labels_of(self._theirs, self._source)
        ctypes.memmove(address, labels.ctypes.data, labels.nbytes)

    def read(self, address: int) -> None:
        """Unless the host wants samples one by one, it only tries whether it can be."""
        assert isinstance(self._source, Indexed)
        sample = _abi.Sample.from_address(address)
        with self._apart():
            items = self._source.read_one(sample.index, sample.pass_, sample.random_key)
            if self._fields and self._info.reads_samples:
                self._fields.write(self._collate(items), sample)
            elif self._fields:
                self._fields.checked(self._collate(items), 1)

    def make(self, address: int) -> None:
        self._order = order = _abi.Order.from_address(address)
        if not order.clock:
            self.host.moment = None
        else:
            self.host.enter(order.clock[0], self._name)
            if self.host.run is None:
                self.host.run = order.run[0]
                self.host.length = _host.length_of(self.host.run)
        try:
            with self._apart():
                parts = self._source.read(order, not self._has_collate)
                self._blame(_abi.NO_SAMPLE)
                if self._has_collate:
                    _randomness.seed_all(_randomness.derive(order.batch_key, 1))
                parts = [(rows, self._collate(items)) for rows, items in parts]
        finally:
            self._order = None
        if not parts:
            return
        if self._fields:
            for number, stack in enumerate(self._fields.checked(parts[0][1], order.rows)):
                stack.write(order.dense[number])
            return
        packer, data = Packer(parts), ctypes.c_void_p()
        _host.call(order.pack, order, packer.layout, len(packer.layout), packer.size, data)
        packer.write(data.value or 0)


PLUGIN = _boundary.plugin(
    Dataset,
    _abi.DatasetApi(
        **{
            name: _boundary.method(getattr(Dataset, name))
            for name in ("describe", "read", "fingerprint", "list", "labels")
        }
    ),
    {b"stoker.batcher/1": _abi.Batcher(make=_boundary.method(Dataset.make))},
)
