"""What `stoker exec` adds to a script. compare.py runs these."""

import contextlib
import json
import statistics
import sys
import time
from pathlib import Path

from measuring import (
    IN_OWN_NETWORK,
    STOKER,
    TORCHRUN,
    mean_steps,
    percent_change,
    running,
    scratch,
    spread,
    take_turns,
    timed,
    verdict,
)

SCRIPT = Path(__file__).resolve().parent / "timed_script.py"
# Whether glibc gives a step's tensors back to the kernel is otherwise a matter of chance.
STEADY_HEAP = ["env", f"MALLOC_TRIM_THRESHOLD_={2**30}", f"MALLOC_MMAP_THRESHOLD_={2**25}"]


def under_stoker(folder, *overrides):
    return [STOKER, "exec", *overrides, "--out", Path(folder, "run"), "--", sys.executable]


def times_in(file):
    return [float(each) for each in file.read_text().split("\n")[:-1]] if file.exists() else []


def step_seconds(script):
    with scratch() as folder, contextlib.ExitStack() as stack:
        starts = {"ours": under_stoker(folder), "theirs": [sys.executable]}
        files = {name: Path(folder, name) for name in starts}
        runs = {
            name: stack.enter_context(running([*STEADY_HEAP, *each, *script, files[name]]))
            for name, each in starts.items()
        }
        while any(len(times_in(each)) < 500 for each in files.values()):
            if any(each.poll() is not None for each in runs.values()):
                sys.exit("the script has failed")
            time.sleep(0.5)
        turns = take_turns(runs, 10, 0.3)
        return [statistics.median(mean_steps(times_in(files[name]), turns[name])) for name in runs]


def script_step(rounds, script=(SCRIPT,)):
    """Two processes of one script differ by a percent or two, so each round starts a new pair."""
    ours, theirs = zip(*(step_seconds(script) for _ in range(rounds)), strict=True)
    change, error = percent_change(ours, theirs)
    print(
        f"{change:+.1f}% (standard error {error:.1f}) against "
        f"{1000 * statistics.median(theirs):.2f} ms; {verdict(change < 1, 'under 1%')}"
    )


def script_attach(rounds):
    for way in ("loop", "lightning", "transformers"):
        print(f"{way}: ", end="")
        script_step(rounds, [SCRIPT.with_name("attached_script.py"), way])


def seconds_until(line, start_with, *arguments):
    """Returns the time from before the exec to that line of the script's file."""
    with scratch() as folder:
        file, start = Path(folder, "times"), time.time()
        timed([*start_with(folder), *arguments, file, "1"])
        return times_in(file)[line] - start


def script_start(rounds):
    first_line = ["-c", "import sys, time; print(time.time(), file=open(sys.argv[1], 'w'))"]
    for overrides in ([], ["script.restart=true"]):
        added = [
            1000
            * seconds_until(0, lambda each, more=overrides: under_stoker(each, *more), *first_line)
            - 1000 * seconds_until(0, lambda _: [sys.executable], *first_line)
            for _ in range(5 * rounds)
        ]
        met = verdict(statistics.median(added) < 150, "under 150 ms")
        print(f"added before the script's first line {overrides}: {spread(added, 'ms')}; {met}")
    starts = {
        "stoker exec": lambda each: [*IN_OWN_NETWORK, *under_stoker(each, "runtime.ranks=2")],
        "torchrun": lambda _: [*IN_OWN_NETWORK, *TORCHRUN],
    }
    pairs = [[seconds_until(-1, each, SCRIPT) for each in starts.values()] for _ in range(rounds)]
    for name, seconds in zip(starts, zip(*pairs, strict=True), strict=True):
        print(f"the first step on two ranks, under {name}: {spread(seconds, 's')}")
    ratios = [ours / theirs for ours, theirs in pairs]
    print(
        f"{spread(ratios, 'x')}; {verdict(statistics.median(ratios) < 1, 'sooner than torchrun')}"
    )


def loader_figures(start_with):
    with scratch() as folder:
        file = Path(folder, "figures")
        timed([*STEADY_HEAP, *start_with(folder), SCRIPT.with_name("loading_script.py"), file])
        return json.loads(file.read_text())


def script_loader(rounds):
    starts = lambda each: under_stoker(each, "script.loader=stoker"), lambda _: [sys.executable]
    pairs = [[loader_figures(each) for each in starts] for _ in range(rounds)]
    for case in pairs[0][0]:
        ours, theirs = ([pair[side][case] for pair in pairs] for side in (0, 1))
        ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
        size, _, workers = case.partition(", ")
        target = {"small": 2, "large": 4}.get(size, 1) if workers != "0 workers" else 1
        print(
            f"{case}: {1000 * statistics.median(ours):.2f} ms against "
            f"{1000 * statistics.median(theirs):.2f} ms, {spread(ratios, 'x')}; "
            f"{verdict(statistics.median(ratios) >= target, f'{target}x')}"
        )
