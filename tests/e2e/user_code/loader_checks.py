"""This script holds stoker.DataLoader against PyTorch's. The checks share one run, since each
loader process takes seconds to start."""

import collections
import dataclasses
import mmap
import os
import random
import signal
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data

import loader_settings
import stoker

Point = collections.namedtuple("Point", "x y")


class Made(data.Dataset):
    def __init__(self, make, count=11):
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


class Uneven(data.IterableDataset):
    """Worker 0 has eleven samples, and worker 1 has four."""

    def __iter__(self):
        worker = getattr(data.get_worker_info(), "id", 0)
        for number in range(11 - 7 * worker):
            yield worker, number, random.random(), np.random.rand(), torch.rand(())


class Eager:
    def __iter__(self):
        return iter(torch.randperm(9).split(4))


@dataclasses.dataclass
class Box:
    values: torch.Tensor

    def pin_memory(self):
        return threading.current_thread().name, self.values.tolist()


def outline(value):
    if torch.is_tensor(value):
        return type(value), value.dtype, value.stride(), value.tolist()
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    if dataclasses.is_dataclass(value):
        return type(value), outline(vars(value))
    if isinstance(value, dict):
        return type(value), {key: outline(each) for key, each in value.items()}
    return (type(value), [*map(outline, value)]) if isinstance(value, (list, tuple)) else value


def two_passes(kind, dataset, **options):
    torch.manual_seed(0)
    loader = kind(dataset, **options)
    # How far PyTorch's workers read ahead in a stream depends on their timing.
    first = None if isinstance(dataset, Uneven) else next(iter(loader))
    return outline([first, list(loader), list(loader), torch.rand(1)])


def assert_same(dataset, **options):
    for workers in ({}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}):
        ours, theirs = (
            two_passes(kind, dataset, **options, **workers)
            for kind in (stoker.DataLoader, data.DataLoader)
        )
        assert ours == theirs, (options, workers)


def check_batches_are_pytorchs():
    def varied(index):
        large = torch.arange(1200.0).view(3, 20, 20) + index
        small = {"a": np.full(2, index, np.uint8), "b": np.float32(index), "name": str(index)}
        return large.permute(2, 0, 1), large.numpy().copy(), small, Point(index, 0.5), [index, True]

    assert_same(Made(varied), batch_size=4, shuffle=True)
    assert_same(data.Subset(Made(varied), [5, 3, 1]), batch_size=2, drop_last=True)
    assert_same(Made(varied), batch_size=None, sampler=data.WeightedRandomSampler([1, 9], 5))
    assert_same({"a": 1, "b": 2}, batch_sampler=[["b"], ["a", "b"]])
    assert_same(Made(sum), sampler=[Point(1, 2)])
    assert_same(range(9), batch_sampler=Eager())

    def boxed(rows):
        images = data.default_collate([each[0] for each in rows])
        return Box(images.to(memory_format=torch.channels_last))

    assert_same(Made(varied), batch_size=3, collate_fn=boxed)


def check_streams_are_pytorchs():
    dropping = {"batch_size": 3, "drop_last": True, "persistent_workers": True}
    for options in ({"batch_size": 3}, dropping, {"batch_size": None}):
        ours, theirs = (
            two_passes(kind, Uneven(), num_workers=2, **options)
            for kind in (stoker.DataLoader, data.DataLoader)
        )
        assert ours == theirs


class Noisy(Made):
    def __init__(self):
        super().__init__(None)
        self.own = np.random.default_rng(0)

    def __getitem__(self, index):
        rare = np.random.rand() if index == 9 else 0.0
        unseeded = np.random.default_rng().random()
        return index, random.random(), torch.rand(()), self.own.random(), unseeded, rare


