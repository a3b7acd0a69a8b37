"""gpu_training.py FOLDER: a step on a GPU, beside plain PyTorch loops of the same code.

The loops check nothing and log nothing, so they never wait for the GPU."""

import itertools
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import gpu_workloads
from gpu import write_config
from gpu_workloads import WORKLOADS
from measuring import STOKER, records_of, step_times, timed

WORKERS = 4
CONFIG = """
python = {{ executable = '{python}', path = ['{here}'] }}
data = {{ batch_size = {batch_size}, workers = {workers} }}
train.steps = {steps}
runtime.device = "cuda"
[model]
plugin = "torch"
target = "gpu_workloads:{model}"
precision = "{precision}"
optimizer = {{ target = "torch.optim:AdamW", args = {{ lr = 1e-4{more} }} }}
"""


def milliseconds_in_stoker(config, run, *overrides):
    timed([STOKER, "run", config, *overrides, "--out", run])
    times = step_times(run)
    times = times[len(times) // 3 : -8]  # the last are read together, when the GPU has finished
    return 1000 * (times[-1] - times[0]) / (len(times) - 1)


def milliseconds_in_loop(net, batches, workload, is_fused):
    optimizer = torch.optim.AdamW(net.cuda().parameters(), lr=1e-4, fused=is_fused or None)

    def train(steps):
        for batch in itertools.islice(batches, steps):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=workload.precision != "32-true"):
                loss = net.training_step([each.cuda(non_blocking=True) for each in batch])
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        return time.perf_counter()

    start = train(workload.steps // 3)
    return 1000 * (train(workload.steps // 3 * 2) - start) / (workload.steps // 3 * 2)


def show(name, ours, loaded, resident):
    print(
        f"{name}: {ours:.3f} ms; {ours / loaded:.2f} of a loop with DataLoader ({loaded:.3f} ms), "
        f"{ours / resident:.2f} of one whose batch stays on the GPU ({resident:.3f} ms)",
        flush=True,
    )


def loops(model, is_fused):
    workload = WORKLOADS[model]
    data = getattr(gpu_workloads, workload.dataset)()
    batches = iter(
        DataLoader(data, workload.batch_size, True, num_workers=WORKERS, pin_memory=True)
    )
    resident = itertools.repeat([each.cuda() for each in next(batches)])
    net = getattr(gpu_workloads, model)()
    return [milliseconds_in_loop(net, each, workload, is_fused) for each in (batches, resident)]


def hosted(folder, model, is_fused):
    workload, config = WORKLOADS[model], folder / "c.toml"
    settings = {"python": sys.executable, "here": Path(__file__).resolve().parent, "model": model}
    more = ", fused = true" if is_fused else ""
    config.write_text(CONFIG.format(**settings, **workload._asdict(), workers=WORKERS, more=more))
    data = f"data.train={{plugin='python', target='gpu_workloads:{workload.dataset}'}}"
    return milliseconds_in_stoker(config, folder / f"{model}-{is_fused}", data)


def show_snapshots(run):
    spent = [each["spent"] for each in records_of(run) if each["type"] == "progress"]
    pauses = [1000 * each["saving"] for each in spent if each["saving"]]
    print(f"  its snapshots paused it for {', '.join(f'{x:.1f}' for x in pauses[:8]) or 0} ms")


def native(folder):
    workload = WORKLOADS["Perceptron"]
    settings = {"batch_size": workload.batch_size, "hidden": [256], "device": "cuda"}
    config = write_config(folder, 65536, 784, **settings, steps=10 * workload.steps)
    return milliseconds_in_stoker(config, folder / "run", "train.log_every=1")


if __name__ == "__main__":
    folder = Path(sys.argv[1], "training")
    folder.mkdir()
    print(f"\n== a step, on {torch.cuda.get_device_name()} with PyTorch {torch.__version__}")
    show("mlp", native(folder / "mlp"), *loops("Perceptron", True))
    for model, is_fused in itertools.product(WORKLOADS, (False, True)):
        name = f"{model}, {'fused' if is_fused else 'default'} AdamW"
        show(name, hosted(folder, model, is_fused), *loops(model, is_fused))
        show_snapshots(folder / f"{model}-{is_fused}")
