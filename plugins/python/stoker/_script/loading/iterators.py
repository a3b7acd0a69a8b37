"""These take the place of a marked DataLoader's iterators. They run its sampler, and draw from the
script's generators, exactly when PyTorch's would."""

import collections
import contextlib
import functools
import itertools
import os
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from stoker import _abi, _torch_private
from stoker._process import process
from stoker._script.loading.job import Job, Work
from stoker._script.loading.pool import Loader, pool
from stoker._script.loading.reading import Labeller, Order, Reader, describe
from stoker._script.loading.slots import Kind
from stoker._script.torch_hooks import while_doing

_reading = functools.partial(while_doing, process.script, _abi.SCRIPT_READING)
_waiting = functools.partial(while_doing, process.script, _abi.SCRIPT_WAITING_FOR_DATA)


class _Iterator(_torch_private.LoaderIterator):
    def __init__(self, data_loader: Any) -> None:
        super().__init__(data_loader)
        self._is_batched = data_loader.batch_sampler is not None
        self._is_stream = isinstance(data_loader.dataset, torch.utils.data.IterableDataset)
        self._labeller, self._drawn = Labeller(), 0

    def draw(self) -> Order | None:
        indices, self._drawn = self.next_indices(), self._drawn + 1
        if self._is_stream:
            return None
        return self._labeller.order_for(indices if self._is_batched else [indices])


class _Readers(weakref.WeakKeyDictionary[Any, Reader]):
    """Each DataLoader keeps its Reader, since finding its generators takes a while."""


class InProcess(_Iterator):
    def __init__(self, data_loader: Any) -> None:
        super().__init__(data_loader)
        self._work, self._row, readers = Work.of(data_loader), -1, process.singleton(_Readers)
        if data_loader not in readers:
            readers[data_loader] = Reader(is_in_loader=False)
            readers[data_loader].follow(data_loader.dataset, data_loader.collate_fn)
        self._reader = readers[data_loader]

    def _show(self, row: int) -> None:
        self._row = row

    @_reading
    def __next__(self) -> Any:
        order: Any = self.draw()
        try:
            batch = self._reader.read(self._work, self.base_seed, order, self._show)
        except Exception as error:
            notes = vars(error).setdefault("__notes__", [])
            notes.append(f"This happened on {describe(order, self._row)}.")
            raise
        return self.pinned(batch) if self.pins else batch


class FromLoaders(_Iterator):
    def __init__(self, data_loader: Any) -> None:
        super().__init__(data_loader)
        job = Job(data_loader)
        self._loaders = pool().lend(data_loader.num_workers)
        self._release = weakref.finalize(self, pool().take_back, self._loaders, os.getpid())
        self._next: Future[tuple[int, Any]] | None = None
        self._pinner = None
        # A stream's loaders each have a bookmark. A resume sets these at the first draw.
        self.bookmarks: list[bytes | None] = []
        if self.pins:
            device = torch.cuda.current_device() if torch.cuda.is_available() else -1
            self._pinner = ThreadPoolExecutor(1, "stoker-pin", torch.cuda.set_device, (device,))
        self._begin(data_loader, job)

    def restart(self, data_loader: Any) -> None:
        if self._next is not None:
            self._next.exception()
        self._labeller, self._drawn, self._next = Labeller(), 0, None
        self._begin(data_loader, None)

    def _begin(self, data_loader: Any, job: Job | None) -> None:
        self._is_persistent, self._timeout_seconds = (
            data_loader.persistent_workers,
            data_loader.timeout,
        )
        self._awaited: collections.deque[Loader] = collections.deque()
        self._ended: set[Loader] = set()
        first = []
        with contextlib.suppress(StopIteration):
            first = [self.draw()]
        # This must follow the first draw, at which a resume sets the generators' states.
        seed = self.base_seed
        if self._is_persistent and not self._is_stream:
            seed = data_loader.timeout.next_seed(seed)
        # What load_state_dict leaves behind in a persistent dataset could affect later passes.
        marks, count = not self._is_persistent, len(self._loaders)
        given = self.bookmarks if len(self.bookmarks) == count and marks else [None] * count
        for number, each in enumerate(self._loaders):
            each.begin(job, (number, count, seed, marks), given[number])
        self.bookmarks = list(given)
        start = 0 if self._is_stream else (self._drawn - 1) % len(self._loaders)
        self._turns = itertools.islice(itertools.cycle(self._loaders), start, None)
        for order in first:
            self._give(order)
        for _ in range(data_loader.prefetch_factor * len(self._loaders) - 1):
            self._order_next()

    def _give(self, order: Order | None) -> None:
        for each in itertools.islice(self._turns, len(self._loaders)):
            if each not in self._ended:
                each.order(order)
                self._awaited.append(each)
                return

    def _order_next(self) -> None:
        try:
            order = self.draw()
        except StopIteration:
            return
        self._give(order)

    def _take_and_pin(self, loader: Loader) -> tuple[int, Any]:
        kind, content = loader.take(self._timeout_seconds)
        return kind, self.pinned(content) if self.pins and kind == Kind.BATCH else content

    @_waiting
    def _take(self) -> tuple[int, Any]:
        if self._next is None:
            return self._take_and_pin(self._awaited[0])
        return self._next.result()

    def _without_bookmark(self, loader: Loader, batch: Any, bookmark: bytes | None) -> Any:
        if bookmark:
            self.bookmarks[self._loaders.index(loader)] = loader.bookmark = bookmark
        return batch

    @_reading
    def __next__(self) -> Any:
        while self._awaited:
            kind, content = self._take()
            loader, self._next = self._awaited.popleft(), None
            if kind == Kind.END:
                self._ended.add(loader)
            self._order_next()
            # A loop that counts its batches never asks for one beyond the last.
            if not self._awaited and not self._is_persistent:
                self._release()
            # Only one thread at a time talks to the loaders.
            if self._pinner is not None and self._awaited:
                self._next = self._pinner.submit(self._take_and_pin, self._awaited[0])
            if kind == Kind.FAILURE:
                content.reraise()
            if kind == Kind.BATCH:
                return self._without_bookmark(loader, *content) if self._is_stream else content
        raise StopIteration


def iterator_for(data_loader: Any) -> Any:
    """Returns None where PyTorch's own iterator does all that ours would."""
    pipes = torch.utils.data.IterDataPipe, torch.utils.data.MapDataPipe
    if isinstance(data_loader.dataset, pipes) or process.role == "loader":
        return None
    if data_loader.num_workers:
        return FromLoaders(data_loader)
    is_stream = isinstance(data_loader.dataset, torch.utils.data.IterableDataset)
    return None if is_stream else InProcess(data_loader)


def prepare(data_loader: Any) -> None:
    if process.role != "loader":
        pool().fill(data_loader.num_workers)
