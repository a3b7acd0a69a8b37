"""Models in C++ on PyTorch's own library."""

import csv
import json
import os
import struct

import pytest

from contract import assert_all_pass
from devices import on
from harness import BUILD, IS_THOROUGH, LEARNING, warnings_in
from libtorch_build import TORCH, build
from manual import blocks, follow, opening
from python_configs import CODE
from scripting import compile_c

pytestmark = pytest.mark.slow

DATA, REST = LEARNING[: LEARNING.index("[model]")], LEARNING[LEARNING.index("[train]") :]
TWIN = f'{DATA}[model]\nplugin = "libtorch_twin"\nlr = 0.05\n{REST}'
STATEFUL = ["model={has_state=true, schedule='cosine', warmup_steps=3}"]


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    return build(CODE / "libtorch_twin.cpp", shared / "libtorch/libtorch_twin.so")


@pytest.fixture
def twin(stoker, library):
    stoker.environment["STOKER_PLUGIN_PATH"] = f"{library.parent}:{BUILD}/tests/working_plugins"
    return stoker


def tensors_of(run):
    stored = run.weights()
    start = 8 + int.from_bytes(stored[:8], "little")
    entries = {
        name: each
        for name, each in json.loads(stored[8:start]).items()
        if each.get("dtype") == "F32"
    }
    spans = {name: stored[start:][slice(*each["data_offsets"])] for name, each in entries.items()}
    return {name: struct.unpack(f"<{len(span) // 4}f", span) for name, span in spans.items()}


def assert_alike(run, other):
    theirs = tensors_of(other)
    assert tensors_of(run) == {name: pytest.approx(each, abs=2e-4) for name, each in theirs.items()}
    for name in ("train/loss", "valid/loss"):
        assert run.series(name) == pytest.approx(other.series(name), abs=2e-4)


@on("cpu-1", *["cpu-2", "simulated-2"] * IS_THOROUGH, "gpu-1")
def test_it_keeps_the_contract(twin, crew):
    assert_all_pass(twin, TWIN, *STATEFUL, *crew.overrides(), table="model")


@on("cpu-1", "gpu-1")
def test_it_trains_as_its_twin_in_python_does_and_they_load_each_others_weights(twin, crew):
    twin.train(TWIN, "train.steps=1", out="start")
    shared = ["model.weights=start", "model.clip_norm=0.5"]
    python = f"""{DATA}[model]
        plugin = "torch"
        target = "{CODE}/libtorch_twin.py:Twin"
        loss.target = "torch.nn:CrossEntropyLoss"
        optimizer = {{ target = "torch.optim:AdamW", args.lr = 0.05 }}
        {REST}"""
    theirs = twin.train(python, *shared, out="python")
    assert_alike(twin.train(TWIN, *shared), theirs)
    back = twin.train(TWIN, "model={weights='python', lr=0}", "train.steps=1", out="back")
    assert tensors_of(back) == tensors_of(theirs)


@on("cpu-1", "cpu-2", "simulated-1", "simulated-2", "gpu-1", "gpu-2")
def test_ranks_and_micro_batches_give_the_gradient_of_the_whole_batch(twin, crew):
    # The last batch has one row, so a rank's share is empty, and many parts have only class 0.
    uneven = ["model.ignores=true", "data.batch_size=7"]
    whole = twin.train(TWIN, *uneven, "runtime={ranks=1, device='cpu'}", out="whole")
    assert_alike(twin.train(TWIN, *uneven, "train.micro_batches=3"), whole)
    # No step uses BatchNorm here, so the weight decay must leave it alone.
    assert set(tensors_of(twin.run())["norm.weight"]) == {1}


@on("cpu-1", "cpu-2", "simulated-1", "simulated-2", "gpu-1")
def test_a_loss_that_is_not_finite_on_one_rank_changes_no_weight_or_statistic(twin, crew):
    poisoned = [*STATEFUL, "model.nan_step=3", "checkpoint={every_steps=1, keep_last=99}"]
    failed = twin.train(TWIN, *poisoned, out="failed", status=1)
    assert (failed.saved_steps()[-1], len(failed.events("nonfinite")[0]["samples"])) == (2, 8)
    run = twin.train(TWIN, *poisoned, "train.on_nonfinite=skip")
    assert run.weights(1) != run.weights(2) == run.weights(3) != run.weights(4)


@on("cpu-1", "simulated-2", *["cpu-2", "simulated-1"] * IS_THOROUGH, "gpu-1")
def test_stops_anywhere_end_with_the_same_weights_and_metrics(twin, crew):
    given = [*STATEFUL, "train.epochs=2", "runtime.deterministic=true"]
    wanted = twin.undisturbed(TWIN, *given)
    run = twin.train(TWIN, *given, f"hooks.spy.stop_after={1 if IS_THOROUGH else 3}", status=143)
    while twin("resume", "run", status=None).returncode == 143:
        pass
    assert run.outcome() == wanted
    assert run.series("epochs") == {5: 1, 10: 2}


@on("cpu-2", "simulated-2", "gpu-2")
def test_a_resume_on_other_ranks_and_loaders_agrees_within_rounding(twin, crew):
    # Each bucket has 4 MiB, so this model has two.
    wide = ["model={width=200000, lr=1e-5}", "train.epochs=2"]
    whole = twin.train(TWIN, *wide, "runtime.ranks=1", out="whole")
    run = twin.train(TWIN, *wide, "hooks.spy.stop_after=4", status=143)
    twin("resume", "run", "runtime.ranks=1", "data.workers=2", "hooks.spy=false")
    assert run.series("train/loss") == pytest.approx(whole.series("train/loss"), abs=2e-4)


