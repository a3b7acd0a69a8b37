"""Samplers and class weights."""

import random
from collections import Counter
from itertools import chain

import pytest

from harness import LEARNING, SCRIPTED
from python_configs import NUMPY, RECORDED, dataset, hook, recorded, stop_after

UNEVEN = "data.train.batch_sampler.target=samplers:Uneven"


def indices_of(stoker, table="train", scale=100):
    steps = recorded(stoker, table).items()
    return {when: [round(scale * row[0]) for row in rows] for when, rows in steps}


def by_epoch(steps):
    epochs = {}
    for (epoch, _), indices in steps.items():
        epochs.setdefault(epoch, []).append(indices)
    return list(epochs.values())


def test_a_batch_samplers_batches_are_the_same_on_any_ranks_and_workers(stoker):
    run = stoker.train(NUMPY, UNEVEN, RECORDED)
    alone = indices_of(stoker)
    epochs = by_epoch(alone)
    for number, (first, *rest) in enumerate(epochs):
        assert first == [number]
        assert sorted(index for batch in rest for index in batch) == list(range(36))
    assert len(epochs) == 4
    assert len(set(map(len, epochs))) > 1
    assert f"for {len(alone)} steps" in run.stderr
    assert list(run.series("valid/loss")) == [
        max(s for e, s in alone if e == n) for n in (1, 2, 3, 4)
    ]

    stoker.train(NUMPY, UNEVEN, RECORDED, "runtime.ranks=3", "data.workers=2", out="three")
    assert indices_of(stoker) == alone
    stoker.train(NUMPY, UNEVEN, RECORDED, "seed=4", out="other")
    assert indices_of(stoker) != alone


def test_a_sampler_that_remembers_earlier_passes_resumes_exactly(stoker):
    words = [UNEVEN, "runtime.ranks=2"]
    crash = hook("lapse", "watchers:Lapse", "{lapse='crash', step=33, rank=1}")
    run = stoker.train(NUMPY, *words, stop_after(25), crash, "checkpoint.every_steps=4", status=143)
    stoker("resume", "run")
    assert len(run.reports()) == 1
    assert run.outcome() == stoker.undisturbed(NUMPY, *words)


def test_a_resume_is_refused_if_the_samplers_code_gives_another_order(stoker):
    stoker.write("mine.py", "def order(dataset): return list(range(36))")
    stoker.train(NUMPY, "data.train.sampler=mine.py:order", stop_after(2), status=143)
    stoker.write("mine.py", "def order(dataset): return list(range(36))[::-1]")
    assert "data.train comes in another order" in stoker("resume", "run", status=2).stderr


def test_a_sampler_of_single_indices_is_batched_for_training_and_evaluation(stoker):
    words = [f"data.{name}.sampler=samplers:backwards" for name in ("train", "valid")]
    stoker.train(NUMPY, *words, RECORDED, "train.epochs=2", "data.drop_last=true")
    evaluated = [each["indices"] for each in stoker.batches("recorded-0") if each["set"] == "valid"]
    assert evaluated == [list(range(10, 2, -1)), [2, 1, 0]] * 2
    batches = [list(range(start, start - 8, -1)) for start in (35, 27, 19, 11)]
    assert by_epoch(indices_of(stoker)) == [batches] * 2


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("sampler=samplers:beyond", "36"),
        ("batch_sampler=samplers:backwards", "a batch_sampler gives lists of whole numbers"),
        ("batch_sampler=samplers:endless", "doesn't seem to end; make it give one pass"),
        ("sampler=samplers:unseeded", "its order is not the same in every process"),
    ],
)
def test_a_faulty_sampler_is_named_before_the_first_step(stoker, word, message):
    run = stoker.train(NUMPY, f"data.train.{word}", status=2)
    assert message in run.stderr
    assert "data.train" in run.stderr


def test_a_long_sampler_is_drawn_only_as_far_as_it_is_needed(stoker):
    sampler = "data.train.sampler={target='samplers:Long', args.length=50_000_000}"
    run = stoker.train(NUMPY, sampler, "train.epochs=1", stop_after(3), status=143)
    assert "step 1/6250000 " in run.stderr
    assert max(map(int, stoker.lines("drawn"))) < 3_000_000


def test_an_endless_sampler_trains_by_steps(stoker):
    stoker.train(NUMPY, "data.train.sampler=samplers:cycle", "train.steps=9", RECORDED)
    assert list(chain(*indices_of(stoker).values())) == [*range(36)] * 2


ORDER_CHECK = """
import random
import numpy as np
from lapses import note
class Data:
    def __len__(self):
        return 1000
    def __getitems__(self, indices):
        return indices
def collate(indices):
    note(f"{len(indices)} {indices[0]} {sum(indices)}", "batches")
    return np.zeros((len(indices), 1), np.float32), np.zeros(len(indices), np.int64)
def order():
    rng = random.Random(0)
    for _ in range(4300):
        yield from rng.choices(range(1000), k=1000)
"""


