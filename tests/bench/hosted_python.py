"""The speed targets of Python's plugins. compare.py runs them."""

import contextlib
import json
import statistics
import sys
import time
from pathlib import Path

from measuring import (
    FASHION_FILES,
    STOKER,
    mean_steps,
    percent_change,
    running,
    scratch,
    spread,
    step_times,
    take_turns,
    timed,
    verdict,
)

HERE = Path(__file__).resolve().parent
PEERS = [sys.executable, HERE / "torch_peers.py"]


IDX = (
    f"data.train={{plugin='idx', images='{FASHION_FILES}/train-images-idx3-ubyte.gz', "
    f"labels='{FASHION_FILES}/train-labels-idx1-ubyte.gz'}}"
)


def config_in(folder, dataset="fashion", model="Perceptron"):
    path = Path(folder, "config.toml")
    path.write_text(f"""
        python = {{ executable = '{sys.executable}', path = ['{HERE}'] }}
        data.batch_size = 128
        data.train = {{ plugin = "python", target = "shared_code:{dataset}" }}
        train.epochs = 10000
        [model]
        plugin = "torch"
        target = "shared_code:{model}"
        loss.target = "torch.nn:CrossEntropyLoss"
        optimizer.target = "torch.optim:AdamW"
    """)
    return path


def _change_in_step(rounds, model, threads, plugin):
    with scratch() as folder, contextlib.ExitStack() as stack:
        run, file = Path(folder, "run"), Path(folder, "times")
        ours = [STOKER, "run", config_in(folder, model=model), f"runtime.threads={threads}"]
        if plugin == "idx":
            ours.append(IDX)
        commands = {
            "ours": [*ours, "--out", run],
            "theirs": [*PEERS, "loop", model, str(threads), file],
        }
        clocks = {
            "ours": lambda: step_times(run),
            "theirs": lambda: list(map(float, file.read_text().split())),
        }
        runs = {name: stack.enter_context(running(each)) for name, each in commands.items()}
        while not (file.exists() and (run / "events.jsonl").exists() and clocks["ours"]()):
            if any(each.poll() is not None for each in runs.values()):
                sys.exit(f"one of these has failed: {commands}")
            time.sleep(0.5)
        time.sleep(2)
        turns = take_turns(runs, 12 * rounds, 0.4)
        seconds = {name: mean_steps(clocks[name](), turns[name]) for name in runs}
    change, error = percent_change(seconds["ours"], seconds["theirs"])
    print(
        f"{model} on {threads} thread(s), fed by {plugin}: {change:+.1f}% (standard error "
        f"{error:.1f}) against {1000 * statistics.median(seconds['theirs']):.2f} ms; "
        + verdict(change < 3, "under 3%")
    )


def step(rounds):
    """With one thread, the loader has a core to itself; with two, it takes its time from them."""
    for model in ("Convnet", "Perceptron"):
        for threads, plugin in ((1, "python"), (2, "idx"), (2, "python")):
            _change_in_step(rounds, model, threads, plugin)


def delivery(rounds):
    """`stoker bench` beside DataLoader, each with two workers."""
    for dataset, batch_size, target in (
        ("fashion", 128, 1.5),
        ("Slices", 32, 4),
        ("Augmented", 128, 1),
        ("Spectra", 32, 1),
    ):
        ours, theirs = [], []
        with scratch() as folder:
            command = [STOKER, "bench", config_in(folder, dataset), "--json"]
            command += [f"data.batch_size={batch_size}", "data.workers=2"]
            for _ in range(rounds):
                ours.append(json.loads(timed(command)[1])["samples_per_s"])
                theirs.append(float(timed([*PEERS, "load", dataset, str(batch_size)])[1]))
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"{dataset}: {statistics.median(ours):.0f} samples/s against "
            f"{statistics.median(theirs):.0f}, {spread(ratios, 'x')}; "
            + verdict(statistics.median(ratios) >= target, f"{target}x")
        )
