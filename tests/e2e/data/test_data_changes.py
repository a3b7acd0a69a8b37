"""A resume notices changed data, and takes data that has only moved."""

import io
import os
import shutil
import tarfile

import numpy as np
import pytest

from python_configs import NUMPY, dataset

CODE = """
import os, time
import numpy as np
from points import Points, point
class FromFile(Points):
    def __init__(self, path):
        super().__init__()
        self.x = np.load(path, mmap_mode="r")
    def __getitem__(self, index):
        return np.float32(self.x[index, :6] + np.random.random()), index % 3
def from_a_fixed_path():
    return FromFile("x.npy")
class FromElsewhere(Points):
    def __getitem__(self, index):
        assert index != 13 or os.path.exists("mended")
        return point(index, float(os.environ.get("LEVEL", 0)))
def stream():
    yield from (point(index, float(os.environ.get("LEVEL", 0))) for index in range(20))
class Unseeded(Points):
    def __getitem__(self, index):
        return point(index, time.time_ns() % 1000 / 1000)
class Stated(FromFile):
    def fingerprint(self):
        return "any"
"""


def first_epoch(stoker, *words, **options):
    stoker.write("mine.py", CODE)
    np.save(stoker.folder / "x.npy", np.random.default_rng(0).random((36, 100)))
    return stoker.train(NUMPY, *words, "train.epochs=1", **options)


def resume(stoker, *words, **options):
    return stoker("resume", "run", "train.epochs=2", *words, **options).stderr


def overwrite(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(b"\1")


def test_a_python_dataset_notices_any_change_in_a_file_that_it_opens(stoker):
    first_epoch(stoker, dataset("train", "mine.py:from_a_fixed_path"))
    shutil.copy(stoker.folder / "x.npy", stoker.folder / "kept.npy")
    overwrite(stoker.folder / "x.npy", 1500)
    assert "the data of data.train has changed" in resume(stoker, status=2)
    shutil.copy(stoker.folder / "kept.npy", stoker.folder / "x.npy")
    resume(stoker)


@pytest.mark.slow
def test_a_python_dataset_resumes_from_a_copy_and_with_mended_code(stoker):
    first_epoch(stoker, dataset("train", "mine.py:FromFile", "['x.npy']"))
    stoker.write("new/x.npy", (stoker.folder / "x.npy").read_bytes())
    resume(stoker, "data.train.args=['new/x.npy']", "--data-moved")
    stoker.write("mine.py", CODE.replace("+ np.random.random()", "* 2"))
    resume(stoker, "train.epochs=3")


@pytest.mark.parametrize("target", ["FromElsewhere", "stream"])
def test_a_python_dataset_notices_other_samples(stoker, target):
    stoker.write("mended", "")
    first_epoch(stoker, dataset("train", f"mine.py:{target}"))
    assert "give the dataset a `fingerprint` method" in resume(stoker, status=2, env={"LEVEL": "1"})
    resume(stoker)


def test_a_mended_sample_is_no_change(stoker):
    first_epoch(stoker, dataset("train", "mine.py:FromElsewhere"), "data.shuffle=false", status=1)
    stoker.write("mended", "")
    assert "resuming from" in resume(stoker)


def test_samples_that_never_repeat_are_no_change(stoker):
    first_epoch(stoker, dataset("train", "mine.py:Unseeded"))
    resume(stoker)


def test_a_datasets_own_fingerprint_is_all_that_counts(stoker):
    first_epoch(stoker, dataset("train", "mine.py:Stated", "['x.npy']"))
    overwrite(stoker.folder / "x.npy", 130)
    resume(stoker)


NATIVE = (
    "model = { plugin = 'mlp', hidden = [2], outputs = 2 }\ntrain.steps = 1\ndata.batch_size = 1\n"
)


def sparse_arrays(stoker, rows):
    """The file takes no room on the disk. No sampled block has the byte at 100,000."""
    np.lib.format.open_memmap(stoker.folder / "x.npy", "w+", np.uint8, (rows, 1024))
    np.save(stoker.folder / "y.npy", np.arange(rows, dtype=np.uint8) % 2)
    stoker.train(NATIVE + "data.train = { plugin = 'npy', fields = { x = 'x.npy', y = 'y.npy' } }")
    return stoker.folder / "x.npy"


def test_a_large_array_may_be_touched_but_not_changed(stoker):
    path = sparse_arrays(stoker, 300_000)
    os.utime(path, (0, 0))
    stoker("resume", "run", "train.steps=2")
    overwrite(path, 100_000)
    assert "x.npy" in stoker("resume", "run", "train.steps=3", "--data-moved", status=2).stderr


def test_an_array_that_is_too_large_to_be_read_is_watched_by_its_time(stoker):
    path = sparse_arrays(stoker, 4_300_000)
    stoker.shell("cp --sparse=always x.npy copy.npy && mv copy.npy x.npy")
    stoker("resume", "run", "train.steps=2")
    overwrite(path, 100_000)
    assert "add --data-moved" in stoker("resume", "run", "train.steps=3", status=2).stderr
    stoker("resume", "run", "train.steps=3", "--data-moved")


def test_a_shard_with_one_other_label_is_noticed(stoker):
    def write_shard(flipped):
        with tarfile.open(stoker.folder / "a.tar", "w") as shard:
            for index in range(500):
                np.save(x := io.BytesIO(), np.zeros(2, np.float32))
                label = b"%d" % ((index + (index == flipped)) % 2)
                for ending, content in {"npy": x.getvalue(), "cls": label}.items():
                    member = tarfile.TarInfo(f"{index}.{ending}")
                    member.size = len(content)
                    shard.addfile(member, io.BytesIO(content))

    write_shard(None)
    stoker.train(NATIVE + "data.train = { plugin = 'tar', shards = 'a.tar' }")
    write_shard(3)
    assert "has changed" in stoker("resume", "run", "train.steps=2", status=2).stderr
    write_shard(None)
    stoker("resume", "run", "train.steps=2")
