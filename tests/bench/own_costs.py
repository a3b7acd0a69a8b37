"""What Stoker itself costs: to build, start, step, watch and recover. compare.py runs them."""

import collections
import itertools
import json
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measuring import (
    BENCH_BUILD,
    FASHION,
    ROOT,
    STOKER,
    endless_run,
    pss_bytes,
    records_of,
    scratch,
    spread,
    timed,
    verdict,
)

EMPTY = f"""
plugin_path = ["{BENCH_BUILD}"]
data = {{ batch_size = 1, train = {{ plugin = "synthetic", samples = 100_000, features = 1 }} }}
model.plugin = "empty"
train.steps = 1_000_000
"""
TENTH = re.compile(r'"type":"metrics","step":(1|\d+00000),')


def _million_steps(*overrides):
    """The microseconds a step, and the peak of the summed PSS, in each tenth of the run."""
    with scratch() as folder:
        Path(folder, "c.toml").write_text(EMPTY)
        command = [STOKER, "run", f"{folder}/c.toml", *overrides, "--out", f"{folder}/run"]
        run = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        sizes = []
        while run.poll() is None:
            sizes.append((time.time(), pss_bytes(run.pid) / 1e6))
            time.sleep(0.1)
        if run.returncode != 0:
            sys.exit("the run failed")
        with open(f"{folder}/run/events.jsonl") as journal:
            ends = [json.loads(line)["time"] for line in journal if TENTH.search(line)]
    tenths = list(itertools.pairwise(ends))
    peaks = [max(size for at, size in sizes if start <= at <= end + 0.2) for start, end in tenths]
    return [10 * (end - start) for start, end in tenths], peaks


def empty(rounds):
    """A million steps of a model that does nothing, on one sample each, of which all are logged."""
    runs = [_million_steps() for _ in range(rounds)]
    step = [statistics.mean(times) for times, _ in runs]
    drift = [statistics.median(times[5:]) / statistics.median(times[:5]) for times, _ in runs]
    growth = [max(peaks[5:]) - max(peaks[:5]) for _, peaks in runs]
    print(f"an empty step: {spread(step, 'us')}")
    print(verdict(statistics.median(step) < 10, "under 10 us"))
    print(f"the second half's steps take {spread(drift, 'x')} as long as the first's")
    print(f"and {spread(growth, 'MB')} more than its {max(runs[0][1][:5]):.1f} MB")
    is_flat = statistics.median(drift) < 1.1 and statistics.median(growth) < 1
    print(verdict(is_flat, "flat, within 10% and 1 MB"))


