"""A checkpoint is a transaction in which each rank writes its own part."""

import pytest

from harness import file_fault, wait_until
from python_configs import NUMPY, hook, stop_after

HOOKS = """
import lapses, stoker
class Counter:
    def __init__(self, odd_rank):
        self.stride = 100 if stoker.rank() == odd_rank else 1
        self.count = 0
    def after_batch(self, batch):
        self.count += self.stride * (batch.set == "train")
    def on_shutdown(self):
        lapses.note(self.count, f"count-{stoker.rank()}")
    def state_dict(self):
        return {"count": self.count}
    def load_state_dict(self, state):
        self.count = state["count"]
"""
PART = "hooks.counter.hook.rank-1.safetensors"


@pytest.fixture
def two_ranks(stoker):
    stoker.write("mine.py", HOOKS)
    counter = hook("counter", "mine.py:Counter", "{odd_rank=1}")
    return [NUMPY, counter, "runtime.ranks=2", "data.workers=0", "checkpoint.every_steps=5"]


def test_only_state_that_differs_gets_a_file_and_a_new_rank_starts_from_rank_0s(stoker, two_ranks):
    run = stoker.train(*two_ranks, "runtime.ranks=3", stop_after(7), status=143)
    (step,) = run.saved_steps()[-1:]
    assert [each.name for each in run.checkpoint(step).glob("hooks.counter.*.rank-*")] == [PART]
    stoker("resume", "run", "runtime.ranks=4")
    assert [stoker.lines(f"count-{rank}")[-1] for rank in range(4)] == ["20", "2000", "20", "20"]


def test_a_checkpoint_has_no_name_until_every_part_is_written(stoker, two_ranks):
    process, run = stoker.start_training(*two_ranks, env=file_fault("gate", 1, PART)), stoker.run()
    wait_until(lambda: (stoker.folder / "fault.reached").exists(), "rank 1's first write")
    drafts = run.path / "checkpoints"
    wait_until(lambda: list(drafts.glob(".tmp-*/optimizer.safetensors")), "rank 0's files")
    assert (run.saved_steps(), list(drafts.glob("*/manifest.json"))) == ([], [])
    stoker.write("fault.open", "")
    stoker.finish(process)
    assert (run.checkpoint(20) / PART).exists()


def test_a_part_that_cannot_be_written_fails_the_run_and_spares_the_others(stoker, two_ranks):
    run = stoker.train(*two_ranks, stop_after(7), status=143)
    saved = run.saved_steps()
    failed = stoker("resume", "run", status=1, env=file_fault("full", 1, PART))
    assert " failed: on rank 1" in failed.stderr
    assert (run.saved_steps(), run.leftovers()) == (saved, [])
    stoker("resume", "run")
    assert stoker.lines("count-1")[-1] == "2000"
