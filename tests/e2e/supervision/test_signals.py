import os
import random
import signal
import subprocess

import pytest

from harness import LEARNING, file_fault, process_state, send, wait_until

LONG = ["train.epochs=600", "data.workers=2"]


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
    process, run = stoker.hold_at_step_7(prefix=["env", "--default-signal"])
    send(
        {"group": [-process.pid], "all": stoker.survivors()}.get(target) or run.pids(target), number
    )
    run.wait_until_stopping()
    stoker.open("gate-7")
    assert "stoker resume run" in stoker.finish(process, 128 + number).stdout
    assert (run.status()["state"], run.saved_steps()) == ("stopped", [4, 7])
    stoker("resume", "run")
    assert run.outcome() == stoker.undisturbed(LEARNING)


def test_a_stop_at_any_instant_gives_one_checkpoint_and_no_report(stoker):
    draw = random.Random(1)
    run = stoker.run()
    # The gate only keeps a fast machine from finishing first.
    steps = [*LONG, "checkpoint.keep_last=100", "hooks.spy.gate_steps=[2999]", "--resume"]
    for stops in range(1, 13):
        process = stoker.start_training(LEARNING, *steps, stderr=subprocess.DEVNULL)
        wait_until(
            lambda n=stops: (run.path / "run.json").exists() and len(run.events("start")) == n,
            "it starts",
        )
        for _ in range(draw.randrange(8)):
            stoker.survivors()  # takes an uneven moment
        send([[process.pid], [-process.pid], stoker.survivors()][stops % 3], signal.SIGTERM)
        # It may get there while the signal is still on its way.
        gate = stoker.folder / "gate-2999.reached"
        wait_until(lambda p=process, g=gate: p.poll() is not None or g.exists(), "it stops")
        if gate.exists():
            stoker.open("gate-2999")
            stoker.finish(process, None)
            break
        stoker.finish(process, 143)
        assert sum(each["attempt"] == stops for each in run.events("checkpoint")) <= 1
        assert run.saved_steps()[-1] == run.status()["step"]
    stoker.open("gate-2999")
    stoker("resume", "run")
    assert run.reports() == []
    assert run.outcome() == stoker.undisturbed(LEARNING, *LONG)


def test_a_frozen_rank_is_continued_so_that_it_can_save(stoker):
    process, run = stoker.hold_at_step_7("runtime.hang_timeout=8s")
    os.kill(run.pids("rank")[0], signal.SIGSTOP)
    wait_until(lambda: "stopped by SIGSTOP" in run.messages(), "it is noticed")
    stoker.open("gate-7")
    process.terminate()
    stoker.finish(process, 143)
    assert run.saved_steps() == [4, 7]


def test_a_hang_up_is_ignored_under_nohup(stoker):
    process, _ = stoker.hold_at_step_7(prefix=["nohup"])
    send(stoker.survivors(), signal.SIGHUP)
    stoker.open("gate-7")
    assert "completed" in stoker.finish(process).stdout


def test_usr1_can_save_and_usr2_take_stacks_without_stopping(stoker):
    process, run = stoker.hold_at_step_7(
        "runtime.on_usr1=save", "runtime.on_usr2=stacks", "checkpoint.keep_last=9"
    )
    send(stoker.survivors(), signal.SIGUSR1)
    send(run.pids("loader"), signal.SIGUSR2)
    wait_until(lambda: "the stacks are in" in run.messages(), "the stacks are taken")
    stoker.open("gate-7")
    stoker.finish(process)
    assert run.saved_steps() == [4, 7, 8, 12, 16, 20]
    assert "mischief::wait_at_gate" in (run.path / "logs/stacks.log").read_text()
    assert run.outcome() == stoker.undisturbed(LEARNING)


@pytest.mark.parametrize(("action", "status"), [("save", 0), ("stop", 128 + signal.SIGUSR1)])
def test_usr1_means_the_same_while_the_data_is_being_opened(stoker, action, status):
    opening = ["data.train.plugin=scripted_data", "data.train.builds=fifo"]
    config = '[model]\nplugin = "scripted_model"\n[train]\nsteps = 2\n'
    os.mkfifo(stoker.folder / "fifo")
    process = stoker.start_training(config, *opening, f"runtime.on_usr1={action}")
    wait_until(lambda: len(stoker.survivors()) == 3, "the probe has started")
    process.send_signal(signal.SIGUSR1)
    if action == "save":
        (stoker.folder / "fifo").read_text()
    stoker.finish(process, status)


def test_max_time_stops_with_a_checkpoint(stoker):
    run = stoker.train(
        LEARNING, "train.epochs=1e9", "train.log_every=1000", "train.max_time=1s", status=143
    )
    status = run.status()
    assert (status["state"], status["reason"]) == ("stopped", "train.max_time = 1s")
    assert run.saved_steps() == [status["step"]]


def test_a_slow_save_is_waited_for_after_a_stop(stoker):
    process = stoker.start_training(LEARNING, "hooks.spy.stop_after=2", env=file_fault("gate", 3))
    stoker.reach("fault")
    stoker.run().wait_until_stopping()
    process.send_signal(signal.SIGTERM)
    stoker.open("fault")
    stoker.finish(process, 143)
    assert stoker.run().saved_steps() == [2]


def test_a_save_that_never_ends_is_given_up_after_the_grace(stoker):
    run = stoker.train(LEARNING, "hooks.spy.stop_after=2", status=143)
    saved = run.weights()
    ended = stoker("resume", "run", "runtime.stop_grace=1s", status=1, env=file_fault("gate", 3))
    assert "did not save within runtime.stop_grace = 1s, and is still saving" in ended.stderr
    assert "stoker::checkpoint::Store::stage" in run.reports()[0]
    assert (run.saved_steps(), run.weights(), run.leftovers()) == ([2], saved, [])


def test_a_second_interrupt_ends_the_run_at_once(stoker):
    process, run = stoker.hold_at_step_7()

    def ended_by_another():
        process.send_signal(signal.SIGINT)
        return process.poll() is not None

    wait_until(ended_by_another, "the run ends")
    assert "told to end at once" in stoker.finish(process, 1).stderr
    assert (run.status()["state"], run.saved_steps()) == ("failed", [4])


def test_ctrl_z_suspends_every_process(stoker):
    process, _ = stoker.hold_at_step_7("hooks.spy.daemon=true")
    pids = stoker.survivors()
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(process_state(pid) == "T" for pid in pids), "all are suspended")
    stoker.open("gate-7")
    process.send_signal(signal.SIGCONT)
    stoker.finish(process)
