"""Unchanged scripts on Hugging Face's Trainer and Lightning's are logged, saved and resumed."""

import json

import pytest

from harness import BUILD, IS_THOROUGH, ROOT, needs
from scripting import PYTHON, execute, only_loopback

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "tests/e2e/user_code/trainer_scripts.py"
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
CASES = [
    ("transformers", 1, "noisy", "2.4,2.6" if IS_THOROUGH else "2.4"),
    pytest.param("transformers", 2, "sharded", "2.5", marks=needs("torch", "2.6")),
    ("pytorch_lightning", 1, "noisy", "2.4,2.7.saved"),
]
if IS_THOROUGH:
    CASES += [
        pytest.param("pytorch_lightning", 2, "sharded", "2.5", marks=needs("torch", "2.6")),
        pytest.param("transformers", 2, "stream", "2.6", marks=needs("transformers", "5.3")),
        ("pytorch_lightning", 2, "noisy", "2.5"),
        ("lightning.pytorch", 1, "noisy", "1.3"),
        ("transformers", 1, "workers", "2.5"),
        ("transformers", 2, "noisy", "2.5"),
        pytest.param(
            "transformers", 1, "stream", "2.2,2.4,2.6", marks=needs("transformers", "5.3")
        ),
        ("pytorch_lightning", 2, "workers", "2.5"),
    ]


@pytest.mark.parametrize(("framework", "ranks", "data", "kills"), CASES)
def test_a_killed_trainer_ends_as_an_undisturbed_one(stoker, framework, ranks, data, kills):
    # Lightning starts its ranks by itself.
    is_launched = ranks > 1 and framework == "transformers"
    environment = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(BUILD / "lib/stoker/python")}
    options = {"prefix": only_loopback(), "env": environment}
    overrides = ["checkpoint.every_steps=1"] + ["runtime.ranks=2"] * is_launched
    overrides += ["script.loader=stoker"] * (data == "workers" and framework == "transformers")
    run = execute(
        stoker, [PYTHON, SCRIPT, framework, kills, str(ranks), data], *overrides, **options
    )
    # Gloo's threads now and then abort a process that is exiting.
    plain = [*TORCHRUN * is_launched, SCRIPT, framework, "", str(ranks), data]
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
    (listed,) = json.loads(stoker("ls", ".", "--json").stdout)
    assert listed["settings"]["hparams.learning_rate"] == 0.1


def test_a_trainer_that_is_too_old_is_left_alone_and_the_run_says_so(stoker):
    stoker.write("transformers/__init__.py", "__version__ = '4.51.3'")
    stoker.write("transformers/trainer.py", "")
    run = execute(stoker, [PYTHON, stoker.write("train.py", "import transformers.trainer")])
    assert "not logged, saved or resumed: Stoker needs transformers 4.57" in run.messages()
