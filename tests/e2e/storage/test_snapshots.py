"""A restart goes on from a snapshot in memory, and a run that ends early writes it to disk."""

import os
import re
import signal

import pytest

from devices import on
from harness import LEARNING, fake_cgroup, proc, send, wait_until
from scripting import execute, only_loopback, script

LONG = ["train.epochs=400", "hooks.spy={}"]


@pytest.fixture(autouse=True)
def _with_snapshots(stoker):
    stoker.recovery = []


def start_slowly(stoker, *overrides, **options):
    stoker.write("slowly", "")
    process = stoker.start_training(LEARNING, *LONG, *overrides, **options)
    wait_until((stoker.folder / "run/events.jsonl").exists, "it has begun")
    return process, stoker.run()


def snapshot_after(run, step):
    wait_until(lambda: run.status().get("snapshot_step", 0) > step, "it has a snapshot")
    return run.status()["snapshot_step"]


def finish_quickly(stoker, process, status=0):
    (stoker.folder / "slowly").unlink()
    return stoker.finish(process, status)


@on("cpu-1", "simulated-2", "gpu-1")
def test_a_run_that_gets_further_survives_any_number_of_kills(stoker, crew):
    words = ["runtime.max_restarts=1", "checkpoint.best.metric=valid/loss", "data.valid.every=end"]
    process, run = start_slowly(stoker, *words)
    step = 0
    for kills in range(1, 4):
        snapshot_after(run, step)
        os.kill(run.pids("rank")[-1], signal.SIGKILL)
        wait_until(lambda kills=kills: len(run.events("rewind")) == kills, "it has restarted")
        # Another rank may have been a few steps ahead of the killed one.
        step = run.events("incident")[-1]["step"] + 10
    finish_quickly(stoker, process)
    assert run.messages().count("resuming from the snapshot") == 3
    assert (run.saved_steps(), run.status()["exact"]) == ([2000], True)
    assert len(run.events("restart_check")) == 3
    assert run.outcome() == stoker.undisturbed(LEARNING, *LONG, *words)


def test_a_step_that_always_crashes_exhausts_the_restarts(stoker):
    crash = "hooks.spy={fault='crash', fault_at=90}"
    process, run = start_slowly(stoker, crash, "runtime.max_restarts=2")
    assert "giving up after 2 restarts" in stoker.finish(process, 1).stderr
    assert run.saved_steps() == [89]


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_snapshot_is_written_when_the_run_is_ended_at_once(stoker, ranks):
    stoker.overrides = [f"runtime.ranks={ranks}"]
    process, run = start_slowly(stoker, "runtime.max_restarts=0")
    step = snapshot_after(run, 0)
    send(run.pids("rank"), signal.SIGKILL)
    finish_quickly(stoker, process, 1)
    (saved,) = run.saved_steps()
    assert saved >= step
    assert f"the snapshot of step {saved} is saved" in run.messages()
    assert "best" not in stoker("eval", "run").stderr
    stoker("resume", "run")
    assert (run.status()["exact"], run.leftovers()) == (True, [])
    assert run.outcome() == stoker.undisturbed(LEARNING, *LONG)


def test_several_nodes_restart_from_a_snapshot_through_the_disk(stoker):
    stoker.write("slowly", "")
    words = ["run", stoker.write("c.toml", LEARNING), *LONG, "runtime.network=lo", "--out", "run"]
    nodes = [stoker.start(*words, env={"STOKER_NODES": "2", "STOKER_NODE": each}) for each in "01"]
    run = stoker.run()
    wait_until((run.path / "events.jsonl").exists, "it has begun")
    step = snapshot_after(run, 0)
    os.kill(run.pids("rank")[1], signal.SIGKILL)
    assert wait_until(lambda: run.events("rewind"), "it has restarted")[0]["step"] >= step
    finish_quickly(stoker, nodes[0])
    stoker.finish(nodes[1])
    assert run.outcome() == stoker.undisturbed(LEARNING, *LONG, "runtime.ranks=2")


def test_a_snapshot_that_does_not_fit_is_given_up(stoker):
    process, run = start_slowly(stoker, "checkpoint.snapshot_share=1e-9")
    wait_until(lambda: re.search("no snapshots, since.*snapshot_share", run.messages()), "it says")
    os.kill(run.pids("rank")[0], signal.SIGKILL)
    finish_quickly(stoker, process)
    assert run.outcome() == stoker.undisturbed(LEARNING, *LONG)


def test_snapshots_give_their_memory_back_when_training_needs_it(stoker):
    limits = ["memory.max", "memory/memory.limit_in_bytes"]
    prefix, wide = fake_cgroup(dict.fromkeys(limits, 2**30)), "model.hidden=[4000]"
    process, run = start_slowly(stoker, wide, "checkpoint.snapshot_share=0.005", prefix=prefix)
    snapshot_after(run, 0)
    (supervisor,) = run.pids("supervisor")
    memory = next(
        x for x in proc(supervisor, "fd").iterdir() if "stoker-snapshots" in os.path.realpath(x)
    )
    assert memory.stat().st_blocks > 0
    for name in limits:
        proc(supervisor, f"root/sys/fs/cgroup/{name}").write_text("1024")
    wait_until(lambda: re.search("no snapshots, since.*leaves only", run.messages()), "it says")
    wait_until(lambda: memory.stat().st_blocks == 0, "the memory is free")
    finish_quickly(stoker, process)
    assert run.outcome() == stoker.undisturbed(LEARNING, *LONG, wide)


GATHERING = """
    import torch, stoker
    torch.distributed.init_process_group("gloo")
    epoch = 0
    class Gathered:
        calls = 0
        def state_dict(self):
            steps = [None, None]
            torch.distributed.all_gather_object(steps, epoch)
            note(steps[0] == steps[1])
            self.calls += 1
            return {}
        def load_state_dict(self, _state): pass
    gathered = stoker.register_state("gathered", Gathered())
    model = stoker.register_state("model", torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters())
    for epoch in stoker.epochs(10**9):
        (total := model(torch.ones(1))).backward()
        torch.distributed.all_reduce(total.detach())
        optimizer.step()
        if gathered.calls > 30: break
"""


@pytest.mark.slow
def test_a_scripts_ranks_on_two_nodes_copy_their_state_at_the_same_step(stoker):
    both = [*only_loopback(), "sh", "-ec", 'STOKER_NODE=1 "$@" & STOKER_NODE=0 "$@"; wait $!', "-"]
    words = ["runtime={ranks=2, network='lo', spares=0}", "checkpoint.every_time=0.05s"]
    run = execute(stoker, script(stoker, GATHERING), *words, env={"STOKER_NODES": "2"}, prefix=both)
    assert (set(stoker.lines("notes")), run.reports()) == ({"True"}, [])
    assert len(run.events("checkpoint")) > 5
