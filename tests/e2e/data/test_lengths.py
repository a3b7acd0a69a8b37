"""Padding, and batches by a budget of elements."""

from itertools import chain

import numpy as np
import pytest
import safetensors.numpy

from media_files import encoded, picture, planes, shard, sound, tone
from python_configs import CODE
from recording import (
    CONFIG,
    arrays,
    assert_same,
    failure,
    forget,
    joined,
    record,
    refusal,
    samples,
    saved,
    step,
    table,
    take_batches,
)

LENGTHS = np.random.default_rng(0).integers(1, 100, 200)
BUDGET = ["data.batch_elements=400", "data.batch_size=16", "data.shuffle=true", "data.pad={x=-1}"]


def sequences(stoker, lengths=LENGTHS, name="train"):
    files = {
        f"{at}.npy": saved(np.save, np.full((length, 2), at, "i2"))
        for at, length in enumerate(lengths)
    }
    return table("tar", name, shards=stoker.write(f"{name}.tar", shard(files)))


def order(stoker):
    return [batch["indices"] for batch in take_batches(stoker)]


@pytest.mark.parametrize("device", ["cpu", "simulated"])
def test_padding_fills_up_to_the_longest_and_gives_the_lengths(stoker, device):
    record(
        stoker, sequences(stoker, [3, 0, 5, 1, 2]), "data.pad={x=-1}", f"runtime.device={device}"
    )
    first, second = take_batches(stoker)
    assert (first["x_length"], second["x_length"]) == ([3, 0, 5, 1], [2])
    assert_same(
        first["x"], [[[at] * 2] * n + [[-1] * 2] * (5 - n) for at, n in enumerate([3, 0, 5, 1])]
    )
    assert_same(second["x"], [np.full((2, 2), 4)])


def test_images_are_padded_on_both_axes(stoker):
    files = [encoded(picture(3, 7)), encoded(picture(5, 4))]
    for number, content in enumerate(files):
        stoker.write(f"images/a/{number}.png", content)
    got = samples(stoker, table("image_folder", root="images"), "data.pad={x=9}")
    margins = [((0, 0), (0, 2), (0, 0)), ((0, 0), (0, 0), (0, 3))]
    assert_same(
        got["x"],
        [
            np.pad(planes(each), margin, constant_values=9)
            for each, margin in zip(files, margins, strict=True)
        ],
    )
    assert_same(got["x_length"], [[3, 7], [5, 4]])
    assert "can't hold -1" in refusal(
        stoker, table("image_folder", root="images"), "data.pad={x=-1}"
    )


