"""Streams of Hugging Face's datasets and of WebDataset, and the class names of real libraries."""

import io
import tarfile

import numpy as np
import pytest

from harness import IS_THOROUGH
from python_configs import NUMPY, RECORDED, dataset, hook, recorded, stop_after

CODE = """
import numpy as np
from points import point
def hugging_face(shuffle=False):
    import datasets, stoker
    from datasets.distributed import split_dataset_by_node
    x, y = zip(*map(point, range(240)))
    rows = datasets.Dataset.from_dict({"x": np.stack(x), "y": y}).to_iterable_dataset(num_shards=4)
    if shuffle:
        rows = rows.shuffle(seed=0, buffer_size=50)
    else:
        rows = split_dataset_by_node(rows, stoker.rank(), stoker.ranks())
    return rows.with_format("numpy")
def web(**options):
    import webdataset as wds
    shards = wds.WebDataset("{0..3}.tar", nodesplitter=wds.split_by_node, **options)
    return shards.shuffle(30).decode().to_tuple("npy", "cls")
"""


def start(stoker, target, args="{}", more=""):
    stoker.write("mine.py", CODE)
    for number in range(4):
        with tarfile.open(stoker.folder / f"{number}.tar", "w") as shard:
            for index in range(number, 240, 4):
                np.save(x := io.BytesIO(), np.float32([index / 100, index % 7]))
                for ending, content in {"npy": x.getvalue(), "cls": b"%d" % (index % 3)}.items():
                    member = tarfile.TarInfo(f"{index}.{ending}")
                    member.size = len(content)
                    shard.addfile(member, io.BytesIO(content))
    data = dataset("train", f"mine.py:{target}", args, more)
    return [NUMPY, data, "data.valid=false", "data.workers=0", RECORDED]


def by_epoch(stoker):
    epochs = {}
    for (epoch, _), rows in recorded(stoker).items():
        epochs.setdefault(epoch, []).extend(round(100 * row[0]) for row in rows)
    return list(epochs.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "args"),
    [
        ("hugging_face", "[true]"),
        *[("hugging_face", "[]")] * IS_THOROUGH,
        ("web", "{shardshuffle=4, detshuffle=true}"),
    ],
)
def test_each_sample_comes_once_a_pass_over_a_restart(stoker, target, args):
    words = [*start(stoker, target, args), "train.epochs=3"]
    run = stoker.train(*words, stop_after(50), status=143)
    stoker("resume", "run")
    epochs = by_epoch(stoker)
    assert list(map(sorted, epochs)) == [[*range(240)]] * 3
    assert len(set(map(tuple, epochs))) > 1
    assert run.outcome() == stoker.undisturbed(*words)


@pytest.mark.slow
@pytest.mark.parametrize(("target", "args"), [("hugging_face", "[]"), ("web", "{shardshuffle=4}")])
def test_a_stream_that_splits_itself_by_node_is_never_divided_twice(stoker, target, args):
    more = ["runtime.ranks=2", "train.epochs=2"]
    refused = stoker.train(*start(stoker, target, args), *more, status=2, out="refused")
    assert 'set shards = "by_rank_and_worker"' in refused.stderr
    words = start(stoker, target, args, "shards='by_rank_and_worker'")
    crash = hook("lapse", "watchers:Lapse", "{lapse='crash', step=28}")
    run = stoker.train(*words, *more, crash, "checkpoint.every_steps=9")
    assert len(run.reports()) == 1
    assert list(map(sorted, by_epoch(stoker))) == [[*range(240)]] * 2


@pytest.mark.slow
def test_resampled_shards_resume_exactly(stoker):
    words = [*start(stoker, "web", "{resampled=true, shardshuffle=false}"), "train.steps=40"]
    run = stoker.train(*words, stop_after(20), status=143)
    stoker("resume", "run")
    assert run.outcome() == stoker.undisturbed(*words)


FOLDERS = """
import datasets, torch
from pathlib import Path
from PIL import Image
from timm.data import ImageDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor
class Wrapper:
    def __init__(self, inner):
        self.inner = inner
    def __len__(self):
        return len(self.inner)
    def __getitem__(self, index):
        return self.inner[index]
def make(kind, names):
    root = Path("-".join(names))
    for name in names:
        (root / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (1, 1)).save(root / name / "a.png")
    if kind == "timm":
        return ImageDataset(str(root), transform=ToTensor())
    if kind == "datasets":
        rows = datasets.Dataset.from_dict({"label": [0, 1]})
        return rows.cast_column("label", datasets.ClassLabel(names=names))
    folder = ImageFolder(root, ToTensor(), torch.tensor if kind == "tensor" else None)
    wrappers = {"subset": lambda x: torch.utils.data.Subset(x, [0, 1]), "wrapper": Wrapper}
    return wrappers.get(kind, lambda x: x)(folder)
"""


@pytest.mark.slow
def test_a_set_that_numbers_its_classes_otherwise_is_refused(stoker):
    def table(name, kind, names):
        return dataset(name, "mine.py:make", f"['{kind}', {list(names)}]")

    stoker.write("mine.py", FOLDERS)
    kinds = ["plain", "tensor", "subset", "wrapper", "timm", "datasets"]
    words = [table(kind, kind, "bc") for kind in kinds]
    words += [
        table("train", "plain", "abc"),
        table("valid", "plain", "Ab"),
        table("new", "plain", "xy"),
    ]
    model = "model={plugin='torch', target='torch.nn:Linear', args=[3, 3]}"
    said = stoker.refused("train.steps = 1", model, *words)
    difference = (
        """(plugin python): its class 0 is "b", but the training set's is "a", and Stoker"""
    )
    assert [
        kind for kind in [*kinds, "valid", "new"] if f"data.{kind} {difference}" in said
    ] == kinds
    assert "data.valid" not in said
    assert "they have no class in common" in said
