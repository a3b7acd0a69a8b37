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


@pytest.mark.slow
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


@pytest.mark.parametrize(
    "target",
    [
        "CountsFirst",
        "CountsLast",
        "Hidden",
        "made_already",
        "Reshuffled",
        "from_a_modules_generator",
    ],
)
def test_a_stream_keeps_its_state_from_pass_to_pass_and_over_a_resume(stoker, target):
    words = [f"data.train.target=streams:{target}", "train.epochs=5", "data.valid=false"]
    words += [f"runtime.ranks={2 if target == 'Reshuffled' else 1}"]
    stops = hook("stopper", "watchers:Stopper", "{steps=[4, 7]}")
    run = stoker.train(NUMPY, *words, stops, RECORDED, status=143)
    stoker("resume", "run", status=143)
    stoker("resume", "run", "data.workers=0")
    steps = recorded(stoker)
    if target in ("Reshuffled", "from_a_modules_generator"):
        assert by_epoch(steps) == [[*range(48)]] * 5
        assert len({str(steps[epoch + 1, 6 * epoch + 1]) for epoch in range(5)}) == 5
    else:
        assert by_epoch(steps) == [[*range(first, first + 16)] for first in (0, 16, 32, 0, 16)]
    assert run.outcome() == stoker.undisturbed(NUMPY, *words)
    assert "gives other items" not in run.messages()


def test_a_resume_reads_no_earlier_pass_of_a_stream_that_counts_them(stoker):
    words = ["data.train.target=streams:CountsFirst", "train.epochs=6", stop_after(9)]
    stoker.train(NUMPY, *words, status=143)
    (stoker.folder / "passes").unlink()
    stoker("resume", "run")
    # Each process looks at the first items.
    assert set(stoker.lines("passes")) == {"1", "5", "6"}


@pytest.mark.parametrize("size", [1, 20])
def test_a_state_dict_is_used_only_if_it_loses_nothing(stoker, size):
    words = [dataset("train", "streams:Buffered", f"[{size}]"), "train.epochs=1"]
    run = stoker.train(NUMPY, *words, stop_after(40), RECORDED, status=143)
    (stoker.folder / "reads").unlink()
    stoker("resume", "run")
    assert ("100" in stoker.lines("reads")) == (size > 1)
    assert by_epoch(recorded(stoker)) == [[*range(400)]]
    assert run.outcome() == stoker.undisturbed(NUMPY, *words)


@pytest.mark.parametrize("unset", ["true", "false"])
def test_a_loaded_state_does_not_cut_the_later_passes_short(stoker, unset):
    words = [dataset("train", "streams:Sticky", f"[{unset}]"), "train.epochs=2"]
    stoker.train(NUMPY, *words, stop_after(40), RECORDED, status=143)
    stoker("resume", "run")
    assert by_epoch(recorded(stoker)) == [[*range(400)]] * 2


@pytest.mark.parametrize("target", ["by_the_clock", "CountsInItsClass"])
def test_a_stream_that_cannot_be_repeated_is_refused_unless_that_is_accepted(stoker, target):
    word = f"data.train.target=streams:{target}"
    assert "set repeatable = false" in stoker.refused(NUMPY, word)
    stoker.train(NUMPY, word, "data.train.repeatable=false")


def test_a_streams_loader_that_crashes_once_changes_nothing(stoker):
    crashing = dataset("train", "points:generated", "{lapse='crash', at=12}")
    run = stoker.train(NUMPY, crashing)
    assert "while reading sample 12" in run.reports()[0]
    assert run.outcome() == stoker.undisturbed(NUMPY, crashing)


def test_an_endless_stream_trains_by_steps(stoker):
    stoker.train(NUMPY, "data.train.target=points:endless", "train.steps=7", RECORDED)
    assert by_epoch(recorded(stoker)) == [[*range(56)]]


@pytest.mark.parametrize("target", ["by_rank", "by_rank_at_import"])
def test_a_stream_that_divides_itself_unannounced_is_refused(stoker, target):
    words = [f"data.train.target=streams:{target}", "runtime.ranks=2"]
    run = stoker.train(NUMPY, *words, RECORDED, status=2)
    assert 'set shards = "by_rank_and_worker"' in run.stderr
    assert recorded(stoker) == {}


def test_a_stream_that_divides_itself_by_rank_alone_is_not_repeated_by_the_workers(stoker):
    data = dataset("train", "streams:by_rank", more="shards='by_rank_and_worker'")
    stoker.train(NUMPY, data, "runtime.ranks=2", "data.workers=2", "train.epochs=2", RECORDED)
    assert by_epoch(recorded(stoker)) == [[*range(48)]] * 2


@pytest.mark.parametrize(
    ("shards", "ranks", "workers"),
    [("by_worker", 2, 0), ("by_worker", 1, 2), ("by_rank_and_worker", 2, 0)],
)
def test_a_stream_that_is_said_to_divide_itself_and_does_not_is_refused(
    stoker, shards, ranks, workers
):
    data = dataset("train", "streams:CountsLast", more=f"shards='{shards}'")
    words = f"runtime.ranks={ranks}", f"data.workers={workers}"
    run = stoker.train(NUMPY, data, *words, RECORDED, status=2)
    assert "every sample would come several times" in run.stderr
    assert recorded(stoker) == {}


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
