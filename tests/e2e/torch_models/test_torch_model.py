"""The model `torch` on one rank."""

import json
import re

import pytest
import safetensors.torch
import torch

import nets
from harness import IS_THOROUGH, LEARNING, usage, wait_until
from plain_loops import assert_equal_to_a_plain_loop, batches_of, started_from, weights_in
from python_configs import CODE, OWN_STEP, RECORDED, TORCH, hook


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_losses_and_weights_equal_those_of_a_plain_loop(stoker, precision):
    assert_equal_to_a_plain_loop(stoker, precision, "cpu")


def test_an_optimizer_may_need_a_closure_and_a_loss_be_a_function(stoker):
    torch.manual_seed(0)
    net = nets.Net(dropout=0, norm=False)
    config = re.sub("scheduler = .*|, args = { lr = 0.02 }", "", TORCH).replace("AdamW", "LBFGS")
    config = config.replace("nn:CrossEntropyLoss", "nn.functional:cross_entropy")
    words = ["model.args={dropout=0, norm=false}", "model.optimizer.args.max_iter=3"]
    run = stoker.train(config, started_from(stoker, net), *words, RECORDED, "train.steps=3")
    optimizer = torch.optim.LBFGS(net.parameters(), max_iter=3)
    for x, y in batches_of(stoker):

        def closure(x=x, y=y):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(net(x), y)
            loss.backward()
            return loss

        optimizer.step(closure)
    torch.testing.assert_close(weights_in(run), dict(net.state_dict()))


@pytest.mark.slow
def test_a_stop_after_every_batch_changes_nothing_and_nothing_is_pickled(stoker):
    # Two steps and two batches of validation an epoch; no epoch improves by that much.
    words = ["data.train.args.samples=16", "data.workers=0", "checkpoint.best.metric=valid/loss"]
    words += ["hooks.early_stopping={patience=1, min_delta=9}"]
    run = stoker.train(TORCH, *words, hook("stopper", "watchers:Stopper"), status=143)
    stops = 1
    while (status := stoker("resume", "run", status=None).returncode) == 143:
        stops += 1
    whole = stoker.train(TORCH, *words, out="whole")
    assert (status, stops >= 7, run.status()["step"]) == (0, True, 4)
    assert run.outcome() == whole.outcome()
    assert run.status()["result"]["best"]["step"] == whole.status()["result"]["best"]["step"]
    for file in run.checkpoint(4).iterdir():
        (json.loads if file.suffix == ".json" else safetensors.torch.load)(file.read_bytes())
    assert (run.checkpoint(4) / "optimizer.safetensors").exists()


@pytest.mark.slow
def test_a_divided_batch_stays_within_half_precision(stoker):
    words = ["model={target='nets:Painter', precision='16-mixed'}", "train.micro_batches=3"]
    losses = stoker.train(OWN_STEP, *words, "data.workers=0").series("valid/loss")
    assert losses[20] < losses[10] < losses[5]


@pytest.mark.slow
def test_the_parts_of_a_summed_loss_are_added(stoker):
    model = "model={target='nets:Summing', args={dropout=0, norm=false}}"
    words = [OWN_STEP, model, "data.workers=0"]
    whole, divided = (
        stoker.train(*words, f"train.micro_batches={count}", out=f"{count}") for count in (1, 3)
    )
    for name in ("train/loss", "valid/loss"):
        assert divided.series(name) == pytest.approx(whole.series(name), rel=1e-5)


MEDDLING = """
import nets, stoker
class Net(nets.Net):
    steps = 0
    def training_step(self, batch):
        assert self.training
        self.steps += 1
        return self(batch[0]).sum() + 1 // (12 - self.steps)
class Hook:
    def after_epoch(self, clock):
        stoker.model().eval()
"""


@pytest.mark.slow
def test_a_hook_leaves_it_training_and_an_exception_names_the_batchs_samples(stoker):
    stoker.write("mine.py", MEDDLING)
    words = ["model.target=mine.py:Net", hook("mine", "mine.py:Hook"), "data.valid=false"]
    run = stoker.train(OWN_STEP, *words, "data={shuffle=false, workers=0}", status=1)
    assert "ZeroDivisionError" in run.stderr
    assert "The batch's samples, of data.train: 8, 9, 10, 11, 12, 13, 14, 15" in run.stderr


@pytest.mark.slow
def test_a_compiled_module_gives_the_same_names_and_numbers(stoker, torch_outcome):
    run = stoker.train(TORCH, "model.compile.backend=aot_eager", env={"TORCH_LOGS": "graph_code"})
    assert "TRACED GRAPH" in run.stderr
    torch.testing.assert_close(weights_in(run), safetensors.torch.load(torch_outcome[0]))


@pytest.mark.slow
def test_a_native_dataset_feeds_it(stoker):
    config = LEARNING[: LEARNING.index("[model]")] + TORCH[TORCH.index("[model]") :]
    run = stoker.train(config, f"python.path=['{CODE}']", "train.micro_batches=2")
    assert run.series("valid/accuracy")[20] > 0.5  # of three classes


@pytest.mark.slow
def test_mistakes_in_its_table_are_refused(stoker):
    misspelt = "model.optimizer.args.weight_decai=1"
    assert "did you mean 'weight_decay'?" in stoker.refused(TORCH, misspelt)
    assert "has no training_step; add one, or set model.loss" in stoker.refused(OWN_STEP)
    assert "has no configure_optimizers; add one" in stoker.refused(
        re.sub("optimizer = .*", "", TORCH)
    )
    other = started_from(stoker, nets.Tagger())
    assert "set model.strict_weights = false" in stoker.train(TORCH, other, status=2).stderr


@pytest.mark.slow
def test_thousands_of_epochs_leak_nothing_under_a_limit_of_128_fds(stoker):
    early, late = 500, 10_000 if IS_THOROUGH else 2000  # steps, of one an epoch
    process = stoker.start_training(
        TORCH,
        "data={train={args={samples=4}}, valid={args={samples=4}}}",
        f"train.epochs={late}",
        "checkpoint.every_steps=200",
        f"hooks.spy.gate_steps=[{early}, {late}]",
        prefix=["prlimit", "--nofile=128"],
        stderr=(stoker.folder / "stderr").open("w"),
    )
    run = stoker.run()

    def at_rest(step):
        stoker.reach(f"gate-{step}")
        saved = (step - 1) // 200 * 200
        wait_until(lambda: run.saved_steps()[-1:] == [saved] and not run.leftovers(), "it is saved")
        return run.pids("rank") + run.pids("loader")

    before = {pid: usage(pid) for pid in at_rest(early)}
    stoker.open(f"gate-{early}")
    for step in range(2000, late, 2000):  # each within the harness's patience
        wait_until(lambda step=step: max(run.saved_steps(), default=0) >= step, "it has gone on")
    for pid in at_rest(late):
        counts, memory = before[pid]
        wait_until(lambda pid=pid, counts=counts: usage(pid)[0] == counts, f"{pid} has {counts}")
        assert usage(pid)[1] - memory < 100 * late  # bytes
    stoker.open(f"gate-{late}")
    stoker.finish(process)