@on("cpu-2", "gpu-1")
@pytest.mark.parametrize("given", ["precision=bf16-mixed", "precision=16-mixed", "dtype=bfloat16"])
def test_it_learns_in_16_bits_and_resumes_exactly(twin, crew, given):
    settings = [f"model.{given}", "runtime.deterministic=true"]
    whole = twin.train(TWIN, *settings, out="whole")
    assert set(whole.series("train/bytes").values()) == {2}
    assert whole.series("valid/loss")[20] < 0.7
    run = twin.train(TWIN, *settings, "hooks.spy.stop_after=11", status=143)
    twin("resume", "run", "hooks.spy=false")
    assert run.outcome() == whole.outcome()


def test_both_16_bit_types_are_summed_over_ranks(twin):
    for dtype in ("float16", "bfloat16"):
        given = [f"model.dtype={dtype}", "train.steps=1", "model.lr=0"]
        runs = [twin.train(TWIN, *given, f"runtime.ranks={n}", out=f"{dtype}-{n}") for n in (1, 2)]
        alone, shared = (run.series("train/grad_norm")[1] for run in runs)
        assert shared == pytest.approx(alone, rel=0.02)


def test_a_shared_layer_or_an_inputs_gradient_changes_nothing(twin):
    plain = twin.train(TWIN, out="plain").metrics()
    for oddity in ("shares", "differentiates"):
        assert twin.train(TWIN, f"model.oddity={oddity}", out=oddity).metrics() == plain


@pytest.mark.parametrize(
    ("oddity", "message"),
    [
        ("assigns", "assigned to the buffer norm.running_mean"),
        ("forgets", "that is not registered"),
        ("logs", "itself reports the metric 'loss'"),
        ("fixes", "`optimizer` ignores its argument"),
    ],
)
def test_a_mistake_that_would_give_a_wrong_result_is_refused(twin, oddity, message):
    assert message in twin.train(TWIN, f"model.oddity={oddity}", status=2).stderr


def test_it_predicts_and_refuses_weights_that_do_not_fit(twin):
    run = twin.train(TWIN, "train.micro_batches=2")
    twin("predict", "run", "--out", "classes.csv")
    assert len(list(csv.DictReader(twin.lines("classes.csv")))) == 20
    wider = ["model={weights='run', width=5}"]
    assert (
        "hidden.bias has the shape [12], not [5]"
        in twin.train(TWIN, *wider, out="a", status=2).stderr
    )
    loose = twin.train(TWIN, *wider, "model={strict_weights=false, lr=0}", out="b")
    assert tensors_of(loose)["out.bias"] == tensors_of(run)["out.bias"]


if IS_THOROUGH:

    @pytest.mark.parametrize(
        "optimizer",
        [
            "SGD(parameters(), torch::optim::SGDOptions(lr).momentum(0.9))",
            "Adam(parameters(), torch::optim::AdamOptions(lr).amsgrad(true))",
            "RMSprop(parameters(), torch::optim::RMSpropOptions(lr).momentum(0.5).centered(true))",
            "Adagrad(parameters(), lr)",
        ],
    )
    def test_each_optimizer_resumes_exactly(stoker, optimizer):
        own = stoker.folder / "own/libtorch_twin.so"
        build(CODE / "libtorch_twin.cpp", own, f"-DOPTIMIZER={optimizer}")
        assert_all_pass(stoker, TWIN, *STATEFUL, "plugin_path=own", table="model")


def test_a_libtorch_that_is_missing_or_another_gets_a_plain_message(stoker, library):
    # The path that the plugin was built with leads nowhere in this copy.
    path = f"{TORCH}/lib".encode()
    stoker.write(
        "moved/libtorch_twin.so", library.read_bytes().replace(path, b"/".ljust(len(path), b"x"))
    )
    assert "it needs libtorch, which is not where" in stoker.refused(TWIN, "plugin_path=moved")
    (stoker.folder / "other").mkdir()
    for name in ("torch_cpu", "c10"):
        compile_c(stoker, f"other/lib{name}.so", "int unused;", "-shared")
    refusal = stoker.refused(TWIN, "plugin_path=moved", env={"LD_LIBRARY_PATH": "other"})
    assert "built with another libtorch" in refusal


def test_the_tutorial_works_word_for_word_without_python(stoker):
    text = opening("libtorch")
    shorter = text.replace("fashion.toml --out", "fashion.toml train.steps=150 --out")
    printed = follow(stoker, text if IS_THOROUGH else shorter)
    (listing,) = blocks(text, "cpp")
    assert (stoker.folder / "convnet/convnet.cpp").read_text() == listing
    assert (len(listing.splitlines()), warnings_in(printed)) == (30, [])
    assert " checks passed, 0 failed" in printed
    run = stoker.run("convnet/runs/fashion")
    assert max(run.series("valid/accuracy").values()) > (0.9 if IS_THOROUGH else 0.75)
    versions = json.loads((run.path / "run.json").read_text())["versions"]
    assert "python" not in versions
    assert not [name for name in versions["libraries"] if "python" in name]
