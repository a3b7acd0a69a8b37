import pytest

from harness import SCRIPTED

SKIP = ["data.on_error=skip", "runtime.hang_timeout=1s"]
ON_MLP = SCRIPTED.replace('"scripted_model"', '"mlp"\ndropout = 0.3')


def bad(fault, first, *others, table="data.train"):
    return [
        f"{table}.fault={fault}",
        f"{table}.fault_at={first}",
        f"{table}.also_at={list(others)}",
    ]


def without(batches, table, samples):
    for batch in batches:
        rows = [
            row for row in batch["rows"] if batch["set"] != table or row["index"] not in samples
        ]
        if rows:
            yield {**batch, "rows": rows}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("error", "a scripted error"),
        ("crash", "it crashes with SIGSEGV"),
        ("hang", "it hangs for 1s"),
    ],
)
def test_a_bad_sample_is_named_and_the_work_before_it_is_saved(stoker, fault, cause, workers):
    overrides = [
        "data.shuffle=false",
        "runtime={hang_timeout='1s', max_restarts=1}",
        "data.prefetch=2",
    ]
    run = stoker.train(SCRIPTED, *bad(fault, 9), *overrides, f"data.workers={workers}", status=1)
    reason = run.status()["reason"]
    assert reason.startswith("cannot read sample 9 of /scripted/inputs")
    assert cause in reason
    assert run.saved_steps()[-1] == 2


def test_a_bad_sample_in_the_first_batch_is_bad_input(stoker):
    stoker.train(SCRIPTED, "data.shuffle=false", *bad("error", 0), status=2)


def test_a_bad_sample_that_was_only_prefetched_does_no_harm(stoker):
    overrides = ["data.shuffle=false", "hooks.spy.stop_after=1"]
    assert stoker.train(SCRIPTED, *bad("error", 9), *overrides, status=143).saved_steps() == [1]


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("fault", ["error", "crash", "hang", "break"])
def test_skipping_leaves_holes_and_shifts_nothing(stoker, fault, workers):
    common = ["data.train.ragged=true", f"data.workers={workers}"]
    run = stoker.train(SCRIPTED, *SKIP, *bad(fault, 2, 7), *common, "hooks.spy.batches=holed")
    stoker.train(SCRIPTED, *common, "hooks.spy.batches=whole.txt", out="whole")
    # Without loaders, restarts repeat some batches.
    holed = {(b["set"], b["step"], b["rows"][0]["index"]): b for b in stoker.batches("holed")}
    assert list(holed.values()) == list(without(stoker.batches("whole.txt"), "train", {2, 7}))
    assert run.status()["result"]["skipped"] == {"train": [2, 7]}
    assert {record["sample"] for record in run.events("skipped")} == {2, 7}
    assert "2 samples of data.train (2, 7)" in run.stdout


def test_a_sample_is_tried_twice_and_then_never_again(stoker):
    stoker.train(
        SCRIPTED,
        *SKIP,
        *bad("error", 4),
        "data.train.reads=reads",
        "data.workers=0",
        "data.shuffle=false",
    )
    assert [line for line in stoker.lines("reads") if line.endswith(" 4")] == ["data.train 0 4"] * 2


@pytest.mark.parametrize("fault", ["error", "crash", "break"])
def test_a_sample_that_fails_once_is_not_skipped(stoker, fault):
    run = stoker.train(ON_MLP, *SKIP, *bad(fault, 4), "data.train.once=struck")
    assert run.events("skipped") == []
    assert run.outcome() == stoker.undisturbed(ON_MLP)


@pytest.mark.parametrize("fault", ["error", "crash"])
def test_the_weights_depend_neither_on_prefetching_nor_on_stops(stoker, fault):
    # It fails in one pass only, so a batch that was prefetched early could still hold it.
    overrides = [*SKIP, *bad(fault, 4), "data.train.fault_pass=1"]
    wanted = stoker.undisturbed(ON_MLP, *overrides, "data.workers=0")
    assert stoker.train(ON_MLP, *overrides, "data.workers=2", out="deep").outcome() == wanted
    run = stoker.train(ON_MLP, *overrides, "hooks.spy.stop_after=2", status=143)
    while stoker("resume", "run", status=None).returncode == 143:
        pass
    assert run.outcome() == wanted
    assert run.status()["result"]["skipped"] == {"train": [4]}


def test_an_outage_quarantines_nothing(stoker):
    overrides = [*SKIP, "data.train.outage=down", "data.prefetch=1", "runtime.max_restarts=1"]
    process = stoker.start_training(
        ON_MLP, *overrides, "hooks.spy.gate_steps=[2]", "runtime.hang_timeout=1m"
    )
    stoker.reach("gate-2")
    stoker.write("down", "")
    stoker.open("gate-2")
    assert "the fault is not the data's" in stoker.finish(process, 1).stderr
    (stoker.folder / "down").unlink()
    stoker("resume", "run")
    assert stoker.run().outcome() == stoker.undisturbed(ON_MLP)


def test_an_evaluation_counts_only_what_it_read(stoker):
    run = stoker.train(SCRIPTED, *SKIP, *bad("error", 0, 1, 2, 3, 6, table="data.valid"))
    assert set(run.series("valid/samples").values()) == {2}
    assert set(run.series("valid/mean_index").values()) == {4.5}


def test_a_step_without_samples_makes_no_update(stoker):
    run = stoker.train(ON_MLP, *SKIP, *bad("error", 8, 9), "data.shuffle=false")
    assert sorted(run.series("train/loss")) == [1, 2, 4, 5, 7, 8]


@pytest.mark.parametrize("fault", ["error", "crash"])
def test_the_budget_holds_and_a_resume_can_raise_it(stoker, fault):
    overrides = [*SKIP, *bad(fault, 1, 5, 9), "data.shuffle=false", "data.prefetch=1"]
    run = stoker.train(ON_MLP, *overrides, "data.max_skipped_samples=2", status=1)
    assert "more than data.max_skipped_samples = 2" in run.status()["reason"]
    assert run.saved_steps() == [2]
    stoker("resume", "run", "data.max_skipped_samples=3")
    assert run.outcome() == stoker.undisturbed(ON_MLP, *overrides)


def test_a_set_without_any_good_sample_fails_the_run(stoker):
    run = stoker.train(SCRIPTED, *SKIP, *bad("error", *range(10)), status=1)
    assert "no sample of data.train can be read" in run.stderr


def test_mended_samples_come_back_when_skipping_is_turned_off(stoker):
    stoker.train(SCRIPTED, *SKIP, *bad("error", 4))
    mended = ["train.epochs=4", "data.train.fault=none", "data.train.reads=reads"]
    assert "skipped:" not in stoker("resume", "run", *mended, "data.on_error=fail").stdout
    assert "data.train 3 4" in stoker.lines("reads")
