import gzip
import os
import re
import runpy
import signal
import tomllib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from safetensors.numpy import load_file

from contract import assert_all_pass
from harness import IS_THOROUGH, ROOT, wait_until, warnings_in


@pytest.mark.slow
def test_fashion_mnist_reaches_87_percent_on_exactly_the_test_set(stoker):
    ended = stoker("run", ROOT / "configs/fashion_mlp.toml")
    run = stoker.run(re.search(r"^folder: +(runs/fashion-mlp-.+)$", ended.stdout, re.M)[1])
    assert run.series("valid/samples") == {469 * epoch: 10_000 for epoch in range(1, 6)}
    accuracy = run.series("valid/accuracy")[2345]
    assert accuracy >= 0.87
    assert f"valid/accuracy {accuracy:.4f}" in ended.stdout

    # The saved weights give that accuracy without Stoker, too.
    files = tomllib.loads((run.path / "config.toml").read_text())["data"]["valid"]
    images, labels = (
        gzip.decompress(Path(files[key]).read_bytes()) for key in ("images", "labels")
    )
    x = np.frombuffer(images, np.uint8, offset=16).reshape(10_000, 784) / 255
    weights = load_file(run.checkpoint(2345) / "model.safetensors")
    for layer in range(3):
        x = np.maximum(x, 0) @ weights[f"layers.{layer}.weight"].T + weights[f"layers.{layer}.bias"]
    right = x.argmax(1) == np.frombuffer(labels, np.uint8, offset=8)
    assert right.mean() == pytest.approx(accuracy, abs=3e-4)


@pytest.mark.slow
def test_the_convolutional_net_learns_and_its_weights_load_into_it(stoker):
    steps, least_accuracy = (3 * 469, 0.9) if IS_THOROUGH else (150, 0.8)
    shortened = [] if IS_THOROUGH else [f"train.steps={steps}"]
    process = stoker.start("run", ROOT / "configs/fashion_cnn.toml", *shortened, "--out", "run")
    run = stoker.run()
    for step in range(469, steps, 469):  # each within the harness's patience
        wait_until(run.checkpoint(step).exists, "an epoch has ended")
    stoker.finish(process)
    accuracy = run.series("valid/accuracy")[steps]
    assert accuracy >= least_accuracy

    code = runpy.run_path(ROOT / "configs/fashion_cnn.py")
    net = code["Net"](16).eval().requires_grad_(False)
    safetensors.torch.load_model(net, run.checkpoint(steps) / "model.safetensors")
    arguments = tomllib.loads((run.path / "config.toml").read_text())["data"]["valid"]["args"]
    data = code["FashionMnist"](**arguments)
    right = net(data.images).argmax(1) == data.labels
    assert right.float().mean() == pytest.approx(accuracy, abs=3e-4)


ON_FILES = {"npy": 0.75, "csv": 0.68, "image_folder": 0.7, "tar": 0.75, "audio": 0.75}


def outcome_after_kills(stoker, name):
    """Of a loader and then of the rank."""
    held = ["hooks.spy.gate_steps=[7]", "checkpoint.every_steps=4", "data.workers=1"]
    stoker.training = stoker.start("run", f"example:{name}", *held, "--out", f"killed-{name}")
    run = stoker.run(f"killed-{name}")
    stoker.reach("gate-7")
    for count, role in enumerate(["loader", "rank"], 1):
        os.kill(run.pids(role)[0], signal.SIGKILL)
        wait_until(lambda count=count: len(run.reports()) == count, "it is reported")
    stoker.open("gate-7")
    stoker.finish(stoker.training)
    for sign in stoker.folder.glob("gate-7.*"):
        sign.unlink()
    return run.outcome()


@pytest.mark.slow
def test_each_kind_of_file_has_an_example_that_learns_and_survives_kills(stoker):
    stoker.environment["EXAMPLE_DATA"] = "data"
    runpy.run_path(ROOT / "configs/example_data.py")["main"](stoker.folder / "data")
    for name, accuracy in ON_FILES.items():
        assert_all_pass(stoker, f"example:{name}", table="data.train")
        ended = stoker("run", ROOT / f"configs/{name}.toml", "data.workers=1", "--out", name)
        assert not warnings_in(ended.stderr)
        assert list(stoker.run(name).series("valid/accuracy").values())[-1] > accuracy, name
        assert outcome_after_kills(stoker, name) == stoker.run(name).outcome(), name


# The others have tests of their own.
@pytest.mark.parametrize(
    "config",
    [
        path
        for path in sorted(ROOT.glob("configs/*.toml"))
        if not re.search(r'"torch"|\[script]', path.read_text()) and path.stem not in ON_FILES
    ],
    ids=lambda path: path.name,
)
def test_every_shipped_config_runs(stoker, config):
    assert "completed at step 20" in stoker("run", config, "train.steps=20").stdout


def test_the_reference_page_is_what_the_program_declares(stoker):
    printed = stoker("plugins", "--markdown", env={"STOKER_PLUGIN_PATH": ""}).stdout
    assert printed == (ROOT / "docs/reference.md").read_text()
