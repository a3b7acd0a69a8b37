"""Configs whose plugins are the code in user_code/."""

import re
from pathlib import Path

CODE = Path(__file__).parents[1] / "user_code"

# Five steps an epoch. It needs only NumPy, and so starts ten times as fast as TORCH.
NUMPY = f"""
seed = 3
[python]
path = ["{CODE}"]
[data]
batch_size = 8
workers = 1
[data.train]
plugin = "python"
target = "points:Points"
[data.valid]
plugin = "python"
target = "points:Points"
args = {{ samples = 11 }}
[model]
plugin = "mlp"
hidden = [12]
outputs = 3
lr = 0.05
dropout = 0.2
[train]
epochs = 4
[runtime]
threads = 1
"""

# The same data, for a model with batch statistics, dropout and a schedule.
TORCH = f"""{NUMPY[: NUMPY.index("[model]")]}
[model]
plugin = "torch"
target = "nets:Net"
loss = {{ target = "torch.nn:CrossEntropyLoss" }}
optimizer = {{ target = "torch.optim:AdamW", args = {{ lr = 0.02 }} }}
scheduler = {{ target = "torch.optim.lr_scheduler:ExponentialLR", args = {{ gamma = 0.9 }} }}
{NUMPY[NUMPY.index("[train]") :]}
"""

# For a module that has a training_step.
OWN_STEP = "\n".join(line for line in TORCH.splitlines() if not line.startswith("loss ="))

# For one that has configure_optimizers as well.
OWN_OPTIMIZERS = re.sub("(optimizer|scheduler) = .*", "", OWN_STEP)


def hook(name, target, args="{}"):
    return f"hooks.{name}={{plugin='python', target='{target}', args={args}}}"


def dataset(name, target, args="{}", more=""):
    return f"data.{name}={{plugin='python', target='{target}', args={args}{more and ', '}{more}}}"


RECORDED = hook("recorder", "watchers:Recorder")


def stop_after(step):
    return hook("stopper", "watchers:Stopper", f"{{steps=[{step}]}}")


def recorded(stoker, table="train"):
    """The rows of each step, of all ranks together and once each, which RECORDED has written."""
    steps = {}
    for file in sorted(stoker.folder.glob("recorded-*")):
        for batch in stoker.batches(file.name):
            if batch["set"] == table:
                parts = steps.setdefault((batch["epoch"], batch["step"]), {})
                parts[(file.name, *batch["indices"])] = batch["x"]
        file.unlink()
    return {when: [row for rows in steps[when].values() for row in rows] for when in sorted(steps)}


# Two steps an epoch. On three ranks, the second has a rank with a sample, one with a sample without
# labels, and one with nothing. The evaluation's last batch has one row.
BLOCKS = f"""
seed = 3
[python]
path = ["{CODE}"]
[data]
batch_size = 8
workers = 0
shuffle = false
[data.train]
plugin = "python"
target = "nets:Sentences"
args = {{ samples = 10 }}
collate = "nets:padded"
[data.valid]
plugin = "python"
target = "nets:Sentences"
args = {{ samples = 9 }}
collate = "nets:padded"
[model]
plugin = "torch"
target = "blocks:Tagger"
optimizer = {{ target = "torch.optim:AdamW", args = {{ lr = 0.02, eps = 1e-4 }} }}
[train]
epochs = 2
[runtime]
threads = 1
"""

FSDP = "model.fsdp.wrap=['blocks:Block']"
