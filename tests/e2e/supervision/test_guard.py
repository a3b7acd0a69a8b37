import os
import re
import signal

import pytest

from harness import IS_THOROUGH, LEARNING, wait_until, with_training_data

ROGUE_DATA = with_training_data("rogue_a")


def rogues(a, b, key="requests", order="ab"):
    return [f"hooks.rogue_{twin}.{key}={a if twin == 'a' else b}" for twin in order]


def stop_at_step_7(stoker, overrides, number=signal.SIGTERM, target="rank"):
    process, run = stoker.hold_at_step_7(*overrides)
    os.kill(run.pids(target)[0], number)
    run.wait_until_stopping()
    stoker.open("gate-7")
    run.stderr = stoker.finish(process, 128 + number).stderr
    assert run.saved_steps() == [4, 7]
    return run


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("how", ["sigaction", "chain", "exit", "die", "bypass"])
def test_each_foreign_handler_runs_once_after_the_save_in_the_order_of_names(stoker, how, order):
    run = stop_at_step_7(stoker, rogues(how, how, order=order))
    assert stoker.lines("calls") == ["rogue_a 15 after 2", "rogue_b 15 after 2"]
    for twin in "ab":
        assert run.stderr.count(f"rogue_{twin}.so installed a handler for SIGTERM") == 1
    assert run.reports() == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
@pytest.mark.parametrize("how", ["ignore", "block"])
def test_a_plugin_can_neither_ignore_nor_block_a_stop(stoker, how, number):
    run = stop_at_step_7(stoker, rogues("sigaction", how), number)
    assert stoker.lines("calls") == [f"rogue_a {number} after 2"]
    assert ("rogue_b.so now ignores SIGTERM" in run.stderr) == (how == "ignore")


def test_a_loaders_handler_runs_too_though_the_signal_went_to_the_top(stoker):
    process, run = stoker.hold_at_step_7(
        "data.train.requests=sigaction", "data.workers=2", config=ROGUE_DATA
    )
    wait_until(
        lambda: [p["phase"] for p in run.status()["processes"][3:]] == ["idle"] * 2, "both idle"
    )
    process.terminate()
    run.wait_until_stopping()
    stoker.open("gate-7")
    assert stoker.finish(process, 143).stderr.count("installed a handler for SIGTERM") == 1
    assert stoker.lines("calls") == ["rogue_a 15 after 2"] * 2


def test_a_handler_of_a_signal_that_only_saves_runs_after_that_save(stoker):
    overrides = ["hooks.rogue_a.requests=sigaction", "runtime.on_usr1=save"]
    process, run = stoker.hold_at_step_7(*overrides, "hooks.spy.gate_steps=[7, 8]")
    process.send_signal(signal.SIGUSR1)
    wait_until(lambda: "SIGUSR1: saving" in run.messages(), "the signal has come")
    stoker.open("gate-7")
    wait_until(lambda: stoker.lines("calls"), "the handler runs")
    stoker.open("gate-8")
    stoker.finish(process)
    assert stoker.lines("calls") == ["rogue_a 10 after 2"]


def test_a_vfork_child_that_resets_signals_changes_nothing(stoker):
    stop_at_step_7(stoker, ["hooks.rogue_a={requests='sigaction', tricks=['vfork']}"])
    assert stoker.lines("calls") == ["rogue_a 15 after 2"]


def test_a_handler_that_hangs_costs_only_the_grace(stoker):
    overrides = ["hooks.rogue_a.requests=hang", "hooks.spy.stop_after=2", "runtime.stop_grace=2s"]
    run = stoker.train(LEARNING, *overrides, status=143)
    assert "is still running a library's signal handler" in run.stderr
    assert "(rogue_a.so+0x" in run.reports()[0]
    assert run.saved_steps() == [2]


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize(("how", "call"), [("mend", "mended"), ("jump", "jumped")])
def test_a_fault_handler_may_recover_beside_a_crash_reporter(stoker, how, call, order):
    run = stoker.train(
        LEARNING, *rogues("report", how, "faults", order), "hooks.rogue_b.tricks=['touch']"
    )
    assert stoker.lines("calls") == [f"rogue_b {call}"] * 2
    assert run.reports() == []


def test_the_same_fault_may_be_mended_at_every_step(stoker):
    run = stoker.train(
        LEARNING, "hooks.rogue_a={faults='mend', tricks=['barrier']}", "train.epochs=300"
    )
    assert (len(stoker.lines("calls")), run.reports()) == (1500, [])


def test_a_handler_that_passes_a_fault_on_stays_installed(stoker):
    run = stoker.train(
        LEARNING, *rogues("report", "mend", "faults"), "hooks.rogue_b.tricks=['touch_in_libc']"
    )
    assert stoker.lines("calls") == ["rogue_a reported", "rogue_b mended"] * 2
    assert run.reports() == []


