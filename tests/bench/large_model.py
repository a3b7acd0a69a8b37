"""A model of 1 GB, for `large_models.py`. Run by torchrun, this is the hand-written FSDP loop."""

import json
import os
import re
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

WIDTH, BLOCKS, ROWS, STEPS, SAVED_STEP = 1024, 30, 64, 11, 10


class Block(nn.Sequential):
    def __init__(self):
        layers = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        super().__init__(nn.LayerNorm(WIDTH), *layers)

    def forward(self, x):
        return x + super().forward(x)


class Rows:
    def __len__(self):
        return 2 * ROWS * STEPS

    def __getitem__(self, index):
        return torch.full((WIDTH,), index / 99).sin() * torch.arange(WIDTH).cos()


def note(event):
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    with Path(os.environ["NOTES"], f"rank-{os.environ['RANK']}").open("a") as file:
        print(json.dumps([event, time.monotonic(), peak]), file=file)


class Net(nn.Sequential):
    def __init__(self):
        super().__init__(*[Block() for _ in range(BLOCKS)])
        register_optimizer_step_post_hook(lambda *_: note("updated"))
        note("built")

    def training_step(self, batch):
        note("began")
        return (self(batch) - batch.roll(1, 1)).square().mean()


def train_by_hand(folder):
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("gloo")
    # async_save's collectives would otherwise get mixed up with training's.
    saving_group = dist.new_group(backend="gloo")
    net = Net()
    for module in (*net, net):
        fully_shard(module)
    optimizer = torch.optim.AdamW(net.parameters(), 1e-5)
    batches = torch.stack([Rows()[at] for at in range(len(Rows()))]).view(STEPS, 2, ROWS, WIDTH)
    for step, batch in enumerate(batches[:, dist.get_rank()], 1):
        optimizer.zero_grad()
        net.training_step(batch).backward()
        optimizer.step()
        if step == SAVED_STEP:
            state = dict(zip(("model", "optimizer"), get_state_dict(net, optimizer), strict=True))
            saving = dcp.async_save(state, checkpoint_id=folder, process_group=saving_group)
    saving.result()
    dist.destroy_process_group()


if __name__ == "__main__":
    train_by_hand(sys.argv[1])
