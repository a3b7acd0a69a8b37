"""The speed targets of ls, report and sweep. compare.py runs them."""

import concurrent.futures
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measuring import FASHION, ROOT, STOKER, scratch, spread, timed, verdict


def listing(rounds):
    """Over copies of a finished run, whose files are in the page cache."""
    with scratch() as folder:
        timed([STOKER, "run", ROOT / "configs/synthetic.toml", "--out", f"{folder}/0"])
        for number in range(1, 1000):
            shutil.copytree(f"{folder}/0", f"{folder}/{number}", copy_function=os.link)
        command = [STOKER, "ls", folder, "--sort", "valid/loss"]
        assert timed(command)[1].count("completed") == 1000
        seconds = [timed(command)[0] for _ in range(rounds)]
    print(f"ls over 1,000 runs: {spread(seconds, 's')}")
    print(verdict(statistics.median(seconds) < 1, "under a second"))


SPIKY = f"""
plugin_path = ["{ROOT}/build/tests/working_plugins"]
data = {{ batch_size = 1, workers = 0, train = {{ plugin = "scripted_data", samples = 1000 }} }}
model.plugin = "scripted_model"
hooks.spiky = {{ plugin = "python", target = "spiky.py:Spiky" }}
"""
HOOK = """
import random, stoker
class Spiky:
    def after_batch(self, batch):
        stoker.log("level", {123457: 1e9, 150001: -1e9}.get(batch.step, random.random()))
        for name in "abc":
            stoker.log(name, random.random())
"""


def report_of(points):
    """Its seconds, peak bytes and size, and the least and greatest level that it shows."""
    with scratch() as folder:
        Path(folder, "c.toml").write_text(SPIKY)
        Path(folder, "spiky.py").write_text(HOOK)
        run, page = f"{folder}/run", Path(folder, "r.html")
        timed(
            [
                STOKER,
                "run",
                f"{folder}/c.toml",
                f"python.executable={sys.executable}",
                f"train.steps={points // 5}",
                "--out",
                run,
            ]
        )
        start = time.perf_counter()
        with subprocess.Popen([STOKER, "report", run, "--out", page], stdout=subprocess.PIPE) as it:
            peak = 0
            # A child's ru_maxrss would start at our own.
            while found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{it.pid}/status").read_text()):
                peak = 1024 * int(found[1])
                time.sleep(0.002)
        seconds = time.perf_counter() - start
        (story,) = json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])["runs"]
        assert len(story["curves"]) == 5
        levels = [value for point in json.loads(story["curves"]["level"]) for value in point[1:]]
        return seconds, peak, page.stat().st_size, (min(levels), max(levels))


def reporting(_rounds):
    """Of real journals with five metrics a step, and two spikes of one step each."""
    results = {points: report_of(points) for points in (10**6, 10**7)}
    for points, (seconds, peak, size, extremes) in results.items():
        print(f"{points:,} points: {seconds:.1f} s, peak {peak / 1e6:.1f} MB, {size / 1e6:.2f} MB")
        print(verdict(size < 5e6 and extremes == (-1e9, 1e9), "under 5 MB, with its spikes"))
    print(verdict(results[10**7][1] < 1.1 * results[10**6][1], "flat memory"))


def sweeping(rounds):
    """Trials of ten steps on Fashion-MNIST, beside the same runs from a bare pool of two."""
    rates = [f"{0.0001 * number:.4f}" for number in range(1, 41)]
    short = [FASHION, "train.steps=10", "runtime.threads=1"]
    added = []
    for _ in range(rounds):
        with scratch() as folder, concurrent.futures.ThreadPoolExecutor(2) as pool:
            words = [f"model.lr={','.join(rates)}", "sweep.parallel=2", "--out", f"{folder}/sweep"]
            swept, _ = timed([STOKER, "sweep", *short, *words])
            runs = [
                [STOKER, "run", *short, f"model.lr={r}", "--out", f"{folder}/{r}"] for r in rates
            ]
            start = time.perf_counter()
            list(pool.map(timed, runs))
            added.append(1000 * (swept - (time.perf_counter() - start)) / len(rates))
    print(f"a sweep adds, for each trial: {spread(added, 'ms')}")
    print(verdict(statistics.median(added) < 50, "under 50 ms"))
