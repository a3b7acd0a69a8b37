"""Map-style datasets, with a native model."""

import re

import numpy as np
import pytest

from harness import section
from python_configs import NUMPY, RECORDED, dataset, recorded, stop_after


def indices(rows):
    return [round(100 * row[0]) for row in rows]


def bad(lapse, at, once=False):
    return f"data.train.args={{lapse='{lapse}', at={at}, once={str(once).lower()}}}"


@pytest.mark.parametrize("target", ["Points", "RarelyRandom"])
def test_draws_follow_the_sample_for_any_number_of_workers_and_ranks(stoker, target):
    seen = []
    for workers, ranks in [(0, 1), (3, 1), (1, 3)]:
        crew = [f"data.workers={workers}", f"runtime.ranks={ranks}"]
        stoker.train(NUMPY, f"data.train.target=points:{target}", RECORDED, *crew, out=crew[0])
        seen.append({when: sorted(rows) for when, rows in recorded(stoker).items()})
    assert seen[0] == seen[1] == seen[2]
    rows = [row for rows in seen[0].values() for row in rows]
    assert sorted(indices(rows)) == sorted([*range(36)] * 4)
    drawn = [row for row in rows if target == "Points" or indices([row]) == [29]]
    for column in (1, 2):
        assert len({row[column] for row in drawn}) == len(drawn)


def test_a_dataset_that_reads_whole_batches_is_seeded_by_batch(stoker):
    by_batch = "data.train.target=points:ByBatch"
    run = stoker.train(NUMPY, by_batch, "data.workers=3", "data.shuffle=false", RECORDED)
    assert len({tuple(rows[0]) for rows in recorded(stoker).values()}) == 20
    assert run.outcome() == stoker.undisturbed(
        NUMPY, by_batch, "data.workers=0", "data.shuffle=false"
    )


def test_closures_local_classes_and_open_files_work_in_each_worker(stoker):
    stoker.write("numbers.txt", " ".join(map(str, range(50, 58))))
    data = dataset("train", "points:made_in_a_function", "['numbers.txt']")
    stoker.train(NUMPY, data, RECORDED, "data.workers=2")
    assert [sorted(indices(rows)) for rows in recorded(stoker).values()] == [[*range(50, 58)]] * 4


WORDS = """
import tempfile
from points import Points, point
class Data(Points):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(dir=".", prefix="unpacked")
        self.order = [int(word) for word in set(map(str, range(36)))]
    def __getitem__(self, index):
        return point(self.order[index])
"""


def test_all_processes_order_a_set_of_strings_alike_and_clean_up_after_themselves(stoker):
    stoker.write("mine.py", WORDS)
    words = ["data.train.target=mine.py:Data", "data.workers=3"]
    unset = {"PYTHONHASHSEED": None}
    one, other = (stoker.train(NUMPY, *words, env=unset, out=name) for name in "ab")
    assert one.outcome() == other.outcome()
    assert list(stoker.folder.glob("unpacked*")) == []


RARELY_LONGER = """
from points import Points
class Data(Points):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return {"x": x, "y": y, "tags": [1] * (1 + (index == 35))}
"""


def test_a_list_whose_length_only_rarely_varies_is_not_misread(stoker):
    stoker.write("mine.py", RARELY_LONGER)
    run = stoker.train(NUMPY, "data.train.target=mine.py:Data", "data.valid=false", status=None)
    assert "item['tags'] has the lengths 1 and 2 in one batch" in run.stderr
    assert run.status()["state"] == "failed"


def test_a_set_with_fewer_samples_than_ranks_counts_each_once(stoker):
    few = ["data.train.args.samples=9", "data.valid.args.samples=2", "runtime.ranks=3"]
    run = stoker.train(NUMPY, *few, RECORDED, "train.epochs=1")
    assert sorted(indices(row for rows in recorded(stoker).values() for row in rows)) == [*range(9)]
    assert run.series("valid/samples") == {2: 2}


@pytest.mark.parametrize("workers", [0, 1])
def test_an_exception_shows_the_sample_and_the_users_own_traceback(stoker, workers):
    words = [bad("raise_an_error", [20]), "data.shuffle=false", f"data.workers={workers}"]
    run = stoker.train(NUMPY, *words, status=1)
    assert re.search(
        r"cannot read sample 20 .*data.train.*ValueError: a scripted error", run.stderr
    )
    assert re.search(r'points.py", line \d+, in __getitem__\n.*self.go_wrong\(index\)', run.stderr)
    assert "stoker/_" not in run.stderr
    assert run.saved_steps() == [2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lapse", "verdict"),
    [
        ("wait_for_ever", "has made no progress"),
        ("spin", "has made no progress"),
        ("hold_the_gil", "has made no progress"),
        ("crash", "crashed with SIGSEGV"),
    ],
)
def test_a_loader_that_breaks_down_once_shows_both_stacks_and_is_replaced(stoker, lapse, verdict):
    run = stoker.train(NUMPY, bad(lapse, [20], True), "runtime.hang_timeout=2s", "data.workers=2")
    (report,) = run.reports()
    assert re.match(rf"loader \d .* {verdict} .*while reading sample 20 .*data.train", report)
    assert re.search(rf'lapses.py", line \d+,? in {lapse}', report)
    assert re.search(r'points.py", line \d+,? in __getitem__', report)
    assert "_PyEval_EvalFrameDefault" in section(report, "Stacks")
    assert (run.status()["restarts"], run.status()["replaced_loaders"]) == (0, 1)
    assert run.outcome() == stoker.undisturbed(NUMPY)


