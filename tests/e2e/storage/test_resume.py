import gzip
import itertools
import os
import shutil
import signal
import tomllib

import pytest

import idx_files
from harness import LEARNING, SCRIPTED, wait_until, warnings_in

WITH_EVERYTHING = [
    "train.epochs=12",
    "train.log_every=3",
    "model.lr=0.3",
    "checkpoint={every_steps=4, keep_last=1}",
    "checkpoint.best.metric=valid/loss",
    "hooks.early_stopping.patience=2",
    "data.last={plugin='synthetic', samples=12, features=6, classes=3, every='end'}",
]


def outcome(run):
    result = run.status()["result"]
    return run.weights(), run.metrics(), result, run.weights(result["best"]["step"])


def test_stopping_after_any_batch_changes_nothing(stoker):
    whole = stoker.train(LEARNING, *WITH_EVERYTHING, "hooks.spy.batches=whole.jsonl", out="whole")
    batches = stoker.batches("whole.jsonl")
    assert "has not improved" in whole.stdout
    expected = outcome(whole)
    for count in range(1, len(batches)):
        spy = [f"hooks.spy.batches={count}.jsonl", f"hooks.spy.stop_after={count}"]
        run = stoker.train(LEARNING, *WITH_EVERYTHING, *spy, out=f"r{count}", status=143)
        assert len(stoker.batches(f"{count}.jsonl")) == count
        stoker("resume", run.name, "hooks.spy.stop_after=0", f"data.workers={count % 3}")
        assert stoker.batches(f"{count}.jsonl") == batches
        assert outcome(run) == expected


def test_one_command_carries_a_run_through_a_stop_after_every_batch(stoker):
    whole = stoker.train(LEARNING, *WITH_EVERYTHING, "hooks.spy.batches=seen", out="whole")
    for starts in itertools.count(1):
        run = stoker.train(
            LEARNING, *WITH_EVERYTHING, "hooks.spy.stop_after=1", "--resume", status=None
        )
        assert run.exit in (0, 143)
        if run.exit == 0:
            assert starts == len(stoker.lines("seen"))
            break
    assert outcome(run) == outcome(whole)


def test_consumed_samples_are_not_read_again(stoker):
    logs = ["data.train.reads=before", "data.valid.reads=before", "data.shuffle=false"]
    stoker.train(SCRIPTED, *logs, "train.epochs=2", "hooks.spy.stop_after=4", status=143)
    stoker("resume", "run", "data.train.reads=after", "data.valid.reads=after", "hooks.spy=false")
    assert stoker.lines("after") == [
        *(f"data.valid 0 {n}" for n in range(4, 7)),
        *(f"data.train 1 {n}" for n in range(10)),
        *(f"data.valid 0 {n}" for n in range(7)),
    ]


def test_a_completed_run_stays_as_it_is_or_is_extended(stoker):
    run = stoker.train(LEARNING, "model.schedule=constant", "train.epochs=2")
    metrics = run.metrics()
    again = stoker("resume", "run")
    assert (again.stdout, run.metrics()) == (run.stdout, metrics)
    assert "has already made its" in again.stderr
    assert "stoker: training" in stoker("resume", "run", "train.steps=20").stderr
    whole = stoker.train(LEARNING, "model.schedule=constant", out="whole")
    assert (run.weights(), run.metrics()) == (whole.weights(), whole.metrics())


def test_a_moved_folder_resumes(stoker):
    whole = stoker.train(LEARNING, out="whole")
    stopped = stoker.train(LEARNING, "hooks.spy.stop_after=9", status=143)
    shutil.move(stopped.path, stoker.folder / "elsewhere ü")
    (stoker.folder / "c.toml").unlink()
    stoker("resume", "elsewhere ü", "hooks.spy=false")
    assert stoker.run("elsewhere ü").weights() == whole.weights()


def test_auto_takes_the_checkpoints_values_and_other_threads_get_a_warning(stoker):
    run = stoker.train(LEARNING, "runtime.threads=7", "hooks.spy.stop_after=2", status=143)
    again = stoker.train(
        LEARNING, "runtime.threads=auto", "hooks.spy.stop_after=2", "--resume", status=143
    )
    assert "with 7 threads" in again.stderr
    assert not warnings_in(again.stderr)
    message = stoker("resume", run.name, "runtime.threads=2", "hooks.spy=false").stderr
    assert "threads = 7, and this run has 2" in message


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("model.hidden=[13]", "model.hidden was [12], and is now [13]"),
        ("model.outputs=4", "model.outputs was unset, and is now 4"),
        ("seed=4", "seed was 3, and is now 4"),
        ("data.batch_size=4", "data.batch_size was 8"),
        ("data.train.samples=40", "data.train had 36 samples"),
        ("train.epochs=3", "it has made 20 steps"),
    ],
)
def test_a_resume_that_does_not_fit_is_refused_and_changes_nothing(stoker, override, named):
    run = stoker.train(LEARNING)

    def contents():
        return {path: path.read_bytes() for path in run.path.rglob("*") if path.is_file()}

    before = contents()
    assert named in stoker("resume", "run", override, status=2).stderr
    assert named in stoker.train(LEARNING, override, "--resume", status=2).stderr
    assert contents() == before


def test_changed_data_is_refused_but_moved_data_is_not(stoker):
    idx_files.write_set(stoker)
    stoker.train(idx_files.CONFIG)
    original = (stoker.folder / "images").read_bytes()
    stoker.write("images", original[:-1] + bytes([original[-1] ^ 1]))
    message = stoker("resume", "run", status=2).stderr
    assert f"data.train in {stoker.folder}/images" in message
    assert "has changed" in message
    stoker.write("moved.gz", gzip.compress(original))
    stoker("resume", "run", "data.train.images=moved.gz", "train.epochs=3")


def test_a_second_live_copy_is_refused_naming_the_first(stoker):
    first = stoker.start_training(SCRIPTED, "hooks.spy.gate_steps=[2]")
    stoker.reach("gate-2")
    for words in (["resume", "run"], ["run", "c.toml", "--out", "run"]):
        assert f"pid {first.pid} on " in stoker(*words, status=2).stderr
    stoker.open("gate-2")
    stoker.finish(first)
    assert len(stoker.run().events("start")) == 1


def test_a_restart_notices_that_the_data_was_replaced(stoker):
    idx_files.write_set(stoker)
    process = stoker.start_training(idx_files.CONFIG, "hooks.spy.gate_steps=[2]")
    stoker.reach("gate-2")
    stoker.write("other", idx_files.idx_bytes(255 - idx_files.images()))
    (stoker.folder / "other").rename(stoker.folder / "images")
    (pid,) = wait_until(lambda: stoker.lines("gate-2.reached"), "the rank has written its pid")
    os.kill(int(pid), signal.SIGKILL)
    assert "its data has changed since the run began" in stoker.finish(process, 1).stderr


def test_the_journal_keeps_each_starts_config(stoker):
    run = stoker.train(LEARNING)
    stoker("resume", "run", "model.lr=0.5")
    rates = [tomllib.loads(each["toml"])["model"]["lr"] for each in run.events("config")]
    assert rates == [0.05, 0.5]
