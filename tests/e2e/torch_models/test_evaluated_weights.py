"""model.safetensors has the weights that were evaluated, and `stoker eval` needs no other file."""

import json
import re

import pytest
import safetensors.torch
import schedulefree
import torch

import stateful
from harness import LEARNING
from plain_loops import batches_of, started_from
from points import point
from python_configs import OWN_STEP, RECORDED, dataset, stop_after

UNSCHEDULED = re.sub("scheduler = .*", "", OWN_STEP)
PLAIN = ["data.workers=0", dataset("valid", "points:RarelyRandom", "{samples=11}")]


def evaluated(stoker):
    return json.loads(stoker("eval", "run", "--json").stdout)["metrics"]["valid/loss"]


def keep_only_the_weights(folder):
    for file in folder.glob("*.safetensors"):
        if file.stem != "model":
            file.unlink()


def loss_in_plain_pytorch(file):
    net = stateful.Plain()
    net.load_state_dict(safetensors.torch.load_file(file))
    return net.training_step(
        torch.utils.data.default_collate([point(at) for at in range(11)])
    ).item()


@pytest.mark.slow
def test_a_schedule_free_optimizer_trains_as_if_it_were_never_evaluated_or_saved(stoker):
    net = stateful.Plain()
    words = [*PLAIN, "model.target=stateful:Plain", RECORDED, started_from(stoker, net)]
    words += ["model.optimizer.target=schedulefree:AdamWScheduleFree"]
    run = stoker.train(UNSCHEDULED, *words, "checkpoint.every_steps=2", stop_after(7), status=143)
    stoker("resume", "run")

    optimizer = schedulefree.AdamWScheduleFree(net.parameters())
    optimizer.train()
    for batch in batches_of(stoker):
        optimizer.zero_grad()
        net.training_step(batch).backward()
        optimizer.step()
    optimizer.eval()
    saved = safetensors.torch.load_file(run.checkpoint(20) / "model.safetensors")
    torch.testing.assert_close(saved, dict(net.state_dict()), rtol=0, atol=0)
    keep_only_the_weights(run.checkpoint(20))
    assert evaluated(stoker) == run.series("valid/loss")[20]


@pytest.mark.slow
def test_the_plain_module_loads_the_files_of_one_that_wraps_its_layers(stoker):
    words = [*PLAIN, "model.target=stateful:Compiled", "model.ema_decay=0.9"]
    run = stoker.train(UNSCHEDULED, *words)
    last, folder = run.series("valid/loss")[20], run.checkpoint(20)
    assert loss_in_plain_pytorch(folder / "ema.safetensors") == pytest.approx(last)
    assert loss_in_plain_pytorch(folder / "model.safetensors") != pytest.approx(last)
    (folder / "resume.safetensors").unlink()
    assert evaluated(stoker) == last


def test_a_native_model_needs_only_its_weights_to_evaluate_predict_or_start_from(stoker):
    run = stoker.train(LEARNING)
    keep_only_the_weights(run.checkpoint(20))
    assert evaluated(stoker) == run.series("valid/loss")[20]
    assert len(stoker("predict", "run").stdout.splitlines()) == 21
    stoker.train(LEARNING, "model.weights=run", out="next")


STRIDED = """
import torch
class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.register_buffer("turned", torch.arange(6.0).reshape(2, 3).T)
        self.register_buffer("spread", torch.tensor([7], dtype=torch.bfloat16).expand(4))
    def training_step(self, batch):
        return self.weight.sum()
"""


@pytest.mark.slow
def test_tensors_that_are_not_contiguous_are_saved_with_their_values(stoker):
    stoker.write("mine.py", STRIDED)
    run = stoker.train(OWN_STEP, "model.target=mine.py:Net", "data.valid=false", "train.epochs=1")
    weights = safetensors.torch.load(run.weights())
    assert weights["turned"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert weights["spread"].tolist() == [7] * 4
