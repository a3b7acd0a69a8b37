"""The work of configs/fashion_mlp.toml in PyTorch, as usually written and as tuned.

Under torchrun it uses DDP on Gloo, with the same global batch. Neither saves checkpoints
or logs each step, which favours them.
"""

import argparse
import gzip
import os
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
BATCH_SIZE, EPOCHS = 128, 5
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def load(prefix):
    def array(name, header_bytes):
        raw = gzip.decompress((FOLDER / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return torch.from_numpy(np.frombuffer(raw, np.uint8, offset=header_bytes).copy())

    return array("images-idx3", 16).view(-1, 784).float().div_(255), array("labels-idx1", 8).long()


def batches_in_memory(x, y):
    for indices in torch.randperm(len(x))[RANK::RANKS].split(BATCH_SIZE // RANKS):
        yield x.index_select(0, indices), y.index_select(0, indices)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("style", choices=["usual", "tuned"])
    tuned = parser.parse_args().style == "tuned"
    torch.manual_seed(1)
    torch.set_flush_denormal(tuned)
    train, (valid_x, valid_y) = load("train"), load("t10k")
    net = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    model, dataset = net, TensorDataset(*train)
    if RANKS > 1:
        torch.distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(
            net, gradient_as_bucket_view=tuned, static_graph=tuned
        )
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-3, fused=tuned or None)
    steps = EPOCHS * -(-len(train[0]) // BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    sampler = DistributedSampler(dataset, RANKS, RANK)
    loader = DataLoader(
        dataset, BATCH_SIZE // RANKS, sampler=sampler, num_workers=1, persistent_workers=True
    )
    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        for x, y in batches_in_memory(*train) if tuned else loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            schedule.step()
        with torch.inference_mode():
            accuracy = (net(valid_x).argmax(1) == valid_y).float().mean().item()
    print(f"valid/accuracy {accuracy:.4f}")
    if RANKS > 1:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
