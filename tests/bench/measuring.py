"""What the benchmarks share."""

import contextlib
import json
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
    children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True)
    return 1024 * own + sum(pss_bytes(int(child)) for child in children.stdout.split())


@contextlib.contextmanager
def endless_run(folder, *overrides):
    command = [STOKER, "run", FASHION, "train.epochs=1000", *overrides, "--out", folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            time.sleep(1)
            yield run
        finally:
            run.terminate()
            run.send_signal(signal.SIGCONT)
