"""This answers the host's requests for samples and batches from a user's dataset."""

import contextlib
import copy
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stoker import _abi, _host
from stoker._batches.packing import Packer
from stoker._data.collate import Collator
from stoker._data.digest import digest_of
from stoker._data.fields import Fields, packed_labels
from stoker._data.fingerprint import Fingerprint
from stoker._data.generators import Generators, seed_webdataset
from stoker._data.indexed import SURVEYED, Indexed, missing_sample
from stoker._data.labels import labels_of
from stoker._data.outline import Outliner, has_text
from stoker._data.sampling import OPTIONS, Sampling
from stoker._data.stream import Stream, is_stream
from stoker._errors import BadInput
from stoker._host import Host
from stoker._plugins import boundary
from stoker._process import process
from stoker._runtime import randomness
from stoker._user_code.targets import Target


class _Built(NamedTuple):
    """The sets that are split from one table can share its dataset."""

    options: dict[str, Any]
    source: Indexed
    before_building: list[tuple[randomness.Generator, Any]]
    tables: set[str]


class _SharedDatasets(dict[int, _Built]):
    """The keys are the sets' random keys. A set that is split off has the key of its source."""


class Dataset(boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._name = host.raw.table.removeprefix(b"data.")
        self._shared = process.singleton(_SharedDatasets)
        self._generators = Generators()
        self._fingerprint = Fingerprint(host)
        # What the constructor draws from a module's generators stays drawn, as in a script.
        with self._generators.isolated(), self._fingerprint.noting_files():
            self._target = Target.of(host)
            self._open_collate(host)
            built = self._shareable(host)
            self._dataset = self._build_or_share(host, built)
            with self._generators.isolated():
                self._open_source(host, built)
        with self._generators.isolated():
            self._declare(host)

    def close(self) -> None:
        # The probe closes each set before it opens the next.
        if process.role != "probe":
            self._shared.pop(self.host.raw.random_key, None)
        super().close()

    def _open_collate(self, host: Host) -> None:
        self._has_collate = "collate" in host.options
        self._collate: Callable[[Any], Any] = Collator(self._survey)
        if self._has_collate:
            target = Target(host.options["collate"], host, "collate").checked_as_function(1)
            self._collate = target.function(1)
            self._collates_generators = Generators()
            self._collates_generators.follow(self._collate, target.module)

    def _shareable(self, host: Host) -> _Built | None:
        built = self._shared.pop(host.raw.random_key, None)
        is_split = built and built.options == host.options and host.table not in built.tables
        return built if built and is_split and built.source.can_share else None

    def _build_or_share(self, host: Host, built: _Built | None) -> Any:
        self._generators.follow(None, self._target.module)
        if built:
            self._before_building, dataset = built.before_building, built.source.dataset
        else:
            self._before_building = [(each, each.get()) for each in self._generators.own]
            dataset = self._build()
            host.add_callbacks(dataset)
        self._generators.follow(dataset)
        return dataset

    def _open_source(self, host: Host, built: _Built | None) -> None:
        samplers = [name for name in OPTIONS if name in host.options]
        self._source: Indexed | Stream
        self._sampling: Sampling | None = None
        if is_stream(self._dataset):
            if samplers:
                raise BadInput("an iterable has no indices to choose from; remove it", samplers[0])
            self._source = Stream(self._dataset, self._build, self._generators, host)
        elif host.options["shards"] != "stoker":
            raise BadInput(
                "it is for iterables, and this dataset is map-style; remove it", "shards"
            )
        else:
            key = host.raw.random_key
            self._source = Indexed(self._dataset, self._build, self._generators, key)
            if built:
                self._source.share_with(built.source)
            built = built or _Built(host.options, self._source, self._before_building, set())
            self._shared[key] = built
            built.tables.add(host.table)
            if samplers:
                self._sampling = Sampling(host, self._dataset, self._source.enter)

    def _declare(self, host: Host) -> None:
        shards_itself = host.options["shards"] != "stoker"
        self._order: _abi.Order | None = None
        self._info = _abi.DatasetInfo(samples=self._source.samples, shards_itself=shards_itself)
        self._fields: Fields | None = None
        self._outliner: Outliner | None = None
        if host.requested_form == "packed":
            self._info.packed_labels = packed_labels(self._dataset)
            if isinstance(self._source, Indexed):
                # What the dataset draws on first use must be the same in every process.
                next(self._survey(), None)
                self._announce(_abi.NO_SAMPLE)
            return
        # A stream and a user's collate can only make whole batches.
        can_read_rows = isinstance(self._source, Indexed) and not self._has_collate
        self._info.reads_samples = by_rows = host.requested_form == "rows" and can_read_rows
        if by_rows:
            self._collate = Collator(self._survey, stacks_lists=True)
        items = [*self._survey()] if by_rows else []
        batches = [self._collate([item]) for item in items] or [self._first_batch()]
        self._fields = Fields(batches, self._dataset, by_rows, host.training_fields)
        self._fields.declare_in(self._info)
        if host.requested_form == "rows" and has_text(batches):
            self._outliner = Outliner(self._fields.names, items)
        self._announce(_abi.NO_SAMPLE)

    def _build(self) -> Any:
        # All sets and processes start from the same state, so a random split agrees with itself.
        for generator, state in self._before_building:
            generator.set(state)
        randomness.seed_all(self.host.seed)
        if self.host.options["shards"] != "stoker":
            # Shards that sample at random, from a generator without a seed, must differ.
            randomness.global_generators().new_seeds.seed(self.host.seed + self.host.rank)
        self.host.registry.refusal = (
            "a dataset's state isn't saved, since any loader may read any sample; make a sample "
            "depend on its index and epoch alone, or give an iterable a state_dict"
        )
        # A stream may be built again for a later pass.
        position, self.host.position = self.host.position, (0, 0, None)
        try:
            dataset = self._target.build()
        finally:
            self.host.position = position
        # A target that is a stream already must stay unread, since it can't be built again.
        if dataset is self._target.found and is_stream(dataset):
            with contextlib.suppress(TypeError):
                dataset = copy.deepcopy(dataset)
        seed_webdataset(dataset, self.host.seed)
        return dataset

    def _survey(self) -> Iterator[Any]:
        if isinstance(self._source, Indexed):
            yield from self._source.survey(self._announce)
        else:
            yield from self._source.survey()
        self._announce(_abi.NO_SAMPLE)

    def _announce(self, index: int) -> bool:
        """Tells the host which sample is read. Returns False if that is known to crash or hang."""
        if self._order is not None:
            return bool(self._order.begin_sample(ctypes.addressof(self._order), index))
        return bool(self.host.raw.look_at(ctypes.addressof(self.host.raw), index))

    def _first_batch(self) -> Any:
        if isinstance(self._source, Stream):
            for item in [*self._source.shards.first_items(1)]:
                return self._collate([item])
        else:
            tried = min(self._source.samples, SURVEYED)
            for index in range(1, tried):
                with contextlib.suppress(Exception):
                    if self._announce(index - 1):
                        return self._collate(self._source.read_one(index - 1, 0, index - 1))
            if tried and self._announce(tried - 1):
                return self._collate(self._source.read_one(tried - 1, 0, tried - 1))
        raise BadInput("it has no samples; check its `args`", "target")

    def describe(self, out: Any) -> None:
        out[0] = ctypes.addressof(self._info)

    def fingerprint(self, out: Any) -> None:
        method = getattr(self._dataset, "fingerprint", None)
        if callable(method):
            self.return_text(out, method())
            return
        if isinstance(self._source, Stream):
            digests = self._source.digests
        else:
            with self._generators.isolated():
                digests = self._source.digests(self._announce, self._fingerprint.noting_files)
            self._announce(_abi.NO_SAMPLE)
        self.return_text(out, self._fingerprint.text(digests))

    def list(self, number: int, _key: int, out: Any) -> None:
        if self._sampling:
            out[0] = self._sampling.list(number)

    def has_more(self, out: Any, length: Any) -> None:
        assert self._sampling
        out[0], length[0] = self._sampling.has_more, self._sampling.length

    def next_part(self, out: Any) -> None:
        assert self._sampling
        out[0] = self._sampling.next_part()

    def labels(self, address: int) -> None:
        assert isinstance(self._source, Indexed)
        with self._generators.isolated():
            labels = labels_of(self._dataset, self._source)
        ctypes.memmove(address, labels.ctypes.data, labels.nbytes)

    def read(self, address: int) -> None:
        """Unless the host wants single samples, this only checks that the sample can be read."""
        assert isinstance(self._source, Indexed)
        sample = _abi.Sample.from_address(address)
        with self._generators.isolated():
            items = self._source.read_one(sample.index, sample.pass_, sample.random_key)
            if self._fields and self._info.reads_samples:
                self._fields.write(self._collate(items), sample)
                if self._outliner:
                    self._outliner.note_item(sample.index, items[0])
            elif self._fields:
                self._fields.checked(self._collate(items), 1)

    def begin_outline(self) -> None:
        if self._outliner:
            self._outliner.begin()

    def finish_outline(
        self, indices: Any, rows: int, micro_batches: int, out: Any, size: Any
    ) -> None:
        if self._outliner:
            self._returned = self._outliner.finish(indices[:rows] if rows else [], micro_batches)
            out[0], size[0] = self._returned, len(self._returned)

    def _collated(self, parts: Sequence[Any], order: _abi.Order) -> Sequence[Any]:
        if not self._has_collate:
            return [*map(self._collate, parts)]
        with self._collates_generators.isolated():
            self._collates_generators.seed(randomness.derive(order.batch_key, 1))
            return [*map(self._collate, parts)]

    def _leaves_out_missing(self, items: Sequence[Any], order: _abi.Order) -> bool:
        """Returns whether the user's collate makes the same batch with and without the Nones."""
        present = [each for each in items if each is not None]
        with contextlib.suppress(Exception):
            if self._has_collate and present:
                one, other = (self._collated([copy.deepcopy(x)], order) for x in (items, present))
                return digest_of(one) == digest_of(other)
        return False

    def _refuse_missing(self, parts: Sequence[tuple[int, Any]], order: _abi.Order) -> None:
        first = 0
        for rows, items in parts:
            if type(items) is list and len(items) == rows:
                missing = [at for at, each in enumerate(items) if each is None]
                if missing and not self._leaves_out_missing(items, order):
                    self._announce(order.indices[first + missing[0]])
                    raise missing_sample()
            first += rows

    def _make_parts(self, order: _abi.Order) -> Sequence[tuple[int, Any]]:
        parts = self._source.read(order, not self._has_collate) if order.rows else []
        self._refuse_missing(parts, order)
        self._announce(_abi.NO_SAMPLE)
        batches = self._collated([items for _, items in parts], order)
        return [(rows, batch) for (rows, _), batch in zip(parts, batches, strict=True)]

    def make(self, address: int) -> None:
        self._order = order = _abi.Order.from_address(address)
        if not order.clock:
            self.host.position = None
        else:
            self.host.enter(order.clock[0], self._name)
            if self.host.run is None:
                self.host.run = order.run[0]
                self.host.length = _host.length_of(self.host.run)
        try:
            with self._generators.isolated():
                if self._has_collate:
                    # A collate may change its items, so they are read again if it is called again.
                    parts = self._collates_generators.repeatably(lambda: self._make_parts(order))
                else:
                    parts = self._make_parts(order)
        finally:
            self._order = None
        if not parts:
            return
        if self._fields:
            self._fields.write_parts(parts, order)
            if self._outliner:
                self._outliner.note_parts(parts)
            return
        packer, data = Packer(parts), ctypes.c_void_p()
        process.call(order.pack, order, packer.layout, len(packer.layout), packer.size, data)
        packer.write(data.value or 0)


PLUGIN = boundary.plugin(
    Dataset,
    _abi.DatasetApi(
        **boundary.methods(Dataset, "describe", "read", "fingerprint", "list", "labels")
    ),
    {
        b"stoker.batcher/1": _abi.Batcher(make=boundary.method(Dataset.make)),
        b"stoker.outliner/1": _abi.Outliner(
            begin=boundary.method(Dataset.begin_outline),
            finish=boundary.method(Dataset.finish_outline),
        ),
        b"stoker.long_listing/1": _abi.LongListing(
            has_more=boundary.method(Dataset.has_more), next=boundary.method(Dataset.next_part)
        ),
    },
)
