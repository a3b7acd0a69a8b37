"""The model `torch` on several ranks, and on batches that are divided."""

import re

import pytest
import safetensors.torch
import torch

import nets
from harness import section
from python_configs import NUMPY, OWN_STEP, TORCH, dataset, hook

# Ranks that read their own batches start fewer interpreters.
LEAN = ["data.workers=0", "train.epochs=2"]


@pytest.mark.slow
def test_three_ranks_know_their_place_and_restart_to_the_same_bits(stoker):
    words = [*LEAN, "runtime.ranks=3", "model={target='nets:Deep', ddp={bucket_cap_mb=0.001}}"]
    whole = stoker.undisturbed(TORCH, *words)
    assert sorted(stoker.lines("calls")) == [f"{rank} {rank} {rank} 3 3" for rank in range(3)]
    stuck = hook("lapse", "watchers:Lapse", "{lapse='hold_the_gil', step=7, rank=1}")
    run = stoker.train(TORCH, *words, stuck, "checkpoint.every_steps=4", "runtime.hang_timeout=5s")
    (report,) = run.reports()
    assert re.match(r"rank 1 \(pid \d+\) has made no progress", report)
    assert re.search(r'lapses.py", line \d+,? in hold_the_gil', report)
    assert run.outcome() == whole


@pytest.mark.slow
def test_one_rank_has_a_world_too(stoker):
    stoker.train(TORCH, *LEAN, "model.target=nets:Deep")
    assert stoker.lines("calls") == ["0 0 0 1 1"]


GATHERING = """
import torch, lapses
from torch.distributed.nn.functional import all_reduce  # it keeps the group that it finds
class Hook:
    def after_epoch(self, clock):
        lapses.note(all_reduce(torch.ones(1)).item())
"""


@pytest.mark.slow
def test_a_hooks_collectives_reach_the_other_ranks_beside_a_native_model(stoker):
    stoker.write("mine.py", GATHERING)
    stoker.train(NUMPY, *LEAN, hook("mine", "mine.py:Hook"), "runtime.ranks=2")
    assert stoker.lines("calls") == ["2.0"] * 4


SLEEPY = """
import nets, stoker, lapses
class Net(nets.Net):
    steps = 0
    def forward(self, x):
        self.steps += self.training
        if (self.steps, stoker.rank()) == (3, 1):
            lapses.strike("{}", once=True)
        return super().forward(x)
"""


@pytest.mark.slow
def test_a_rank_that_sleeps_in_its_step_is_told_from_one_that_waits_in_ddp(stoker):
    stoker.write("mine.py", SLEEPY.format("wait_for_ever"))
    words = [*LEAN, "model.target=mine.py:Net", "runtime={ranks=2, hang_timeout='5s'}"]
    (report,) = stoker.train(TORCH, *words).reports()
    assert report.startswith("rank 1 ")
    assert re.search(r'mine.py", line 8, in forward', section(report, "Stacks"))


@pytest.mark.slow
def test_an_exception_on_one_rank_ends_all_with_its_traceback(stoker):
    stoker.write("mine.py", SLEEPY.format("raise_an_error"))
    run = stoker.train(TORCH, *LEAN, "model.target=mine.py:Net", "runtime.ranks=2", status=1)
    assert re.match(r"on rank 1: .*ValueError: a scripted error", run.status()["reason"])
    assert 'mine.py", line 8, in forward' in run.stderr
    assert (run.reports(), run.status()["restarts"]) == ([], 0)


@pytest.mark.slow
@pytest.mark.parametrize(("config", "net"), [(TORCH, "Tagger"), (OWN_STEP, "SteppingTagger")])
def test_uneven_sequences_give_the_whole_batchs_gradient_however_they_are_split(
    stoker, config, net
):
    # In the second step, one rank has a sample, one a sample without labels, and one nothing.
    sets = [
        dataset(name, "nets:Sentences", f"{{samples={samples}}}", "collate='nets:padded'")
        for name, samples in [("train", 10), ("valid", 9)]
    ]
    torch.manual_seed(0)
    plain, smoothing = getattr(nets, net)(), 0.1 * (net == "SteppingTagger")
    safetensors.torch.save_model(plain, stoker.folder / "start.safetensors")
    model = f"model={{target='nets:{net}', weights='start.safetensors'}}"
    split = ["runtime.ranks=3", "train.micro_batches=2", "data.shuffle=false"]
    run = stoker.train(config.replace("AdamW", "SGD"), *LEAN, *sets, model, *split)

    def loss_on(indices):
        batch = nets.padded([nets.Sentences()[index] for index in indices])
        return torch.nn.CrossEntropyLoss(label_smoothing=smoothing)(plain(batch["x"]), batch["y"])

    losses = []
    for step, indices in enumerate([range(8), range(8, 10)] * 2):
        plain.zero_grad()
        loss = loss_on(indices)
        loss.backward()
        torch.optim.SGD(plain.parameters(), lr=0.02 * 0.9**step).step()
        losses.append(loss.item())
    assert list(run.series("train/loss").values()) == pytest.approx(losses, rel=1e-5)
    assert run.series("valid/loss")[4] == pytest.approx(loss_on(range(9)).item(), rel=1e-5)

    trained = getattr(nets, net)()
    trained.load_state_dict(safetensors.torch.load(run.weights()))
    torch.testing.assert_close(dict(trained.named_parameters()), dict(plain.named_parameters()))
    # Those of rank 0 in training, and none of the evaluations'.
    assert getattr(trained, "passes", 6) == 6


@pytest.mark.slow
def test_synchronised_batch_normalisation_equals_that_of_one_rank(stoker):
    # The last batch has two rows for three ranks, and some shares have no sample that counts.
    words = [*LEAN, "data.train.args.samples=26", "data.shuffle=false"]
    words += ["model={target='nets:Masked', args={dropout=0}, sync_batchnorm=true}"]
    config = OWN_STEP.replace("AdamW", "SGD")
    one, three = (
        safetensors.torch.load(
            stoker.train(config, *words, f"runtime.ranks={ranks}", out=f"{ranks}").weights()
        )
        for ranks in (1, 3)
    )
    torch.testing.assert_close(three, one, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_a_nan_on_one_rank_makes_all_skip_and_spoils_no_statistics(stoker):
    words = [*LEAN, "runtime.ranks=2", "data.train.args.nan_at=22", "data.shuffle=false"]
    run = stoker.train(TORCH, *words, "checkpoint={every_steps=1, keep_last=99}", status=1)
    assert re.search(r"NaN at step 3 on rank 1, on the samples .*\b22\b", run.stderr)
    assert run.saved_steps() == [1, 2]
    stoker("resume", "run", "train.on_nonfinite=skip")
    assert run.weights(2) == run.weights(3) != run.weights(4)
    assert all(each.isfinite().all() for each in safetensors.torch.load(run.weights()).values())


@pytest.mark.slow
def test_unused_parameters_are_refused_with_the_option_that_allows_them(stoker):
    words = [*LEAN, "runtime.ranks=2", "model.target=nets:Wasteful"]
    run = stoker.train(TORCH, *words, status=2)
    assert "set model.ddp.find_unused_parameters = true" in run.stderr
    stoker.train(TORCH, *words, "model.ddp.find_unused_parameters=true", out="allowed")
