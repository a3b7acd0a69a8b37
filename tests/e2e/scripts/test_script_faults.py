"""Failures, restarts, and what is left after a kill."""

import os
import re
import signal
import tarfile
from pathlib import Path

import pytest

from harness import fake_cgroup, send, wait_until
from scripting import PYTHON, compile_c, execute, finish, hold, script


def test_a_failure_is_told_with_its_exception_and_is_not_restarted(stoker):
    run = execute(stoker, script(stoker, "note('ran')\nraise OSError('no data')"), status=1)
    assert re.fullmatch(
        r"rank 0 \(pid \d+\) failed at train.py:9 with OSError: no data", run.summary["reason"]
    )
    assert (run.summary["script"]["exit_status"], stoker.lines("notes")) == (1, ["ran"])
    assert "continue:" not in run.stderr


def test_the_first_rank_to_fail_ends_the_others(stoker):
    run = execute(
        stoker, ["sh", "-c", "[ $RANK = 1 ] && exit 7; sleep 999"], "runtime.ranks=2", status=1
    )
    assert re.match(r"rank 1 \(pid \d+\) exited with status 7", run.summary["reason"])
    assert run.summary["script"]["exit_status"] == 7


def test_a_native_crash_has_its_stack(stoker):
    program = compile_c(stoker, "train", "void step(int* p) { *p = 1; } int main() { step(0); }")
    run = execute(stoker, [program], status=1)
    assert "crashed with SIGSEGV" in run.summary["reason"]
    assert "step at train.c:1" in run.stderr
    assert run.summary["script"]["exit_status"] == 139


def test_a_crash_below_a_shell_is_the_first_cause(stoker):
    _, file = script(stoker, "def load(): ctypes.string_at(8)\nload()")
    run = execute(stoker, ["sh", "-c", f"{PYTHON} {file} || exit 3"], status=1)
    assert re.search("crashed with SIGSEGV.*; then rank 0 .* status 3", run.summary["reason"])
    assert "in load" in run.reports()[0]


def test_a_crash_is_reported_although_its_python_stack_is_corrupted(stoker):
    source = """
        def load():
            words = (ctypes.c_size_t * 20).from_address(id(load.__code__))
            words[list(words).index(id(load.__code__.co_filename))] = 8
            ctypes.string_at(8)
        load()
    """
    run = execute(stoker, script(stoker, source), status=1)
    assert "crashed with SIGSEGV" in run.summary["reason"]


def test_a_scripts_own_error_comes_before_those_of_its_helpers(stoker):
    source = """
        import multiprocessing
        for _ in range(110):
            (child := multiprocessing.Process(target=int, args=["x"])).start(); child.join()
        input("overwrite?")
    """
    reason = execute(stoker, script(stoker, source), status=1).summary["reason"]
    assert re.match(r"rank 0 .* EOFError.*add --debug", reason)


def test_a_childs_error_comes_before_the_one_that_it_causes(stoker):
    command = script(stoker, "subprocess.run([sys.executable, '-c', '1 / 0'], check=True)")
    reason = execute(stoker, command, status=1).summary["reason"]
    assert re.search("ZeroDivisionError.*; then rank 0 .*CalledProcessError", reason)


def test_a_helpers_crash_is_no_failure(stoker):
    source = "note(subprocess.run([sys.executable, '-c', 'import os; os.abort()']).returncode)"
    assert execute(stoker, script(stoker, source)).reports() == []
    assert stoker.lines("notes") == ["-6"]


def test_the_process_that_ran_out_of_memory_is_named_and_not_its_parent(stoker):
    counters = ["memory.events", "memory/memory.oom_control"]
    source = """
        from concurrent.futures import ProcessPoolExecutor
        ProcessPoolExecutor(1).submit(gate).result()
    """
    prefix = fake_cgroup(dict.fromkeys(counters, "oom_kill 4"))
    process, run = hold(stoker, script(stoker, source), prefix=prefix)
    (worker,) = wait_until(lambda: run.pids("helper"), "the worker is listed")
    stoker("stacks", "run")  # by which time the trends have begun
    for name in counters:
        Path(f"/proc/{worker}/root/sys/fs/cgroup/{name}").write_text("oom_kill 5\n")
    os.kill(worker, signal.SIGKILL)
    finish(stoker, process, 1)
    (incident,) = run.events("incident")
    assert (incident["kind"], f"(pid {worker}) ran out of memory" in incident["verdict"]) == (
        "memory",
        True,
    )


