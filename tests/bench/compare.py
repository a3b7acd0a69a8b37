"""Stoker's speed targets, measured beside their peers in one run. Start it with scripts/bench."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STOKER = ROOT / "build/bin/stoker"
FASHION = ROOT / "configs/fashion_mlp.toml"


def scratch():
    # Under build/, since /tmp may be in memory, where syncing is free.
    return tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="bench-")


def timed(command):
    start = time.perf_counter()
    finished = subprocess.run(command, check=True, capture_output=True, text=True)
    return time.perf_counter() - start, finished.stdout


def spread(values, unit):
    return f"{statistics.median(values):.2f} {unit} ({min(values):.2f} to {max(values):.2f})"


def verdict(met, target):
    return f"target {target}: {'met' if met else 'MISSED'}"


def training(rounds):
    """Whole processes on Fashion-MNIST, in turns; the first round only warms the caches."""
    peer = [sys.executable, Path(__file__).with_name("torch_fashion.py")]
    seconds, accuracy = {}, {}
    for turn in range(rounds + 1):
        with scratch() as folder:
            contenders = {
                "stoker run": [STOKER, "run", FASHION, "--out", folder],
                "PyTorch, tuned": [*peer, "tuned"],
                "PyTorch, DataLoader": [*peer, "usual"],
            }
            for name, command in contenders.items():
                elapsed, output = timed(command)
                seconds.setdefault(name, []).extend([elapsed] if turn > 0 else [])
                accuracy[name] = re.search(r"valid/accuracy (\S+)", output)[1]
    ours = statistics.median(seconds["stoker run"])
    for name, values in seconds.items():
        ratio = statistics.median(values) / ours
        print(f"{name}: {spread(values, 's')}, {ratio:.2f}x ours, accuracy {accuracy[name]}")
    print(verdict(statistics.median(seconds["PyTorch, tuned"]) >= 2 * ours, "2x tuned PyTorch"))


def launch(rounds):
    """From before the exec to the time in the journal's record of step 1."""
    milliseconds = []
    for _ in range(5 * rounds):
        with scratch() as folder:
            start = time.time()
            timed([STOKER, "run", ROOT / "configs/synthetic.toml", "--out", folder])
            records = map(json.loads, Path(folder, "events.jsonl").read_text().splitlines())
            first = next(record for record in records if record["type"] == "metrics")
            milliseconds.append(1000 * (first["time"] - start))
    print(f"launch to step 1: {spread(milliseconds, 'ms')}")
    print(verdict(statistics.median(milliseconds) < 100, "under 100 ms"))


def pss_bytes(pid):
    """Of a process and all below it."""
    try:
        own = int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
    except (OSError, TypeError):
        return 0
    children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True)
    return 1024 * own + sum(pss_bytes(int(child)) for child in children.stdout.split())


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
        configuring, _ = timed(["cmake", "-S", ROOT, "--preset", "release", "-B", folder])
        compiling, _ = timed(["cmake", "--build", folder, "--parallel", "2", "--target", "product"])
    print(f"first build: {configuring + compiling:.0f} s")
    print(verdict(configuring + compiling < 300, "under 5 minutes"))


def main():
    benchmarks = {each.__name__: each for each in (training, launch, memory, build)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(benchmarks)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(benchmarks):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    for name in arguments.names or benchmarks:
        print(f"\n== {name}", flush=True)
        benchmarks[name](arguments.rounds)


if __name__ == "__main__":
    main()
