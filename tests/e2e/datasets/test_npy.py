import os
import re
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from harness import proc
from recording import CONFIG, arrays, assert_same, failure, record, refusal, samples, saved, table

X = np.arange(6 * 2 * 3).reshape(6, 2, 3)
Y = np.array([0, 1, 2, 0, 1, 2])
NPY = saved(np.save, X)


def test_every_dtype_byte_order_and_layout_arrives_as_numpy_reads_it(stoker):
    kinds = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
    values = np.random.default_rng(0).uniform(0, 100, (6, 2, 3, 4))
    fields = {
        f"{np.dtype(kind).name}{number}{layout}": np.array(
            values * (1 + 2j if "c" in kind else 1), order + kind, order=layout
        )
        for kind in kinds
        for number, order in enumerate("<>")
        for layout in "CF"
    }
    got = samples(stoker, arrays(stoker, **fields))
    for name, array in fields.items():
        assert got[name][0].dtype.name == array.dtype.name
        assert_same(got[name], array)


def wide_zip(file, **members):
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 8
    try:
        np.savez(file, **members)
    finally:
        zipfile.ZIP64_LIMIT = limit


@pytest.mark.parametrize(
    "content",
    [
        saved(np.savez, images=X, y=Y),
        saved(np.savez_compressed, images=X, y=Y),
        saved(wide_zip, images=X, y=Y),
        safetensors.numpy.save({"images": X, "y": Y}, {"made": "here"}),
    ],
    ids=["npz", "compressed", "zip64", "safetensors"],
)
def test_a_file_of_several_arrays(stoker, content):
    stoker.write("a:b/all", content)
    got = samples(stoker, table("npy", fields={"x": "a:b/all:images", "y": "a:b/all"}))
    assert_same(got["x"], X)
    assert_same(got["y"], Y)
    message = refusal(stoker, table("npy", fields={"x": "a:b/all"}))
    assert 'has no array "x", only "images", "y"' in message


def test_labels_as_text_get_the_training_sets_numbers(stoker):
    train = arrays(stoker, x=X, y=np.array(["öl", "b", "a"] * 2))
    valid = arrays(stoker, "valid", x=X[:2], y=np.array(["öl", "b"], ">U2"))
    assert samples(stoker, train, valid)["y"] == [2, 1, 0] * 2
    assert samples(stoker, train, valid, name="valid")["y"] == [2, 1]


@pytest.mark.parametrize("stride", [None, 3])
@pytest.mark.parametrize("has_header", [True, False])
def test_windows_over_tokens(stoker, has_header, stride):
    tokens = np.arange(65500, 65521, dtype="u2")
    stoker.write("tokens", saved(np.save, tokens.astype(">u2")) if has_header else tokens.tobytes())
    options = ({} if has_header else {"dtype": "uint16"}) | ({"stride": stride} if stride else {})
    got = samples(stoker, table("npy", tokens="tokens", window=5, **options))
    windows = np.lib.stride_tricks.sliding_window_view(tokens, 6)[:: stride or 5]
    assert_same(got["x"], windows[:, :-1])
    assert_same(got["y"], windows[:, 1:])


def test_tokens_that_would_be_misread_are_named(stoker):
    stoker.write("tokens", np.arange(21, dtype="u2").tobytes())
    tokens = table("npy", tokens="tokens", window=5)
    assert "say what its tokens are" in refusal(stoker, tokens)
    assert "no whole number of uint32" in refusal(stoker, tokens, "data.train.dtype=uint32")
    assert "token 9 is 9" in failure(
        stoker, tokens, "data.train.dtype=uint16", "data.train.classes=9"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (NPY[:-1], "is truncated: its shape [6, 2, 3] takes 288 bytes"),
        (NPY + NPY, "longer than its header says"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\x7f", "the limit is 1 MiB"),
        (b"\xff\xff\xff\x7f\0\0\0\0{}", "the limit is 100 MB"),
        (saved(np.save, np.array([[1], 2], object)), "pickled Python objects"),
        (saved(np.save, np.zeros(6, "i4,f4")), "records with named parts"),
        (saved(np.save, np.zeros(6, "M8[s]")), 'the dtype "<M8[s]"'),
        (saved(np.save, 3), "a single value"),
        (saved(np.save, X[:5]), "has 6 rows, but"),
        (saved(np.savez, x=X)[:-30], "its zip directory is missing"),
        (b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_array_is_named_with_its_cause(stoker, content, cause):
    dataset = arrays(stoker, x=X, y=Y)
    stoker.write("train-x.npy", content)
    message = refusal(stoker, dataset)
    assert cause in message
    assert f"{stoker.folder}/train-x.npy" in message


def test_a_file_larger_than_memory(stoker):
    rows = 2 * os.sysconf("SC_PHYS_PAGES")
    array = np.lib.format.open_memmap(stoker.folder / "x.npy", "w+", "u1", (rows, 4096))
    dataset = table("npy", fields={"x": "x.npy"})
    shuffled = [dataset, "data.shuffle=true", "train.steps=2"]
    indices = samples(stoker, *shuffled)["indices"]
    assert max(indices) > rows / 2
    array[indices, -1] = range(1, 9)
    assert [row[-1] for row in samples(stoker, *shuffled)["x"]] == list(range(1, 9))


def test_changed_data_is_refused_on_a_resume_and_moved_data_is_not(stoker):
    record(stoker, arrays(stoker, x=X, y=Y))
    stoker.write("moved.npz", saved(np.savez_compressed, X))
    stoker("resume", "run", "train.epochs=2", "data.train.fields.x=moved.npz")
    stoker.write("moved.npz", saved(np.savez, X[::-1]))
    assert "has changed" in stoker("resume", "run", "train.epochs=3", status=2).stderr


def test_an_index_is_in_memory_once_for_eight_loaders(stoker):
    megabytes = 64
    stoker.write("x.npz", saved(np.savez_compressed, np.zeros((64, megabytes << 14), "u1")))
    dataset = table("npy", fields={"x": "x.npz"}, transforms=[{"plugin": "crop", "size": 1}])
    held = ["data.workers=8", "train.epochs=20", "hooks.spy.gate_steps=[300]"]
    process = stoker.start_training(CONFIG, dataset, *held)
    stoker.reach("gate-300")
    rollups = [proc(pid, "smaps_rollup").read_text() for pid in stoker.run().pids("loader")]
    kilobytes = sum(int(re.search(r"Pss:\s+(\d+)", each)[1]) for each in rollups)
    assert len(rollups) == 8
    assert megabytes < kilobytes / 1024 < 2 * megabytes
    stoker.open("gate-300")
    stoker.finish(process)
