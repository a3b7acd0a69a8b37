"""Python code that takes signals or forks."""

import random
import signal
import subprocess

import pytest

from harness import BUILD, IS_THOROUGH, proc, process_state, send, wait_until
from python_configs import NUMPY, TORCH, hook


def children_of(pid):
    return proc(pid, f"task/{pid}/children").read_text().split()


def is_dead(pid):
    try:
        return process_state(pid) == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def stop_at_step_7(stoker, config, *overrides, number=signal.SIGTERM):
    process, run = stoker.hold_at_step_7(*overrides, config=config)
    forked = [child for pid in run.pids("rank") + run.pids("loader") for child in children_of(pid)]
    send(stoker.survivors(), number)
    run.wait_until_stopping()
    # ClearML's SDK deadlocks if it exits while its reporter is dying, but not yet dead.
    wait_until(lambda: all(map(is_dead, forked)), "what was forked is dead")
    stoker.open("gate-7")
    run.stderr = stoker.finish(process, 128 + number).stderr
    assert (run.saved_steps(), run.reports()) == ([4, 7], [])
    assert "Traceback" not in run.stderr
    return run


@pytest.mark.parametrize(
    ("how", "number"),
    [
        ("note", signal.SIGINT),
        ("exit", signal.SIGTERM),
        ("die", signal.SIGTERM),
        ("block", signal.SIGUSR1),
        ("ignore", signal.SIGTERM),
    ],
)
def test_a_python_handler_runs_once_and_after_the_save(stoker, how, number):
    taker = hook("taker", "intruders:SignalTaker", f"['{how}']")
    stop_at_step_7(stoker, NUMPY, taker, number=number)
    assert stoker.lines("calls") == [f"{number} after 2"] * (how != "ignore")


def test_a_native_library_with_python_in_its_name_is_not_taken_for_the_interpreter(stoker):
    rogue = (BUILD / "tests/working_plugins/rogue_a.so").read_bytes()
    # A plugin must call itself by its file's name.
    (stoker.folder / "pythons.so").write_bytes(rogue.replace(b"rogue_a", b"pythons"))
    hooks = [hook("a", "watchers:Recorder"), "hooks.pythons.requests=sigaction"]
    run = stoker.train(NUMPY, "plugin_path=['.']", *hooks)
    assert "pythons.so installed a handler for SIGTERM" in run.stderr


def test_ctrl_c_raises_no_keyboard_interrupt(stoker):
    run = stop_at_step_7(stoker, NUMPY, hook("a", "watchers:Recorder"), number=signal.SIGINT)
    assert "KeyboardInterrupt" not in run.stderr
    assert "installed a handler" not in run.stderr


@pytest.mark.slow
def test_a_stop_at_any_instant_of_pythons_start_or_work_changes_nothing(stoker):
    draw, run = random.Random(1), stoker.run()
    words = ["train.epochs=400", "data.workers=2", hook("a", "builtins:object")]
    for stops in range(1, 9):
        process = stoker.start_training(NUMPY, *words, "--resume", stderr=subprocess.DEVNULL)
        wait_until(
            lambda n=stops: (run.path / "run.json").exists() and len(run.events("start")) == n,
            "it starts",
        )
        for _ in range(draw.randrange(60)):
            stoker.survivors()  # takes an uneven moment
        number = [signal.SIGTERM, signal.SIGINT][stops % 2]
        send([[process.pid], [-process.pid], stoker.survivors()][stops % 3], number)
        if stoker.finish(process, None).returncode != 128 + number:
            break
        assert sum(each["attempt"] == stops for each in run.events("checkpoint")) <= 1
    assert run.status()["state"] in ("stopped", "completed")
    stoker("resume", "run")
    assert run.reports() == []
    assert run.outcome() == stoker.undisturbed(NUMPY, *words)


@pytest.mark.slow
def test_workers_start_beside_a_held_lock_and_a_blocking_at_fork_handler(stoker):
    locked = ["data.train.target=intruders:Locked", hook("locked", "intruders:Locked")]
    process, run = stoker.hold_at_step_7(
        *locked,
        "data.workers=2",
        "runtime.max_restarts=1000",
        config=NUMPY,
        stderr=(stoker.folder / "stderr").open("w"),
    )
    killed = set()

    def has_killed_enough():
        for pid in set(run.pids("loader")) - killed:
            send([pid], signal.SIGKILL)
            killed.add(pid)
        return len(killed) >= (200 if IS_THOROUGH else 50)

    wait_until(has_killed_enough, "enough loaders have started")
    stoker.open("gate-7")
    stoker.finish(process)
    assert run.status()["restarts"] == 0
    assert run.outcome() == stoker.undisturbed(NUMPY)


@pytest.mark.parametrize(("child", "status"), [("raise", -15), ("exit", 7), ("return", 1)])
def test_a_forked_child_cannot_disturb_the_run(stoker, child, status):
    run = stoker.train(NUMPY, hook("forker", "intruders:Forker", f"['{child}']"))
    assert stoker.lines("calls") == [f"child ended with {status}"] * 4
    assert run.stderr.count("called fork") == 1
    assert run.reports() == []
    assert run.outcome() == stoker.undisturbed(NUMPY)


def test_a_fork_can_be_denied(stoker):
    forker = hook("forker", "intruders:Forker", "['exit']")
    run = stoker.train(NUMPY, forker, "runtime.fork=deny", status=1)
    assert "called fork, which was denied" in run.stderr
    assert "PermissionError" in run.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        ["model.target=clearml_late:Net"],
        *[["model.target=clearml_early:Net", "data.train.target=clearml_early:Points"]]
        * IS_THOROUGH,
    ],
)
def test_clearmls_sdk_neither_freezes_the_run_nor_costs_its_checkpoint(
    stoker, torch_outcome, overrides
):
    stoker.environment["CLEARML_OFFLINE_MODE"] = "1"
    run = stop_at_step_7(stoker, TORCH, *overrides)
    assert "Python code installed a handler for SIGTERM" in run.stderr
    assert list(stoker.folder.glob(".clearml/cache/offline/*"))
    stoker("resume", "run")
    assert (run.outcome(), run.reports()) == (torch_outcome, [])
