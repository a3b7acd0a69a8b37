"""Starts scripts under `stoker exec`."""

import json
import sys
import textwrap

from harness import ROOT, in_own_mounts

PYTHON = sys.executable
FAULTY = [PYTHON, ROOT / "tests/e2e/user_code/faulty_script.py"]
EXAMPLE = [PYTHON, ROOT / "configs/own_loop.py"]
IMPATIENT = "runtime.hang_timeout=2s"

PRELUDE = """\
import ctypes, os, signal, subprocess, sys, threading, time
from pathlib import Path
def note(text): open("notes", "a").write(f"{text}\\n")
def reach(): Path("gate.reached").touch()
def gate():
    reach()
    while not Path("gate.open").exists(): time.sleep(0.01)
"""


def script(stoker, source, name="train.py"):
    """Returns the command for a script that has PRELUDE's names."""
    return [PYTHON, stoker.write(name, PRELUDE + textwrap.dedent(source))]


def install(stoker, name, source):
    """Makes a module look like an installed package."""
    stoker.write(f"site-packages/{name}.py", PRELUDE + textwrap.dedent(source))
    stoker.environment["PYTHONPATH"] = str(stoker.folder / "site-packages")


def compile_c(stoker, name, source, *flags):
    stoker.write(f"{name}.c", textwrap.dedent(source))
    stoker("-g", f"{name}.c", "-o", name, *flags, program="cc")
    return f"./{name}"


def only_loopback():
    """A process group's store listens on every interface."""
    return in_own_mounts("ip link set lo up", "--net")


def start(stoker, command, *overrides, out="run", **options):
    words = ["exec", *stoker.recovery, *overrides, "--out", out, "--", *command]
    stoker.training = stoker.start(*words, **options)
    return stoker.training


def finish(stoker, process, status=0, out="run"):
    ended, run = stoker.finish(process, status), stoker.run(out)
    run.stdout, run.stderr = ended.stdout, ended.stderr
    run.summary = json.loads((run.path / "run.json").read_text())
    return run


def execute(stoker, command, *overrides, status=0, out="run", **options):
    return finish(stoker, start(stoker, command, *overrides, out=out, **options), status, out)


def hold(stoker, command, *overrides, **options):
    process = start(stoker, command, *overrides, **options)
    stoker.reach("gate")
    return process, stoker.run()
