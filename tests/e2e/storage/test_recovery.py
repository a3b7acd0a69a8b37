import os
import re
import signal

import pytest

from harness import BUILD, LEARNING, SCRIPTED, section, wait_until

SAMPLE = "sample 5 of /scripted/inputs and /scripted/labels in data.train (plugin scripted_data)"


def once(table, fault):
    return [
        f"{table}.fault={fault}",
        f"{table}.fault_at=5",
        f"{table}.once=struck",
        "runtime.hang_timeout=2s",
    ]


@pytest.mark.parametrize(
    ("fault", "verdict", "frame"),
    [
        ("crash", "crashed with SIGSEGV while reading", "mischief::write_to_nowhere"),
        ("abort", "crashed with SIGABRT while reading", "abort"),
        ("overflow", "crashed with SIGSEGV while reading", "mischief::recurse"),
        (
            "hang",
            "has made no progress for 2s (runtime.hang_timeout) while reading",
            "mischief::wait_for_ever",
        ),
        (
            "freeze",
            "has been stopped by SIGSTOP for 2s (runtime.hang_timeout) while reading",
            "ScriptedData::read",
        ),
        ("exit", "exited with status 0 while reading", "None could be taken"),
    ],
)
def test_a_loader_that_breaks_down_once_is_reported_and_replaced_alone(
    stoker, fault, verdict, frame
):
    watched = ["data.workers=2", "hooks.spy.batches=batches"]
    run = stoker.train(SCRIPTED, *once("data.train", fault), *watched, "data.prefetch=3")
    (report,) = run.reports()
    assert re.match(rf"loader \d \(pid \d+\) {re.escape(verdict)} {re.escape(SAMPLE)}", report)
    assert frame in section(report, "Stacks")
    assert f"about to {fault}" in section(report, "Last output")
    assert (run.status()["restarts"], run.status()["replaced_loaders"]) == (0, 1)
    stoker.train(SCRIPTED, "hooks.spy.batches=undisturbed", out="whole")
    assert stoker.batches("batches") == stoker.batches("undisturbed")


@pytest.mark.parametrize("fault", ["retry", "bad_alloc"])
@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_that_is_worth_a_retry_gets_a_fresh_process(stoker, fault, workers):
    run = stoker.train(SCRIPTED, *once("data.train", fault), f"data.workers={workers}")
    assert f"failed: cannot read {SAMPLE}" in run.reports()[0]
    assert (run.status()["restarts"], run.status()["replaced_loaders"]) == (1 - workers, workers)
    assert run.outcome() == stoker.undisturbed(SCRIPTED)


@pytest.mark.parametrize(
    ("fault", "verdict", "state"),
    [
        ("hang", "has made no progress for 2s", "sleeping"),
        ("spin", "has made no progress for 2s", "running"),
        ("freeze", "has been stopped by SIGSTOP for 2s", "stopped"),
        ("crash", "crashed with SIGSEGV", "crashed"),
    ],
)
def test_a_rank_that_breaks_down_is_blamed_and_restarts_from_its_checkpoint(
    stoker, fault, verdict, state
):
    run = stoker.train(LEARNING, *once("hooks.spy", fault), "checkpoint.every_steps=2")
    (report,) = run.reports()
    assert re.match(
        rf"rank 0 \(pid \d+\) {verdict} .*while training after step 5 in hooks.spy", report
    )
    assert re.search(r"loader 0 \(pid \d+\): (idle|reading)", section(report, "Processes"))
    assert re.search(rf'"stoker-rank", {state}\n(    #.*\n)*    #.*Spy::after_batch', report)
    assert '"stoker-saver"' in report
    assert run.status()["restarts"] == 1
    assert run.outcome() == stoker.undisturbed(LEARNING)


def test_a_rank_that_is_frozen_while_it_waits_for_data_is_still_the_culprit(stoker):
    reads = stoker.folder / "reads"
    os.mkfifo(reads)
    process = stoker.start_training(SCRIPTED, "data.train.reads=reads", "runtime.hang_timeout=3s")
    run = stoker.run()
    wait_until(lambda: (run.path / "run.json").exists() and run.pids("rank"), "it has started")
    wait_until(lambda: run.status()["processes"][2]["phase"] == "waiting for data", "it waits")
    os.kill(run.pids("rank")[0], signal.SIGSTOP)
    reader = os.open(reads, os.O_RDWR)
    stoker.finish(process)
    os.close(reader)
    assert re.match(r"rank 0 .* stopped by SIGSTOP .* while waiting for data", run.reports()[-1])


def test_stacks_are_taken_from_inside_where_ptrace_is_refused(stoker):
    run = stoker.train(
        SCRIPTED, *once("data.train", "hang"), prefix=[BUILD / "tests/without_ptrace"]
    )
    (report,) = run.reports()
    assert re.search(r"mischief::wait_for_ever.*\n(.*\n)*.*stoker::data::run_loader", report)
    assert "stoker::plugin::Relay::serve" in report
    assert "stoker::data::Prefetcher::" in report


def test_a_crash_in_a_plugins_own_thread_shows_that_thread(stoker):
    run = stoker.train(
        LEARNING, "hooks.rogue_a.tricks=['crash_in_thread']", "runtime.max_restarts=0", status=1
    )
    assert re.search(r"SIGSEGV in another thread.*\n +#0 +mischief::write_to_nowhere", run.stderr)


@pytest.mark.parametrize("role", ["rank", "loader"])
def test_a_killed_child_changes_nothing(stoker, role):
    process, run = stoker.hold_at_step_7("hooks.spy.daemon=true")
    os.kill(run.pids(role)[0], signal.SIGKILL)
    wait_until(run.reports, "it is reported")
    stoker.open("gate-7")
    stoker.finish(process)
    (report,) = run.reports()
    assert re.match(rf"{role} 0 \(pid \d+\) was killed by SIGKILL", report)
    assert [each["step"] for each in run.events("rewind")] == ([4] if role == "rank" else [])
    assert run.outcome() == stoker.undisturbed(LEARNING)


def test_a_crash_that_always_comes_is_given_up_on(stoker):
    run = stoker.train(SCRIPTED, "model.fault=crash", "model.fault_at=2", status=1)
    assert "giving up after 3 restarts" in run.stderr
    assert len(run.events("start")) == len(run.reports()) == 5
    assert run.saved_steps() == [1]


def test_a_permanent_error_is_not_retried_but_the_steps_before_it_are_saved(stoker):
    run = stoker.train(SCRIPTED, "model={fault='error', fault_at=3, once='struck'}", status=1)
    assert (run.saved_steps(), run.status()["restarts"], run.reports()) == ([2], 0, [])
    assert "the training up to step 2 is saved" in run.stderr


def test_the_work_is_saved_when_a_loader_is_given_up_on(stoker):
    always = ["data.shuffle=false", "data.train.fault=retry", "data.train.fault_at=9"]
    run = stoker.train(SCRIPTED, *always, "runtime.max_restarts=1", "data.prefetch=1", status=1)
    assert "giving up after 1 replacement without a new batch" in run.status()["reason"]
    assert run.saved_steps() == [2]
