import gzip
import re
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness import BUILD, ROOT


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


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.name)
def test_every_shipped_config_runs(stoker, config):
    assert "completed at step 20" in stoker("run", config, "train.steps=20").stdout


def test_the_reference_page_is_what_the_program_declares(stoker):
    printed = stoker("plugins", "--markdown", env={"STOKER_PLUGIN_PATH": ""}).stdout
    assert printed == (ROOT / "docs/reference.md").read_text()


def test_the_manuals_dataset_builds_and_learns(stoker):
    page = (ROOT / "docs/plugins.md").read_text()
    stoker.write("noisy_line.cpp", re.search(r"```cpp\n(.*?)```", page, re.S)[1])
    for name, target in {
        "core": ROOT / "core",
        "configs": ROOT / "configs",
        "build": BUILD,
    }.items():
        (stoker.folder / name).symlink_to(target)
    commands = re.search(r"```sh\n(.*?)```", page, re.S)[1]
    subprocess.run(["sh", "-ec", commands], cwd=stoker.folder, check=True, timeout=300)
    (folder,) = stoker.folder.glob("runs/*")
    losses = list(stoker.run(folder).series("train/loss").values())
    assert losses[-1] < losses[0] / 4
