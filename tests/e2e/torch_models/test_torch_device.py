"""The model `torch` on a device. scripts/gpu-check takes these along."""

import re

import pytest

from devices import on, weights_of
from harness import LEARNING, needs, warnings_in
from plain_loops import assert_equal_to_a_plain_loop
from python_configs import (
    BLOCKS,
    CODE,
    FSDP,
    OWN_OPTIMIZERS,
    OWN_STEP,
    TORCH,
    dataset,
    hook,
    stop_after,
)


@on("simulated-1", "gpu-1", "gpu-2")
def test_it_trains_and_recovers_on_a_device(stoker, crew, torch_outcome):
    crashing = hook("lapse", "watchers:Lapse", "{lapse='crash', step=7}")
    run = stoker.train(TORCH, crashing, "checkpoint.every_steps=4")
    assert re.search(r'lapses.py", line \d+,? in crash', run.reports()[0])
    assert run.outcome() == (stoker.undisturbed(TORCH) if crew.kind == "gpu" else torch_outcome)


@pytest.mark.slow
@on("simulated-2", "gpu-1", "gpu-2")
def test_its_losses_are_those_of_the_cpu(stoker, crew):
    words = ["model={args={dropout=0}, sync_batchnorm=true}", "train.epochs=1"]
    there = stoker.train(TORCH, *words).series("train/loss")
    stoker.overrides = ["runtime.device=cpu"]
    here = stoker.train(TORCH, *words, "data.workers=0", out="cpu").series("train/loss")
    assert there == pytest.approx(here, rel=1e-3)


ON_THE_DEVICE = """
import points, stoker, torch
class Data(points.Points):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        assert stoker.device() == torch.device("cuda", stoker.rank())
        return torch.from_numpy(x).to(stoker.device()) + torch.randn(6, device="cuda") / 9, y
"""


@on("gpu-1", "gpu-2")
def test_a_dataset_may_compute_on_its_ranks_gpu(stoker, crew):
    stoker.write("mine.py", ON_THE_DEVICE)
    words = ["data.train.target=mine.py:Data", "runtime.deterministic=true", "model.ema_decay=0.9"]
    crashing = hook("lapse", "watchers:Lapse", "{lapse='crash', step=7}")
    run = stoker.train(TORCH, *words, crashing, "checkpoint.every_steps=4")
    assert run.outcome() == stoker.undisturbed(TORCH, *words, "data.workers=2")


@on("gpu-1")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_losses_and_weights_equal_those_of_a_plain_loop_on_the_gpu(stoker, crew, precision):
    assert_equal_to_a_plain_loop(stoker, precision, "cuda")


HABITS = {
    "half precision": [TORCH, "model.precision=16-mixed"],
    "a fused optimizer": [TORCH, "model.optimizer.args.fused=true", "model.precision=bf16-mixed"],
    "micro-batches": [TORCH, "train.micro_batches=2", "model.ema_decay=0.9"],
    "compiled": [TORCH, "model.compile=true"],
    "own updates": [OWN_OPTIMIZERS, "model.target=research:Adversaries", "data.valid=false"],
    "padded text": [
        OWN_STEP,
        "model.target=nets:FlatTagger",
        dataset("train", "nets:Sentences", "[36]", "collate='nets:padded'"),
        dataset("valid", "nets:Sentences", "[9]", "collate='nets:padded'"),
    ],
    "a native dataset": [
        LEARNING[: LEARNING.index("[model]")] + TORCH[TORCH.index("[model]") :],
        f"python.path=['{CODE}']",
    ],
}


@on("gpu-1")
@pytest.mark.parametrize("habit", HABITS)
def test_a_stop_changes_nothing_on_the_gpu(stoker, crew, habit):
    words = [*HABITS[habit], "runtime.deterministic=true", "data.workers=0"]
    run = stoker.train(*words, stop_after(7), status=143)
    assert not warnings_in(stoker("resume", "run").stderr)
    assert run.outcome() == stoker.undisturbed(*words)


@on("gpu-1")
def test_a_skipped_step_leaves_weights_and_buffers_on_the_gpu(stoker, crew):
    words = [
        "data={shuffle=false, train={args={nan_at=9}}}",
        "train={epochs=1, on_nonfinite='skip'}",
    ]
    run = stoker.train(TORCH, *words, "checkpoint={every_steps=1, keep_last=9}")
    assert [each["step"] for each in run.events("nonfinite")] == [2]
    assert run.weights(1) == run.weights(2) != run.weights(3)


@on("gpu-1")
def test_a_tensor_that_the_model_keeps_on_the_gpu_never_changes(stoker, crew):
    sink = "model={target='kinds:Sink', args={keeps=true}}"
    words = [sink, dataset("train", "kinds:Items", "['large', 64]"), "data.valid=false"]
    assert stoker.train(OWN_STEP, *words).status()["state"] == "completed"


