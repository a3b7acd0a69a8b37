import os
import re
import tomllib

import pytest

from devices import on
from harness import (
    IS_THOROUGH,
    LEARNING,
    SCRIPTED,
    fake_cgroup,
    in_own_mounts,
    proc,
    process_state,
    usage,
    wait_until,
)

AUTO = ["runtime.threads=auto", "data.workers=auto"]
WIDE = ["model.hidden=[700, 700]", "model.lr=0.001"]


@pytest.mark.slow
@on("cpu-1", "cpu-3", "simulated-2")
def test_thousands_of_epochs_leak_nothing_under_a_limit_of_128_fds(stoker, crew):
    # Steps, of one an epoch. Several ranks take far longer, and have more that could leak in each.
    early, late = 12, 10_000 if crew.ranks == 1 else 3000 if IS_THOROUGH else 1200
    process = stoker.start_training(
        LEARNING,
        "data={train={samples=8}, valid={samples=8}}",
        "data.workers=2",
        f"train.epochs={late}",
        "checkpoint={every_steps=1000, every_time='0.001ms'}",
        "checkpoint.best.metric=valid/loss",
        f"hooks.spy.gate_steps=[{early}, {late}]",
        prefix=["prlimit", "--nofile=128"],
        stderr=(stoker.folder / "stderr").open("w"),
    )
    run = stoker.run()

    def at_rest(step):
        stoker.reach(f"gate-{step}")
        wait_until(lambda: run.status()["step"] == step, "the status has caught up")
        wait_until(lambda: not run.leftovers() and run.saved_steps(), "no save is under way")
        idle = ["watching"] * 2 + ["training"] * crew.ranks + ["idle"] * 2 * crew.ranks
        wait_until(lambda: [p["phase"] for p in run.status()["processes"]] == idle, "all is idle")
        return [each["pid"] for each in run.status()["processes"]]

    before = {pid: usage(pid) for pid in at_rest(early)}
    stoker.open(f"gate-{early}")
    for pid in at_rest(late):
        counts, memory = before[pid]
        wait_until(lambda pid=pid, counts=counts: usage(pid)[0] == counts, f"{pid} has {counts}")
        # When the disk is slow, the supervisor queues up to 4 MiB of the journal.
        assert usage(pid)[1] - memory < (6 << 20 if pid in run.pids("supervisor") else 1 << 19)
    stoker.open(f"gate-{late}")
    stoker.finish(process)
    assert len(run.series("valid/loss")) == late


def test_a_tiny_dev_shm_is_no_limit(stoker):
    prefix = in_own_mounts("mount -t tmpfs -o size=16m none /dev/shm")
    run = stoker.train(SCRIPTED, "data.train.features=2000000", "data.prefetch=3", prefix=prefix)
    assert run.status()["state"] == "completed"


def test_a_ring_that_does_not_fit_is_refused_with_the_bytes_needed(stoker):
    huge = ["data.train.features=1e9", "data.train.samples=1e5", "data.batch_size=1e5"]
    needed = int(re.search(r"needs (\d+) bytes", stoker.refused(SCRIPTED, *huge))[1])
    assert needed >= 2 * 4 * 10**14


def test_a_cgroups_memory_limit_counts_too(stoker):
    prefix = fake_cgroup({"memory.max": 2**26, "memory/memory.limit_in_bytes": 2**26})
    message = stoker.refused(SCRIPTED, "data.train.features=4000000", prefix=prefix)
    assert re.search(r"needs \d+ bytes .* memory limit \(cgroup\) leaves only 64.0 MiB", message)


@pytest.mark.parametrize("limit", ["affinity", "quota"])
def test_defaults_and_pools_fit_one_cpu(stoker, limit):
    if limit == "affinity":
        prefix = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    else:
        quota = {"cpu/cpu.cfs_quota_us": 150000, "cpu/cpu.cfs_period_us": 100000}
        prefix = fake_cgroup({"cpu.max": "150000 100000", **quota})
    process = stoker.start_training(
        LEARNING,
        *AUTO,
        *WIDE,
        "hooks.spy.gate_steps=[2]",
        prefix=prefix,
        env={"OMP_NUM_THREADS": "64"},
    )
    stoker.reach("gate-2")
    run = stoker.run()
    config = tomllib.loads((run.path / "config.toml").read_text())
    assert (config["runtime"]["threads"], config["data"]["workers"]) == (1, 1)
    (rank,), (loader,) = run.pids("rank"), run.pids("loader")
    for pid in (rank, loader):
        variables = proc(pid, "environ").read_text().split("\0")
        assert {"OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"} <= set(variables)
    assert usage(rank)[0]["threads"] == 3  # with the relay and the saver
    assert usage(loader)[0]["threads"] == 2
    stoker.open("gate-2")
    stoker.finish(process)


def test_nobody_spins_while_idle(stoker):
    process = stoker.start_training(
        LEARNING, *WIDE, "runtime.threads=3", "hooks.spy.gate_steps=[2]"
    )
    stoker.reach("gate-2")
    threads = [int(each.name) for pid in stoker.survivors() for each in proc(pid, "task").iterdir()]
    wait_until(lambda: all(process_state(each) == "S" for each in threads), "every thread sleeps")
    stoker.open("gate-2")
    stoker.finish(process)


@pytest.mark.parametrize(
    ("limit", "override", "cure"),
    [
        ("--nofile=128", "data.prefetch=200", "ulimit -n"),
        ("--as=300000000", "runtime.threads=2", "ulimit -v"),
    ],
)
def test_a_limit_that_is_too_tight_is_refused(stoker, limit, override, cure):
    assert cure in stoker.refused(LEARNING, override, prefix=["prlimit", limit])
