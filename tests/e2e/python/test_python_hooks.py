"""Hooks and trackers that are written in Python."""

import re

import numpy as np
import pytest
from PIL import Image

from python_configs import NUMPY, hook, stop_after

LEDGER = "trackers.ledger={plugin='python', target='watchers:Ledger', flush_timeout='1s'}"


def test_a_hook_logs_keeps_its_state_and_can_finish_the_run(stoker):
    counter = hook("counter", "watchers:Counter")
    run = stoker.train(NUMPY, counter, stop_after(7), status=143)
    assert "it has seen enough" in stoker("resume", "run").stdout
    assert run.series("rows") == {5: 47, 10: 94, 15: 141}
    assert run.series("twice") == {at: 2 * loss for at, loss in run.series("valid/loss").items()}
    assert stoker.lines("calls") == ["shutdown"] * 2


OWN = """
import lapses, stoker
class Hook:
    def __init__(self):
        self.seen = []
    def after_batch(self, batch):
        self.seen += batch.indices
    def after_epoch(self, clock):
        if clock.epoch == 4:
            lapses.note(self.seen, f"seen-{stoker.rank()}")
    def state_dict(self):
        return {"seen": self.seen}
    def load_state_dict(self, state):
        self.seen = state["seen"]
class Tracker:
    def __init__(self):
        lapses.note(stoker.role())
"""


@pytest.mark.slow
def test_each_ranks_hook_gets_its_own_state_back(stoker):
    stoker.write("mine.py", OWN)
    words = [hook("own", "mine.py:Hook"), "runtime.ranks=3"]
    stoker.train(NUMPY, *words, stop_after(7), status=143)
    stoker("resume", "run")
    stoker.undisturbed(NUMPY, *words)
    resumed, whole = zip(*(stoker.lines(f"seen-{rank}") for rank in range(3)), strict=True)
    assert (resumed, len(set(resumed))) == (whole, 3)


def test_a_tracker_is_built_only_where_it_delivers(stoker):
    stoker.write("mine.py", OWN)
    stoker.train(NUMPY, "trackers.python.target=mine.py:Tracker")
    stoker("check", "run/config.toml")
    assert stoker.lines("calls") == ["tracker"]


def test_texts_images_and_files_reach_the_runs_folder_and_a_stray_method_is_named(stoker):
    run = stoker.train(NUMPY, hook("reporter", "watchers:Reporter"), "train.epochs=1")
    assert "after_step is never called; these are: after_batch" in run.stderr
    assert "100% {sure}" in run.messages()
    assert [each["text"] for each in run.events("text")] == ["naïve"]
    (picture,) = run.path.rglob("*.png")
    wanted = np.rint(np.linspace(0, 1, 30).reshape(2, 5, 3) * 255)
    assert (np.asarray(Image.open(picture)) == wanted).all()
    assert [each.read_text() for each in run.path.rglob("*.csv")] == ["a,b"]


def test_a_callback_that_cannot_take_its_argument_is_refused_before_step_1(stoker):
    stoker.write("deaf.py", "class Hook:\n    def on_stop_request(self):\n        pass\n")
    run = stoker.train(NUMPY, hook("deaf", "deaf.py:Hook"), status=2)
    assert "Stoker calls on_stop_request(signum); change its parameters" in run.stderr


def test_an_exception_in_a_hook_fails_the_run_with_its_traceback(stoker):
    failing = hook("lapse", "watchers:Lapse", "{lapse='raise_an_error', step=3}")
    run = stoker.train(NUMPY, failing, status=1)
    assert re.search(r"hooks.lapse.*ValueError: a scripted error", run.stderr)
    assert re.search(r'watchers.py", line \d+, in after_batch', run.stderr)


def test_a_tracker_gets_every_point_once_after_an_outage(stoker):
    stoker.write("down", "")
    run = stoker.train(NUMPY, LEDGER)
    assert "stoker sync run" in run.stdout + run.stderr
    assert stoker.lines("ledger") == []
    (stoker.folder / "down").unlink()
    stoker("sync", "run")
    first, *points, last = stoker.batches("ledger")
    assert (first, last) == (["start", 8], ["end", "completed"])
    assert {tuple(each) for each in points} >= set(run.metrics())
    assert len({(step, name) for step, name, _ in points}) == len(points)
