"""What the benchmarks share."""

import bisect
import contextlib
import json
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STOKER = ROOT / "build/bin/stoker"
FASHION = ROOT / "configs/fashion_mlp.toml"


BENCH_BUILD = ROOT / "build/tests/bench"

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--master-addr=127.0.0.1",
]
# torchrun's store listens on every address, so it gets a network of its own.
IN_OWN_NETWORK = ["unshare", "--user", "--map-root-user", "--net", "sh", "-ec"]
IN_OWN_NETWORK += ['ip link set lo up; GLOO_SOCKET_IFNAME=lo exec "$@"', "sh"]

FASHION_FILES = os.environ.get("FASHION_MNIST") or "/usr/share/datasets/fashion-mnist"


def scratch():
    # Under build/, since /tmp may be in memory, where syncing is free.
    return tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="bench-")


def timed(command):
    start = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(f"{command} has failed:\n{finished.stdout}{finished.stderr}")
    return time.perf_counter() - start, finished.stdout


def spread(values, unit):
    return f"{statistics.median(values):.2f} {unit} ({min(values):.2f} to {max(values):.2f})"


def verdict(met, target):
    return f"target {target}: {'met' if met else 'MISSED'}"


def records_of(folder):
    lines = Path(folder, "events.jsonl").read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines]


def pss_bytes(pid):
    """Of a process and all below it."""
    try:
        own = int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
    except (OSError, TypeError):
        return 0
    children = []
    for task in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += task.read_text().split()
    return 1024 * own + sum(pss_bytes(int(child)) for child in children)


@contextlib.contextmanager
def running(command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # In an orphaned process group, a Ctrl-Z would be ignored.
    with subprocess.Popen(command, process_group=0, **quiet) as run:
        try:
            time.sleep(1)
            yield run
        finally:
            run.terminate()
            run.send_signal(signal.SIGCONT)


def endless_run(folder, *overrides):
    return running([STOKER, "run", FASHION, "train.epochs=1000", *overrides, "--out", folder])


def take_turns(runs, count, seconds):
    """By Ctrl-Z, since a machine's speed drifts. Gives the times of each one's turns."""
    for run in runs.values():
        run.send_signal(signal.SIGTSTP)
    order, turns = random.Random(1), {name: [] for name in runs}
    for _ in range(count + 2):
        for name in order.sample(list(runs), len(runs)):
            runs[name].send_signal(signal.SIGCONT)
            time.sleep(0.03)
            start = time.time()
            time.sleep(seconds)
            turns[name].append((start, time.time()))
            runs[name].send_signal(signal.SIGTSTP)
    # A SIGCONT that follows a Ctrl-Z at once could come before the run has stopped itself.
    time.sleep(0.2)
    # The last ones' records may not be written yet.
    return {name: each[:count] for name, each in turns.items()}


def step_times(folder):
    return [each["time"] for each in records_of(folder) if each.get("set") == "train"]


def mean_steps(times, turns):
    spans = [(bisect.bisect(times, start), bisect.bisect(times, end) - 1) for start, end in turns]
    return [(times[last] - times[first]) / (last - first) for first, last in spans]


def percent_change(seconds, baseline):
    """The median over the turns, and its standard error."""
    percents = [100 * (a / b - 1) for a, b in zip(seconds, baseline, strict=True)]
    low, median, high = statistics.quantiles(percents)
    return median, 0.93 * (high - low) / len(percents) ** 0.5
