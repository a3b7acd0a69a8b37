import os
import signal

import pytest

from harness import LEARNING, SCRIPTED, file_fault, process_state, wait_until

HELD = ["hooks.spy.gate_steps=[7]", "checkpoint.every_steps=4"]


def held_at_step_7(stoker, *overrides, **options):
    process = stoker.start_training(LEARNING, *HELD, *overrides, **options)
    stoker.reach("gate-7")
    run = stoker.run()
    wait_until(lambda: run.saved_steps() == [4] and run.pids("rank"), "step 4 is saved")
    return process, run


def wait_until_stopping(run):
    wait_until(lambda: run.status()["processes"][1]["phase"] == "stopping", "the stop is noticed")


@pytest.mark.parametrize(
    ("number", "target"),
    [
        (signal.SIGINT, "group"),
        (signal.SIGTERM, "keeper"),
        (signal.SIGTERM, "all"),
        (signal.SIGUSR1, "loader"),
        (signal.SIGUSR2, "rank"),
        (signal.SIGHUP, "supervisor"),
    ],
)
def test_a_stop_signal_saves_wherever_it_lands(stoker, number, target):
    process, run = held_at_step_7(stoker, prefix=["env", "--default-signal"])
    pids = {"group": [-process.pid], "all": stoker.survivors()}.get(target) or run.pids(target)
    for pid in pids:
        os.kill(pid, number)
    wait_until_stopping(run)
    stoker.open("gate-7")
    assert "stoker resume run" in stoker.finish(process, 128 + number).stdout
    assert (run.status()["state"], run.saved_steps()) == ("stopped", [4, 7])
    stoker("resume", "run")
    assert run.weights() == stoker.train(LEARNING, out="whole").weights()


def test_a_hang_up_is_ignored_under_nohup(stoker):
    process, _ = held_at_step_7(stoker, prefix=["nohup"])
    for pid in stoker.survivors():
        os.kill(pid, signal.SIGHUP)
    stoker.open("gate-7")
    assert "completed" in stoker.finish(process).stdout


def test_a_second_interrupt_ends_the_run_at_once(stoker):
    process, run = held_at_step_7(stoker)

    def ended_by_another():
        process.send_signal(signal.SIGINT)
        return process.poll() is not None

    wait_until(ended_by_another, "the run ends")
    assert "without saving" in stoker.finish(process, 1).stderr
    assert (run.status()["state"], run.saved_steps()) == ("failed", [4])


def test_a_save_that_never_ends_is_given_up_after_the_grace(stoker):
    overrides = ["runtime.stop_grace=200ms", "hooks.spy.stop_after=2"]
    run = stoker.train(LEARNING, *overrides, status=1, env=file_fault("gate", 3))
    assert "did not save within runtime.stop_grace" in run.stderr


def test_suspending_the_keeper_suspends_every_process(stoker):
    process, _ = held_at_step_7(stoker)
    pids = stoker.survivors()
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(process_state(pid) == "T" for pid in pids), "all are suspended")
    stoker.open("gate-7")
    process.send_signal(signal.SIGCONT)
    stoker.finish(process)


@pytest.mark.parametrize("role", ["keeper", "supervisor"])
def test_killing_the_top_leaves_nothing_behind(stoker, role):
    process, run = held_at_step_7(stoker, "hooks.spy.daemon=true")
    assert len(stoker.survivors()) == 5
    os.kill(run.pids(role)[0], signal.SIGKILL)
    wait_until(lambda: not stoker.survivors(), "all are gone")
    stoker.finish(process, None)
    assert (run.status()["state"], run.status()["processes"]) == ("failed", [])
    stoker("resume", "run", "hooks.spy=false")
    assert run.weights() == stoker.train(LEARNING, out="whole").weights()


def test_a_process_that_the_shell_started_is_left_alone(stoker):
    prefix = ["bash", "-c", 'exec "$@" > >(cat; echo survived)', "bash"]
    assert stoker.train(LEARNING, prefix=prefix).stdout.endswith("survived\n")


@pytest.mark.parametrize("role", ["rank", "loader"])
def test_a_killed_child_costs_a_restart_and_nothing_else(stoker, role):
    process, run = held_at_step_7(stoker)
    os.kill(run.pids(role)[0], signal.SIGKILL)
    wait_until(lambda: run.status()["restarts"] == 1, "the run has restarted")
    stoker.open("gate-7")
    assert f"{role} 0 (pid" in stoker.finish(process).stderr
    whole = stoker.train(LEARNING, out="whole")
    assert (run.weights(), run.metrics()) == (whole.weights(), whole.metrics())
    assert [each["step"] for each in run.events("rewind")] == [4]


@pytest.mark.parametrize(
    ("table", "fault", "verdict"),
    [
        (
            "data.train",
            "crash",
            "reading sample 5 of data.train (plugin scripted_data), was killed",
        ),
        ("data.train", "hang", "reading sample 5 of data.train (plugin scripted_data), made no"),
        ("data.train", "retry", "a scripted hiccup"),
        ("model", "hang", "while training after step 4, made no progress for 2s"),
    ],
)
def test_a_fault_that_comes_once_is_named_and_overcome(stoker, table, fault, verdict):
    faults = [f"{table}.fault={fault}", f"{table}.fault_at=5", f"{table}.once=struck"]
    run = stoker.train(SCRIPTED, *faults, "runtime.hang_timeout=2s")
    assert verdict in run.stderr
    assert run.status()["restarts"] == 1
    assert run.metrics() == stoker.train(SCRIPTED, out="whole").metrics()


def test_a_crash_that_always_comes_is_given_up_on(stoker):
    run = stoker.train(SCRIPTED, "model.fault=crash", "model.fault_at=2", status=1)
    assert "giving up after 3 restarts" in run.stderr
    assert len(run.events("start")) == 4


def test_a_bad_sample_is_named_and_the_work_before_it_is_saved(stoker):
    bad = ["data.shuffle=false", "data.train.fault=error"]
    run = stoker.train(SCRIPTED, *bad, "data.train.fault_at=9", status=1)
    assert "cannot read sample 9 of /scripted/inputs" in run.stderr
    assert (run.saved_steps(), run.status()["restarts"]) == ([2], 0)
    stoker.train(SCRIPTED, *bad, "data.train.fault_at=0", out="before the first step", status=2)


def test_a_bad_sample_that_was_only_prefetched_does_no_harm(stoker):
    bad = ["data.shuffle=false", "data.train.fault=error", "data.train.fault_at=9"]
    assert stoker.train(SCRIPTED, *bad, "hooks.spy.stop_after=1", status=143).saved_steps() == [1]


def test_a_plugin_that_hangs_at_exit_does_not_spoil_the_run(stoker):
    run = stoker.train(SCRIPTED, "hooks.spy.hang_at_exit=true", "runtime.stop_grace=100ms")
    assert "killing rank 0" in run.stderr
    assert run.status()["state"] == "completed"
