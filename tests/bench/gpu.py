"""gpu.py DEVICE FOLDER: the speed targets of the way to a GPU. It needs no package."""

import json
import os
import statistics
import struct
import sys
from pathlib import Path

from measuring import STOKER, records_of, spread, timed, verdict

CONFIG = """
[data]
batch_size = {batch_size}
[data.train]
plugin = "idx"
images = "images"
labels = "labels"
[model]
plugin = "mlp"
hidden = {hidden}
[train]
steps = {steps}
log_every = 50
[runtime]
device = "{device}"
"""


def write_config(folder, samples, sample_bytes, **settings):
    folder.mkdir()
    with open(folder / "images", "wb") as images:
        images.write(struct.pack(">4BII", 0, 0, 8, 2, samples, sample_bytes))
        images.write(os.urandom(samples * sample_bytes))
    labels = bytes(number % 10 for number in range(samples))
    (folder / "labels").write_bytes(struct.pack(">4BI", 0, 0, 8, 1, samples) + labels)
    (folder / "c.toml").write_text(CONFIG.format(**settings))
    return folder / "c.toml"


def arrival(device, folder):
    """Batches of 32 MiB, beside back-to-back copies of as much from one pinned buffer."""
    config = write_config(folder, 512, 1 << 20, batch_size=32, hidden=[], steps=1, device=device)
    workers = f"data.workers={max(len(os.sched_getaffinity(0)) - 2, 1)}"
    bare, ring, loaded = [], [], []
    for _ in range(3):
        suite = json.loads(timed([STOKER, "doctor", "--device", device, "--json"])[1])["suites"][-1]
        bench = json.loads(timed([STOKER, "bench", config, workers, "--json"])[1])
        bare.append(suite["bare_bytes_per_s"] / 1e9)
        ring.append(suite["ring_bytes_per_s"] / 1e9)
        loaded.append(bench["bytes_per_s"] / 1e9)
    print(f"a bare pinned copy: {spread(bare, 'GB/s')}")
    for name, speeds in (("from a full ring", ring), (f"with {workers}", loaded)):
        share = statistics.median(speeds) / statistics.median(bare)
        print(f"{name}: {spread(speeds, 'GB/s')}, {share:.0%};", verdict(share >= 0.9, "90%"))
    return min(statistics.median(ring), statistics.median(loaded)) >= 0.9 * statistics.median(bare)


def waiting(device, folder):
    """The share of the time for which a wide MLP's rank waits for its loaders."""
    width, batch_size = (4096, 4096) if device == "cuda" else (512, 256)
    settings = {"batch_size": batch_size, "hidden": [width] * 3, "steps": 300, "device": device}
    timed([STOKER, "run", write_config(folder, 65536, 784, **settings), "--out", folder / "run"])
    steady = [each for each in records_of(folder / "run") if "seconds_left" in each]
    waits = [100 * each["data_wait"] for each in steady]
    print(f"a step: {spread([1000 * each['step_seconds'] for each in steady], 'ms')}")
    print(f"data wait: {spread(waits, '%')};", verdict(statistics.mean(waits) < 1, "under 1%"))
    return statistics.mean(waits) < 1


if __name__ == "__main__":
    met = []
    for benchmark in (arrival, waiting):
        print(f"\n== {benchmark.__name__}, on the {sys.argv[1]} device", flush=True)
        met.append(benchmark(sys.argv[1], Path(sys.argv[2], benchmark.__name__)))
    # The targets are a GPU's.
    sys.exit(0 if all(met) or sys.argv[1] != "cuda" else 1)
