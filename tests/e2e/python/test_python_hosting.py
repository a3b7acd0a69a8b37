import json
import os
import re
import signal
import sys
import venv
from pathlib import Path

import pytest

from harness import LEARNING, Terminal
from python_configs import NUMPY, RECORDED, dataset, hook, recorded


@pytest.mark.parametrize(
    ("config", "more", "wanted"),
    [
        (LEARNING, [], set()),
        (NUMPY, [], {"loader"}),
        (LEARNING, [hook("recorder", "watchers:Recorder")], {"rank"}),
        (LEARNING, ["trackers.python.target=watchers:Ledger"], {"tracker"}),
    ],
    ids=["native", "dataset", "hook", "tracker"],
)
def test_only_the_processes_that_need_python_have_it(stoker, config, more, wanted):
    path = re.search("path = .*", NUMPY)[0].replace("path = ", "python.path=")
    process, run = stoker.hold_at_step_7(path, *more, config=config)
    roles = {
        each["role"]
        for each in run.status()["processes"]
        if "python" in Path(f"/proc/{each['pid']}/exe").resolve().name
    }
    stoker.open("gate-7")
    stoker.finish(process)
    assert roles == wanted


def test_a_native_run_needs_no_python(stoker):
    stoker.train(LEARNING, env={"PATH": "/nowhere", "VIRTUAL_ENV": None, "CONDA_PREFIX": None})


def script(stoker, name, text):
    (stoker.folder / stoker.write(name, f"#!/bin/sh\n{text}\n")).chmod(0o755)
    return name


def test_an_interpreter_may_be_a_shim_that_forks_and_talks(stoker):
    shim = script(stoker, "my shims/python3", f'echo "$(date)"\nexec "{sys.executable}" "$@"')
    path = f"{(stoker.folder / shim).parent}:{os.environ['PATH']}"
    unset = {"VIRTUAL_ENV": None, "CONDA_PREFIX": None}
    stoker.train(NUMPY, "runtime.fork=deny", env={"PATH": path, **unset})


def test_an_interpreter_may_lack_what_condas_lack(stoker):
    stoker.write(
        "old/sitecustomize.py", "import os\ndel os.memfd_create, os.pidfd_open, os.eventfd"
    )
    stoker.train(NUMPY, env={"PYTHONPATH": str(stoker.folder / "old")})


REGISTERING = """
import os, pathlib, lapses
from points import Points
path = pathlib.Path(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}")
path.touch()
lapses.note(path)
"""


def test_what_condas_openmp_leaves_after_a_crash_is_removed(stoker):
    stoker.write("mine.py", REGISTERING)
    stoker.train(NUMPY, dataset("train", "mine.py:Points", "{lapse='crash', at=[20], once=true}"))
    assert [Path(line).exists() for line in stoker.lines("calls")] == [False] * 3


AS_NANOBIND = """
import atexit, gc
from points import Points
class Meta(type):
    __module__ = "nanobind"
gc.freeze()
atexit.register(lambda: print("frozen at the exit:", gc.get_freeze_count()))
"""


def test_nothing_stays_frozen_for_nanobind_to_report_as_leaked(stoker):
    stoker.write("mine.py", AS_NANOBIND)
    run = stoker.train(NUMPY, dataset("train", "mine.py:Points"), "data.workers=0")
    assert "frozen at the exit: 0" in (run.path / "logs/rank-0.log").read_text()


def test_a_missing_or_old_interpreter_is_said_plainly(stoker):
    old = script(stoker, "old", r"printf '\n/old\ncpython\n309\n3.9.2'")
    for executable, cause in [("no/python", "does not exist"), (f"./{old}", "is version 3.9.2")]:
        message = stoker.refused(NUMPY, f"python.executable={executable}")
        assert re.search(rf"needs CPython 3.10 or later, but .* {cause}; .*python.exec", message)
    bare = {"PATH": "/nowhere", "VIRTUAL_ENV": None, "CONDA_PREFIX": None}
    assert "python3 is not in PATH" in stoker.refused(NUMPY, env=bare)


@pytest.mark.parametrize(
    ("victim", "number"), [("keeper", signal.SIGUSR1), ("interpreter", signal.SIGTERM)]
)
def test_a_stop_while_the_interpreter_starts_is_no_bad_config(stoker, victim, number):
    slow = script(stoker, "slow", "echo $$ >pid\ntouch start.reached\nexec sleep 1000")
    process = stoker.start_training(NUMPY, f"python.executable=./{slow}")
    stoker.reach("start")
    os.kill(process.pid if victim == "keeper" else int(stoker.lines("pid")[0]), number)
    assert "error" not in stoker.finish(process, 128 + number).stderr


def test_an_interpreter_that_never_starts_is_given_up_on(stoker):
    slow = script(stoker, "slow", "exec sleep 1000")
    message = stoker.refused(NUMPY, f"python.executable=./{slow}", "runtime.setup_timeout=1s")
    assert re.search(r"slow has not started within 1s; .* runtime.setup_timeout", message)


