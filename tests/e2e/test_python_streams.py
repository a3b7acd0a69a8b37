"""Iterable datasets. Each has 21 samples, and so three steps an epoch."""

import pytest

from python_configs import NUMPY, RECORDED, dataset, hook, recorded, stop_after

STREAMS = ["generated", "Shuffled", "Resumable"]


def by_epoch(steps):
    epochs = {}
    for (epoch, _), rows in steps.items():
        epochs.setdefault(epoch, []).extend(round(100 * row[0]) for row in rows)
    return [sorted(indices) for indices in epochs.values()]


@pytest.mark.parametrize("target", STREAMS)
def test_stoker_shards_a_stream_alike_for_any_number_of_workers_and_ranks(stoker, target):
    seen = []
    for workers, ranks in [(0, 1), (2, 1), (1, 3)]:
        crew = [f"data.workers={workers}", f"runtime.ranks={ranks}"]
        sets = [f"data.{name}.target=points:{target}" for name in ("train", "valid")]
        run = stoker.train(NUMPY, *sets, *crew, RECORDED, out=crew[0])
        assert run.series("valid/samples") == {3: 21, 6: 21, 9: 21, 12: 21}
        seen.append(recorded(stoker))
        assert by_epoch(seen[-1]) == [[*range(21)]] * 4
    assert seen[0] == seen[1]
    # The last batch's ranks take their rows as if it were full.
    assert [sorted(rows) for rows in seen[0].values()] == list(map(sorted, seen[2].values()))
    assert seen[0][1, 1] != seen[0][2, 4]


@pytest.mark.parametrize("target", STREAMS)
def test_a_stream_resumes_after_every_batch(stoker, target):
    words = [f"data.{name}.target=points:{target}" for name in ("train", "valid")]
    words += ["train.epochs=2"]
    run = stoker.train(NUMPY, *words, hook("stopper", "watchers:Stopper"), status=143)
    stops = 1
    while (status := stoker("resume", "run", status=None).returncode) == 143:
        stops += 1
    assert (status, stops >= 9) == (0, True)
    assert run.outcome() == stoker.undisturbed(NUMPY, *words)


def test_a_stream_with_state_is_not_replayed(stoker):
    words = ["data.train.target=points:Resumable", "train.epochs=1", stop_after(2)]
    stoker.train(NUMPY, *words, status=143)
    (stoker.folder / "reads").unlink()
    stoker("resume", "run")
    # Each process reads the first, to learn the fields.
    assert set(map(int, stoker.lines("reads"))) == {0, *range(16, 21)}


def test_a_streams_loader_that_crashes_once_changes_nothing(stoker):
    crashing = dataset("train", "points:generated", "{lapse='crash', at=12}")
    run = stoker.train(NUMPY, crashing)
    assert "while reading sample 12" in run.reports()[0]
    assert run.outcome() == stoker.undisturbed(NUMPY, crashing)


def test_an_endless_stream_trains_by_steps(stoker):
    stoker.train(NUMPY, "data.train.target=points:endless", "train.steps=7", RECORDED)
    assert by_epoch(recorded(stoker)) == [[*range(56)]]


BY_RANK = """
import os, points
def data():
    yield from map(points.point, range(int(os.environ["RANK"]), 32, 2))
"""


def test_a_stream_that_seems_to_divide_itself_unannounced_is_warned_of(stoker):
    stoker.write("mine.py", BY_RANK)
    words = [NUMPY, "data.train.target=mine.py:data", "runtime.ranks=2", "train.epochs=1"]
    assert 'set shards = "by_rank_and_worker"' in stoker.train(*words).stderr


def test_an_empty_stream_is_no_success(stoker):
    empty = dataset("train", "points:generated", "{samples=0}")
    assert "it has no samples" in stoker.refused(NUMPY, empty)


def test_a_stream_that_shards_itself_may_end_unevenly_and_resumes(stoker):
    files = dataset("train", "points:Files", more="shards='by_worker'")
    words = [files, "data.workers=2", "runtime.ranks=2", "train.epochs=2"]
    run = stoker.train(NUMPY, *words, RECORDED, stop_after(3), status=143)
    assert "data.workers" in stoker("resume", "run", "data.workers=1", status=2).stderr
    stoker("resume", "run", "data.workers=2")
    assert by_epoch(recorded(stoker)) == [[*range(29)]] * 2
    assert run.outcome() == stoker.undisturbed(NUMPY, *words)
