import os
import re
import signal
import subprocess
import tomllib

import pytest

from harness import BUILD, LEARNING, SCRIPTED, Terminal, process_state, wait_until


def test_stop_waits_until_the_run_has_saved(stoker):
    process, run = stoker.hold_at_step_7()
    stop = stoker.start("stop", "run")
    run.wait_until_stopping()
    assert stop.poll() is None
    stoker.open("gate-7")
    assert "stopped at step 7" in stoker.finish(stop).stdout
    stoker.finish(process, 143)
    assert (run.status()["reason"], run.saved_steps(), run.leftovers()) == (
        "stoker stop",
        [4, 7],
        [],
    )
    assert "stopped at step 7" in stoker("stop", "run").stdout
    assert "is not running" in stoker("stacks", "run", status=2).stderr


def test_stacks_shows_every_process_and_disturbs_none(stoker):
    process, run = stoker.hold_at_step_7()
    for asking in [stoker.start("stacks", "run") for _ in range(3)]:
        stacks = stoker.finish(asking).stdout
        for each in run.status()["processes"]:
            assert re.search(
                rf"\n{each['role']}.* \(pid {each['pid']}\)\n  thread .*\n    #0 ", stacks
            )
        assert "mischief::wait_at_gate" in stacks
    stoker.open("gate-7")
    assert "warning" not in stoker.finish(process).stderr
    assert run.leftovers() == []
    assert run.outcome() == stoker.undisturbed(LEARNING)


@pytest.mark.parametrize("prefix", [[], [BUILD / "tests/without_ptrace"]])
def test_stacks_do_not_interrupt_a_read_from_a_socket(stoker, prefix):
    process = stoker.start_training(LEARNING, "hooks.rogue_a.tricks=['socket']", prefix=prefix)
    stoker.reach("server")
    (rank,) = wait_until(lambda: stoker.run().pids("rank"), "the rank is known")
    wait_until(lambda: process_state(rank) == "S", "it waits")
    stacks = stoker("stacks", "run").stdout
    assert ("could make its system call fail" if prefix else "wait_on_a_socket") in stacks
    stoker.open("server")
    stoker.finish(process)


def test_a_request_that_an_earlier_start_left_is_dropped(stoker):
    process, run = stoker.hold_at_step_7()
    process.send_signal(signal.SIGSTOP)
    os.kill(run.pids("supervisor")[0], signal.SIGSTOP)
    stop = stoker.start("stop", "run")
    wait_until(run.leftovers, "the request is there")
    stop.kill()
    process.kill()
    wait_until(lambda: not stoker.survivors(), "all are gone")
    assert (
        "completed"
        in stoker(
            "resume", "run", "hooks.spy=false", "train.epochs=2000", "checkpoint.every_steps=0"
        ).stdout
    )
    assert run.leftovers() == []


def test_only_the_owner_can_control_a_run(stoker, another_user):
    process, run = stoker.hold_at_step_7()
    # As on a project's shared disk.
    for folder in (stoker.folder, run.path):
        folder.chmod(0o777)
    for command in ("stop", "stacks"):
        assert "only its owner" in stoker(command, "run", status=2, prefix=another_user).stderr

    # The same request as the owner's, but as the other user's file.
    os.kill(run.pids("supervisor")[0], signal.SIGSTOP)
    stop = stoker.start("stop", "run")
    (name,) = wait_until(run.leftovers, "the request is there")
    wait_until(lambda: (run.path / name).read_text(), "it is written")
    stop.kill()
    subprocess.run([*another_user, "cp", name, ".request-copy"], cwd=run.path, check=True)
    (run.path / name).unlink()
    os.kill(run.pids("supervisor")[0], signal.SIGCONT)
    wait_until(lambda: "from another user was ignored" in run.messages(), "it is refused")
    stoker.open("gate-7")
    stoker.finish(process, 0)


def test_debugging_has_no_loaders_watchdog_or_restarts(stoker):
    process, run = stoker.hold_at_step_7("--debug", "runtime.hang_timeout=1ms")
    assert run.pids("loader") == []
    stoker("stacks", "run")  # by which time a watchdog would have struck
    (rank,) = run.pids("rank")
    stoker.open("gate-7")
    assert f"gdb -p {rank}" in stoker.finish(process).stderr
    assert tomllib.loads((run.path / "config.toml").read_text())["data"]["workers"] == 1
    assert run.outcome() == stoker.undisturbed(LEARNING)

    crashed = stoker.train(SCRIPTED, "data.train.fault=crash", "--debug", out="crashed", status=1)
    assert (len(crashed.events("start")), "write_to_nowhere" in crashed.stderr) == (1, True)


def test_a_debugged_rank_can_read_the_terminal_and_ctrl_c_still_saves(stoker):
    prompt = """hooks.polite_a.helper=['sh', '-c', 'echo ask; read x </dev/tty; echo "got $x"']"""
    terminal = Terminal(stoker, LEARNING, prompt, "hooks.polite_a.wait_for_stop_at=5", "--debug")
    terminal.expect("ask")
    terminal.type("this\n")
    terminal.expect("got this")
    stoker.reach("waiting")
    terminal.type("\x03")
    terminal.expect("stopped at step 5")
    stoker.finish(terminal.process, 130)


def test_the_rank_can_run_under_gdb(stoker):
    terminal = Terminal(stoker, SCRIPTED, "--debugger", "gdb -q -nx -ex 'set height 0' --args")
    terminal.expect("(gdb)")
    for command, answer in [
        ("set breakpoint pending on", "(gdb)"),
        ("break 'mischief::Fault::strike(unsigned long) const'", "(gdb)"),
        ("run", "(gdb)"),
        ("\x03", "Quit"),
        ("backtrace", "ScriptedData::read"),
        ("delete 1", "(gdb)"),
        ("continue", "exited normally"),
    ]:
        terminal.type(command if command == "\x03" else command + "\n")
        terminal.expect(answer)
    terminal.type("quit\n")
    terminal.expect("completed at step 9")
    stoker.finish(terminal.process)
