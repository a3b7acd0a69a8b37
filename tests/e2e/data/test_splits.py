import numpy as np
import pytest

from python_configs import CODE
from recording import arrays, joined, record, refusal, samples, table, take_batches

X = np.arange(50)
VALID = "data.valid={split_from='train', split_size=0.2}"


def members(stoker, *overrides, names=("train", "valid")):
    record(stoker, arrays(stoker, x=X, y=X % 2), *overrides)
    sets = [joined(take_batches(stoker, name)) for name in names]
    assert all(each["x"] == each["indices"] for each in sets)
    return [sorted(each["indices"]) for each in sets]


def test_splits_divide_a_set_by_their_own_seed(stoker):
    three = ["data.shuffle=true", VALID, "data.test={split_from='train', split_size=7}"]
    sets = members(stoker, *three, names=("train", "valid", "test"))
    assert list(map(len, sets)) == [33, 10, 7]
    assert sorted(sets[0] + sets[1] + sets[2]) == list(X)
    assert members(stoker, *three, "seed=9", "runtime.ranks=3") == sets[:2]
    assert members(stoker, VALID)[1] == sets[1]
    assert members(stoker, *three, "data.split_seed=1")[1] != sets[1]


def test_subsets_are_nested_and_leave_the_split_alone(stoker):
    train, valid = members(stoker, VALID)
    half, same = members(stoker, VALID, "data.train.subset=0.5")
    few, fewer = members(stoker, VALID, "data.train.subset=5", "data.valid.limit=3")
    assert (len(half), len(few), len(fewer), same) == (20, 5, 3, valid)
    assert set(few) < set(half) < set(train)
    assert set(fewer) < set(valid)


def test_class_weights_draw_no_sample_that_is_split_off(stoker):
    drawn, valid = members(stoker, VALID, "data.class_weights=balanced", "train.epochs=10")
    assert set(drawn) == set(X) - set(valid)


@pytest.mark.slow
def test_a_split_has_its_sources_very_data_but_not_its_sampler(stoker):
    dataset = table(
        "python",
        target=f"{CODE}/points.py:Points",
        sampler={
            "target": "torch.utils.data:SubsetRandomSampler",
            "args": {"indices": list(range(20))},
        },
    )
    record(stoker, dataset, VALID)
    train, valid = (joined(take_batches(stoker, name))["indices"] for name in ("train", "valid"))
    assert sorted(train) == sorted(set(range(20)) - set(valid))
    assert max(valid) >= 20
    whole = samples(stoker, table("synthetic", samples=20))["x"]
    split = samples(stoker, table("synthetic", samples=20), VALID, name="valid")
    np.testing.assert_array_equal(split["x"], np.array(whole)[split["indices"]])


def test_a_resume_cannot_change_the_split(stoker):
    members(stoker, VALID)
    stoker("resume", "run", "train.epochs=2")
    for change in ("data.split_seed=1", "data.valid=false", "data.valid.split_size=0.5"):
        assert (
            "cannot continue" in stoker("resume", "run", "train.epochs=3", change, status=2).stderr
        )


def test_a_resume_cannot_shift_a_subset_by_dropping_a_split(stoker):
    members(stoker, VALID, "data.train.subset=5")
    refused = stoker("resume", "run", "data.valid=false", status=2)
    assert "the splits of its source have changed" in refused.stderr


@pytest.mark.parametrize(
    ("valid", "cause"),
    [
        ("{split_from='train', split_size=50}", "leaves nothing of the 50 samples"),
        ("{split_from='trian'}", "which is no set with a plugin"),
        ("{split_from='train', plugin='synthetic'}", "both a plugin and split_from"),
        ("{split_size=0.1, plugin='synthetic'}", "isn't split from any set"),
        ("{split_from='train', classes=3}", "it belongs in [data.train]"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(stoker, valid, cause):
    assert cause in refusal(stoker, arrays(stoker, x=X), f"data.valid={valid}")


def test_a_stream_cannot_be_split(stoker):
    stoker.write("d.py", "def stream():\n    yield from zip(range(9), range(9))")
    assert "is a stream" in refusal(stoker, table("python", target="d.py:stream"), VALID)