@pytest.mark.parametrize(
    ("a", "b", "calls"),
    [("mend", "report", ["rogue_a declined", "rogue_b reported"]), ("nothing", "none", [])],
)
def test_a_crash_that_no_handler_recovers_from_prints_its_stack(stoker, a, b, calls):
    crash = "hooks.spy={fault='crash', fault_at=2, once='struck'}"
    run = stoker.train(LEARNING, *rogues(a, b, "faults"), crash)
    assert stoker.lines("calls") == calls
    assert re.search(
        r"crashed with SIGSEGV .* hooks.spy .*\n +#0 +mischief::write_to_nowhere", run.stderr
    )
    assert run.outcome() == stoker.undisturbed(LEARNING)


def test_a_crash_takes_its_default_action(stoker):
    # Under a shell, which stands between the rank and its supervisor, and sees how it dies.
    shell = stoker.write("watch.sh", '"$@"; echo "ended with $?"')
    crash = "hooks.spy={fault='crash', fault_at=2}"
    run = stoker.train(LEARNING, crash, "--debugger", f"sh {shell}", status=1)
    assert f"ended with {128 + signal.SIGSEGV}" in run.stdout
    assert "spy.so(" in run.stderr


def test_a_fork_is_denied_by_default_and_the_library_is_named(stoker):
    run = stoker.train(
        LEARNING, "hooks.rogue_a={fork='exit', tricks=['at_fork']}", "runtime.hang_timeout=20s"
    )
    assert stoker.lines("calls") == ["rogue_a fork failed: Operation not permitted"]
    assert re.search(r"rogue_a.so called fork, which was denied; .*`spawn`", run.stderr)
    assert run.reports() == []


@pytest.mark.parametrize("policy", ["warn", "allow"])
@pytest.mark.parametrize("table", ["hooks.rogue_b", "data.train"])
@pytest.mark.parametrize(("child", "status"), [("vandalise", 0), ("raise", -15), ("return", 1)])
def test_a_forked_child_cannot_disturb_the_run(stoker, policy, table, child, status):
    run = stoker.train(ROGUE_DATA, f"{table}.fork={child}", f"runtime.fork={policy}")
    if (table, child) == ("data.train", "return"):
        status = -signal.SIGSEGV  # it goes on to write the sample, and has no ring
    assert {line.partition(" ")[2] for line in stoker.lines("calls")} == {
        f"child ended with {status}"
    }
    assert run.stderr.count("called fork") == (policy == "warn")
    assert (run.reports(), "from the child" in run.stderr) == ([], False)
    assert run.outcome() == stoker.undisturbed(ROGUE_DATA)


def test_a_forked_child_gets_its_librarys_handler_back(stoker):
    stoker.train(
        LEARNING, "hooks.rogue_a={requests='sigaction', fork='raise'}", "runtime.fork=allow"
    )
    assert stoker.lines("calls") == ["rogue_a 15 after 0", "rogue_a child ended with 0"]


def test_a_forked_child_does_not_hold_the_runs_lock(stoker):
    process, run = stoker.hold_at_step_7("hooks.rogue_a.fork=linger", "runtime.fork=allow")
    # With the keeper frozen, nobody is left to end the child.
    process.send_signal(signal.SIGSTOP)
    os.kill(run.pids("supervisor")[0], signal.SIGKILL)
    wait_until(lambda: run.status()["state"] == "failed", "the run no longer counts as alive")
    process.send_signal(signal.SIGCONT)
    stoker.finish(process, 1)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["ab", *["ba"] * IS_THOROUGH])
def test_many_workers_start_beside_locks_blas_and_a_blocking_at_fork_handler(stoker, order):
    tricks = "['lock', 'at_fork']"
    overrides = [*rogues(tricks, tricks, "tricks", order), "data.train.tricks=['lock', 'at_fork']"]
    overrides += ["data.workers=2", "runtime.max_restarts=1000", "hooks.polite_a.helper=['true']"]
    if order == "ba":
        overrides += ["hooks.rogue_a.tricks=['blas']"]
    process, run = stoker.hold_at_step_7(
        *overrides, config=ROGUE_DATA, stderr=(stoker.folder / "stderr").open("w")
    )
    killed = set()

    def has_killed_enough():
        for pid in set(run.pids("loader")) - killed:
            os.kill(pid, signal.SIGKILL)
            killed.add(pid)
        return len(killed) >= (200 if IS_THOROUGH else 50)

    wait_until(has_killed_enough, "enough loaders have started")
    stoker.open("gate-7")
    stoker.finish(process)
    assert "rank polite_a helper exited 0" in stoker.lines("calls")
    assert run.status()["restarts"] == 0
    assert run.outcome() == stoker.undisturbed(ROGUE_DATA)
