"""This is a loader process. It answers its rank's orders one by one, until the rank is gone."""

import contextlib
import functools
import itertools
import os
import pickle
import socket
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from stoker import _abi, _torch_private
from stoker._data.generators import seed_webdataset
from stoker._process import process
from stoker._runtime import randomness
from stoker._script.loading.bookmarks import Bookmarks
from stoker._script.loading.job import Work, open_job
from stoker._script.loading.memory import File, shared_number
from stoker._script.loading.reading import Collator, Order, Reader, describe
from stoker._script.loading.slots import ANSWER, Answer, Kind, LoaderSlot


def _samples_by_batch(work: Work) -> Iterator[Any]:
    samples: Iterator[Any] = iter(work.dataset)
    if (size := work.batch_size) is None:
        return samples
    ended = False

    def take() -> Any:
        nonlocal ended
        taken = [] if ended else list(itertools.islice(samples, size))
        ended = len(taken) < size
        return [] if ended and work.drops_last else taken

    return iter(take, [])


class _Loader:
    def __init__(self, channel: socket.socket, row: memoryview) -> None:
        self._row = row  # The rank reads this if we die.
        self._channel, self._status = channel, process.script.status
        self._slots: dict[int, LoaderSlot] = defaultdict(LoaderSlot)
        self._reader = Reader(is_in_loader=True)
        self._work: Work
        self._classes: list[type] = []
        self._failure: Any = None  # All orders get this answer until the next job.
        self._batches: Iterator[Any] = iter(())
        self._seed = 0
        self._is_first = True

    def serve(self) -> None:
        with self._channel.makefile("rb") as messages:
            while True:
                self._status.activity, self._status.sample = _abi.SCRIPT_IDLE, 0
                name, *arguments = pickle.load(messages)
                self._status.activity = _abi.SCRIPT_READING
                getattr(self, name)(*arguments)
                self._status.progress += 1

    def begin(
        self,
        job: tuple[str, int] | None,
        worker: int,
        workers: int,
        seed: int,
        marks: bool,
        bookmark: bytes | None,
    ) -> None:
        """Begins a pass. Without a job, the dataset stays as the previous pass has left it. A
        stream gives None for each batch before the bookmark."""
        self._seed, self._status.worker, self._is_first = seed, worker, True
        try:
            if job is not None:
                self._failure, self._batches = None, iter(())
                self._work, self._classes = open_job(*job)
                self._initialize(self._work, worker, workers, seed)
            if isinstance(self._work.dataset, torch.utils.data.IterableDataset):
                if (batches := self._stream(self._work, marks, bookmark)) is None:
                    return self.begin(job, worker, workers, seed, False, None)
                self._batches = batches
        except Exception:
            self._failure = self._failure or _torch_private.caught(f"in loader {worker}")

    def _initialize(self, work: Work, worker: int, workers: int, seed: int) -> None:
        _torch_private.set_worker_info(
            id=worker, num_workers=workers, seed=seed + worker, dataset=work.dataset
        )
        randomness.seed_all(seed + worker)
        np.random.seed(_torch_private.numpy_seed_of_worker(seed, worker))
        if work.worker_init_fn is not None:
            work.worker_init_fn(worker)
        if isinstance(work.dataset, torch.utils.data.IterableDataset):
            seed_webdataset(work.dataset, seed)
        else:
            self._reader.follow(work.dataset, work.collate_fn)

    def _stream(self, work: Work, marks: bool, bookmark: bytes | None) -> Iterator[Any] | None:
        """Gives pairs of a batch and a bookmark. Returns None if `bookmark` doesn't work."""
        collate = work.collate_fn if work.batch_size is None else Collator(work.collate_fn, True)
        read = functools.partial(_samples_by_batch, work)
        found: tuple[int, Iterator[Any]] | None
        if marks and hasattr(work.dataset, "load_state_dict"):
            bookmarks = Bookmarks(work.dataset, read)
            found = bookmarks.go_to(bookmark) if bookmark else (0, bookmarks.marked(read()))
        else:
            found = 0, zip(read(), itertools.repeat(None))

        # Unlike a generator, starmap goes on after an exception.
        def collated(samples: Any, mark: bytes | None) -> tuple[Any, bytes | None]:
            return collate(samples), mark

        return found and itertools.chain(
            itertools.repeat((None, None), found[0]), itertools.starmap(collated, found[1])
        )

    def skip(self, count: int) -> None:
        """Takes a stream to where the loader before this one was."""
        for _ in range(count):
            with contextlib.suppress(Exception):
                next(self._batches)
            self._status.progress += 1

    def make(self, slot: int, order: Order | None) -> None:
        status, shown = self._status, self._row
        shown[0] = -1

        def show(row: int) -> None:
            shown[0] = row
            index = order.indices[row] if order and row >= 0 else None
            status.sample = index + 1 if type(index) is int else 0

        try:
            if self._failure is not None:
                answer = self._slots[slot].fill(Kind.FAILURE, self._failure, self._classes)
            elif order is not None:
                batch = self._reader.read(self._work, self._seed, order, show)
                answer = self._slots[slot].fill(Kind.BATCH, batch, self._classes)
            else:
                answer = self._next_of_stream(self._slots[slot])
        except Exception:
            failure = _torch_private.caught(
                f"in loader {status.worker}, on {describe(order, shown[0])}"
            )
            answer = self._slots[slot].fill(Kind.FAILURE, failure, self._classes)
        shown[0] = -1
        self._channel.sendall(ANSWER.pack(*answer))

    def _next_of_stream(self, slot: LoaderSlot) -> Answer:
        is_first, self._is_first = self._is_first, False
        for batch in self._batches:
            sums = is_first and batch[0] is not None
            return slot.fill(Kind.BATCH, batch, self._classes, sums)
        return Answer(Kind.END)


def serve(fd: int, row_fd: int) -> None:
    torch.set_num_threads(1)
    _torch_private.stack_in_ordinary_memory()
    channel = socket.socket(fileno=fd)
    channel.set_inheritable(False)
    loader = _Loader(channel, shared_number(File(row_fd)))
    with contextlib.suppress(EOFError, ConnectionError), randomness.global_generators().new_seeds:
        loader.serve()
    sys.stdout.flush()
    # A dataset's threads must not keep the process alive, and unloading PyTorch takes a while.
    os._exit(0)
