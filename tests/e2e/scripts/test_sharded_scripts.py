"""A script's sharded state is saved in shards, and resumes to the weights of a plain run."""

import pytest
import safetensors.torch
import torch

from harness import BUILD, IS_THOROUGH, ROOT, needs
from scripting import PYTHON, execute, only_loopback

pytestmark = needs("torch", "2.6")

SCRIPT = ROOT / "tests/e2e/user_code/sharded_script.py"
CASES = [("fsdp", 2), *[("fsdp", 3), ("tensor", 2)] * IS_THOROUGH]


@pytest.mark.slow
@pytest.mark.parametrize(("plan", "ranks"), CASES)
def test_a_killed_script_with_sharded_state_ends_as_a_plain_run(stoker, plan, ranks):
    environment = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(BUILD / "lib/stoker/python")}
    options = {"prefix": only_loopback(), "env": environment}
    overrides = ["checkpoint.every_steps=5", f"runtime.ranks={ranks}"]
    run = execute(stoker, [PYTHON, SCRIPT, plan, "8"], *overrides, **options)
    launcher = [
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={ranks}",
        "--master-addr=127.0.0.1",
    ]
    # Gloo's threads now and then abort a process that is exiting.
    stoker(*launcher, SCRIPT, plan, "0", program=PYTHON, status=None, **options)

    ours, theirs = (torch.load(each / "final.pt") for each in (run.path, stoker.folder))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert (run.summary["restarts"], run.summary["step"]) == (1, 12)
    assert "resuming from step 5" in run.messages()
    assert (run.checkpoint(12) / "model.shard-1.safetensors").exists()
    stoker("export", "run", "--out", "exported")
    exported = safetensors.torch.load_file(stoker.folder / "exported/model.safetensors")
    torch.testing.assert_close(exported, theirs[0], rtol=0, atol=0)
