"""faulty_script.py [FAULT@RANK ...]: a plain training script that goes wrong at its third step."""

import ctypes
import os
import sys
import threading
import time
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader


def is_due(fault):
    rank = distributed.get_rank() if distributed.is_initialized() else 0
    return f"{fault}@{rank}" in sys.argv


def block_forever():
    threading.Event().wait()


def wait_for_gate():
    Path("gate.reached").touch()
    while not Path("gate.open").exists():
        time.sleep(0.01)


class Points(torch.utils.data.Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        if index == 13 and is_due("blocked-worker"):
            block_forever()
        if index == 13 and is_due("crashed-worker"):
            ctypes.string_at(8)
        return torch.full([3], index / 64), torch.ones(1)


def strike():
    if is_due("blocked"):
        block_forever()
    if is_due("raises"):
        raise ValueError("the third step is too much")
    if is_due("barrier"):
        distributed.barrier()
    if is_due("broadcast"):
        distributed.broadcast(torch.zeros(1), 1)
    if is_due("gate"):
        wait_for_gate()


def train(spawned_rank=None):
    if spawned_rank is not None:
        distributed.init_process_group("gloo", rank=spawned_rank, world_size=2)
    elif "RANK" in os.environ:
        distributed.init_process_group("gloo")
    try:
        model = nn.Linear(3, 1)
        if distributed.is_initialized():
            model = nn.parallel.DistributedDataParallel(model)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        loader = DataLoader(Points(), 4, num_workers=2, multiprocessing_context="fork")
        for step, (x, y) in enumerate(loader, 1):
            if step == 3:
                strike()
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
    finally:
        # This makes the other ranks fail before this one has shown its exception.
        if distributed.is_initialized():
            distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(train, nprocs=2) if "spawn" in sys.argv else train()
