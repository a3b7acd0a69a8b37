"""loading_script.py FILE: a plain script that times its DataLoaders, and reads all of each batch.
It writes the seconds for each case to the file."""

import json
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader


class Rows(torch.utils.data.Dataset):
    def __init__(self, count, *shape):
        self.values = torch.rand(count, *shape)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return self.values[index], index % 10


def seconds_of(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def read_all(loader):
    for x, _ in loader:
        x.sum()


def read_first(dataset):
    next(iter(DataLoader(dataset, 64, shuffle=True, num_workers=2)))


torch.set_num_threads(1)
small, large = Rows(60_000, 784), Rows(1024, 3, 224, 224)
figures = {"the script's first batch": seconds_of(read_first, small)}
figures["a later epoch's first batch"] = min(seconds_of(read_first, small) for _ in range(5))
for name, dataset, batch_size in [("small", small, 64), ("large", large, 32)]:
    for workers in (0, 1, 2):
        # Persistent workers are PyTorch's faster ones.
        loader = DataLoader(
            dataset, batch_size, True, num_workers=workers, persistent_workers=workers > 0
        )
        read_all(loader)
        seconds = sum(seconds_of(read_all, loader) for _ in range(2))
        figures[f"{name}, {workers} workers"] = seconds / 2 / len(loader)
Path(sys.argv[1]).write_text(json.dumps(figures))
