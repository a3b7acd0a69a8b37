"""Unchanged scripts on Hugging Face's Trainer and Lightning's are logged, saved and resumed."""

import json

import pytest

from harness import ROOT
from scripting import PYTHON, execute, only_loopback

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "tests/e2e/user_code/trainer_scripts.py"
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


@pytest.mark.parametrize(
    ("framework", "ranks", "kills"),
    [
        ("transformers", 1, "2.4,2.6"),
        ("transformers", 2, "2.5"),
        ("lightning.pytorch", 1, "1.3,2.4,2.7.saved"),
        ("pytorch_lightning", 2, "2.5"),
    ],
)
def test_a_killed_trainer_ends_as_an_undisturbed_one(stoker, framework, ranks, kills):
    # Lightning starts its ranks by itself.
    is_launched = ranks > 1 and framework == "transformers"
    options = {"prefix": only_loopback(), "env": {"GLOO_SOCKET_IFNAME": "lo"}}
    overrides = ["checkpoint.every_steps=1"] + ["runtime.ranks=2"] * is_launched
    run = execute(stoker, [PYTHON, SCRIPT, framework, kills, str(ranks)], *overrides, **options)
    # Gloo's threads now and then abort a process that is exiting.
    plain = [*TORCHRUN * is_launched, SCRIPT, framework, "", str(ranks)]
    stoker(*plain, program=PYTHON, status=None, **options)

    ours, theirs = (
        json.loads((each / "final.json").read_text()) for each in (run.path, stoker.folder)
    )
    assert ours == theirs
    restarts = kills.count(",") + 1
    assert (run.summary["restarts"], run.summary["step"]) == (restarts, 12)
    assert [each["exact"] for each in run.events("restart_check")] == [True] * restarts
    assert {"train/loss", "train/loss_step"} & run.summary["metrics"].keys()
    assert {"eval/loss", "valid/loss"} & run.summary["metrics"].keys()
    assert json.loads(run.events("text")[0]["text"])["learning_rate"] == 0.1
