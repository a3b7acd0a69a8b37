"""Generator objects of the user's own, missing samples, and classes as collate functions."""

import pytest

from python_configs import NUMPY, RECORDED, TORCH, dataset, recorded, stop_after

EVERYWHERE = [f"data.{name}.target=drawing:Everywhere" for name in ("train", "valid")]


def test_every_generator_object_follows_the_sample(stoker):
    crash = "data.train.args={lapse='crash', at=[20], once=true}"
    seen = []
    for number, crew in enumerate(
        [[crash], ["data.workers=0"], ["data.workers=2", "runtime.ranks=2"]]
    ):
        run = stoker.train(NUMPY, *EVERYWHERE, *crew, RECORDED, out=str(number))
        assert len(run.reports()) == (number == 0)
        seen.append({when: sorted(rows) for when, rows in recorded(stoker).items()})
    assert seen[0] == seen[1] == seen[2]
    draws = [each for rows in seen[0].values() for row in rows for each in row[1:]]
    # Two float32 numbers may agree by chance.
    assert len(set(draws)) > 0.99 * 4 * 36 * 12


@pytest.mark.parametrize(
    "word",
    [
        "data.train.collate=drawing:Mixup",
        "data.train.transforms=[{plugin='python', target='drawing:Jitter', dtype='float32'}]",
        "data.train.sampler=drawing:shuffled",
    ],
)
def test_the_generators_of_a_collate_a_transform_and_a_sampler_survive_a_resume(stoker, word):
    run = stoker.train(NUMPY, word, stop_after(12), RECORDED, status=143)
    stoker("resume", "run", "data.workers=0")
    steps = recorded(stoker)
    assert steps[1, 1] != steps[2, 6] != steps[3, 11] != steps[4, 16]
    assert run.outcome() == stoker.undisturbed(NUMPY, word)


def test_a_seed_among_the_arguments_matters(stoker):
    runs = [
        stoker.train(NUMPY, dataset("train", "drawing:Seeded", f"{{seed={seed}}}"), out=str(seed))
        for seed in (1, 2)
    ]
    assert runs[0].weights() != runs[1].weights()


def test_what_is_drawn_on_first_use_is_the_same_in_every_loader(stoker):
    words = [dataset("train", "drawing:Seeded", "[1]"), "data.valid=false"]
    run = stoker.train(TORCH, *words, "data.workers=2")
    assert run.outcome() == stoker.undisturbed(TORCH, *words, "data.workers=0")


def test_a_class_can_be_a_collate(stoker):
    run = stoker.train(NUMPY, "data.train.collate=drawing:Batch")
    assert run.outcome() == stoker.undisturbed(NUMPY)


@pytest.mark.parametrize(
    "more", ["", "collate='drawing:Batch'", "transforms=[{plugin='cast', dtype='float32'}]"]
)
def test_a_sample_that_is_none_is_a_bad_sample(stoker, more):
    missing = dataset("train", "drawing:OneMissing", more=more)
    failed = stoker.train(NUMPY, missing, status=1, out="failed")
    assert "cannot read sample 20 in data.train (plugin python): it is None" in failed.stderr
    run = stoker.train(NUMPY, missing, "data.on_error=skip")
    assert run.status()["result"]["skipped"] == {"train": [20]}


FILTERED = """
import torch
from torch.utils.data import default_collate
def collate(items):
    return default_collate([each for each in items if each is not None])
class Net(torch.nn.Linear):
    def training_step(self, batch):
        print(*(batch[0][:, 0] * 100).round().int().tolist(), sep="\\n", file=open("seen", "a"))
        return self(batch[0]).square().mean()
"""


def test_a_collate_may_leave_out_the_nones_itself(stoker):
    stoker.write("mine.py", FILTERED)
    config = NUMPY[: NUMPY.index("[data.valid]")] + "[train]\nepochs = 1"
    model = "model={plugin='torch', target='mine.py:Net', args=[6, 1]}"
    optimizer = "model.optimizer.target=torch.optim:SGD"
    data = dataset("train", "drawing:OneMissing", more="collate='mine.py:collate'")
    stoker.train(config, model, optimizer, data, "data.workers=0")
    assert sorted(map(int, stoker.lines("seen"))) == [n for n in range(36) if n != 20]