def check_draws_depend_on_neither_workers_nor_ranks():
    def draws(shares=([*range(11), 0],), **options):
        found = []
        for share in shares:
            torch.manual_seed(0)
            loader = stoker.DataLoader(Noisy(), sampler=share, **options)
            batches = [each for _ in range(2) for each in loader]
            found += [row for each in batches for row in torch.stack(each, 1).tolist()]
        return sorted(found)

    expected = draws(batch_size=2)
    assert draws(batch_size=2, num_workers=1) == expected
    assert draws(([0, 2, 4, 6, 8, 10, 0], [1, 3, 5, 7, 9]), batch_size=3, num_workers=2) == expected
    assert len({value for row in expected for value in row[1:]}) == 24 * 4 + 2 + 1

    def first_draws():
        loader = stoker.DataLoader(Noisy(), 11, num_workers=1, persistent_workers=True)
        return [next(iter(loader))[1][0].item() for _ in range(2)]

    assert len({*first_draws(), *first_draws()}) == 4


def check_changes_between_passes_are_seen():
    table = np.zeros(5_000_000)
    alias, places = torch.from_numpy(table), [0, 2_500_000, -1]
    shared = torch.zeros(1).share_memory_()
    np.save("file.npy", np.arange(9))
    mapped = np.load("file.npy", mmap_mode="r+")[::2]
    dataset = Made(
        lambda index: [table[places] + alias[places].numpy(), dataset.epoch, mapped[1]], 1
    )
    loader = stoker.DataLoader(dataset, batch_size=None, num_workers=1)
    for dataset.epoch, place in enumerate([*places, 2_500_000]):
        table[place] += 1
        mapped[1] += 1
        ((values, epoch, number),) = loader
        assert (values.sum() / 2, epoch, number) == (dataset.epoch + 1, dataset.epoch, epoch + 3)

    dataset = Made(lambda _: shared.share_memory_(), 1)
    loader = stoker.DataLoader(dataset, num_workers=1, persistent_workers=True)
    assert [(shared.add_(1), [*loader])[1][0].item() for _ in range(2)] == [1, 2]


def check_the_scripts_settings_are_seen():
    loader_settings.SCALE, loader_settings.OPTIONS.shift = 10, 100
    loader_settings.Scaled.power, loader_settings.SHARED["offset"] = 2, 1000
    assert_same(loader_settings.Scaled())
    with mock.patch.object(Image, "MAX_IMAGE_PIXELS", 7), mock.patch.dict(os.environ, FOLD="3"):
        assert_same(Made(lambda _: (Image.MAX_IMAGE_PIXELS, os.environ["FOLD"]), 1))

    def initialize(worker):
        data.get_worker_info().dataset.make = lambda index: (worker, index)

    assert_same(Made(lambda index: (-1, index)), worker_init_fn=initialize)


def proportional_bytes(pids):
    lines = (
        line
        for each in pids
        for line in Path(f"/proc/{each}/smaps_rollup").read_text().splitlines()
    )
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def check_large_arrays_are_in_memory_once():
    def pids_after_reading(dataset):
        return {os.getpid(), *map(int, stoker.DataLoader(dataset, num_workers=2))}

    before = proportional_bytes(pids_after_reading(Made(lambda _: os.getpid())))
    array, tensor = np.ones(100 << 20, np.uint8), torch.ones(100 << 20, dtype=torch.uint8)
    views = [array[::4096], tensor[::4096]]
    for _ in range(2):
        pids = pids_after_reading(Made(lambda _: os.getpid() * min(int(x.min()) for x in views), 2))
    assert (int(array.min()), int(tensor.min()), len(pids)) == (1, 1, 3)
    assert proportional_bytes(pids) - before < 240 << 20


def check_memory_of_another_allocator_stays_its_own():
    memory = mmap.mmap(-1, 40 << 20, mmap.MAP_PRIVATE)
    array = np.frombuffer(memory, np.uint8)[64:]
    array[:] = 1
    assert [*map(int, stoker.DataLoader(Made(lambda _: array.min(), 1), num_workers=1))] == [1]
    memory.madvise(mmap.MADV_DONTNEED)
    assert not array.any()


