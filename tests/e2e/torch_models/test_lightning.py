"""A LightningModule trains as under Lightning's own Trainer, or is refused."""

import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load

from python_configs import CODE, OWN_STEP, dataset, hook, stop_after

LIT = f"""
python.path = ["{CODE}"]
runtime.threads = 1
data = {{ batch_size = 8, workers = 0, shuffle = false }}
model.plugin = "torch"
"""


def sets(*names):
    return [dataset(name, "lit:rows", f"['{name}']") for name in names]


@pytest.fixture(scope="module")
def trainers(tmp_path_factory):
    """Each module's weights, logged values and calls under the real Trainer."""
    folder = tmp_path_factory.mktemp("lightning")
    subprocess.run([sys.executable, CODE / "lit.py", "results"], cwd=folder, check=True)
    results = json.loads((folder / "results").read_text())
    for name in ("Classifier", "Adversaries"):
        results[name]["trace"] = (folder / f"trace-{name}").read_text().splitlines()
    return results


def assert_same(run, theirs, names):
    weights = load(run.weights())
    assert weights.keys() == theirs["weights"].keys()
    for name, each in theirs["weights"].items():
        np.testing.assert_allclose(weights[name], each, atol=1e-6, err_msg=name)
    metrics = run.metrics()
    for ours, their_name in names.items():
        values = [value for _, name, value in metrics if name == ours]
        wanted = theirs["series"][their_name]
        values = values[-1:] if ours.startswith("test/") else values
        assert values == pytest.approx(wanted, rel=1e-5), ours


@pytest.mark.slow
def test_callbacks_logs_and_weights_are_the_trainers_though_each_epoch_is_tested(stoker, trainers):
    words = ["model.target=lit:Classifier", "train.epochs=3", *sets("train", "valid", "test")]
    run = stoker.train(LIT, *words, stop_after(5), status=143)
    stoker("resume", "run")
    theirs = trainers["Classifier"]
    ours, wanted = (
        [[line for line in trace if line.startswith('["test') == tests] for tests in (False, True)]
        for trace in (stoker.lines("trace-Classifier"), theirs["trace"])
    )
    assert ours[0] == wanted[0]
    assert ours[1][-4:] == wanted[1]
    names = {"train/loss_epoch": "train/loss", "valid/loss": "loss"}
    for name in ("both", "acc", "recall"):
        names |= {f"train/{name}": f"{name}_step", f"train/{name}_epoch": f"{name}_epoch"}
    names |= {f"train/{name}": name for name in ("recent", "peak", "rows", "index")}
    names |= {f"valid/{name}": name for name in theirs["series"] if name.startswith("val/")}
    names |= {name: name for name in theirs["series"] if name.startswith("test/")}
    assert set(names.values()) == theirs["series"].keys() - {"epoch"}
    assert_same(run, theirs, names)
    assert "not from the module's train_dataloader" in run.stderr


@pytest.mark.slow
def test_own_updates_are_counted_and_the_last_epoch_ends_though_it_is_cut(stoker, trainers):
    words = ["model.target=lit:Adversaries", "train.steps=8", *sets("train", "valid")]
    run = stoker.train(LIT, *words, stop_after(5), status=143)
    stoker("resume", "run")
    theirs = trainers["Adversaries"]
    assert stoker.lines("trace-Adversaries") == theirs["trace"]
    assert_same(run, theirs, {"train/critic": "critic"})
    slopes = list(run.series("valid/val/slope").values())
    assert slopes[:2] == pytest.approx(theirs["series"]["val/slope"], rel=1e-5)


@pytest.mark.slow
def test_a_steps_own_gradients_a_tests_updates_and_a_partial_state_dict(stoker, trainers):
    words = ["model.target=lit:Adapting", "train.epochs=3", *sets("train", "valid", "test")]
    run = stoker.train(LIT, *words, stop_after(5), status=143)
    stoker("resume", "run")
    assert_same(run, trainers["Adapting"], {"valid/error": "error"})


COUNTING = """
import research, watchers
class Net(research.Gathering):
    on_validation_epoch_end = None
    def note(self, x, **options):
        self.log("rows", len(x), reduce_fx="sum", **options)
        self.log("most", x.max(), reduce_fx="max", **options)
        self.log("mean", x.mean(), **options)
    def training_step(self, batch):
        self.note(batch[0][:, 0], on_step=False, on_epoch=True)
        return super().training_step(batch)
    def validation_step(self, batch):
        self.note(batch[0][:, 0])
    def on_train_epoch_end(self):
        self.log("ranks", 1, sync_dist=True, reduce_fx="sum")
class Hook(watchers.Stopper):
    def after_batch(self, batch):
        if (batch.set, batch.step) == ("valid", 10) and 4 in batch.indices:
            super().after_batch(batch)
"""


