"""What reaches a torch model."""

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import kinds
from harness import Stoker
from python_configs import OWN_STEP, dataset, hook

SINK = OWN_STEP.replace("nets:Net", "kinds:Sink").replace("args = { samples = 11 }", "")
BUNDLED = "collate='kinds:bundled'"


def items(name, kind, more=""):
    return dataset(name, "kinds:Items", f"['{kind}']", more)


@pytest.fixture(scope="module")
def sunk(tmp_path_factory):
    """One run, with a set of each kind."""
    stoker = Stoker(tmp_path_factory.mktemp("kinds"))
    sets = [items(kind, kind) for kind in kinds.ITEMS] + [items("valid", "alone", BUNDLED)]
    sets += [items("train", "large", BUNDLED), items("again", "drawn", "batch_size=2, limit=2")]
    stoker.train(SINK, *sets, hook("keeper", "kinds:Keeper"), "train.epochs=2")
    assert stoker.end_survivors() == []
    return stoker


def batch_of(sunk, name, epoch=1):
    return torch.load(sunk.folder / f"{name}-{epoch}.pt", weights_only=False)


def plain(batch):
    if isinstance(batch, torch.Tensor):
        return batch.dtype, batch.shape, batch.tolist()
    if isinstance(batch, dict):
        return {key: plain(each) for key, each in batch.items()}
    if isinstance(batch, (list, tuple)):
        return getattr(batch, "_fields", None), [plain(each) for each in batch]
    return batch


@pytest.mark.parametrize("kind", ["pair", "arrays", "nested", "dtypes", "alone", "large"])
def test_a_batch_is_what_dataloader_would_make(sunk, kind):
    wanted = default_collate([kinds.ITEMS[kind](index) for index in range(4)])
    assert plain(batch_of(sunk, kind)) == plain(wanted)


def test_pictures_become_bytes_with_their_channels_first(sunk):
    alike, varying = batch_of(sunk, "picture")
    assert (alike.dtype, alike.shape, alike[3, :, 0, 0].tolist()) == (
        torch.uint8,
        (4, 3, 2, 3),
        [3, 0, 9],
    )
    assert [each.shape for each in varying] == [(1, 2, width) for width in (1, 2, 3, 4)]


def test_fields_of_varying_length_become_lists(sunk):
    batch = batch_of(sunk, "varying")
    assert [each.tolist() for each in batch["wave"]] == [[], [0], [0, 1], [0, 1, 2]]
    assert [each.tolist() for each in batch["tokens"]] == [[7] * count for count in (1, 2, 3, 4)]
    assert batch["words"] == [["a"] * count for count in range(4)]


def test_all_three_generators_follow_the_sample(sunk):
    drawn = batch_of(sunk, "drawn")
    assert len({number for field in drawn for number in field.flatten().tolist()}) == 12
    assert plain(batch_of(sunk, "drawn", epoch=2)) == plain(drawn)


def test_what_collate_returns_keeps_its_type_and_its_tensors_lie_in_the_ring(sunk):
    bundle = batch_of(sunk, "valid")
    assert type(bundle).__name__ == "Bundle"
    assert bundle.values.tolist() == [[index, index + 2] for index in range(4)]
    assert (type(bundle.array), bundle.array.tolist()) == (np.ndarray, [0, 1, 2])
    assert bundle.sequences.batch_sizes.tolist() == [2, 1]
    assert ["memfd:" in line for line in sunk.lines("mappings")] == [True, True]


@pytest.mark.slow
def test_a_tensor_that_the_model_keeps_never_changes(stoker):
    large = dataset("train", "kinds:Items", "['large', 64]")
    words = [large, items("valid", "pair"), "model.args.keeps=true", "data.prefetch=2"]
    run = stoker.train(SINK, *words)
    assert "so it gets copies from now on" in run.messages()
    assert "memfd:" in stoker.lines("mappings")[0]