def check_kept_batches_and_loaders_side_by_side():
    one, other = (
        stoker.DataLoader(Made(lambda index: torch.full([2000], index), 40), num_workers=1)
        for _ in range(2)
    )
    kept = [(x[0, 5:], y.numpy()) for x, y in zip(one, other, strict=True)]
    list(one)
    assert [(x.sum().item() // 1995, y.max()) for x, y in kept] == [(n, n) for n in range(40)]


def check_short_passes_leak_nothing():
    def resources():
        maps = Path("/proc/self/maps").read_text().count("memfd:")
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")), maps

    def passes():
        for _ in range(40):
            loader = stoker.DataLoader(np.ones((4, 2000)), num_workers=2)
            assert len([next(iter(loader)), *loader]) == 5
        return resources()

    assert all(np.less_equal(*reversed([passes(), passes()])))


def check_finished_and_forgotten_passes_give_their_loaders_back():
    loader, pids, finished = (
        stoker.DataLoader(Made(lambda _: os.getpid(), 2), num_workers=2),
        [],
        [],
    )
    for _ in range(3):
        cycle = [iter(loader)]
        cycle.append(cycle)
        pids.append(next(cycle[0]))
        del cycle
        finished.append(iter(loader))
        pids += [next(finished[-1]), next(finished[-1])]
    assert len(set(map(int, pids))) == 2


def check_failures_name_their_causes():
    for workers in (0, 2):
        batches = iter(stoker.DataLoader(Made(lambda n: 1 / (n - 3)), 2, num_workers=workers))
        next(batches)
        with pytest.raises(ZeroDivisionError, match="on sample 3"):
            next(batches)
        assert next(batches).tolist() == [1, 0.5]

    def locked():
        dataset = Made(abs, random.randrange(3, 99))
        dataset.handles = {"lock": threading.Lock()}
        dataset.make = lambda _: dataset.count
        return dataset

    with pytest.raises(stoker.BadInput, match=r"dataset.handles\['lock'\].*a function that makes"):
        iter(stoker.DataLoader(locked(), num_workers=1))

    def count_on(_):
        data.get_worker_info().dataset.count += 1

    loader = stoker.DataLoader(locked, num_workers=1, worker_init_fn=count_on)
    assert set(map(int, [*loader, *loader])) == {len(loader) + 1}


def check_it_survives_accelerate():
    from accelerate.data_loader import prepare_data_loader

    loader = stoker.DataLoader(Made(lambda _: stoker.role() == "loader"), 2, num_workers=1)
    prepared = prepare_data_loader(loader, num_processes=2, process_index=1, put_on_device=False)
    assert torch.cat(list(prepared)).tolist() == [True] * 6


def check_pinning_runs_beside_the_loop():
    if hasattr(torch, "accelerator"):
        fakes = {"is_available": lambda: True, "current_accelerator": lambda: None}
        device = mock.patch.multiple("torch.accelerator", **fakes)
    else:
        fakes = {"is_available": lambda: True, "current_device": int, "set_device": int}
        device = mock.patch.multiple("torch.cuda", **fakes)
    with device:
        collate = lambda rows: Box(torch.tensor(rows))  # noqa: E731
        loader = stoker.DataLoader(range(3), collate_fn=collate, num_workers=1, pin_memory=True)
        assert list(loader) == [("MainThread", [0]), ("stoker-pin_0", [1]), ("stoker-pin_0", [2])]


def check_a_killed_streams_loader_is_replaced():
    def note_pid(worker):
        Path(f"pid-{worker}").write_text(str(os.getpid()))

    def read(killed_at):
        torch.manual_seed(0)
        loader = stoker.DataLoader(Uneven(), num_workers=2, worker_init_fn=note_pid)
        for at, batch in enumerate(loader):
            if at == killed_at:
                os.kill(int(Path("pid-0").read_text()), signal.SIGKILL)
            yield outline(batch)

    assert list(read(4)) == list(read(None))


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        print(name)
