"""A Python dataset's text reaches models and hooks when Stoker makes the batches."""

from collections.abc import Iterable
from typing import Any

import pytest
from torch.utils.data import default_collate

import texts
from harness import Stoker
from python_configs import NUMPY, OWN_STEP, dataset, hook

MODEL = OWN_STEP.replace("nets:Net", "texts:model")
HOOK = hook("writer", "texts:Hook")
ONE_PASS = ["train.epochs=1", "data.shuffle=false", "train.sanity_check=false"]
CAST = "transforms=[{plugin='cast', dtype='float64'}]"
KINDS = ["pair", "triple", "record", "nested"]


def items(name: str, kind: str, more: str = "") -> str:
    return dataset(name, "texts:Items", f"['{kind}']", more)


def collated(kind: str, indices: Iterable[int]) -> Any:
    return texts.plain(default_collate([texts.ITEMS[kind](index) for index in indices]))


@pytest.fixture(scope="module")
def transformed(tmp_path_factory: pytest.TempPathFactory) -> Stoker:
    """This is one run, with a set of each kind."""
    stoker = Stoker(tmp_path_factory.mktemp("texts"))
    sets = [items(kind, kind) for kind in [*KINDS, "words"]]
    sets += [dataset("train", "texts:Items", "['named', 1]", CAST)]
    sets += [items("valid", "named", f"collate='texts:collate', {CAST}")]
    stoker.train(MODEL, *sets, HOOK, *ONE_PASS, "data.on_error=skip", "train.micro_batches=2")
    assert stoker.end_survivors() == []
    return stoker


def test_text_stays_with_its_rows_across_skips_and_micro_batches(transformed: Stoker) -> None:
    wanted = [collated("named", [0, 2, 3]), collated("named", [4, 5])]
    assert transformed.batches("model") == transformed.batches("hook-train") == wanted


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_is_what_dataloader_would_make(transformed: Stoker, kind: str) -> None:
    assert transformed.batches(f"hook-{kind}") == [collated(kind, range(6))]


def test_text_may_vary_in_length_or_be_missing(transformed: Stoker) -> None:
    (batch,) = transformed.batches("hook-words")
    assert batch["words"] == [["w"] * count for count in range(6)]
    assert batch["note"] == [None, "odd"] * 3


def test_a_collate_keeps_its_text(transformed: Stoker) -> None:
    wanted = texts.collate([texts.ITEMS["named"](index) for index in range(6)])
    assert transformed.batches("hook-valid") == [texts.plain(wanted)]


def test_a_stream_keeps_its_text_in_micro_batches(stoker: Stoker) -> None:
    sets = [dataset("train", "texts:Stream", more=CAST), "data.valid=false"]
    stoker.train(MODEL, *sets, *ONE_PASS, "train.micro_batches=2", "runtime.device=simulated")
    assert stoker.batches("model") == [collated("named", [0, 1, 2]), collated("named", [3, 4, 5])]


def test_padding_adds_the_lengths_beside_the_text(stoker: Stoker) -> None:
    sets = [items("train", "tokens"), items("valid", "token_pair")]
    stoker.train(MODEL, *sets, HOOK, *ONE_PASS, "data.pad={x=0}", "data.batch_elements=12")
    for file, key in [("model", "name"), ("hook-valid", "y")]:
        names = []
        for batch in stoker.batches(file):
            assert list(batch) == ["x", key, "x_length"]
            lengths = [int(name) + 1 for name in batch[key]]
            assert lengths == batch["x_length"] == [row.count(7) for row in batch["x"]]
            names += batch[key]
        assert sorted(names) == list("012345")


def test_a_native_model_trains_as_before_while_a_hook_gets_the_text(stoker: Stoker) -> None:
    words = [items("valid", "named"), *ONE_PASS, "data.batch_size=3", "data.workers=0"]
    cast = items("train", "named", CAST.replace("64", "32"))
    run = stoker.train(NUMPY, cast, HOOK, *words)
    assert run.outcome() == stoker.undisturbed(NUMPY, items("train", "named"), *words)
    assert stoker.batches("hook-train") == [collated("named", range(at, at + 3)) for at in (0, 3)]


@pytest.mark.slow
def test_each_rank_gets_the_text_of_its_own_rows(stoker: Stoker) -> None:
    words = [items("train", "named", CAST), "data.valid=false", "data.batch_size=5"]
    stoker.train(MODEL, *words, HOOK, *ONE_PASS, "runtime.ranks=2")
    batches = sorted(stoker.batches("hook-train"), key=lambda batch: batch["name"])
    assert batches == [collated("named", rows) for rows in ([0, 1, 2], [3, 4], [5])]
