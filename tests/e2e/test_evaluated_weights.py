"""model.safetensors has the weights that were evaluated, and `stoker eval` needs no other file."""

import json

import pytest
import safetensors.torch
import schedulefree
import torch

import stateful
from harness import LEARNING
from points import point
from python_configs import OWN_STEP, RECORDED, recorded, stop_after

PLAIN = ["data.workers=0", "data.valid.target=points:RarelyRandom", "model.scheduler=false"]


def evaluated(stoker, *words):
    return json.loads(stoker("eval", "run", *words, "--json").stdout)["metrics"]["valid/loss"]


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


def test_a_schedule_free_optimizer_trains_as_if_it_were_never_evaluated_or_saved(stoker):
    words = [*PLAIN, "model.target=stateful:Plain", RECORDED]
    words += ["model.optimizer.target=schedulefree:AdamWScheduleFree"]
    run = stoker.train(OWN_STEP, *words, "checkpoint.every_steps=2", stop_after(7), status=143)
    stoker("resume", "run")

    torch.manual_seed(3)
    net = stateful.Plain()
    optimizer = schedulefree.AdamWScheduleFree(net.parameters(), lr=0.02)
    optimizer.train()
    for rows in recorded(stoker).values():
        x = torch.tensor(rows)
        optimizer.zero_grad()
        net.training_step((x, (x[:, 0] * 100).round().long() % 3)).backward()
        optimizer.step()
    optimizer.eval()
    saved = safetensors.torch.load_file(run.checkpoint(20) / "model.safetensors")
    torch.testing.assert_close(saved, dict(net.state_dict()), rtol=0, atol=0)
    keep_only_the_weights(run.checkpoint(20))
    assert evaluated(stoker) == run.series("valid/loss")[20]


def test_the_plain_module_loads_the_files_of_one_that_wraps_its_layers(stoker):
    words = [*PLAIN, "model.target=stateful:Compiled", "model.ema_decay=0.9"]
    run = stoker.train(OWN_STEP, *words, stop_after(7), status=143)
    stoker("resume", "run")
    last, folder = run.series("valid/loss")[20], run.checkpoint(20)
    assert loss_in_plain_pytorch(folder / "ema.safetensors") == pytest.approx(last)
    trained = loss_in_plain_pytorch(folder / "model.safetensors")
    assert trained != pytest.approx(last)
    (folder / "resume.safetensors").unlink()
    assert evaluated(stoker) == last
    keep_only_the_weights(folder)
    assert evaluated(stoker, "model.ema_evaluates=false") == pytest.approx(trained)
    assert "(ema.safetensors is missing)" in stoker("eval", "run", status=2).stderr


def test_a_native_model_needs_only_its_weights_to_evaluate_predict_or_start_from(stoker):
    run = stoker.train(LEARNING)
    keep_only_the_weights(run.checkpoint(20))
    assert evaluated(stoker) == run.series("valid/loss")[20]
    assert len(stoker("predict", "run").stdout.splitlines()) == 21
    stoker.train(LEARNING, "model.weights=run", out="next")
