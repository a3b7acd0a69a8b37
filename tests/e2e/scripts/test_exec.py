"""A script sees what it would without Stoker, and its run is a run like any other."""

import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import termios

import pytest

from harness import LEARNING, PATIENCE_SECONDS
from scripting import PYTHON, execute, finish, install, script, start

DESCRIBE = """
    import json, __main__
    print(json.dumps({
        "argv": sys.argv, "path": sys.path, "file": __main__.__file__, "folder": os.getcwd(),
        "threads": threading.active_count(), "customized": os.environ.get("CUSTOMIZED"),
        "mask": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])), "stdin": sys.stdin.read(),
        "handlers": [str(signal.getsignal(each)) for each in (2, 10, 13, 15)],
        "hook": sys.excepthook is sys.__excepthook__,
        "variables": list(map(os.environ.get, ("RANK", "OMP_NUM_THREADS"))),
    }))
    print("to stderr", file=sys.stderr)
"""


def test_a_script_sees_what_it_sees_under_python(stoker):
    install(stoker, "sitecustomize", "os.environ['CUSTOMIZED'] = 'yes'")
    command = [*script(stoker, DESCRIBE), "--out", "${HOME}", "", "a=b c", "--", "größe"]
    stoker.write("input", "some input")
    with open(stoker.folder / "input") as one, open(stoker.folder / "input") as other:
        # A shell's background job would pass on an ignored SIGINT, which Stoker doesn't.
        alone = stoker("--default-signal=INT", *command, program="env", stdin=one)
        run = execute(stoker, command, stdin=other)
    assert json.loads(alone.stdout)["customized"] == "yes"
    assert run.stdout == alone.stdout
    assert "train: completed at step 0\n" in run.stderr
    assert "to stderr\n" in run.stderr
    assert run.summary["settings"]["script.command"] == command
    assert run.summary["script"]["exit_status"] == 0
    assert run.summary["versions"]["python"]["python"].startswith("3.")


def test_a_single_rank_gets_torchruns_variables_when_it_needs_them(stoker):
    source = """
        print("RANK" in os.environ, os.environ.get("LOCAL_RANK"), os.environ["RANK"], end=" ")
        print(os.environ.get("WORLD_SIZE"), "TORCHELASTIC_RUN_ID" in os.environ)
    """
    command = script(stoker, source)
    assert execute(stoker, command).stdout.startswith("False None 0 1 False\n")
    assert execute(stoker, command, "runtime.ranks=1", out="b").stdout.startswith("True 0 0 1 True")
    assert execute(stoker, ["sh", "-c", "echo $RANK ${WORLD_SIZE}"], out="c").stdout[:4] == "0 1\n"
    again = stoker("resume", "run", f"script.command={json.dumps([*command, 'more'])}")
    assert again.stdout.startswith("False None")


def test_a_program_that_is_not_python_gets_ranks_and_a_port(stoker):
    echo = "echo $RANK $LOCAL_RANK $WORLD_SIZE $OMP_NUM_THREADS $MASTER_ADDR $MASTER_PORT"
    run = execute(stoker, ["sh", "-c", echo], "runtime.ranks=2")
    first, second = (stoker.lines(f"run/logs/rank-{rank}.log")[0].split() for rank in (0, 1))
    assert (first[:5], second[:5]) == ([*"0021", "127.0.0.1"], [*"1121", "127.0.0.1"])
    assert int(first[5]) == int(second[5]) > 1023
    assert run.status()["state"] == "completed"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["exec", "--", "train.py"], "did you mean `stoker exec -- python"),
        (["exec", "--", "./train.py"], "./train.py`?"),
        (["exec", "--", "pyhton", "train.py"], "'pyhton' is not a program in PATH; did you mean"),
        (["exec", "--", "python train.py"], "give each word by itself"),
        (["exec", "--", "./job"], "did you mean `stoker exec -- bash ./job`?"),
        (["exec", "--", "runtime.ranks=2", "python"], "overrides go before `--`"),
        (["exec", "runtime.ranks=2"], "there is no command to run"),
        (["exec", "runtime.rank=2", "--", "true"], "did you mean runtime.ranks?"),
        (["exec", "train.epochs=2", "--", "true"], "[train] has no effect on a script"),
        (["exec", "runtime.deterministic=true", "true"], "has no effect on a script"),
        (["exec", "checkpoint.best.metric=a/b", "true"], "has no effect on a script"),
        (["exec", "script.directory=nowhere", "true"], "which is not a folder"),
        (["exec", "script.command=[]", "true"], "names no program"),
        (["run", "train.py", "--lr", "1"], "use `stoker exec -- python train.py ...`"),
        (["train.py"], "use `stoker exec -- python train.py`"),
        (["bench", "c.toml"], "a script loads its own data"),
    ],
)
def test_a_wrong_command_gets_the_right_one(stoker, words, message):
    script(stoker, "")
    (stoker.folder / stoker.write("job", "true\n")).chmod(0o755)
    stoker.write("c.toml", "script.command = ['true']")
    assert message in stoker(*words, status=2).stderr
    assert not (stoker.folder / "runs").exists()