LITTERS = """
    import multiprocessing.connection, multiprocessing.shared_memory
    listener = multiprocessing.connection.Listener()
    memory = multiprocessing.shared_memory.SharedMemory(create=True, size=1)
    note(memory.name)
    subprocess.Popen(["sleep", "999"], start_new_session={})
    if os.fork() == 0: time.sleep(999)
    gate()
"""


@pytest.mark.parametrize("roles", ["keeper", "supervisor", "rank", "supervisor keeper"])
def test_nothing_is_left_after_a_kill(stoker, roles):
    (temporary := stoker.folder / "tmp").mkdir()
    # The keeper dies last, since its death would wake the stopped supervisor.
    has_watcher = roles != "supervisor keeper"
    command = script(stoker, LITTERS.format(has_watcher))
    process, run = hold(stoker, command, env={"TMPDIR": str(temporary)})
    memory = Path("/dev/shm", stoker.lines("notes")[0])
    assert memory.exists()
    assert list(temporary.glob("*/*"))
    pids = [
        wait_until(lambda role=role: run.pids(role), "it is listed")[0] for role in roles.split()
    ]
    send(pids, signal.SIGSTOP)
    send(pids, signal.SIGKILL)
    stoker.finish(process, None)
    wait_until(lambda: not stoker.survivors(), "nothing is left")
    assert run.status()["state"] == "failed"
    if has_watcher:
        assert (list(temporary.iterdir()), memory.exists()) == ([], False)
    memory.unlink(missing_ok=True)


def test_what_a_completed_script_leaves_running_is_named_and_ended(stoker):
    run = execute(stoker, ["sh", "-c", "setsid sleep 999 & echo"])
    assert re.search(r"what it has left running is ended: the helper '\w+'", run.messages())


def test_growth_in_open_files_is_reported(stoker):
    source = """
        files = []
        while not Path("gate.open").exists() and len(files) < 900:
            files.append(open(os.devnull)); reach(); time.sleep(0.02)
    """
    process, run = hold(stoker, script(stoker, source), prefix=["prlimit", "--nofile=1000"])
    wait_until(lambda: "the open files of rank 0" in run.messages(), "it warns")
    stoker.open("gate")
    finish(stoker, process)


def test_restarts_are_bounded(stoker):
    command = ["sh", "-c", "echo $TORCHELASTIC_RESTART_COUNT >>notes; exit 3"]
    run = execute(
        stoker, command, "script.restart=true", "runtime={ranks=1, max_restarts=2}", status=1
    )
    assert (stoker.lines("notes"), run.summary["restarts"]) == (["0", "1", "2"], 2)
    assert "giving up after 2 restarts" in run.summary["reason"]
    assert run.status()["exact"] is None


def test_a_restart_runs_the_code_of_the_launch_and_a_resume_todays(stoker):
    source = """
        import importlib, multiprocessing, helper
        sys.dont_write_bytecode = True
        def work(): note(f"old {helper.WORD} {__name__}")
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=work)
            child.start(); child.join()
            Path("made.py").write_text(f"SIZE = {len(open('notes').readlines())}")
            note(importlib.import_module("made").SIZE)
            gate()
            sys.exit(1)
    """
    stoker.write("helper.py", "WORD = 'old'")
    command = script(stoker, source)
    process, run = hold(stoker, command, "script.restart=true", "runtime.max_restarts=1")
    wait_until(lambda: b"WORD = 'old'" in (run.path / "code.tar").read_bytes(), "it is kept")
    stoker.write("helper.py", "WORD = 'edited'")
    script(stoker, "import helper; note(helper.WORD)")
    stoker.open("gate")
    finish(stoker, process, 1)
    assert stoker.lines("notes") == ["old old __mp_main__", "1", "old old __mp_main__", "3"]
    with tarfile.open(run.path / "code.tar") as kept:
        assert {Path(name).name for name in kept.getnames()} == {
            ".modules",
            "helper.py",
            "train.py",
        }
    assert "changed since the last start: helper.py, train.py" in stoker("resume", "run").stderr
    assert stoker.lines("notes")[-1] == "edited"
