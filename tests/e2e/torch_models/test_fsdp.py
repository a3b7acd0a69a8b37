"""The model `torch` under model.fsdp, on CPU ranks."""

import csv
import io
import itertools
import json
import re
import shutil

import pytest
import safetensors.torch
import torch

import blocks
import nets
from harness import IS_THOROUGH, Stoker, file_fault, needs, section
from python_configs import BLOCKS, FSDP, TORCH, hook, stop_after
from shard_files import assert_close, tensors_of

pytestmark = [pytest.mark.slow, needs("torch", "2.6")]

FULL = ["model={target='blocks:Counting', clip_norm=0.5, ema_decay=0.5}", "train.epochs=4"]
RANKS = (2, 3) if IS_THOROUGH else (2,)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A run on one rank, without FSDP."""
    return Stoker(tmp_path_factory.mktemp("plain")).train(BLOCKS, *FULL)


def assert_same_training(run, plain):
    for group in ("model", "ema"):
        assert_close(tensors_of(run, group), tensors_of(plain, group))
    for name in ("train/loss", "train/grad_norm", "valid/loss", "valid/samples", "probe"):
        assert run.series(name) == pytest.approx(plain.series(name), rel=1e-4), name
        assert run.series(name)
    assert set(run.series("rows").values()) == {9}


def predictions_in(printed):
    rows = list(csv.reader(io.StringIO(printed)))[1:]
    return [float(each) for row in rows for each in row]


def test_three_ranks_train_evaluate_predict_and_export_as_one_does(stoker, plain):
    split = ["runtime.ranks=3", "train.micro_batches=2", "model.fsdp.activation_checkpointing=true"]
    run = stoker.train(BLOCKS, *FULL, FSDP, *split)
    assert "warning" not in run.stderr
    assert_same_training(run, plain)
    files = {each.name for each in run.checkpoint(8).iterdir()}
    assert {f"optimizer.shard-{rank}.safetensors" for rank in range(3)} < files
    assert "model.safetensors" not in files

    predicted = predictions_in(stoker("predict", "run", "runtime.ranks=2").stdout)
    stoker("export", "run", "--out", "exported")
    exported = safetensors.torch.load_file(stoker.folder / "exported/model.safetensors")
    assert_close(exported, tensors_of(plain, "ema"))
    torch.manual_seed(3)
    net = blocks.Tagger()
    net.load_state_dict(exported)
    rows = [net.predict_step(nets.padded([nets.Sentences()[index]]))[0] for index in range(9)]
    wanted = [each for index, row in enumerate(rows) for each in (index, *row.tolist())]
    assert predicted == pytest.approx(wanted, abs=1e-4)
    if IS_THOROUGH:
        found = json.loads(stoker("eval", "run", "runtime.ranks=2", "--json").stdout)["metrics"]
        assert found["valid/loss"] == pytest.approx(plain.series("valid/loss")[8], rel=1e-4)


def test_a_run_continues_on_other_ranks_under_other_plans_and_unsharded(stoker, plain):
    own_plan = "model.fsdp.shard='blocks:shard_blocks'"
    stages = [[own_plan, "runtime.ranks=2"], [FSDP, "runtime.ranks=4", "model.fsdp.hybrid=2"]]
    if IS_THOROUGH:
        stages = [["runtime.ranks=2"], [FSDP, "runtime.ranks=3"], stages[1]]
    for epochs, words in enumerate(stages, 1):
        run = stoker.train(BLOCKS, *FULL, *words, f"train.epochs={epochs}", "--resume")
    shards = sorted(each.name for each in run.checkpoint(2 * len(stages)).glob("model.*"))
    assert shards == ["model.shard-0.safetensors", "model.shard-1.safetensors"]
    assert_same_training(stoker.train(BLOCKS, *FULL, "runtime.ranks=1", "--resume"), plain)


RANDOM = [
    FSDP,
    "model={args={dropout=0.2, width=6}, ema_decay=0.5, precision='bf16-mixed'}",
    "model.scheduler={target='torch.optim.lr_scheduler:ExponentialLR', args={gamma=0.9}}",
    "checkpoint={every_steps=1, keep_last=2, best={metric='valid/loss'}}",
]


# On several ranks, a stop takes effect one batch after its request. The third batch evaluates.
NEXT = hook("stopper", "watchers:Stopper")
STOPS = {"once": [stop_after(2)]}
if IS_THOROUGH:
    STOPS = {"even": [NEXT] * 3, "odd": [stop_after(2), NEXT, NEXT]}


@pytest.mark.parametrize("stops", STOPS)
@pytest.mark.parametrize("ranks", RANKS)
def test_stops_a_stuck_rank_and_a_flipped_byte_change_no_bit(stoker, ranks, stops):
    words = [*RANDOM, f"runtime.ranks={ranks}"]
    whole = stoker.undisturbed(BLOCKS, *words)
    for stopping in STOPS[stops]:
        run = stoker.train(BLOCKS, *words, stopping, "--resume", status=143)
    file = run.checkpoint(run.saved_steps()[-1]) / "optimizer.shard-1.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + bytes([file.read_bytes()[-1] ^ 1]))
    stuck = hook(
        "lapse", "watchers:Lapse", f"{{lapse='wait_for_ever', step={3 + IS_THOROUGH}, rank=1}}"
    )
    run = stoker.train(BLOCKS, *words, stuck, "runtime.hang_timeout=3s", "--resume")
    assert "is damaged (optimizer.shard-1.safetensors fails its checksum)" in run.stderr
    (report,) = run.reports()
    assert report.startswith("rank 1 ")
    assert run.outcome() == whole


SLEEPY = """
import blocks, stoker, lapses
class Block(blocks.Block):
    def forward(self, x):
        if self.training and (stoker.clock().step, stoker.rank()) == (3, 3):
            lapses.strike("wait_for_ever", once=True)
        return super().forward(x)
