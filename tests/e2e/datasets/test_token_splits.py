import itertools

import numpy as np
import pytest

from recording import joined, record, refusal, saved, table, take_batches

SPLITS = [
    "data.valid={split_from='train', split_size=0.2}",
    "data.test={split_from='train', split_size=5}",
]


def windows(stoker, *overrides, **options):
    """Each token is its own position in the file."""
    stoker.write("tokens.npy", saved(np.save, np.arange(400)))
    dataset = table("npy", tokens="tokens.npy", window=8, **options)
    record(stoker, dataset, "data.shuffle=true", *SPLITS, *overrides)
    return [joined(take_batches(stoker, name)) for name in ("train", "valid", "test")]


def tokens_in(samples, fields):
    return {token for field in fields for row in samples[field] for token in row.tolist()}


@pytest.mark.parametrize("stride", [1, 3, 4, 7])
def test_windows_with_a_short_stride_share_no_token_across_a_split(stoker, stride):
    sets = windows(stoker, stride=stride)
    for one, other in itertools.combinations(sets, 2):
        assert not tokens_in(one, "xy") & tokens_in(other, "xy")
    count = (400 - 9) // stride + 1
    sizes = [count - round(count / 5) - 5 - 2 * (8 // stride), round(count / 5), 5]
    assert [len(set(each["indices"])) for each in sets] == sizes


def test_a_subset_lies_within_its_part(stoker):
    train, valid, _ = windows(stoker, stride=2)
    few, same, _ = windows(stoker, "data.train.subset=10", stride=2)
    assert len(few["indices"]) == 10
    assert set(few["indices"]) < set(train["indices"])
    assert same["indices"] == valid["indices"]


@pytest.mark.parametrize("options", [{}, {"stride": 4, "split_windows": True}], ids=str)
def test_windows_are_otherwise_drawn_like_any_samples(stoker, options):
    drawn = [each["indices"] for each in windows(stoker, **options)]
    count = sum(map(len, drawn))
    assert count == (400 - 9) // options.get("stride", 8) + 1
    record(stoker, table("synthetic", samples=count), "data.shuffle=true", *SPLITS)
    assert joined(take_batches(stoker, "valid"))["indices"] == drawn[1]


def test_a_file_too_short_for_a_gap_is_refused(stoker):
    stoker.write("tokens.npy", saved(np.save, np.arange(16)))
    dataset = table("npy", tokens="tokens.npy", window=8, stride=1)
    assert "those that overlap the split" in refusal(stoker, dataset, SPLITS[0])
