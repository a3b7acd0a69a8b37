"""Which of PyTorch's errors get a fresh process, and which of its releases may run."""

import re

import pytest

from harness import needs
from python_configs import OWN_STEP, TORCH

FAILING = """
import nets, os, stoker, threading, torch
class Net(nets.Net):
    def training_step(self, batch):
        step = stoker.clock().step
        errors = {2: torch.AcceleratorError, 4: torch.distributed.DistBackendError}
        if step in errors and not os.path.exists(f"struck-{step}"):
            open(f"struck-{step}", "w").close()
            if step == 4:
                # NCCL does this when a peer has died.
                torch.distributed.destroy_process_group = threading.Event().wait
            raise errors[step](f"it fails at step {step}")
        return self(batch[0]).square().mean()
"""


@pytest.mark.slow
@needs("torch", "2.8")
def test_errors_of_the_gpu_and_of_nccl_restart_the_run(stoker):
    stoker.write("mine.py", FAILING)
    words = ["model.target=mine.py:Net", "data={workers=0, valid=false}", "train.epochs=1"]
    run = stoker.train(OWN_STEP, *words, "checkpoint.every_steps=1")
    first, second = run.reports()
    assert "AcceleratorError: it fails at step 2" in first
    assert "DistBackendError: it fails at step 4" in second
    assert (run.status()["restarts"], run.status()["step"]) == (2, 5)


def with_torch_version(stoker, version):
    stoker.write("site/sitecustomize.py", f"import torch; torch.__version__ = '{version}'")
    return {"PYTHONPATH": str(stoker.folder / "site")}


@pytest.mark.slow
def test_a_pytorch_that_is_too_old_is_refused(stoker):
    message = stoker.refused(TORCH, env=with_torch_version(stoker, "2.3.1+cu121"))
    assert re.search(r"has PyTorch 2.3.1\+cu121, and Stoker needs 2.4 or later; upgrade", message)


@pytest.mark.slow
def test_a_newer_pytorch_is_mentioned(stoker):
    checked = stoker(
        "check", stoker.write("c.toml", TORCH), env=with_torch_version(stoker, "3.0a0")
    )
    assert checked.stderr.count("PyTorch 3.0 is newer than") == 1
