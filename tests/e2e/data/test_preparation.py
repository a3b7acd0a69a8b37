"""Work that comes once, before anything is built."""

import os
import signal

import pytest

from harness import SCRIPTED, wait_until
from python_configs import NUMPY, dataset, hook, stop_after

PREPARING = """
import os, time
from pathlib import Path
import numpy as np
import stoker
from lapses import note
from points import Points

class Data(Points):
    def __init__(self, folder, samples=36, held=False):
        super().__init__(samples)
        assert Path(folder, "cache").read_text() == "whole"
        note(f"{stoker.role()} {stoker.prepared()['mean']}", "built")

    @staticmethod
    def prepare(folder, held):
        note("enter")
        Path("held.pid").write_text(str(os.getpid()))
        Path("held.reached").touch()
        while held and not Path("held.open").exists():
            time.sleep(0.01)
        if not Path(folder, "cache").exists():  # else another run may be reading it
            Path(folder, "cache").write_text("whole")
        note("leave")
        return {"mean": np.arange(2) + len(list(Path().glob("more")))}

def tokens(count):
    return ["naïve"] * count

class Hook:
    def __init__(self):
        note([stoker.prepared(), stoker.prepared("data.valid")["mean"].tolist()], "hook")
"""


def preparing(stoker, args="{folder='.'}"):
    stoker.write("mine.py", PREPARING)
    return [NUMPY, dataset("train", "mine.py:Data", args), dataset("valid", "mine.py:Data", args)]


@pytest.mark.slow
def test_it_comes_once_for_all_processes_and_a_run_keeps_its_result(stoker):
    reader = [
        hook("reader", "mine.py:Hook"),
        "hooks.reader.prepare={target='mine.py:tokens', args=[2]}",
    ]
    crash = hook("lapse", "watchers:Lapse", "{lapse='crash', step=3}")
    words = [*preparing(stoker), *reader, crash, stop_after(7), "runtime.ranks=2"]
    run = stoker.train(*words, status=143)
    assert (stoker.lines("calls"), len(run.reports())) == (["enter", "leave"], 1)
    assert set(stoker.lines("hook")) == {"[['naïve', 'naïve'], [0, 1]]"}

    stoker.write("more", "")
    assert "has given another result than when the run began" in stoker("resume", "run").stderr
    assert set(stoker.lines("built")) == {"probe [0 1]", "loader [0 1]"}


def start_two(stoker):
    first = stoker.start_training(*preparing(stoker, "{folder='.', held=true}"), out="first")
    stoker.reach("held")
    with (stoker.folder / "said").open("w") as said:
        second = stoker.start_training(*preparing(stoker), stderr=said, out="second")
    wait_until(lambda: "waiting while another run" in "".join(stoker.lines("said")), "it waits")
    return first, second


def test_two_runs_take_turns_and_leave_no_lock(stoker):
    first, second = start_two(stoker)
    stoker.open("held")
    stoker.finish(first), stoker.finish(second)
    assert stoker.lines("calls") == ["enter", "leave"] * 2
    assert list(stoker.folder.glob(".cache/stoker/*")) == []


def test_a_run_that_is_killed_in_it_holds_up_no_other(stoker):
    first, second = start_two(stoker)
    os.kill(int(stoker.lines("held.pid")[0]), signal.SIGKILL)
    assert stoker.finish(first, None).returncode != 0
    stoker.finish(second)
    assert stoker.lines("calls") == ["enter", "enter", "leave"]


def test_its_failure_shows_the_traceback_and_leaves_no_folder(stoker):
    run = stoker.train(*preparing(stoker, "{folder='absent'}"), status=None)
    assert (run.exit != 0, run.path.exists()) == (True, False)
    assert "FileNotFoundError" in run.stderr
    assert "in prepare" in run.stderr


def test_a_result_that_no_one_has_prepared_is_named(stoker):
    words = preparing(stoker)
    stoker.write("cache", "whole")
    assert "nothing has been prepared for data.train" in stoker.refused(
        *words, "data.train.prepare=false"
    )


def test_a_native_plugin_prepares_too(stoker):
    run = stoker.train(SCRIPTED, "data.valid={plugin='labelled', half=3}", "runtime.ranks=2")
    assert set(run.series("valid/samples").values()) == {6}
    assert stoker.lines("calls") == ["prepare"]