@pytest.mark.slow
def test_reductions_count_each_row_once_over_ranks_micro_batches_and_a_stop(stoker):
    stoker.write("mine.py", COUNTING)
    words = ["model.target=mine.py:Net", "data={workers=0, valid={batch_size=1}}", "train.epochs=2"]
    divided = [
        "runtime.ranks=2",
        "train.micro_batches=2",
        "model.sync_batchnorm=true",
        hook("stop", "mine.py:Hook"),
    ]
    run = stoker.train(OWN_STEP, *words, *divided, status=143)
    stoker("resume", "run", "runtime.ranks=1")
    for name, rows in [("train", 36), ("valid", 11)]:
        # A sample's first number is its index over 100.
        wanted = {"rows": rows, "most": (rows - 1) / 100, "mean": (rows - 1) / 200}
        for key, value in wanted.items():
            assert run.series(f"{name}/{key}") == pytest.approx({5: value, 10: value})
    assert run.series("ranks") == {5: 2, 10: 1}


def test_a_plain_module_is_refused_with_a_cure_for_each_method_that_would_be_ignored(stoker):
    methods = "    def on_after_backward(self): pass\n    def on_fit_end(self): pass\n"
    stoker.write("mine.py", f"import research\nclass Net(research.Gathering):\n{methods}")
    said = stoker.train(OWN_STEP, "model.target=mine.py:Net", status=2).stderr
    assert "on_after_backward: move its code to on_before_optimizer_step" in said
    assert "on_fit_end: move its code to on_shutdown" in said


SURVEY = """
import torch
from lit import lightning, pytorch_lightning
from stoker import BadInput
from stoker._model.evaluation import stages
from stoker._model.lightning import overrides

def refuses(check, base, *names):
    kind = type("Net", (base,), {name: lambda *_: None for name in ("training_step", *names)})
    try:
        check(kind)
    except BadInput:
        return True
    return False

def in_stages(*stages):
    return lambda kind: overrides.refuse_uncalled(kind, set(stages), {})

everywhere = in_stages("fit", "validation", "test", "predict")
for package in (lightning.pytorch, pytorch_lightning):
    base, hooks = package.LightningModule, package.core.hooks
    names = {"backward", "configure_callbacks", "optimizer_step", "lr_scheduler_step"}
    for kind in (hooks.ModelHooks, hooks.DataHooks, hooks.CheckpointHooks):
        names |= {name for name in vars(kind) if not name.startswith("_")}
    assert len(names) > 50 and overrides.CALLED <= set(dir(base))
    for name in names:
        is_served = name in overrides.CALLED | overrides.LOADERS
        assert refuses(everywhere, base, name) != is_served, name
        assert refuses(everywhere, torch.nn.Module, name) != is_served, name
    assert not refuses(everywhere, base, "forward", "freeze", "train", "on_a_whim")
    assert refuses(everywhere, base, "clip_gradients")
    base.on_a_later_versions_event = lambda self: None
    assert refuses(everywhere, base, "on_a_later_versions_event")
    assert not refuses(in_stages("fit", "validation"), base, "on_predict_end", "on_test_batch_end")
    assert not refuses(in_stages("validation"), base, "backward")
    assert refuses(in_stages("validation"), base, "on_after_batch_transfer")

    with_test_set = lambda kind: stages.check_test_step(kind, ["valid", "test"])
    assert refuses(with_test_set, base, "validation_step")
    assert not refuses(with_test_set, base, "validation_step", "test_step")
    assert not refuses(with_test_set, torch.nn.Module, "validation_step")
    assert refuses(with_test_set, torch.nn.Module, "validation_step", "on_validation_epoch_end")

class Layer(torch.nn.Linear):
    def setup(self, stage):
        self.on_setup(self)

for on_setup, loses_weights in [
    (lambda net: net.add_module("extra", torch.nn.Linear(1, 1)), False),
    (lambda net: net.reset_parameters(), True),
    (lambda net: setattr(net, "bias", torch.nn.Parameter(torch.ones(1))), True),
]:
    net = Layer(1, 1)
    net.on_setup = on_setup
    assert refuses(lambda _: stages.set_up_for_testing(net), object) == loses_weights
"""


@pytest.mark.slow
def test_each_hook_of_lightnings_base_classes_is_called_or_refused(stoker):
    path = [stoker("paths", "python").stdout.strip(), str(CODE)]
    script = f"import sys; sys.path += {path}\n{SURVEY}"
    subprocess.run([sys.executable, "-c", script], check=True)
