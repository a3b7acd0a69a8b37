"""An ordinary training script, which doesn't know Stoker. It fits a curve on one rank or many,
saves on SIGTERM, and continues from its checkpoint.

    python own_loop.py --out mine
    stoker exec runtime.ranks=2 script.restart=true -- python own_loop.py
"""

import argparse
import os
import signal
import threading
from pathlib import Path

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from torch.utils.tensorboard import SummaryWriter


def is_set_on_any_rank(event: threading.Event) -> bool:
    """All ranks must stop after the same epoch, wherever the signal has come first."""
    flag = torch.tensor(int(event.is_set()))
    if distributed.is_initialized():
        distributed.all_reduce(flag)
    return bool(flag)


def main(epochs: int, lr: float, out: Path) -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    torch.manual_seed(0)
    x = 6 * torch.rand(2048, 1) - 3
    points = TensorDataset(x, x.sin())
    net = nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1))
    optimizer = torch.optim.AdamW(net.parameters(), lr)
    checkpoint, first_epoch = out / "own_loop.pt", 0
    if checkpoint.exists():
        weights, moments, first_epoch = torch.load(checkpoint)
        net.load_state_dict(weights)
        optimizer.load_state_dict(moments)

    model: nn.Module = net
    if ranks > 1:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(net)
    sampler: DistributedSampler[int] = DistributedSampler(points, ranks, rank)
    loader = DataLoader(points, 64 // ranks, sampler=sampler, num_workers=1)
    writer = SummaryWriter(out / "summaries") if rank == 0 else None
    for epoch in range(first_epoch, epochs):
        sampler.set_epoch(epoch)
        for step, (inputs, targets) in enumerate(loader, epoch * len(loader) + 1):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(inputs), targets)
            loss.backward()
            optimizer.step()
            if writer:
                writer.add_scalar("train/loss", loss.item(), step)
        if writer:
            print(f"epoch {epoch + 1}: loss {loss.item():.5f}")
            torch.save((net.state_dict(), optimizer.state_dict(), epoch + 1), out / "own_loop.new")
            (out / "own_loop.new").replace(checkpoint)
        if is_set_on_any_rank(stopping):
            break
    if writer:
        writer.close()
    if ranks > 1:
        # Gloo can deadlock at the exit while its thread still frees the last collective's tensor.
        distributed.barrier()
        distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--out", type=Path, default=os.environ.get("STOKER_FOLDER", "."))
    main(**vars(parser.parse_args()))