STREAMS = """
import stoker, torch
class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 256
    def __getitem__(self, index):
        return torch.full([4096], float(index)), index
class Net(torch.nn.Linear):
    def __init__(self, leaves_stream=False):
        super().__init__(1, 1)
        self.leaves_stream = leaves_stream
    def training_step(self, batch):
        x, indices = batch
        if stoker.clock().step == 1:
            assert torch.cuda.current_stream().cuda_stream == 0
            if self.leaves_stream:
                torch.cuda.synchronize()
                torch.cuda.set_stream(torch.cuda.Stream())
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(50_000_000)
            wrong.add_((x != indices[:, None]).sum())
        x.record_stream(side)
        indices.record_stream(side)
        return self(x[:, :1] / 256).square().mean()
    def on_train_start(self):
        global side, wrong
        side, wrong = torch.cuda.Stream(), torch.zeros([], dtype=torch.long, device="cuda")
    def on_train_epoch_end(self):
        side.synchronize()
        assert wrong.item() == 0
"""


@on("gpu-1")
@pytest.mark.parametrize("leaves_stream", ["false", "true"])
def test_steps_run_on_stream_0_and_a_side_stream_may_lag(stoker, crew, leaves_stream):
    stoker.write("mine.py", STREAMS)
    model = f"model={{target='mine.py:Net', args={{leaves_stream={leaves_stream}}}}}"
    words = [model, dataset("train", "mine.py:Rows"), "data.valid=false", "train.epochs=1"]
    assert stoker.train(OWN_STEP, *words).status()["step"] == 32


BAD_KERNEL = """
import nets, stoker, torch
class Net(nets.Net):
    def training_step(self, batch):
        if stoker.clock().step == 3:
            batch[0][torch.tensor([10**6], device="cuda")].sum().item()
        return self(batch[0]).square().mean()
"""


@on("gpu-1")
def test_a_kernels_failed_assertion_is_not_retried(stoker, crew):
    stoker.write("mine.py", BAD_KERNEL)
    run = stoker.train(OWN_STEP, "model.target=mine.py:Net", "data.valid=false", status=1)
    assert ("device-side assert" in run.stderr, run.status()["restarts"]) == (True, 0)


CONTRASTIVE = """
import os, stoker, torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key = torch.nn.Linear(6, 4), torch.nn.Linear(6, 4, bias=False)
        if stoker.ranks() > 1 and stoker.device().type == "cuda":
            assert os.environ["NCCL_NVLS_ENABLE"] == "0"
    def training_step(self, batch):
        queries, keys = self.query(batch[0]), self.key(batch[0])
        keys = self.all_gather(keys, sync_grads=True).reshape(-1, 4)
        # The keys' gradient is transposed, and that of the sum is expanded.
        total = self.all_gather(queries.sum(), sync_grads=True).sum()
        return torch.einsum("nc,mc->nm", queries, keys).logsumexp(1).mean() + total.square() / 99
"""


@pytest.mark.slow
@on("cpu-2", "gpu-2")
def test_a_gathered_tensor_gets_the_gradient_of_one_rank(stoker, crew):
    stoker.write("mine.py", CONTRASTIVE)
    # The last batch has shares of three rows and two.
    data = "data={workers=0, valid=false, train={args={samples=21}}}"
    words = ["model.target=mine.py:Net", data, "train.epochs=2", "runtime.deterministic=true"]
    several = weights_of(stoker.train(OWN_STEP, *words))
    one = weights_of(stoker.train(OWN_STEP, *words, "runtime.ranks=1", out="one"))
    assert several == pytest.approx(one, abs=1e-5)


SPIKE = """
import nets, stoker
class Net(nets.Net):
    def training_step(self, batch):
        out = self(batch[0])
        assert out.isfinite().all()
        return out.square().mean() + (out * 0 + (stoker.clock().step != 3)).sqrt().mean()
"""


@on("simulated-1", "gpu-1")
def test_a_bad_gradient_of_a_good_loss_fails_the_run_and_is_never_saved(stoker, crew):
    stoker.write("spike.py", SPIKE)
    words = ["model.target=spike.py:Net", "data.valid=false", "checkpoint.every_steps=2"]
    run = stoker.train(OWN_STEP, *words, status=1)
    assert "the gradient is not finite at step 3" in run.status()["reason"]
    assert run.saved_steps() == [2]


@pytest.mark.slow
@on("gpu-1", "gpu-2")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_fsdp_recovers_exactly_and_trains_as_ddp_does(stoker, crew, precision):
    words = ["runtime.deterministic=true", "train.epochs=4", f"model.precision={precision}"]
    words += ["model={clip_norm=0.5, ema_decay=0.5}"]
    sharded = [*words, FSDP, "model.fsdp.activation_checkpointing=true"]
    crashing = hook("lapse", "watchers:Lapse", "{lapse='crash', step=6}")
    run = stoker.train(BLOCKS, *sharded, crashing, "checkpoint.every_steps=4")
    assert run.outcome() == stoker.undisturbed(BLOCKS, *sharded)
    if precision == "32-true":
        losses = stoker.train(BLOCKS, *words, out="replicated").series("train/loss")
        assert run.series("train/loss") == pytest.approx(losses, rel=1e-3)


@pytest.mark.slow
@on("simulated-1", "gpu-1", "gpu-2")
@needs("torch", "2.6")
def test_a_sharded_run_without_frozen_weights_is_exported_on_the_cpu(stoker, crew):
    run = stoker.train(BLOCKS, FSDP, "model={save='trained', args={frozen=['blocks.0']}}")
    stoker("export", "run", "--out", "exported")
    exported = (stoker.folder / "exported/model.safetensors").read_bytes()
    assert b'"blocks.0.up.weight"' in exported
    assert b"blocks.0.up.weight" not in run.weights()
