"""FSDP on two CPU ranks, beside a hand-written loop with async_save, and beside DDP."""

import itertools
import json
import statistics
import sys
from pathlib import Path

from large_model import ROWS, SAVED_STEP, STEPS
from measuring import IN_OWN_NETWORK, STOKER, TORCHRUN, scratch, spread, timed, verdict

CODE = Path(__file__).with_name("large_model.py")
CONFIG = f"""
data.batch_size = {2 * ROWS}
data.workers = 0
data.train = {{ plugin = "python", target = "{CODE}:Rows" }}
train.steps = {STEPS}
runtime = {{ ranks = 2, threads = 1, device = "cpu" }}
checkpoint.every_steps = {SAVED_STEP}
python.executable = "{sys.executable}"
[model]
plugin = "torch"
target = "{CODE}:Net"
optimizer = {{ target = "torch.optim:AdamW", args = {{ lr = 1e-5 }} }}
"""


def _measured(command_in):
    """Returns the seconds of a step and of a save's stall, and a rank's peak memory before and
    after the save. Each is that of the rank for which it is greater."""
    with scratch() as folder:
        timed(["env", f"NOTES={folder}", "OMP_NUM_THREADS=1", *command_in(folder)])
        ranks = [
            list(map(json.loads, each.read_text().splitlines()))
            for each in Path(folder).glob("rank-*")
        ]
    figures = []
    for notes in ranks:
        began, updated = (
            [each[1:] for each in notes if each[0] == kind] for kind in ("began", "updated")
        )
        # The first two steps make the optimizer's state, and their memory.
        steps = [b[0] - a[0] for a, b in itertools.pairwise(began[2:SAVED_STEP])]
        stall = began[SAVED_STEP][0] - updated[SAVED_STEP - 1][0]
        figures.append(
            (statistics.median(steps), stall, updated[SAVED_STEP - 1][1], updated[-1][1])
        )
    return list(map(max, zip(*figures, strict=True)))


def _ours(*overrides):
    def command_in(folder):
        Path(folder, "c.toml").write_text(CONFIG)
        return [STOKER, "run", f"{folder}/c.toml", *overrides, "--out", f"{folder}/run"]

    return _measured(command_in)


def fsdp(rounds):
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(_ours("model.fsdp.wrap=['Block']"))
        theirs.append(
            _measured(lambda folder: [*IN_OWN_NETWORK, *TORCHRUN, CODE, f"{folder}/saved"])
        )
    for at, (name, most) in enumerate([("a step", 1.03), ("a save's stall", 1)]):
        own, other = ([each[at] for each in side] for side in (ours, theirs))
        ratios = [a / b for a, b in zip(own, other, strict=True)]
        print(f"{name}: {spread(own, 's')} against {spread(other, 's')}: {spread(ratios, 'x')}")
        print(verdict(statistics.median(ratios) <= most, f"{most}x"))
    replicated = _ours()
    for at, name in [(2, "before a save"), (3, "with a save")]:
        peak = statistics.median(each[at] for each in ours)
        print(f"peak memory {name}: {peak / 1e9:.2f} GB against DDP's {replicated[at] / 1e9:.2f}")
        print(f"{peak / replicated[at]:.0%};", verdict(peak < 0.65 * replicated[at], "65%"))
