"""Several ranks, and a device, give the numbers of one rank on the CPU."""

import collections
import json
import os
import re
import signal
import subprocess

import pytest

from devices import assert_close, on
from harness import LEARNING, SCRIPTED, wait_until

ALL = on("cpu-2", "cpu-3", "simulated-1", "simulated-2", "simulated-3", "gpu-1", "gpu-2")
SOME = on("cpu-3", "simulated-2", "gpu-1")
ALONE = ["runtime.device=cpu", "runtime.ranks=1"]
ON_MLP = SCRIPTED.replace('"scripted_model"', '"mlp"\ndropout = 0.3\noptimizer = "sgd"\nlr = 0.01')


def global_batches(stoker, name):
    """The ranks' lines, joined; each rank's own are in order."""
    by_rank = collections.defaultdict(list)
    for batch in stoker.batches(name):
        by_rank[batch.pop("rank", 0)].append(batch)
    parts = zip(*(by_rank[rank] for rank in sorted(by_rank)), strict=True)
    return [{**all[0], "rows": [row for part in all for row in part["rows"]]} for all in parts]


@ALL
def test_the_batches_and_weights_are_those_of_one_rank(stoker, crew):
    # The last batch of training has one sample, and of validation two: some shares are empty.
    uneven = ["data.train.samples=33", "data.valid.samples=18", "model.clip_norm=0.5"]
    run = stoker.train(LEARNING, *uneven, "hooks.spy.batches=shared")
    alone = stoker.train(LEARNING, *uneven, *ALONE, "hooks.spy.batches=whole", out="alone")
    assert global_batches(stoker, "shared") == stoker.batches("whole")
    assert set(run.series("valid/samples").values()) == {18}
    assert_close(run, alone)


@SOME
def test_regression_with_sgd_gives_the_same_gradient(stoker, crew):
    regression = [
        "data.train.classes=0",
        "data.valid.classes=0",
        "model={optimizer='sgd', lr=0.01}",
    ]
    assert_close(
        stoker.train(LEARNING, *regression), stoker.train(LEARNING, *regression, *ALONE, out="one")
    )


@on("simulated-1", "gpu-1")
def test_sums_that_take_several_stages_give_the_same_gradient(stoker, crew):
    large = [
        "data={batch_size=333, train={samples=999}}",
        "model={hidden=[600, 500], optimizer='sgd', lr=0.1, clip_norm=0.1}",
        "train.epochs=1",
    ]
    assert_close(stoker.train(LEARNING, *large), stoker.train(LEARNING, *large, *ALONE, out="one"))


@on("cpu-3", "simulated-3")
def test_more_ranks_than_samples_in_a_batch(stoker, crew):
    tiny = ["data.batch_size=2", "data.valid.samples=1", "train.epochs=1"]
    assert_close(stoker.train(LEARNING, *tiny), stoker.train(LEARNING, *tiny, *ALONE, out="one"))


@SOME
def test_ragged_batches_are_split_by_rows(stoker, crew):
    ragged = ["data.train.ragged=true", "data.valid=false"]
    stoker.train(SCRIPTED, *ragged, "hooks.spy.batches=shared")
    stoker.train(SCRIPTED, *ragged, *ALONE, "hooks.spy.batches=whole", out="alone")
    assert global_batches(stoker, "shared") == stoker.batches("whole")


@SOME
@pytest.mark.parametrize("fault", ["error", "crash"])
def test_skipped_samples_leave_the_ranks_aligned(stoker, crew, fault):
    # Without shuffling, 0 and 1 are one rank's whole share.
    bad = [f"data.train={{fault='{fault}', fault_at=0, also_at=[1, 6]}}", "data.shuffle=false"]
    run = stoker.train(ON_MLP, *bad, "data.on_error=skip")
    assert run.status()["result"]["skipped"] == {"train": [0, 1, 6]}
    assert len(run.events("skipped")) == 3
    assert_close(run, stoker.train(ON_MLP, *bad, "data.on_error=skip", *ALONE, out="alone"))


@SOME
def test_a_bad_sample_on_one_rank_fails_all_after_a_save(stoker, crew):
    bad = ["data.shuffle=false", "data.train={fault='error', fault_at=7}"]
    run = stoker.train(ON_MLP, *bad, status=1)
    assert "cannot read sample 7 of /scripted/inputs" in run.status()["reason"]
    assert (run.saved_steps(), run.reports()) == ([1], [])


POISONED = [
    "data.shuffle=false",
    "data.train={fault='nan', fault_at=7}",
    "checkpoint={every_steps=1, keep_last=9}",
]


@ALL
def test_a_nan_on_one_rank_fails_all_and_replaces_no_checkpoint(stoker, crew):
    run = stoker.train(ON_MLP, *POISONED, status=1)
    (record,) = run.events("nonfinite")
    assert (record["step"], record["samples"]) == (2, [4, 5, 6, 7])
    assert record["ranks"] == [crew.ranks - 1]
    assert re.search(r"the loss is NaN at step 2.*, on the samples (\d, )*7 of", run.stderr)
    assert (run.saved_steps(), run.status()["restarts"], run.reports()) == ([1], 0, [])


@SOME
def test_a_nan_on_one_rank_is_skipped_by_all(stoker, crew):
    run = stoker.train(ON_MLP, *POISONED, "train.on_nonfinite=skip")
    assert [each["step"] for each in run.events("nonfinite")] == [2, 5, 8]
    assert run.weights(1) == run.weights(2) != run.weights(3)
    assert_close(run, stoker.train(ON_MLP, *POISONED, "train.on_nonfinite=skip", *ALONE, out="one"))


