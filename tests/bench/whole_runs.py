"""Fashion-MNIST as whole processes, beside PyTorch and a bare loop. compare.py runs them."""

import os
import re
import statistics
import sys
from pathlib import Path

from measuring import (
    BENCH_BUILD,
    FASHION,
    IN_OWN_NETWORK,
    STOKER,
    TORCHRUN,
    scratch,
    spread,
    timed,
    verdict,
)

THREADS = str(len(os.sched_getaffinity(0)))
BARE_LOOPS = {
    "a bare loop, on OpenBLAS's threads": [BENCH_BUILD / "bare_mlp", THREADS, "blas"],
    "a bare loop, a part on each thread": [BENCH_BUILD / "bare_mlp", THREADS, "split"],
    "a bare loop, in mlp's tiles too": [BENCH_BUILD / "bare_mlp", THREADS, "tiled"],
}


def _race(rounds, launcher, overrides, limits):
    """In turns; the first round only warms the caches. Gives each one's median ratio to ours."""
    peer = [*launcher, Path(__file__).with_name("torch_fashion.py")]
    seconds, accuracy = {}, {}
    for turn in range(rounds + 1):
        with scratch() as folder:
            contenders = {
                **limits,
                "stoker run": [STOKER, "run", FASHION, *overrides, "--out", folder],
                "PyTorch, tuned": [*peer, "tuned"],
                "PyTorch, DataLoader": [*peer, "usual"],
            }
            for name, command in contenders.items():
                elapsed, output = timed(command)
                seconds.setdefault(name, []).extend([elapsed] if turn > 0 else [])
                accuracy[name] = "".join(re.findall(r"valid/accuracy \S+", output)[:1])
    medians = {}
    for name, values in seconds.items():
        ratios = [each / ours for each, ours in zip(values, seconds["stoker run"], strict=True)]
        compared = f"{spread(ratios, 'x')} ours"
        if name in limits:
            compared = f"ours takes {spread([1 / each for each in ratios], 'x')}"
        print(f"{name}: {spread(values, 's')}, {compared}  {accuracy[name]}")
        medians[name] = statistics.median(ratios)
    return medians


def training(rounds):
    ratios = _race(rounds, [sys.executable], [], BARE_LOOPS)
    print(verdict(ratios["PyTorch, tuned"] >= 2.5, "2.5x tuned PyTorch"))
    for name in BARE_LOOPS:
        excess = 1 / ratios[name]
        print(f"ours takes {excess:.2f}x {name}; " + verdict(excess <= 1.25, "1.25x"))


def ranks(rounds):
    """Two, against torchrun with DDP on Gloo."""
    ratios = _race(rounds, [*IN_OWN_NETWORK, *TORCHRUN], ["runtime.ranks=2"], {})
    print(verdict(ratios["PyTorch, tuned"] >= 2, "2x tuned torchrun"))
