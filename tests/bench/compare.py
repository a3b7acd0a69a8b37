"""Stoker's speed targets, measured beside their peers in one run. Start it with scripts/bench."""

import argparse
import collections
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from hosted_python import delivery, step
from measuring import (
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
from native_data import large_rows, photos, scale, small_rows
from researching import listing, reporting, sweeping
from tracking import backlog, outage, scalar


def race(rounds, launcher, *overrides):
    """Whole processes on Fashion-MNIST, in turns; the first round only warms the caches."""
    peer = [*launcher, Path(__file__).with_name("torch_fashion.py")]
    seconds, accuracy = {}, {}
    for turn in range(rounds + 1):
        with scratch() as folder:
            contenders = {
                "stoker run": [STOKER, "run", FASHION, *overrides, "--out", folder],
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


def training(rounds):
    race(rounds, [sys.executable])


def ranks(rounds):
    """Two, against torchrun with DDP on Gloo."""
    # torchrun's store listens on every address, so it gets a network of its own.
    isolated = ["unshare", "--user", "--map-root-user", "--net", "sh", "-ec"]
    isolated += ['ip link set lo up; GLOO_SOCKET_IFNAME=lo exec "$@"', "sh"]
    torchrun = [*isolated, sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    race(rounds, [*torchrun, "--master-addr=127.0.0.1"], "runtime.ranks=2")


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


def main():
    benchmarks = {
        each.__name__: each
        for each in (
            training,
            ranks,
            step,
            delivery,
            small_rows,
            large_rows,
            photos,
            scale,
            launch,
            recovery,
            watching,
            memory,
            build,
            scalar,
            outage,
            backlog,
            listing,
            reporting,
            sweeping,
        )
    }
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
