"""The peers of Python's plugins: `loop MODEL THREADS FILE`, `load DATASET BATCH` and
`train MODEL WORKERS STEPS`."""

import itertools
import math
import sys
import time

import torch
from torch.utils.data import DataLoader

import shared_code


def loop(model, threads, file):
    """Endless, over preloaded tensors. Writes the time of each step."""
    torch.set_num_threads(int(threads))
    data, net = shared_code.fashion(), getattr(shared_code, model)()
    parameters = list(net.parameters())
    optimizer, loss_of = torch.optim.AdamW(parameters), torch.nn.CrossEntropyLoss()
    with open(file, "w") as times:
        while True:
            for rows in torch.randperm(len(data)).split(128):
                optimizer.zero_grad()
                loss = loss_of(net(data.images[rows]), data.labels[rows])
                loss.backward()
                norms = torch._foreach_norm([each.grad for each in parameters])
                norm = torch.linalg.vector_norm(torch.stack(norms))
                if not (math.isfinite(loss.item()) and math.isfinite(norm)):
                    sys.exit("the loss or its gradient is not finite")
                optimizer.step()
                print(time.time(), file=times, flush=True)


def load(dataset, batch_size):
    """As `stoker bench`: one epoch to warm up, and then whole epochs for at least a second."""
    data = getattr(shared_code, dataset)()
    loader = DataLoader(data, int(batch_size), True, num_workers=2, persistent_workers=True)
    sum(1 for _ in loader)
    samples, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < 1:
        sum(1 for _ in loader)
        samples += len(data)
    print(samples / seconds)


def train(model, workers, steps):
    """This is a script as it is usually written."""
    net = getattr(shared_code, model)()
    optimizer, loss_of = torch.optim.AdamW(net.parameters()), torch.nn.CrossEntropyLoss()
    workers = {"num_workers": int(workers), "persistent_workers": int(workers) > 0}
    loader = DataLoader(shared_code.fashion(), 128, True, **workers)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    for images, labels in itertools.islice(batches, int(steps)):
        optimizer.zero_grad()
        loss_of(net(images), labels).backward()
        optimizer.step()


if __name__ == "__main__":
    {"loop": loop, "load": load, "train": train}[sys.argv[1]](*sys.argv[2:])