@pytest.mark.slow
@pytest.mark.parametrize("lapse", ["raise_an_error", "crash", "wait_for_ever", "leave"])
def test_skipping_lists_exactly_the_bad_samples_and_a_resume_agrees(stoker, lapse):
    skipping = ["data.on_error=skip", "runtime={hang_timeout='1.5s', ranks=2}", "train.epochs=2"]
    run = stoker.train(NUMPY, *skipping, bad(lapse, [20]), stop_after(3), RECORDED, status=143)
    stoker("resume", "run")
    assert run.status()["result"]["skipped"] == {"train": [20]}
    rows = [row for rows in recorded(stoker).values() for row in rows]
    assert sorted(indices(rows)) == sorted([index for index in range(36) if index != 20] * 2)
    assert run.outcome() == stoker.undisturbed(NUMPY, *skipping, bad("raise_an_error", [20]))


def test_consumed_samples_are_not_read_again_after_a_stop(stoker):
    words = ["data.train.args.reads=reads", "data.shuffle=false", "train.epochs=1"]
    stoker.train(NUMPY, *words, stop_after(3), status=143)
    (stoker.folder / "reads").unlink()
    stoker("resume", "run")
    # A few are read for the fingerprint.
    assert set(map(int, stoker.lines("reads"))) == {0, 4, 8, 13, 17, 21, *range(24, 36)}


COUNTED = """
import os, stoker
from lapses import note
from points import Points, point
class Plain(Points):
    level = 0
    def __init__(self):
        super().__init__()
        note(f"{stoker.role()} {os.getpid()}", "builds")
    def __getitem__(self, index):
        return point(index, self.level)
class Graded(Plain):
    def set_epoch(self, number):
        self.level = number
class Switched(Plain):
    def set_epoch(self, number):
        if number > 0:
            self.level = number
"""


@pytest.mark.parametrize(("target", "workers"), [("Plain", 2), ("Graded", 0), ("Switched", 1)])
def test_sets_that_are_split_off_share_one_dataset_if_they_can(stoker, target, workers):
    stoker.write("mine.py", COUNTED)
    config = NUMPY.replace(NUMPY[NUMPY.index("[data.valid]") : NUMPY.index("[model]")], "")
    words = [f"data.{name}.split_from=train" for name in ("valid", "test")]
    words += [f"data.train.target=mine.py:{target}", f"data.workers={workers}"]
    stoker.train(config, *words, RECORDED)
    for batch in stoker.batches("recorded-0"):
        level = batch["epoch"] - 1 if batch["set"] == "train" and target != "Plain" else 0
        wanted = np.cos(batch["indices"][0] % 3 + 1 + batch["indices"][0] / 7) + level
        assert batch["x"][0][1] == pytest.approx(wanted, abs=1e-5)
    builds = stoker.lines("builds")
    assert len(set(builds)) == 1 + max(workers, 1)
    assert (len(builds) == len(set(builds))) == (target != "Switched")


NAMED = """
import numpy as np
class Colours:
    def __init__(self, **tables):
        vars(self).update(tables)
    def __len__(self):
        return 32
    def __getitem__(self, index):
        return np.float32(np.arange(6) == index % 2 + 1), index % 2 + 1
"""


@pytest.mark.parametrize(
    ("tables", "accuracy"),
    [
        ("{classes=['b', 'c'], class_to_idx={a=0, b=1, c=2}}", 1),
        ("{label2id={a=0, c=1, b=2}}", 0),
        ("{classes=['c', 'b', 'a']}", None),
    ],
)
def test_a_table_of_class_numbers_counts_and_an_unclear_list_is_refused(stoker, tables, accuracy):
    stoker.write("named.py", NAMED)
    train = dataset("train", "named.py:Colours", "{classes=['a', 'b', 'c']}")
    valid = dataset("valid", "named.py:Colours", tables)
    if accuracy is None:
        assert "give each set a `class_to_idx`" in stoker.refused(NUMPY, train, valid)
    else:
        assert stoker.train(NUMPY, train, valid).series("valid/accuracy")[16] == accuracy