def test_a_missing_package_is_named_with_the_environment_that_lacks_it(stoker):
    venv.create(stoker.folder / "bare")
    message = stoker.refused(NUMPY, env={"VIRTUAL_ENV": str(stoker.folder / "bare")})
    assert f"{stoker.folder}/bare/bin/python has no module 'numpy'; install it" in message


@pytest.mark.parametrize(
    ("target", "args", "wanted"),
    [
        ("nowhere.py:Data", "{}", "there is no file"),
        ("nowhere:Data", "{}", "has no module 'nowhere'"),
        ("points:Pionts", "{}", "did you mean 'Points'?"),
        ("points.Points", "{}", 'as "points:Points"'),
        ("points:Points", "{sample=3}", "takes no 'sample'; did you mean 'samples'?"),
        ("points:WithChildren", "{}", "missing a required argument: 'method'"),
        ("builtins:object", "{}", "a dataset needs __len__ and __getitem__, or __iter__"),
        ("points:Points", "{samples=0}", "it has no samples"),
        ("needy.py:Data", "{}", "has no module 'absent'"),
    ],
)
def test_a_target_that_cannot_work_is_refused(stoker, target, args, wanted):
    stoker.write("needy.py", "import absent")
    message = stoker.refused(NUMPY, dataset("train", target, args))
    assert wanted in message
    assert "data.train" in message
    assert "stoker/_" not in message


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        ("def f(:\n", 'mine.py", line 1'),
        ("import sys\nsys.exit(2)", "a script's own work belongs under"),
    ],
)
def test_a_module_that_cannot_be_imported_shows_where(stoker, code, wanted):
    stoker.write("mine.py", code)
    assert wanted in stoker.train(NUMPY, "data.train.target=mine.py:Data", status=None).stderr
    assert not stoker.run().path.exists()


def test_targets_are_found_from_their_config_in_packages_and_under_names_that_are_taken(stoker):
    stoker.write("é x/kit/__init__.py", "")
    stoker.write("é x/kit/sizes.py", "def twice(number): return 2 * number")
    stoker.write("é x/kit/data.py", "from .sizes import twice\nfrom points import Points")
    stoker.write("é x/json.py", "from points import Points")
    nested = "{ samples = { target = 'kit.sizes:twice', args = [4] } }"
    config = NUMPY.replace('"points:Points"', f'"kit/data.py:Points"\nargs = {nested}', 1)
    stoker.write("é x/c.toml", config.replace('"points:Points"', '"json.py:Points"'))
    stoker("run", "é x/c.toml", "--out", "run")
    assert stoker.run().series("valid/samples") == dict.fromkeys([1, 2, 3, 4], 11)
    stoker("resume", "run", "train.epochs=5")


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_subprocess_and_multiprocessing_work(stoker, method, workers):
    data = dataset("train", "points:WithChildren", f"{{method='{method}'}}")
    run = stoker.train(NUMPY, data, RECORDED, f"data.workers={workers}", "train.epochs=1")
    assert sorted(round(100 * row[0]) for row in recorded(stoker)[1, 1]) == list(range(8))
    assert run.reports() == []
    assert "Traceback" not in run.stderr


BREAKING = """
from points import Points
class Data(Points):
    def __getitem__(self, index):
        if index == 30:
            secret = 6 * 7
            breakpoint()
        return super().__getitem__(index)
"""


def test_breakpoint_stops_under_debug(stoker):
    stoker.write("mine.py", BREAKING)
    words = ["data.train.target=mine.py:Data", "train.epochs=1", "--debug"]
    terminal = Terminal(stoker, NUMPY, *words)
    terminal.expect("(Pdb)")
    terminal.type("p secret + index\n")
    terminal.expect("72")
    terminal.type("continue\n")
    terminal.expect("completed at step 5")
    stoker.finish(terminal.process)


def test_breakpoint_is_passed_over_otherwise(stoker):
    stoker.write("mine.py", BREAKING)
    run = stoker.train(NUMPY, "data.train.target=mine.py:Data")
    # The check of the config and the loader each say it once.
    assert run.stderr.count("mine.py:7 is ignored; add --debug to stop there") == 2


def test_a_secret_is_hidden_in_what_the_check_prints_and_in_the_recorded_command(stoker):
    stoker.write("mine.py", "import os\nprint('with', os.environ['MY_TOKEN'])\nHook = object")
    stoker.environment["MY_TOKEN"] = "open-sesame"
    checked = stoker("check", stoker.write("c.toml", NUMPY), hook("mine", "mine.py:Hook"))
    assert "with [secret]" in checked.stderr
    assert "open-sesame" not in checked.stderr
    run = stoker.train(LEARNING, "group=open-sesame")
    assert (
        "group=[secret]" in json.loads((run.path / "run.json").read_text())["commands"][0]["words"]
    )
