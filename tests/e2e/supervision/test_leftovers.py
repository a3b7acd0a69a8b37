import fcntl
import os
import signal
from pathlib import Path

import pytest

from harness import LEARNING, file_fault, in_own_mounts, wait_until


@pytest.mark.parametrize("suspended", [False, True])
@pytest.mark.parametrize("role", ["keeper", "supervisor"])
def test_killing_the_top_leaves_nothing_behind(stoker, role, suspended):
    process, run = stoker.hold_at_step_7("hooks.spy.daemon=true")
    pids, (victim,) = stoker.survivors(), run.pids(role)
    assert len(pids) == 5
    for pid in set(pids) - {process.pid} if suspended else []:
        os.kill(pid, signal.SIGSTOP)
    os.kill(victim, signal.SIGKILL)
    wait_until(lambda: not stoker.survivors(), "all are gone")
    stoker.finish(process, None)
    assert (run.status()["state"], run.status()["processes"]) == ("failed", [])
    stoker("resume", "run", "hooks.spy=false")
    assert run.leftovers() == []
    assert run.outcome() == stoker.undisturbed(LEARNING)


def test_a_process_that_the_shell_started_is_left_alone(stoker):
    prefix = ["bash", "-c", 'exec "$@" > >(cat; echo survived)', "bash"]
    assert stoker.train(LEARNING, prefix=prefix).stdout.endswith("survived\n")


def test_a_run_that_is_killed_and_restarted_at_once_never_finds_a_stale_lock(stoker):
    run = stoker.run()
    for starts in range(1, 21):
        process = stoker.start_training(
            LEARNING, "checkpoint.every_steps=4", "hooks.spy.gate_steps=[7]", "--resume"
        )
        wait_until(
            lambda n=starts, p=process: (
                p.poll() is not None
                or ((run.path / "run.json").exists() and len(run.events("start")) == n)
            ),
            "it has started",
        )
        assert process.poll() is None, process.stderr.read()
        process.kill()
    stoker("resume", "run", "hooks.spy=false")
    assert run.outcome() == stoker.undisturbed(LEARNING)


def test_runs_that_start_together_get_their_own_folders(stoker):
    config = stoker.write("c.toml", LEARNING)
    for process in [stoker.start("run", config) for _ in range(6)]:
        stoker.finish(process)
    runs = [stoker.run(f"runs/{each.name}") for each in (stoker.folder / "runs").iterdir()]
    assert [run.outcome() for run in runs] == [stoker.undisturbed(LEARNING)] * 6


def test_as_pid_1_it_takes_signals_and_collects_orphans(stoker):
    prefix = in_own_mounts("", "--pid", "--fork", "--mount-proc")
    orphan = "hooks.polite_a.helper=['sh', '-c', 'true & true &']"
    process, run = stoker.hold_at_step_7(orphan, prefix=prefix)
    assert run.pids("keeper") == [1]
    keeper = min(
        set(stoker.survivors()) - {process.pid},
        key=lambda pid: Path(f"/proc/{pid}/comm").read_text(),
    )
    inside = f"/proc/{keeper}/root/proc"
    wait_until(lambda: sum(name.isdigit() for name in os.listdir(inside)) == 4, "no zombie is left")
    assert "mischief::wait_at_gate" in stoker("stacks", "run").stdout
    os.kill(keeper, signal.SIGTERM)
    run.wait_until_stopping()
    stoker.open("gate-7")
    stoker.finish(process, 143)


@pytest.mark.slow
@pytest.mark.parametrize("state", ["full", "closed"])
def test_the_watchdog_and_ctrl_c_work_when_nobody_reads_the_output(stoker, state):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    if state == "closed":
        os.close(reader)
    hang = ["hooks.spy={fault='hang', fault_at=2, once='struck'}", "runtime.hang_timeout=2s"]
    process = stoker.start_training(
        LEARNING, *hang, "train={epochs=1e9, log_every=1000}", stdout=writer, stderr=writer
    )
    run = stoker.run()
    wait_until(lambda: run.reports() and run.status()["step"] > 2, "the hang is overcome")
    process.send_signal(signal.SIGINT)
    stoker.finish(process, 130)
    assert run.status()["state"] == "stopped"


def test_a_folder_that_blocks_for_ever_is_named(stoker):
    deadlines = "runtime={hang_timeout='1s', setup_timeout='3s'}"
    run = stoker.train(
        LEARNING, deadlines, "train.epochs=1e9", status=1, env=file_fault("gate", 2, "events.jsonl")
    )
    assert "error: the run's folder, run, has not responded for 3s" in run.stderr
    assert "rank 0" not in run.stderr


@pytest.mark.parametrize(("path", "at"), [("events.jsonl", 2), ("config.toml", 1)])
@pytest.mark.parametrize("how", ["interrupts", "term", "kill"])
def test_signals_work_while_the_folder_blocks(stoker, path, at, how):
    process = stoker.start_training(
        LEARNING, "train.epochs=1e9", "runtime.stop_grace=1s", env=file_fault("gate", at, path)
    )
    stoker.reach("fault")
    if how == "interrupts":
        wait_until(
            lambda: process.send_signal(signal.SIGINT) or process.poll() is not None, "it ends"
        )
    else:
        process.send_signal(signal.SIGTERM if how == "term" else signal.SIGKILL)
    stoker.finish(process, -signal.SIGKILL if how == "kill" else 1)
    wait_until(lambda: not stoker.survivors(), "all are gone")
