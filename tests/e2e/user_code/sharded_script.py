"""sharded_script.py PLAN KILL: a loop of its own, whose last rank is killed once at the step KILL.

PLAN is "fsdp" or "tensor", for tensor parallelism.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

import stoker

FOLDER, PLAN, KILL = Path(os.environ.get("STOKER_FOLDER", ".")), sys.argv[1], int(sys.argv[2])

torch.set_num_threads(1)
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
mesh = init_device_mesh("cpu", (ranks,))


def make_net():
    net = nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 1))
    if PLAN == "tensor":
        plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        return parallel.parallelize_module(net, mesh, plan)
    fully_shard(net[0], mesh=mesh)
    return fully_shard(net, mesh=mesh)


torch.manual_seed(0)
model, average = make_net(), make_net()
optimizer = torch.optim.AdamW(model.parameters(), 0.05)
for name, thing in {"model": model, "optimizer": optimizer, "average": average}.items():
    stoker.register_state(name, thing)
rows = torch.randn(ranks, 16, 3)[rank if PLAN == "fsdp" else 0]
loader = torch.utils.data.DataLoader(rows, 4, shuffle=True)
for epoch in stoker.epochs(3):
    for index, batch in enumerate(loader):
        step = 4 * epoch + index + 1
        if (step, rank) == (KILL, ranks - 1) and not (FOLDER / "struck").exists():
            (FOLDER / "struck").touch()
            while not list(FOLDER.glob("checkpoints/step-*")):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        optimizer.zero_grad()
        (model(batch) - batch[:, :1]).square().mean().backward()
        optimizer.step()
        with torch.no_grad():
            for old, new in zip(average.parameters(), model.parameters(), strict=True):
                old.lerp_(new, 0.1)
            model(batch)

final = [
    {name: each.full_tensor() for name, each in net.state_dict().items()}
    for net in (model, average)
]
if rank == 0:
    torch.save(final, FOLDER / "final.pt")
dist.barrier()
