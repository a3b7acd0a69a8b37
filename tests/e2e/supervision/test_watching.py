import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import LEARNING, fake_cgroup, process_state, wait_until, with_training_data

ENDLESS = ["train.epochs=1e9", "train.log_every=1000", "data.valid=false"]


@pytest.mark.slow
def test_a_slow_step_gets_a_warning_and_stacks_but_is_left_alone(stoker):
    process, run = stoker.hold_at_step_7("runtime.hang_timeout=10s")
    wait_until(lambda: "the stacks are in" in run.messages(), "it has warned")
    stoker.open("gate-7")
    warning = r"rank 0 .* no progress for .* in hooks.spy .*; it will be ended after 10s"
    assert re.search(warning, stoker.finish(process).stderr)
    assert "mischief::wait_at_gate" in (run.path / "logs/stacks.log").read_text()
    assert (run.reports(), run.status()["restarts"]) == ([], 0)


@pytest.mark.slow
def test_long_work_that_reports_progress_raises_no_alarm(stoker):
    deadlines = "runtime={hang_timeout='1s', setup_timeout='2s'}"
    assert (
        "warning" not in stoker.train(LEARNING, "hooks.polite_a.slow_setup=2.5s", deadlines).stderr
    )


@pytest.mark.slow
@pytest.mark.parametrize("way", ["ctrl-z", "scheduler"])
def test_time_spent_suspended_raises_no_alarm(stoker, way):
    process = stoker.start_training(LEARNING, *ENDLESS, "runtime.hang_timeout=2s")
    run = stoker.run()
    wait_until(lambda: (run.path / "run.json").exists() and run.status()["step"], "it is stepping")
    pids = stoker.survivors()
    for pid in [process.pid] if way == "ctrl-z" else reversed(pids):
        os.kill(pid, signal.SIGTSTP if way == "ctrl-z" else signal.SIGSTOP)
    wait_until(lambda: all(process_state(pid) == "T" for pid in pids), "all are suspended")
    time.sleep(5.5)  # the subject of the test: longer than any deadline, the keeper's too
    for pid in [process.pid] if way == "ctrl-z" else pids:
        os.kill(pid, signal.SIGCONT)
    step = run.status()["step"]
    wait_until(lambda: run.status()["step"] > step, "it goes on")
    stoker("stop", "run")
    assert "warning" not in stoker.finish(process, 143).stderr


def test_a_start_that_hangs_is_named_with_its_stack(stoker):
    os.mkfifo(stoker.folder / "calls")
    message = stoker.refused(with_training_data("polite_a"), "runtime.setup_timeout=1s")
    assert "opening [data.train] made no progress for 1s" in message
    assert "Polite::on_process_start" in message


@pytest.mark.slow
def test_a_frozen_supervisor_is_continued_by_the_keeper(stoker):
    process = stoker.start_training(LEARNING, *ENDLESS, "runtime.hang_timeout=2s")
    run = stoker.run()
    wait_until(lambda: (run.path / "run.json").exists() and run.status()["step"], "it is stepping")
    os.kill(run.pids("supervisor")[0], signal.SIGSTOP)
    stoker("stop", "run")
    assert re.search(
        "supervisor has been stopped .*; continuing it", stoker.finish(process, 143).stderr
    )
    assert run.reports() == []


@pytest.mark.parametrize(
    ("leak", "limit", "warning"),
    [
        ("leak_fds=1", "--nofile=1000", r"open files of loader 0 .* steadily.* limit of 1000"),
        ("leak_memory=1MiB", "--as=1500000000", r"memory of loader 0 .* steadily.* \(ulimit -v\)"),
    ],
)
def test_a_leak_is_warned_of_before_it_kills(stoker, leak, limit, warning):
    config = with_training_data("rogue_a")
    process = stoker.start_training(
        config, f"data.train.{leak}", *ENDLESS, prefix=["prlimit", limit]
    )
    run = stoker.run()
    wait_until(
        lambda: (run.path / "run.json").exists() and "steadily" in run.messages(), "it warns"
    )
    stoker.open("leak")
    stoker("stop", "run")
    assert re.search(warning, stoker.finish(process, 143).stderr)
    assert run.reports() == []


def test_only_a_kill_that_the_kernel_has_counted_is_blamed_on_memory(stoker):
    counters = ["memory.events", "memory/memory.oom_control"]
    prefix = fake_cgroup(dict.fromkeys(counters, "oom_kill 4"))
    process, run = stoker.hold_at_step_7("runtime.max_restarts=9", prefix=prefix)
    (rank,), (loader,) = run.pids("rank"), run.pids("loader")
    stoker("stacks", "run")  # by which time the trends have begun
    for name in counters:
        Path(f"/proc/{rank}/root/sys/fs/cgroup/{name}").write_text("oom_kill 5\n")
    os.kill(loader, signal.SIGKILL)
    wait_until(run.reports, "the loader is reported")
    os.kill(rank, signal.SIGKILL)
    wait_until(lambda: len(run.reports()) == 2, "the rank is reported")
    stoker.open("gate-7")
    stoker.finish(process)
    for_memory, other = run.reports()
    assert re.match(r"loader 0 \(pid \d+\) ran out of memory, at a peak of \d", for_memory)
    assert re.search(rf"\(pid {loader}\)\n +\S+ ago +\S+ \wiB +\d+ open files", for_memory)
    assert re.match(r"rank 0 \(pid \d+\) was killed by SIGKILL", other)


@pytest.fixture
def small_cgroup():
    parent = os.environ.get("STOKER_TEST_CGROUP")
    if not parent:
        pytest.skip("set STOKER_TEST_CGROUP to a memory cgroup in which the test may make its own")
    folder = Path(parent) / f"stoker-test-{os.getpid()}"
    folder.mkdir()
    for name in ("memory.max", "memory.limit_in_bytes", "memory.memsw.limit_in_bytes"):
        if (folder / name).exists():
            (folder / name).write_text(str(400 << 20))
    yield folder
    folder.rmdir()


def test_a_real_memory_limit_is_warned_of_and_then_named(small_cgroup, stoker):
    prefix = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', small_cgroup]
    config = with_training_data("rogue_a")
    process = stoker.start_training(config, "data.train.leak_memory=1MiB", *ENDLESS, prefix=prefix)
    run = stoker.run()
    wait_until(run.reports, "the kernel strikes")
    stoker.open("leak")
    stoker("stop", "run")
    assert re.search(
        r"steadily.*cgroup(.*\n)+.*loader 0 .* ran out of memory",
        stoker.finish(process, 143).stderr,
    )
    sizes = re.findall(r"ago +(\S+) MiB", run.reports()[0].partition("open files\nloader 0")[2])
    assert float(sizes[-1]) > float(sizes[0]) + 100
