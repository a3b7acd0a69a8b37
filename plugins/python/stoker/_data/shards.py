"""This reads a stream as one shard, and observes whether it divides itself as the config says."""

import contextlib
import importlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _abi
from stoker._data.digest import digest_of
from stoker._data.generators import Generators
from stoker._data.probed import as_in_probe
from stoker._data.wrappers import set_epoch
from stoker._errors import BadInput
from stoker._host import Host
from stoker._process import process
from stoker._runtime import randomness

_COMPARED = 8


def _differ(one: list[str], other: list[str]) -> bool:
    """A reading that has failed is shorter, and says nothing about the rest."""
    return any(a != b for a, b in zip(one, other, strict=False))


class Shards:
    def __init__(self, build: Callable[[], Any], generators: Generators, host: Host) -> None:
        self._build, self._generators, self._host = build, generators, host
        self._sharding: str = host.options["shards"]
        self.is_repeatable: bool = host.options.get("repeatable", True)
        self._is_duplicate: dict[int, bool] = {}

    def key(self, order: _abi.Order, number: int) -> int:
        """Returns the random key of the order's shard in the pass with this number."""
        shard = 0 if self._sharding == "stoker" else self._host.rank * order.shards + order.shard
        return randomness.derive(randomness.sibling(order.pass_key, order.pass_, number), shard)

    def worker(self, order: _abi.Order) -> tuple[int, int]:
        """Returns the id and the number of workers for get_worker_info()."""
        if self._sharding == "by_worker":
            return self._host.rank * order.shards + order.shard, self._host.ranks * order.shards
        return order.shard, order.shards

    @contextlib.contextmanager
    def as_worker(self, dataset: Any, worker: tuple[int, int], seed: int) -> Iterator[None]:
        if self._sharding == "stoker":
            yield
            return
        # PyTorch comes first, since what follows its import needs the other module whole.
        importlib.import_module("torch")
        from stoker._torch_private import set_worker_info

        set_worker_info(id=worker[0], num_workers=worker[1], seed=seed, dataset=dataset)
        try:
            yield
        finally:
            set_worker_info()

    def first_items(
        self, count: int, worker: tuple[int, int] = (0, 1), key: int = 0
    ) -> Iterator[Any]:
        """The items come from a separate copy of the dataset, so reading them changes nothing."""
        with self._generators.isolated():
            dataset = self._build()
            randomness.seed_all(key)
            with self.as_worker(dataset, worker, key + worker[0]):
                set_epoch(dataset, 0)
                for item in itertools.islice(dataset, count):
                    process.progress()
                    yield item

    def _first_digests(self, worker: tuple[int, int] = (0, 1), key: int = 0) -> list[str]:
        digests: list[str] = []
        with contextlib.suppress(Exception):  # A failure is reported when its turn comes.
            digests.extend(map(digest_of, self.first_items(_COMPARED, worker, key)))
            digests.append("the end")
        return digests

    def check(self, is_probe: bool) -> list[str]:
        """Compares this process's first items with the probe's, which reads them as rank 0. Returns
        their digests."""
        if not self.is_repeatable:
            return []
        by_rank = self._sharding == "by_rank_and_worker"
        own = self._first_digests(key=self._host.rank if by_rank else 0)
        first = as_in_probe(self._host, "first items", own)
        if self._host.rank == 0 and _differ(own, self._first_digests() if is_probe else first):
            raise BadInput(
                "it gives other items each time that it is built and read, so a restart would "
                "lose some and repeat others. Seed its shuffling, and keep what it counts in its "
                "own attributes, not in its class or module. If its files have changed during the "
                "run, put them back. For a live source, set repeatable = false"
            )
        if self._host.rank > 0 and not by_rank and _differ(own, first):
            raise BadInput(
                f"rank {self._host.rank} gets other items from it than rank 0, so it divides "
                "itself by rank, and dividing it again would lose most samples; set shards = "
                '"by_rank_and_worker"',
                "shards",
            )
        if self._host.rank > 0 and by_rank and len(own) > 1 and own == first:
            raise BadInput(
                f"rank {self._host.rank} gets the same items from it as rank 0, so every sample "
                'would come several times; set shards = "by_worker" if it goes by '
                'get_worker_info(), and otherwise "stoker"',
                "shards",
            )
        return own

    def is_duplicate(self, order: _abi.Order) -> bool:
        """Returns whether the shard only repeats the first worker's, as in a stream that divides
        itself by rank alone."""
        number, count = self.worker(order)
        by_worker = self._sharding == "by_worker"
        if by_worker and count > 1:
            # The first worker checks the second one, so that a refusal comes before step 1.
            number = max(number, 1)
        if number > 0 and number not in self._is_duplicate and self.is_repeatable:
            own = self._first_digests((number, count), number if by_worker else 0)
            repeats = len(own) > 1 and own == self._first_digests((0, count))
            if repeats and by_worker:
                raise BadInput(
                    "the stream gives every worker the same items, so every sample would come "
                    'several times; divide them by get_worker_info(), or set shards = "stoker"',
                    "shards",
                )
            if repeats and number == 1:
                process.info(
                    "it gives every worker the same items, so one loader of each rank reads it"
                )
            self._is_duplicate[number] = repeats
        return self._is_duplicate.get(number, False)
