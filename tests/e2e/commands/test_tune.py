"""`stoker tune` writes a config with the settings that it has measured to be faster."""

import re
import tomllib

import pytest

from harness import LEARNING
from python_configs import NUMPY, TORCH, stop_after

# A loader reads these samples far faster than the rank does, and gets other numbers.
SLEEPY = """
import time, points
IS_IN_RANK = b"\\0rank\\0" in open("/proc/self/cmdline", "rb").read()
class Points(points.Points):
    def __getitem__(self, index):
        time.sleep(0.002 * IS_IN_RANK)
        x, y = super().__getitem__(index)
        return x + IS_IN_RANK, y
"""

IMAGES = """
import torch
class Net(torch.nn.Sequential):
    def __init__(self):
        layers = torch.nn.Conv2d(2, 4, 2), torch.nn.Conv2d(4, 3, 2), torch.nn.Flatten()
        super().__init__(*layers)
    def forward(self, x):
        return super().forward(x.repeat(1, 3).view(-1, 2, 3, 3))
"""


@pytest.mark.slow
def test_it_keeps_what_helps_and_the_users_overrides(stoker):
    stoker.write("sleepy.py", SLEEPY)
    words = ["data={workers=0, valid=false}", "data.train.target=sleepy.py:Points"]
    words += ["train.epochs=9999", "trackers.file_tracker={}", "--out", "tuned/fast.toml"]
    table = stoker("tune", stoker.write("c.toml", NUMPY), *words, env={"STOKER_CPUS": "2"}).stdout
    assert re.search(r"data.workers=1 .* losses differ by up to ", table)
    written = tomllib.loads(text := (stoker.folder / "tuned/fast.toml").read_text())
    assert (written["extends"], written["data"]["valid"]) == ("../c.toml", False)
    kept = re.findall(r"^data.workers=(\d) .* yes$", table, re.MULTILINE)
    changing = re.findall(r"^(\S+) .* differ.* yes$", table, re.MULTILINE)
    assert re.findall(r"# (\S+) changes the results", text) == changing
    assert not kept or re.search(r"data.prefetch=\d+ .* the same +(yes|no)", table)
    assert written["data"]["workers"] == int(["0", *kept][-1])
    assert {each.name for each in stoker.folder.iterdir()} == {"c.toml", "sleepy.py", "tuned"}
    stoker("run", "tuned/fast.toml", "train.epochs=1")
    assert stoker.lines("points")


def test_it_refuses_before_any_trial(stoker):
    def refusal(config, out, *more):
        return stoker("tune", config, "--out", out, *more, status=2).stderr

    config = stoker.write("c.toml", LEARNING)
    script = stoker.write("s.toml", "script.command = ['true']")
    assert "must name another file" in refusal(config, config, "--force")
    assert "add --force" in refusal(config, script)
    assert "only a config with a [model]" in refusal(script, "new.toml")


@pytest.mark.slow
def test_a_fused_optimizer_resumes_exactly_in_channels_last(stoker):
    stoker.write("images.py", IMAGES)
    words = ["model={target='images.py:Net', fused=true, channels_last=true}", "data.workers=0"]
    run = stoker.train(TORCH, *words, stop_after(7), status=143)
    stoker("resume", "run")
    assert run.outcome() == stoker.undisturbed(TORCH, *words)
