"""Runs are launched and read from Python, as in a notebook."""

import sys
import textwrap

from harness import BUILD, LEARNING
from python_configs import NUMPY

PACKAGE = {"PYTHONPATH": str(BUILD / "lib/stoker/python"), "VIRTUAL_ENV": None}


def python(stoker, *words, **options):
    return stoker(*words, program=sys.executable, env=PACKAGE, **options)


def run_code(stoker, code):
    stoker.write("c.toml", LEARNING)
    start = "import pathlib, sys\nimport numpy, pytest, stoker\n"
    return python(stoker, stoker.write("user.py", start + textwrap.dedent(code)))


def test_the_package_has_the_programs_version_and_runs_as_the_program(stoker):
    version = stoker("--version").stdout
    assert python(stoker, "-m", "stoker", "--version").stdout == version
    assert run_code(stoker, "print('stoker', stoker.__version__)").stdout == version
    assert "does not exist" in python(stoker, "-m", "stoker", "status", "gone", status=2).stderr


def test_a_launched_run_is_the_commands_run_and_takes_values_as_they_are(stoker):
    name = 'a "b" \\n ä,\x7f=1'
    ended = run_code(
        stoker,
        f"""
        given = {{"model.lr": numpy.float64(1e-5), "model": {{"hidden": (4, 5)}}}}
        given |= {{"data.shuffle": False, "name": {name!r}}}
        run = stoker.launch(pathlib.Path("c.toml"), given, out="run")
        status = run.wait()
        assert (status.state, status.step, status.details["name"]) == ("completed", 20, {name!r})
        assert run.metrics() == stoker.Run("run").metrics() and "saved step 20" in run.logs()
        print(run.metrics()["valid/loss"])
        """,
    )
    typed = ["model={lr=1e-5, hidden=[4, 5]}", "data.shuffle=false"]
    whole = stoker.train(LEARNING, *typed, out="whole")
    assert (ended.stdout, ended.stderr) == (f"{whole.series('valid/loss')}\n", "")
    assert stoker.run().weights() == whole.weights()


def test_leaving_the_block_stops_the_run_and_a_resume_continues_it(stoker):
    run_code(
        stoker,
        """
        with stoker.launch("c.toml", {"train.epochs": 10**9}, out="run") as run:
            while run.wait(timeout=0.1).step == 0:
                pass
            with pytest.raises(stoker.BadInput, match="in use"):
                stoker.launch("c.toml", out="run", resume=True)
        stopped = run.status()
        assert stopped.state == "stopped"
        run = stoker.launch("c.toml", {"train.epochs": 10**9}, out="run", resume=True)
        while run.wait(timeout=0.1).step <= stopped.step:
            pass
        assert stoker.Run("run").stop().state == run.wait().state == "stopped"
        """,
    )
    assert "resuming from" in stoker.run().messages()


def test_a_refusal_and_a_failure_are_exceptions_with_the_reason(stoker):
    run_code(
        stoker,
        """
        with pytest.raises(stoker.BadInput, match="^command line.*model.rl"):
            stoker.launch("c.toml", {"model.rl": 1})
        with pytest.raises(stoker.BadInput, match="can't hold None"):
            stoker.launch("c.toml", {"model.lr": None})
        with pytest.raises(stoker.BadInput, match="does not exist"):
            stoker.Run("gone").status()
        assert not pathlib.Path("runs").exists()
        # The script's `python` is this one, which nobody has activated.
        run = stoker.launch(["python", "-c", "import sys; raise ValueError(sys.prefix)"])
        with pytest.raises(stoker.RunFailed, match=f"ValueError: {sys.prefix}"):
            run.wait()
        """,
    )


def test_ctrl_c_stops_only_the_run_that_is_waited_for_and_both_use_this_python(stoker):
    stoker.write("numpy.toml", NUMPY)
    run_code(
        stoker,
        """
        import os, signal, threading
        endless = {"train.epochs": 10**9}
        waited = stoker.launch("numpy.toml", endless, out="waited")
        with stoker.launch("c.toml", endless, out="other") as other:
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.5, os.killpg, (0, signal.SIGINT)).start()
                waited.wait()
            assert (waited.status().state, other.status().state) == ("stopped", "running")
        assert sys.executable in (waited.folder / "config.toml").read_text()
        """,
    )
