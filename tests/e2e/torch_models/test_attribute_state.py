"""State in plain attributes, in a resume and in `stoker eval`."""

import json

import pytest
import safetensors.torch
import torch

from harness import warnings_in
from plain_loops import started_from
from python_configs import OWN_OPTIMIZERS, OWN_STEP, TORCH, dataset, hook, stop_after

WITHOUT_LOADERS = "data.workers=0"
PLAIN_POINTS = dataset("valid", "points:RarelyRandom", "{samples=11}")


def evaluated(stoker, *words):
    return json.loads(stoker("eval", "run", *words, "--json").stdout)["metrics"]["valid/loss"]


@pytest.mark.slow
def test_state_of_every_kind_survives_two_stops_and_evaluations(stoker):
    words = ["model.target=stateful:Everything", WITHOUT_LOADERS, PLAIN_POINTS]
    words += [hook("tally", "stateful:Tally"), "train.epochs=3"]
    stopper = hook("stopper", "watchers:Stopper", "{steps=[3, 12]}")
    run = stoker.train(OWN_STEP, *words, stopper, status=143)
    stoker("resume", "run", status=143)
    stoker("resume", "run")
    assert warnings_in(run.stderr) == [] and "can't" not in run.messages()
    whole = stoker.train(OWN_STEP, *words, "data.valid=false", out="whole")
    assert run.weights() == whole.weights()
    assert run.series("tally") == whole.series("tally") != {}
    assert evaluated(stoker) == run.series("valid/loss")[15]


@pytest.mark.slow
def test_state_beside_the_modules_attributes_survives_a_stop_and_the_sanity_check(stoker):
    words = ["model.target=stateful:Elsewhere", WITHOUT_LOADERS, "train.epochs=2"]
    run = stoker.train(OWN_OPTIMIZERS, *words, stop_after(3), status=143)
    stoker("resume", "run")
    assert run.outcome() == stoker.undisturbed(OWN_OPTIMIZERS, *words, "train.sanity_check=false")


@pytest.mark.slow
def test_each_rank_and_the_loss_keep_their_state_and_eval_needs_no_more(stoker):
    start = started_from(stoker, torch.nn.Linear(6, 3))
    words = ["model.target=stateful:Centred", "model.loss.target=stateful:RisingLoss"]
    words += [WITHOUT_LOADERS, PLAIN_POINTS, "runtime.ranks=2", start]
    run = stoker.train(TORCH, *words, stop_after(7), status=143)
    stoker("resume", "run")
    assert run.outcome() == stoker.undisturbed(TORCH, *words)

    folder = run.checkpoint(20)
    assert (folder / "attributes.safetensors").stat().st_size < 4000
    (folder / "optimizer.safetensors").unlink()
    (folder / "resume.safetensors").write_bytes(b"torn")
    assert evaluated(stoker, "runtime.ranks=2") == run.series("valid/loss")[20]
    (folder / "attributes.safetensors").unlink()
    assert "(attributes.safetensors is missing)" in stoker("eval", "run", status=2).stderr


@pytest.mark.slow
def test_what_cannot_be_stored_is_named_and_made_again(stoker):
    words = ["model.target=stateful:Diarist", WITHOUT_LOADERS, "train.steps=6"]
    run = stoker.train(OWN_STEP, *words, stop_after(3), status=143)
    assert run.stderr.count("can't hold model.diary, model.is_ready") == 1
    assert "model.diary, model.is_ready had changed" in stoker("resume", "run").stderr
    assert stoker.lines("diary") == list("123456")
    # The host replaces secrets only in this tensor.
    tree = safetensors.torch.load_file(run.checkpoint(6) / "attributes.safetensors")["json"]
    assert b'"steps", 6' in bytes(tree)