@SOME
def test_a_nan_in_the_very_last_step_is_no_success(stoker, crew):
    run = stoker.train(ON_MLP, *POISONED[:2], "train.steps=2", "data.valid=false", status=1)
    assert "the loss is NaN at step 2" in run.status()["reason"]
    assert run.saved_steps() == []


@on("cpu-2", "simulated-3", "gpu-1")
def test_stopping_and_resuming_all_the_way_changes_nothing(stoker, crew):
    rich = ["train.epochs=2", "checkpoint.best.metric=valid/loss"]
    stops = 0
    while stoker.train(LEARNING, *rich, "hooks.spy.stop_after=1", "--resume", status=None).exit:
        stops += 1
        assert stoker.training.returncode == 143
    assert stops >= 5
    assert stoker.run().outcome() == stoker.undisturbed(LEARNING, *rich)


@on("cpu-3", "simulated-2")
def test_a_signal_to_one_rank_stops_all_at_one_step(stoker, crew):
    process = stoker.start_training(LEARNING, "train.epochs=100000", stderr=subprocess.DEVNULL)
    run = stoker.run()
    wait_until(lambda: (run.path / "run.json").exists() and run.status()["step"] > 0, "it trains")
    os.kill(run.pids("rank")[-1], signal.SIGTERM)
    stoker.finish(process, 143)
    assert (run.saved_steps(), run.reports()) == ([run.status()["step"]], [])


@on("cpu-2", "simulated-2")
def test_early_stopping_ends_all_ranks_where_it_ends_one(stoker, crew):
    stopping = ["model.losses=[3, 3, 3, 2, 2, 2, 4, 4, 4]", "train.epochs=9"]
    stopping += ["hooks.early_stopping={metric='valid/loss', patience=1}"]
    run, alone = (
        stoker.train(SCRIPTED, *stopping),
        stoker.train(SCRIPTED, *stopping, *ALONE, out="1"),
    )
    assert run.status()["step"] == alone.status()["step"] < 27
    assert run.status()["reason"] == alone.status()["reason"]


@on("cpu-3", "simulated-1", "gpu-1")
@pytest.mark.parametrize("there_first", [False, True])
def test_a_checkpoint_moves_to_other_ranks_and_devices(stoker, crew, there_first):
    first, second = (crew.overrides(), ALONE) if there_first else (ALONE, crew.overrides())
    run = stoker.train(LEARNING, *first, "hooks.spy.stop_after=9", status=143)
    message = stoker("resume", "run", *second, "hooks.spy=false", "data.workers=2").stderr
    assert "no longer bit for bit" in message
    assert_close(run, stoker.train(LEARNING, *ALONE, out="whole"))


@on("cpu-3", "simulated-2", "double-3", "gpu-2")
def test_a_hook_has_the_collectives_and_logs_once(stoker, crew):
    run = stoker.train(SCRIPTED, "hooks.teammate={}")
    total = sum(range(1, crew.ranks + 1))
    assert run.series("sum_of_ranks") == dict.fromkeys(range(1, 10), total)
    assert sum("sum_of_ranks" in each["values"] for each in run.events("metrics")) == 9


def test_one_rank_has_the_collectives_too_and_loads_no_library_for_them(stoker):
    process, run = stoker.hold_at_step_7("hooks.teammate={}")
    with open(f"/proc/{run.pids('rank')[0]}/maps") as mappings:
        assert not re.search(r"/(gloo|nccl|cuda)\.so", mappings.read())
    stoker.open("gate-7")
    stoker.finish(process)
    assert set(run.series("sum_of_ranks").values()) == {1}


@on("cpu-3")
def test_ranks_listen_and_talk_on_loopback_only(stoker, crew):
    process, run = stoker.hold_at_step_7()
    sockets = subprocess.check_output(["ss", "--tcp", "--udp", "--all", "-npH"], text=True)
    ours = [
        line.split()
        for line in sockets.splitlines()
        if any(f"pid={pid}," in line for pid in stoker.survivors())
    ]
    assert len(ours) == 6
    assert all(each[1] == "ESTAB" and each[4].startswith("127.0.0.1:") for each in ours)
    listed = [(each["role"], each["rank"]) for each in run.status()["processes"][2:]]
    assert listed == [(role, rank) for role in ("rank", "loader") for rank in range(3)]
    stoker.open("gate-7")
    stoker.finish(process)


@on("cpu-2")
def test_debugging_keeps_the_ranks_and_the_weights(stoker, crew):
    assert stoker.train(LEARNING, "--debug").outcome() == stoker.undisturbed(LEARNING)


def test_a_model_that_cannot_span_ranks_or_leave_the_cpu_says_so(stoker):
    lone = ["model.plugin=lone_model"]
    assert "it lacks `spans_ranks`" in stoker.refused(SCRIPTED, *lone, "runtime.ranks=2")
    assert "runs only on the CPU" in stoker.refused(SCRIPTED, *lone, "runtime.device=simulated")
    run = stoker.train(SCRIPTED, *lone, "runtime.ranks=auto")
    assert 'is "cpu", since the model runs only on the CPU' in run.stderr
    manifest = json.loads((run.checkpoint(9) / "manifest.json").read_text())
    assert (manifest["conditions"]["ranks"], manifest["conditions"]["device"]) == (1, "cpu")
