"""The transform `python`."""

import numpy as np
import pytest

from harness import LEARNING, warnings_in
from python_configs import CODE
from recording import arrays, assert_same, failure, refusal, samples, step

ROWS = np.arange(-12, 12, dtype="f4").reshape(6, 4)


def edit(name, **options):
    return step("python", target=f"{CODE}/edits.py:{name}", **options)


def edited(stoker, *transforms, x=ROWS):
    return samples(stoker, arrays(stoker, x=x, transforms=transforms))["x"]


def test_a_function_gets_an_array_and_its_args_among_native_transforms(stoker):
    rows = edited(stoker, edit("scaled", args={"by": 2}), step("cast", dtype="float64"))
    assert rows[0].dtype == "f8"
    assert_same(rows, 2 * ROWS)


@pytest.mark.slow
def test_torchvisions_own_get_a_tensor_and_their_shape_is_learnt(stoker):
    x = np.random.default_rng(0).integers(0, 256, (2, 3, 9, 9), "u1")
    crop = step("python", target="torchvision.transforms.v2:CenterCrop", args=[5])
    assert_same(edited(stoker, crop, x=x), x[:, :, 2:7, 2:7])
    assert_same(edited(stoker, edit("rectifier")), np.maximum(ROWS, 0))


def test_a_result_of_varying_length_makes_a_ragged_field(stoker):
    rows = edited(stoker, edit("first_few"))
    assert len({len(row) for row in rows}) > 1
    assert_same(rows, [whole[: len(row)] for whole, row in zip(ROWS, rows, strict=True)])


def test_one_that_cant_take_made_up_input_is_told_to_declare_its_result(stoker):
    message = refusal(stoker, arrays(stoker, x=ROWS, transforms=[edit("fussy")]))
    assert "made-up float32 [4], and raised AssertionError" in message
    assert "set `shape`" in message
    x = -1 - abs(ROWS)
    assert_same(edited(stoker, edit("fussy", shape=[2], dtype="float32"), x=x), x[:, :2])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("wordy", "it gave a str; return an array"), ("moody", "float32 [2] in place of float32 [4]")],
)
def test_a_result_that_does_not_fit_is_never_passed_on(stoker, name, cause):
    assert cause in failure(stoker, arrays(stoker, x=ROWS, transforms=[edit(name)]))


def test_its_draws_follow_the_sample_whoever_reads_it(stoker):
    noise = f"data.train.transforms=[{{plugin='python', target='{CODE}/edits.py:Noise'}}]"
    runs = [stoker.train(LEARNING, noise, f"data.workers={n}", out=f"with-{n}") for n in (0, 2)]
    assert runs[0].outcome() == runs[1].outcome() != stoker.undisturbed(LEARNING)
    assert not warnings_in(runs[0].stderr)