@pytest.mark.slow
def test_a_pass_that_comes_in_parts_is_whole_and_resumes_in_any_part(stoker):
    stoker.write("mine.py", ORDER_CHECK)
    data = dataset(
        "train", "mine.py:Data", more="collate='mine.py:collate', sampler='mine.py:order'"
    )
    words = [data, "data.valid=false", "data.batch_size=100_003", "train.epochs=1"]
    run = stoker.train(NUMPY, *words, "data.workers=0", stop_after(30), status=143)
    assert "step 1/43 " in run.stderr
    stoker("resume", "run")
    exec(ORDER_CHECK[ORDER_CHECK.index("def order") :], code := {"random": random})
    order = list(code["order"]())
    batches = [order[start : start + 100_003] for start in range(0, len(order), 100_003)]
    made = [line for line in stoker.lines("batches") if not line.startswith("1 ")]
    assert made == [f"{len(each)} {each[0]} {sum(each)}" for each in batches]


@pytest.mark.parametrize("has_targets", ["true", "false"])
def test_class_weights_decide_how_often_a_class_is_drawn(stoker, has_targets):
    data = dataset("train", "samplers:Lopsided", f"{{has_targets={has_targets}}}")
    for weights, shares in [("balanced", [1 / 3] * 3), ("[1, 0, 10]", [0.5, 0, 0.5])]:
        words = [data, f"data.class_weights={weights}", "train.epochs=50", RECORDED]
        stoker.train(NUMPY, *words, out=str(shares[1]))
        drawn = [index for batch in indices_of(stoker).values() for index in batch]
        counts = Counter(max(index - 27, 0) // 3 for index in drawn)
        assert [counts[kind] / (50 * 36) for kind in range(3)] == pytest.approx(shares, abs=0.04)
        assert set(drawn) == {n for n in range(36) if shares[max(n - 27, 0) // 3]}


def test_negative_labels_are_classes_too(stoker):
    data = dataset("train", "samplers:Signed")
    stoker.train(NUMPY, data, "data.class_weights=balanced", "train.epochs=20", RECORDED)
    drawn = [index for batch in indices_of(stoker).values() for index in batch]
    assert sum(index < 33 for index in drawn) / len(drawn) == pytest.approx(0.5, abs=0.06)
    refused = stoker.train(NUMPY, data, "data.class_weights=[1, 2]", status=2, out="listed")
    assert "a label is -1; renumber them" in refused.stderr


def test_a_dataset_that_shuffles_itself_each_epoch_does_so_alike_in_all_loaders(stoker):
    words = [dataset("train", "samplers:Reshuffled"), "data.shuffle=false", "train.epochs=5"]
    run = stoker.train(NUMPY, *words, "data.workers=2", RECORDED, stop_after(17), status=143)
    stoker("resume", "run")
    orders = [list(chain(*batches)) for batches in by_epoch(indices_of(stoker))]
    assert [sorted(order) for order in orders] == [list(range(36))] * 5
    assert len(set(map(tuple, orders))) == 5
    assert run.outcome() == stoker.undisturbed(NUMPY, *words)


def test_class_weights_work_for_a_native_dataset_and_survive_a_kill(stoker):
    words = ["data.class_weights=[1, 0, 3]", "runtime.ranks=2"]
    crash = hook("lapse", "watchers:Lapse", "{lapse='crash', step=7}")
    python = NUMPY[NUMPY.index("[python]") : NUMPY.index("[data]")]
    run = stoker.train(LEARNING + python, *words, crash, "checkpoint.every_steps=4")
    assert len(run.reports()) == 1
    assert (
        run.outcome()
        == stoker.undisturbed(LEARNING, *words)
        != stoker.train(LEARNING, out="plain").outcome()
    )
    assert "give one for each class" in stoker.refused(LEARNING, "data.class_weights=[1, 2]")


NATIVE = SCRIPTED + NUMPY[NUMPY.index("[python]") : NUMPY.index("[data]")]


def test_a_native_dataset_may_list_its_batches_or_its_labels(stoker):
    stoker.train(NATIVE, "data.train.plugin=orderly", RECORDED, "runtime.ranks=2")
    epochs = by_epoch(indices_of(stoker, scale=1))
    assert [[first[:2], second] for first, second in epochs] == [[[n, 9], [4]] for n in range(3)]
    assert len({first[2] for first, _ in epochs}) > 1

    words = ["data.train.plugin=labelled", "data.class_weights=[1, 0]"]
    stoker.train(NATIVE, *words, RECORDED, out="labelled")
    assert {index for batch in indices_of(stoker, scale=1).values() for index in batch} == {0, 1}


def test_a_sample_knows_the_step_that_it_is_for(stoker):
    words = [dataset("train", "samplers:Timed"), "train={epochs=4, steps_per_epoch=3}"]
    stoker.train(NUMPY, *words, RECORDED, "data.workers=2")
    steps = recorded(stoker)
    assert len(steps) == 12
    for (epoch, step), rows in steps.items():
        assert {tuple(row) for row in rows} == {(step, epoch, 12, 1, (step - 1) // 5, 0)}
