"""A dataset and a model that go wrong once, when faults.py has left a file that says how."""

import ctypes
import os
import threading
import time
from pathlib import Path

import torch
from torch import nn

BATCH_SIZE, STEPS_PER_EPOCH, EPOCHS = 16, 50, 8


def is_due(fault):
    try:
        os.rename(f"due-{fault}", "struck")
    except FileNotFoundError:
        return False
    return True


class Points(torch.utils.data.Dataset):
    def __len__(self):
        return BATCH_SIZE * STEPS_PER_EPOCH

    def __getitem__(self, index):
        if is_due("blocked worker"):
            threading.Event().wait()
        if is_due("crashed worker"):
            ctypes.string_at(8)
        return torch.cos(torch.arange(6) * (index % 3 + 1) + index / 7), index % 3


class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(6, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 3))
        self.rank = torch.distributed.get_rank()
        Path(f"pid-{self.rank}").write_text(str(os.getpid()))

    def forward(self, x):
        time.sleep(0.01)  # so that a fault from outside comes in the middle
        if self.rank == 0:
            with open("steps", "a") as steps:
                steps.write(".")
        elif is_due("blocked rank"):
            threading.Event().wait()
        elif is_due("NaN"):
            x = x * torch.nan
        return super().forward(x)