def test_what_a_script_logs_reaches_the_journal_and_the_other_commands(stoker):
    source = """
        import numpy, stoker
        stoker.log("train/loss", float(sys.argv[1]))
        stoker.log('a "b"\\n', float("nan"))
        stoker.log_text("sample", "größe")
        stoker.log_image("picture", numpy.zeros((4, 6, 3)))
        stoker.log_file("source", __file__)
        stoker.info(f"rank {stoker.rank()} of {stoker.ranks()}")
    """
    command = script(stoker, source)
    run = execute(
        stoker, [*command, "0.5"], "runtime.ranks=2", "trackers.file_tracker.refuse_from=9"
    )
    assert run.metrics() == [(0, 'a "b"\n', "NaN"), (0, "train/loss", 0.5)]
    assert "0 train/loss" in stoker.lines("points")
    assert [each["text"] for each in run.events("text")] == ["größe"]
    (image,), (file,) = run.events("image"), run.events("file")
    assert (run.path / image["file"]).read_bytes().startswith(b"\x89PNG")
    assert (run.path / file["file"]).read_text() == (stoker.folder / "train.py").read_text()
    assert run.messages().count(" of 2") == 1

    execute(stoker, [*command, "0.25"], out="other")
    assert "train/loss 0.25 (latest)" in stoker("ls", "other").stdout
    compared = stoker("compare", "run", "other").stdout
    assert "script.command" in compared
    assert "0.25" in compared
    assert "rank 0 of 2" in stoker("logs", "run").stdout
    stoker("report", "run", "other", "--out", "page.html")
    assert "train/loss" in (stoker.folder / "page.html").read_text()
    assert "a script's run" in stoker("eval", "run", status=2).stderr


def test_a_secret_in_the_command_is_stored_nowhere(stoker):
    command = [*script(stoker, "print(sys.argv[2:])"), "--api-key", "a1b2c3d4e5f6g7h8"]
    run = execute(stoker, command)
    stored = b"".join(each.read_bytes() for each in run.path.rglob("*") if each.is_file())
    assert b"--api-key" in stored
    assert b"a1b2c3d4e5f6g7h8" not in stored


BARS = """
    from tqdm import trange
    print("terminal" if sys.stderr.isatty() else "pipe")
    for _ in trange(3, desc="outer", mininterval=0):
        for _ in trange(3000, desc="inner", leave=False, mininterval=0, miniters=1):
            pass
    print("done")
"""


def test_progress_bars_stay_on_their_lines_and_out_of_the_journal(stoker):
    near, far = pty.openpty()
    fcntl.ioctl(near, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    streams = {"stdin": far, "stdout": far, "stderr": far, "has_own_group": False}
    process = start(stoker, script(stoker, BARS), prefix=["setsid", "--ctty"], **streams)
    shown = b""
    while b"folder:" not in shown:
        assert select.select([near], [], [], PATIENCE_SECONDS)[0], shown
        shown += os.read(near, 65536)
    run = finish(stoker, process)
    os.close(near)
    os.close(far)
    assert shown.count(b"\rinner") > 3000
    assert shown.count(b"\n") - shown.count(b"\x1b[A") < 10
    logged = stoker.lines("run/logs/rank-0.log")
    assert (logged[0], logged[-1]) == ("terminal", "done")
    assert any("outer: 100%" in line for line in logged)
    assert len(logged) + len(run.events("printed")) < 20


def test_debug_gives_pdb_the_terminal(stoker):
    near, far = pty.openpty()
    command = script(stoker, "answer = 6 * 7\nbreakpoint()\nnote('after')")
    streams = {"stdin": far, "stdout": far, "stderr": far, "has_own_group": False}
    process = start(stoker, command, "--debug", prefix=["setsid", "--ctty"], **streams)
    for awaited, typed in ((b"(Pdb)", b"p answer\n"), (b"42", b"c\n")):
        shown = b""
        while awaited not in shown:
            assert select.select([near], [], [], PATIENCE_SECONDS)[0], shown
            shown += os.read(near, 4096)
        os.write(near, typed)
    finish(stoker, process)
    os.close(near)
    os.close(far)
    assert "breakpoint() at" in execute(stoker, command, out="other").stderr
    assert stoker.lines("notes") == ["after", "after"]


def test_a_completed_script_is_not_started_over(stoker):
    command = script(stoker, "note('ran')")
    execute(stoker, command)
    assert "completed already" in execute(stoker, command, "--resume").stderr
    assert "completed already" in stoker("resume", "run").stderr
    assert stoker.lines("notes") == ["ran"]
    stoker.train(LEARNING, out="model")
    refused = stoker("exec", "--out", "model", "--resume", "--", *command, status=2)
    assert "holds the run of a model" in refused.stderr


def test_a_wrapper_that_sets_ld_preload_loses_nothing(stoker):
    _, file = script(stoker, "import stoker; stoker.log('x', 1); note(sys.argv)")
    run = execute(stoker, ["sh", "-c", f"LD_PRELOAD=libm.so.6 {PYTHON} -B {file} a"])
    assert (run.metrics(), stoker.lines("notes")) == ([(0, "x", 1)], ["['train.py', 'a']"])


def test_a_closed_stdout_does_not_hold_the_script_up(stoker):
    process = start(stoker, script(stoker, "print('x' * 3_000_000)"), stdout=subprocess.PIPE)
    process.stdout.close()
    assert process.wait(PATIENCE_SECONDS) == 0
    process.stderr.close()
    assert (stoker.folder / "run/logs/rank-0.log").stat().st_size == 3_000_001


def test_a_value_that_comes_twice_for_one_step_is_recorded_once(stoker):
    source = """
        import stoker
        stoker.log("loss", 1)
        while b'"loss"' not in Path("run/events.jsonl").read_bytes(): time.sleep(0.01)
        stoker.log("loss", 1), stoker.log("other", 1)
    """
    run = execute(stoker, script(stoker, source))
    assert [each["values"] for each in run.events("metrics")] == [{"loss": 1}, {"other": 1}]
