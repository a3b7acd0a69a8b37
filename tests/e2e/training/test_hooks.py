import os
import signal

import pytest

from harness import LEARNING, SCRIPTED, wait_until, with_training_data

POLITE_DATA = with_training_data("polite_a")


def calls_in(stoker, role):
    lines = (line.partition(" ") for line in stoker.lines("calls"))
    return [call.removesuffix(" on a thread") for where, _, call in lines if where == role]


@pytest.mark.parametrize(("first", "second"), [("polite_a", "polite_b"), ("polite_b", "polite_a")])
def test_hooks_come_in_the_configs_order_and_in_every_process(stoker, first, second):
    process, run = stoker.hold_at_step_7(
        f"hooks.{first}={{}}", f"hooks.{second}={{}}", config=POLITE_DATA
    )
    for pid in stoker.survivors():
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: sum(" stop " in line for line in stoker.lines("calls")) == 3, "all know")
    stoker.open("gate-7")
    stoker.finish(process, 143)
    assert calls_in(stoker, "rank")[:10] == [
        *(f"{name} {call}" for name in (first, second) for call in ("process_start", "create")),
        *(f"{name} {call}" for call in ("signal 15", "stop 15") for name in (first, second)),
        *(f"{name} shutdown" for name in (second, first)),
    ]
    assert sorted(calls_in(stoker, "rank")[10:]) == ["polite_a destroy", "polite_b destroy"]
    wanted = ["process_start", "create", "signal 15", "stop 15", "shutdown", "destroy"]
    assert calls_in(stoker, "loader") == [f"polite_a {call}" for call in wanted]
    assert run.reports() == []


def test_process_start_comes_once_for_two_instances(stoker):
    stoker.train(POLITE_DATA, "hooks.polite_a={}", "data.workers=0")
    assert calls_in(stoker, "rank")[:3] == [
        f"polite_a {c}" for c in ("process_start", "create", "create")
    ]


def test_a_stop_request_can_cut_long_work_short(stoker):
    process = stoker.start_training(LEARNING, "hooks.polite_a.wait_for_stop_at=6")
    stoker.reach("waiting")
    process.terminate()
    stoker.finish(process, 143)
    assert stoker.run().saved_steps() == [6]
    assert "rank polite_a signal 15 on a thread" in stoker.lines("calls")


@pytest.mark.parametrize(
    ("step", "shutdown"), [(1, "polite_a shutdown, unsaved"), (2, "polite_a shutdown")]
)
def test_the_shutdown_hook_runs_once_after_a_failure_too(stoker, step, shutdown):
    faulty = f"model={{fault='error', fault_at={step}}}"
    assert stoker.train(SCRIPTED, faulty, "hooks.polite_a={}", status=None).exit in (1, 2)
    endings = [call for call in calls_in(stoker, "rank") if "shutdown" in call or "destroy" in call]
    assert endings == [shutdown, "polite_a destroy"]


def test_a_hook_that_fails_is_only_warned_of(stoker):
    run = stoker.train(
        LEARNING, "hooks.polite_a.fail_hooks=true", "hooks.spy.stop_after=2", status=143
    )
    assert "hooks.polite_a: running a signal hook failed: a scripted error" in run.stderr
    assert "hooks.polite_a: running the shutdown hook failed: a scripted error" in run.stderr


@pytest.mark.parametrize(
    ("override", "verdict"),
    [
        ("hooks.spy.hang_at_exit=true", "the destructor in hooks.spy (plugin spy)"),
        (
            "hooks.polite_b.hang_in=shutdown",
            "the shutdown hook in hooks.polite_b (plugin polite_b)",
        ),
        ("data.train.hang_in=shutdown", "the shutdown hook in data.train (plugin polite_a)"),
    ],
)
def test_a_plugin_that_blocks_at_the_end_is_named_and_spoils_nothing(stoker, override, verdict):
    run = stoker.train(POLITE_DATA, override, "runtime.stop_grace=2s")
    assert (
        f"did not exit within runtime.stop_grace = 2s, and is still running {verdict}" in run.stderr
    )
    assert "mischief::wait_for_ever" in run.reports()[0]
    assert run.status()["state"] == "completed"


@pytest.mark.slow
def test_a_signal_hook_that_hangs_is_a_hang(stoker):
    overrides = [
        "hooks.polite_a.hang_in=signal",
        "runtime={on_usr1='save', hang_timeout='2s', max_restarts=0}",
    ]
    process = stoker.start_training(LEARNING, *overrides, "train={epochs=1e9, log_every=1000}")
    wait_until(lambda: "rank polite_a create" in stoker.lines("calls"), "the hook exists")
    process.send_signal(signal.SIGUSR1)
    assert "while running a signal hook in hooks.polite_a" in stoker.finish(process, 1).stderr


def test_a_helper_gets_its_words_as_they_are_and_nothing_of_the_run(stoker):
    script = 'echo "$1|$GREETING";  ls /proc/$$/fd; exit 7'
    run = stoker.train(LEARNING, f"hooks.polite_a.helper=['sh', '-c', '{script}', 'sh', '; $x']")
    output = (run.path / "logs/rank-0.log").read_text().splitlines()
    assert output == ["; $x|a b", "0", "1", "2"]
    assert "rank polite_a helper exited 7" in stoker.lines("calls")


def test_a_helper_outlasts_a_stop_signal_to_every_process(stoker):
    os.mkfifo(stoker.folder / "fifo")
    process = stoker.start_training(LEARNING, "hooks.polite_a.helper=['cat', 'fifo']")
    with (stoker.folder / "fifo").open("w"):
        for pid in stoker.survivors():
            os.kill(pid, signal.SIGTERM)
        stoker.run().wait_until_stopping()
    stoker.finish(process, 143)
    assert "rank polite_a helper exited 0" in stoker.lines("calls")


def test_a_crash_in_a_signal_hook_is_blamed_on_that_hook(stoker):
    overrides = ["hooks.polite_a.crash_on_signal=true", "runtime={on_usr1='save', max_restarts=0}"]
    process, _ = stoker.hold_at_step_7(*overrides)
    process.send_signal(signal.SIGUSR1)
    verdict = "crashed with SIGSEGV while running a signal hook in hooks.polite_a"
    assert verdict in stoker.finish(process, 1).stderr


def test_a_helper_that_does_not_exist_is_named(stoker):
    run = stoker.train(LEARNING, "hooks.polite_a.helper=['no-such-program']", status=1)
    assert "cannot start no-such-program: No such file" in run.stderr


def test_a_loaders_helper_ends_with_it(stoker):
    helper = ["data.train.helper=['sleep', '1000']", "data.train.keep_helper=true"]
    process, run = stoker.hold_at_step_7(*helper, config=POLITE_DATA)
    (pid,) = (int(call.split()[-1]) for call in calls_in(stoker, "loader") if "spawned" in call)
    os.kill(run.pids("loader")[0], signal.SIGKILL)
    wait_until(lambda: pid not in stoker.survivors(), "the helper is gone")
    stoker.open("gate-7")
    stoker.finish(process)