def _cpu_seconds(command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    timed(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _costs_of_metrics(count):
    with scratch() as folder:
        config, run = Path(folder, "c.toml"), f"{folder}/run"
        config.write_text(EMPTY)
        commands = {
            "run": [config, "train.steps=300", f"model.metrics={count}", "--out", run],
            "metrics": [run],
            "report": [run, "--out", f"{folder}/report.html"],
            "sync": [run, "trackers.tensorboard={}"],
        }
        return {name: _cpu_seconds([STOKER, name, *words]) for name, words in commands.items()}


def many_metrics(rounds):
    """The CPU time of all processes, for 300 steps with 3,000 metrics each against 300."""
    pairs = [(_costs_of_metrics(300), _costs_of_metrics(3000)) for _ in range(rounds)]
    for name in pairs[0][0]:
        ratios = [many[name] / few[name] for few, many in pairs]
        seconds = spread([many[name] for _, many in pairs], "s")
        print(f"stoker {name}: {seconds}, which is {spread(ratios, 'x')} as much")
        print(verdict(statistics.median(ratios) <= 10, "at most 10x"))


def launch(rounds):
    """From before the exec to the time in the journal's record of step 1."""
    milliseconds = []
    for _ in range(5 * rounds):
        with scratch() as folder:
            start = time.time()
            timed([STOKER, "run", ROOT / "configs/synthetic.toml", "--out", folder])
            first = next(record for record in records_of(folder) if record["type"] == "metrics")
            milliseconds.append(1000 * (first["time"] - start))
    print(f"launch to step 1: {spread(milliseconds, 'ms')}")
    print(verdict(statistics.median(milliseconds) < 100, "under 100 ms"))


def pids_of(folder, role):
    status = subprocess.run([STOKER, "status", folder, "--json"], capture_output=True)
    processes = json.loads(status.stdout)["processes"] if status.returncode == 0 else []
    return [each["pid"] for each in processes if each["role"] == role]


def recovery(rounds):
    """From each SIGKILL to the first step that needed the new process, on Fashion-MNIST."""
    # With a ring of one, at most two steps can follow a loader's death without its replacement.
    for role, unaffected_steps, limit in (("loader", 2, 100), ("rank", 0, 500)):
        kills = []
        with scratch() as folder:
            overrides = ["data.workers=1", "data.prefetch=1", "checkpoint.every_steps=100"]
            with endless_run(folder, *overrides):
                for _ in range(5 * rounds):
                    (pid,) = pids_of(folder, role)
                    kills.append(time.time())
                    os.kill(pid, signal.SIGKILL)
                    time.sleep(0.7)
            steps = [each for each in records_of(folder) if each.get("set") == "train"]
        milliseconds = []
        for number, kill in enumerate(kills):
            attempt = number + 2 if role == "rank" else 1
            later = [each for each in steps if each["time"] > kill and each["attempt"] == attempt]
            milliseconds.append(1000 * (later[unaffected_steps]["time"] - kill))
        print(f"a killed {role} to the next step: {spread(milliseconds, 'ms')}")
        print(verdict(statistics.median(milliseconds) < limit, f"under {limit} ms"))


def thread_seconds(pid):
    """CPU time by thread name, to the nanosecond."""
    seconds = collections.Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = (task / "comm").read_text().strip()
        seconds[name] += int((task / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def watching(rounds):
    """The CPU time of every thread that watches, beside the wall time of the run.

    It counts the keeper, the relays and the whole supervisor, but for the journal's metrics, which
    are logged rarely here.
    """
    shares = []
    with scratch() as folder, endless_run(folder, "train.log_every=1000"):
        top = [*pids_of(folder, "keeper"), *pids_of(folder, "supervisor")]
        children = [*pids_of(folder, "rank"), *pids_of(folder, "loader")]

        def spent():
            relays = sum(thread_seconds(pid)["stoker-relay"] for pid in children)
            return relays + sum(thread_seconds(pid).total() for pid in top)

        for _ in range(rounds):
            before, start = spent(), time.perf_counter()
            time.sleep(4)
            shares.append(100 * (spent() - before) / (time.perf_counter() - start))
    print(f"watching: {spread(shares, '% of one core')}")
    print(verdict(statistics.median(shares) < 1, "under 1%"))


def memory(_rounds):
    """The peak of the summed proportional set sizes, sampled throughout a run."""
    with scratch() as folder:
        command = [STOKER, "run", FASHION, "--out", folder]
        run = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = 0
        while run.poll() is None:
            peak = max(peak, pss_bytes(run.pid))
    if run.returncode != 0:
        sys.exit("the run failed")
    print(f"peak PSS on Fashion-MNIST: {peak / 1e6:.0f} MB")
    print(verdict(peak < 200e6, "under 200 MB"))


def build(_rounds):
    """What a first scripts/run compiles, with two jobs."""
    with scratch() as folder:
        uncached = ["--preset", "release", "-DSTOKER_COMPILER_CACHE="]
        configuring, _ = timed(["cmake", "-S", ROOT, *uncached, "-B", folder])
        compiling, _ = timed(["cmake", "--build", folder, "--parallel", "2", "--target", "product"])
    print(f"first build: {configuring + compiling:.0f} s")
    print(verdict(configuring + compiling < 300, "under 5 minutes"))