class Net(blocks.Tagger):
    def __init__(self):
        super().__init__()
        self.blocks[0] = Block(5, 0)
"""


def test_a_stuck_rank_is_told_from_those_that_wait_in_other_process_groups(stoker):
    stoker.write("mine.py", SLEEPY)
    model = "model={target='mine.py:Net', fsdp={wrap=['mine.py:Block', 'Block'], hybrid=2}}"
    runtime = "runtime={ranks=4, hang_timeout='3s', max_restarts=0}"
    (report,) = stoker.train(BLOCKS, model, runtime, status=1).reports()
    assert report.startswith("rank 3 ")
    assert re.search(r'mine.py", line 6, in forward', section(report, "Stacks"))


SPOILT = """
import blocks, stoker, torch
class Net(blocks.Tagger):
    def training_step(self, batch):
        is_spoilt = self.training and (stoker.clock().step, stoker.rank()) == (1, 1)
        return super().training_step(batch) * (torch.nan if is_spoilt else 1)
    def on_train_batch_end(self):
        if (stoker.clock().step, stoker.rank()) == (4, 1):
            self.blocks[0].up.bias.to_local().detach().fill_(torch.inf)
"""


@pytest.mark.parametrize("ranks", RANKS)
def test_a_nan_on_one_rank_is_skipped_by_all_and_never_saved(stoker, ranks):
    stoker.write("mine.py", SPOILT)
    words = ["model.target=mine.py:Net", "train.on_nonfinite=skip", "checkpoint.every_steps=1"]
    run = stoker.train(
        BLOCKS, FSDP, *words, f"runtime.ranks={ranks}", "checkpoint.keep_last=9", status=1
    )
    (skipped,) = [each for each in run.events("nonfinite") if each["set"] == "train"]
    assert (skipped["step"], skipped["samples"], skipped["ranks"]) == (1, list(range(8)), [1])
    assert "on rank 1: the weights 'blocks.0.up.bias' are NaN or infinite" in run.stderr
    assert run.saved_steps() == [1, 2, 3]
    torch.manual_seed(3)
    assert_close(tensors_of(run, step=1), blocks.Tagger().state_dict())
    assert all(each.isfinite().all() for each in tensors_of(run).values())


def test_a_kill_in_a_save_loses_no_shard(stoker):
    words = [
        "model.fsdp.wrap=Linear",
        "data.workers=0",
        "train.steps=2",
        "checkpoint.every_steps=1",
    ]
    words += ["runtime={ranks=2, max_restarts=0}", "model.precision=bf16-mixed"]
    whole = stoker.train(TORCH, *words, out="whole")
    for at in itertools.count(1) if IS_THOROUGH else [70]:
        shutil.rmtree(stoker.folder / "run", ignore_errors=True)
        if stoker.train(TORCH, *words, status=None, env=file_fault("kill", at)).exit == 0:
            assert at > 70
            break
        assert "damaged" not in stoker("resume", "run").stderr
        assert (stoker.run().outcome(), stoker.run().leftovers()) == (whole.outcome(), [])


def test_another_machine_continues_a_sharded_run_from_its_mirror(stoker):
    words = [FSDP, f"runtime.ranks={RANKS[-1]}", "checkpoint.every_steps=2", "mirror=mirror"]
    first = stoker.train(BLOCKS, *words, "model.args.dropout=0.2", out="first")
    (stoker.folder / "mirror/checkpoints/step-000000004/manifest.json").unlink()
    run = stoker.train(BLOCKS, *words, "model.args.dropout=0.2", "--resume")
    assert "step-000000002" in run.stderr
    assert run.outcome() == first.outcome()


def quantized(weight):
    """Returns 8-bit floats with a scale for each block of 128 by 128, and what they stand for."""
    scales = torch.rand([-(-size // 128) for size in weight.shape]) + 0.5
    spread = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
    spread = spread[: weight.shape[0], : weight.shape[1]]
    small = (weight / spread).to(torch.float8_e4m3fn)
    return small, scales, small.float() * spread


def test_weights_come_from_sharded_files_and_8_bit_floats(stoker):
    from huggingface_hub import save_torch_state_dict

    wanted = {name: each.clone() for name, each in blocks.Tagger(70).state_dict().items()}
    stored = {name: each for name, each in wanted.items() if name != "head.weight"}
    name = "blocks.1.up.weight"
    stored[name], stored[f"{name}_scale_inv"], wanted[name] = quantized(wanted[name])
    (stoker.folder / "hub").mkdir()
    save_torch_state_dict(stored, stoker.folder / "hub", max_shard_size=50_000)
    assert len(list(stoker.folder.glob("hub/model-*.safetensors"))) > 2
    model = "model={weights='hub', args={width=70}, optimizer={args={lr=0.0}}}"
    run = stoker.train(BLOCKS, FSDP, model, "runtime.ranks=3", "train.steps=1")
    torch.testing.assert_close(tensors_of(run), wanted, rtol=0, atol=0)

    next(stoker.folder.glob("hub/model-00002*")).unlink()
    assert "which is missing; download the whole model" in stoker.refused(BLOCKS, model)


def test_a_bad_table_is_refused_with_its_cure(stoker):
    cases = {
        "{wrapp=['Block']}": "'wrapp' can't be set here; did you mean 'wrap'?",
        "{wrap=['Block'], hybrid=2}": "hybrid must divide the number of ranks, which is 1",
        "{wrap=['Block'], param_dtype='bfloat16'}": 'needs model.precision = "bf16-mixed"',
        "true": 'a table such as { wrap = ["model.py:Block"] }',
    }
    for table, cure in list(cases.items())[: None if IS_THOROUGH else 1]:
        assert cure in stoker.refused(BLOCKS, f"model.fsdp={table}")


UNSOUND = {
    "Routed": ("only some ranks have used experts.0.down.bias", "train.micro_batches=2"),
    "Listing": ("model.decayed[0] refers to a parameter, which FSDP replaces", "runtime.ranks=1"),
    "Renaming": ("which its load_state_dict doesn't take", "runtime.ranks=1"),
}


@pytest.mark.parametrize("net", list(UNSOUND)[: None if IS_THOROUGH else 1])
def test_a_module_that_would_go_wrong_makes_no_update(stoker, net):
    cause, override = UNSOUND[net]
    words = [
        f"model={{target='blocks:{net}', fsdp={{wrap='Sequential'}}}}",
        "runtime.ranks=2",
        override,
    ]
    run = stoker.train(BLOCKS, *words, status=2)
    assert cause in run.stderr
    assert run.series("train/loss") == {}