def test_a_budget_holds_wastes_little_and_counts_each_sample_once(stoker):
    record(
        stoker,
        sequences(stoker),
        sequences(stoker, LENGTHS[:50], "valid"),
        *BUDGET,
        "train.epochs=2",
    )
    batches = take_batches(stoker)
    assert all(
        len(each["x"]) * len(each["x"][0]) <= 400 and len(each["x"]) <= 16 for each in batches
    )
    assert sum(map(len, joined(batches)["x"])) < 1.2 * 2 * LENGTHS.sum()
    assert len(batches) < 1.4 * 2 * LENGTHS.sum() / 400
    first, second = (order(stoker)[at * len(batches) // 2 :][: len(batches) // 2] for at in (0, 1))
    assert sorted(chain(*first)) == sorted(chain(*second)) == list(range(200))
    assert set(map(frozenset, first)) != set(map(frozenset, second))
    assert [len(each) for each in first] != sorted(map(len, first))
    assert set(stoker.run().series("valid/samples").values()) == {50}


def test_the_batches_are_the_same_for_any_workers_ranks_and_resumes(stoker):
    dataset = [sequences(stoker), *BUDGET, "train.epochs=2", "data.valid={split_from='train'}"]
    record(stoker, *dataset)
    whole = order(stoker)
    forget(stoker)
    stoker.train(CONFIG, *dataset, "data.workers=0", "hooks.spy.stop_after=11", status=143)
    stoker("resume", "run", "hooks.spy=false", "runtime.ranks=5", "data.workers=2")
    assert order(stoker) == whole


def test_an_oversize_sample_is_named_or_skipped(stoker):
    dataset = sequences(stoker, [5, 401, 6, 400])
    message = refusal(stoker, dataset, *BUDGET)
    assert f"sample 1 ({stoker.folder}/train.tar:1) has 401 elements, more than" in message
    run = record(stoker, dataset, *BUDGET, "data.on_error=skip")
    assert [each["sample"] for each in run.events("skipped")] == [1]
    assert sorted(chain(*order(stoker))) == [0, 2, 3]


def test_sound_is_measured_as_resampled_and_padded_after_its_transforms(stoker):
    for number, length in enumerate((800, 400, 760)):
        stoker.write(f"{number}.wav", sound(tone(length)))
    stoker.write("m.csv", "wav,duration\n0.wav,\n1.wav,0.05\n2.wav,0.095")
    dataset = table(
        "audio", manifest="m.csv", sample_rate=16000, transforms=[step("log_mel", n_mels=8)]
    )
    record(stoker, dataset, "data.batch_elements=3200", "data.pad={x=0}")
    assert [(each["x"][0].shape, each["x_length"]) for each in take_batches(stoker)] == [
        ((8, 11), [11, 10]),
        ((8, 6), [6]),
    ]
    stoker.write("m.csv", "wav,duration\n0.wav,0.01")
    assert "it has 1600 elements, more than" in failure(stoker, dataset, "data.batch_elements=1000")


def test_a_batch_that_outgrows_its_plan_gets_a_warning(stoker):
    stoker.write("0.wav", sound(tone(800)))
    dataset = table("audio", manifest=stoker.write("m.csv", "wav,duration" + "\n0.wav,0.01" * 9))
    assert (
        "well beyond data.batch_elements"
        in record(stoker, dataset, "data.batch_elements=900").messages()
    )


def test_the_field_that_varies_counts_and_all_sets_have_one_form(stoker):
    stoker.write(
        "d.py",
        """
import numpy as np
def pairs(lengths):
    return [(np.zeros((3, 4, 4)), np.ones((length, 6))) for length in lengths]
""",
    )
    train = table("python", target="d.py:pairs", args={"lengths": [50, 1, 49, 2]})
    valid = table("python", "valid", target="d.py:pairs", args={"lengths": [7, 7]})
    record(stoker, train, valid, "data.batch_elements=100", "data.pad={y=0}")
    assert [each["y_length"] for each in take_batches(stoker)] == [[50, 49], [2, 1]]
    assert take_batches(stoker, "valid")[0]["y_length"] == [7, 7]
    stoker("resume", "run", "train.epochs=2", "data.valid.batch_size=1")
    cropped = "data.train.transforms=[{plugin='crop', size=[5, 6], fields='y'}]"
    assert samples(stoker, train, cropped, "data.pad={y=0}")["y_length"] == [5] * 4


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["os.abort()", "signal.pause()"])
def test_a_sample_that_breaks_the_measuring_is_named_or_skipped(stoker, fault):
    stoker.write(
        "d.py",
        f"""
import os, signal
class Clips(list):
    def __getitem__(self, index):
        if index in (0, 19):
            {fault}
        return [1.0] * (1 + index % 5), 0
def clips():
    return Clips(range(20))
""",
    )
    dataset = [table("python", target="d.py:clips"), *BUDGET]
    dataset += ["runtime.hang_timeout=1s"] if "pause" in fault else []
    assert "opening [data.train], at sample 0," in refusal(stoker, *dataset)
    run = record(stoker, *dataset, "data.on_error=skip")
    assert sorted(each["sample"] for each in run.events("skipped")) == [0, 19]
    assert sorted(chain(*order(stoker))) == list(range(1, 19))


def test_a_budget_needs_lengths_that_vary(stoker):
    dense = arrays(stoker, x=np.zeros((3, 2)))
    assert "needs samples whose length varies" in refusal(stoker, dense, *BUDGET)
    assert "data.pad has z, but" in refusal(stoker, dense, "data.pad={z=0}")


@pytest.mark.slow
def test_uneven_sequences_give_the_same_weights_over_ranks_and_micro_batches(stoker):
    model = (
        "model={plugin='torch', target='sequences:tagger', "
        "loss.target='torch.nn:CrossEntropyLoss', "
        "optimizer={target='torch.optim:SGD', args={lr=1}}}"
    )
    common = [
        table("python", target="sequences:Sentences"),
        model,
        f"python.path={CODE}",
        "data.pad={x=0, y=-100}",
        "data.batch_elements=36",
    ]
    plain, divided = (
        safetensors.numpy.load(record(stoker, *common, *crew).weights())["weight"]
        for crew in ([], ["runtime.ranks=2", "train.micro_batches=2"])
    )
    np.testing.assert_allclose(divided, plain, atol=1e-5)
    losses = stoker.run().series("train/loss")
    assert len(losses) > 5
    assert len(set(losses.values())) == len(losses)
