"""One rank goes wrong, and the others wait for it."""

import os
import re
import signal

import pytest

from devices import on
from harness import LEARNING, SCRIPTED, section, wait_until

WATCHED = ["checkpoint.every_steps=2"]


def deadline(crew):
    # A GPU's first step loads its kernels.
    return f"runtime.hang_timeout={'10s' if crew.kind == 'gpu' else '1.5s'}"


def lapse(kind, rank):
    return f"hooks.teammate={{lapse='{kind}', lapse_rank={rank}, once='struck'}}"


@pytest.mark.slow
@on("cpu-2", "cpu-3", "simulated-2")
@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ("hang", "has made no progress"),
        ("spin", "has made no progress"),
        ("freeze", "has been stopped by SIGSTOP"),
        ("crash", "crashed with SIGSEGV"),
    ],
)
def test_the_culprit_is_told_from_those_that_wait_for_it(stoker, crew, fault, verdict):
    faulty = f"hooks.spy={{fault='{fault}', fault_at=7, fault_rank=1, once='struck'}}"
    run = stoker.train(LEARNING, faulty, *WATCHED, deadline(crew))
    (report,) = run.reports()
    assert re.match(rf"rank 1 \(pid \d+\) {verdict} .* in hooks.spy", report)
    if fault != "crash":
        assert re.search(r"rank 0 \(pid \d+\): waiting for other ranks", section(report, "Proc"))
        assert ", unfinished" in section(report, "Collectives").partition("rank 1 has")[0]
    assert len(re.findall(r"rank \d has issued", section(report, "Collectives"))) == crew.ranks
    assert run.status()["restarts"] == 1
    assert run.outcome() == stoker.undisturbed(LEARNING)


@on("simulated-1", "simulated-3", "gpu-1")
def test_a_device_event_that_never_comes_is_its_ranks_fault(stoker, crew):
    last = crew.ranks - 1
    run = stoker.train(LEARNING, lapse("stall_device", last), *WATCHED, deadline(crew))
    (report,) = run.reports()
    assert re.match(rf"rank {last} .* no progress .* while waiting for its device", report)
    assert "mischief::wait_for_ever" in section(report, "Stacks")
    assert section(report, "Processes").count("waiting for other ranks") == last
    assert run.outcome() == stoker.undisturbed(LEARNING, "hooks.teammate={}")


@on("simulated-2")
def test_a_rank_that_waits_for_a_collective_in_its_own_code_is_not_blamed(stoker, crew):
    # The spy comes first, so rank 1 hangs before it has issued the teammate's collective.
    late = "hooks.spy={fault='hang', fault_at=7, fault_rank=1, once='struck'}"
    run = stoker.train(SCRIPTED, late, "hooks.teammate.waits_unseen=true", deadline(crew))
    (report,) = run.reports()
    assert report.startswith("rank 1 ")
    assert re.search(r"rank 0 .*: training .* in hooks.teammate", section(report, "Processes"))


@on("cpu-2")
def test_a_loader_that_holds_up_all_ranks_is_replaced_alone(stoker, crew):
    stuck = ["data.shuffle=false", "data.train={fault='hang', fault_at=7, once='struck'}"]
    run = stoker.train(SCRIPTED, *stuck, deadline(crew))
    (report,) = run.reports()
    assert re.match(r"loader 1 of rank 1 .* while reading sample 7", report)
    assert (run.status()["restarts"], run.status()["replaced_loaders"]) == (0, 1)


@on("cpu-3", "simulated-2", "double-2")
def test_a_rank_that_dies_inside_a_collective_restarts_the_group(stoker, crew):
    # NCCL's abort waits for the rank that has died.
    blocked = {"DOUBLE_FAULT": "ncclCommAbort 1 -1"}
    dying = [lapse("die_inside", 1), *WATCHED]
    run = stoker.train(SCRIPTED, *dying, env=blocked if crew.kind == "double" else {})
    assert re.match(r"rank 1 \(pid \d+\) was killed by SIGKILL", run.reports()[0])
    assert (run.status()["restarts"], len(run.reports())) == (1, 1)
    assert run.outcome() == stoker.undisturbed(SCRIPTED, "hooks.teammate={}")


@on("cpu-2", "cpu-3", "simulated-3")
@pytest.mark.parametrize(("kind", "odd"), [("stray", "a broadcast"), ("omit", "Stoker's own")])
def test_a_different_collective_is_named_and_not_retried(stoker, crew, kind, odd):
    run = stoker.train(SCRIPTED, lapse(kind, 1), status=1)
    reason = run.status()["reason"]
    assert re.search(r"the ranks' collectives differ: as number \d+, at step 5", reason)
    assert f"rank 1 issued {odd}" in reason
    assert re.search(r"rank [02] issued an all-reduce \(sum\) of 3 float32", reason)
    (report,) = run.reports()
    assert odd in section(report, "Collectives")
    assert run.status()["restarts"] == 0


@on("cpu-3")
def test_it_is_named_though_hundreds_follow_it_at_once(stoker, crew):
    run = stoker.train(SCRIPTED, lapse("stray", 1), "hooks.teammate.barriers=300", status=1)
    assert "at step 5, rank 1 issued a broadcast" in run.status()["reason"]


@on("cpu-3", "simulated-2")
def test_a_permanent_error_on_one_rank_ends_all_in_good_order(stoker, crew):
    failing = "hooks.spy={fault='error', fault_at=5, fault_rank=1}"
    run = stoker.train(LEARNING, failing, *WATCHED, status=1)
    assert re.match(r"on rank 1: hooks.spy.*a scripted error", run.status()["reason"])
    assert (run.saved_steps()[-1], run.reports()) == (4, [])


@on("cpu-2")
def test_a_stop_that_one_rank_holds_up_names_that_rank(stoker, crew):
    stuck = "hooks.spy={fault='hang', fault_at=5, fault_rank=1, once='struck'}"
    process = stoker.start_training(LEARNING, stuck, "runtime.stop_grace=1s")
    wait_until((stoker.folder / "struck").exists, "rank 1 hangs")
    process.terminate()
    assert re.search(r"rank 1 \(pid \d+\) did not save within", stoker.finish(process, 1).stderr)


@on("cpu-3", "simulated-2", "gpu-1")
@pytest.mark.parametrize("role", ["rank", "loader"])
def test_killing_the_last_rank_or_its_loader_changes_nothing(stoker, crew, role):
    process, run = stoker.hold_at_step_7()
    os.kill(run.pids(role)[-1], signal.SIGKILL)
    wait_until(run.reports, "it is reported")
    stoker.open("gate-7")
    stoker.finish(process)
    assert len(run.reports()) == 1
    assert run.outcome() == stoker.undisturbed(LEARNING)


@on("cpu-3")
def test_a_straggler_is_named_once(stoker, crew):
    slow = "hooks.teammate={lapse='dawdle', lapse_rank=1}"
    process = stoker.start_training(SCRIPTED, slow, "train.epochs=100000")
    run = stoker.run()
    wait_until(lambda: (run.path / "run.json").exists() and "straggler" in run.messages(), "named")
    process.terminate()
    stoker.finish(process, 143)
    assert re.findall(r"rank (\d) is a straggler: .* it has its data", run.messages()) == ["1"]
