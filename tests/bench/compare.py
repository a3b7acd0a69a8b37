"""Stoker's speed targets, measured beside their peers in one run. Start it with scripts/bench."""

import argparse

from hosted_python import delivery, step
from large_models import fsdp
from libtorch_models import libtorch
from native_data import large_rows, photos, scale, small_rows
from own_costs import build, empty, launch, many_metrics, memory, recovery, watching
from python_recovery import python_restart, python_start, snapshots, tuned
from researching import listing, reporting, sweeping
from supervised_scripts import script_attach, script_loader, script_start, script_step
from tracking import backlog, outage, scalar
from whole_runs import ranks, training


def main():
    benchmarks = {
        each.__name__: each
        for each in (
            training,
            ranks,
            step,
            delivery,
            python_start,
            python_restart,
            snapshots,
            tuned,
            fsdp,
            libtorch,
            script_step,
            script_attach,
            script_start,
            script_loader,
            small_rows,
            large_rows,
            photos,
            scale,
            empty,
            many_metrics,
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
