"""A job for torchrun, which saves after each epoch and continues from there.

"hardened" adds what PyTorch's and MLflow's own options offer: time-outs and logging in the
background. It also seeds each epoch, so that a restart can give the same weights.
"""

import datetime
import os
import sys

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler

from faulty_code import BATCH_SIZE, EPOCHS, STEPS_PER_EPOCH, Net, Points


def join_group(timeout_seconds):
    if not timeout_seconds:
        return distributed.init_process_group("gloo")
    # Otherwise a restarted rank may read a dead one's address from the launcher's store.
    store, rank, ranks = next(distributed.rendezvous("env://"))
    store = distributed.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    timeout = datetime.timedelta(seconds=timeout_seconds)
    return distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=ranks, timeout=timeout
    )


def main(timeout_seconds):
    is_hardened = timeout_seconds > 0
    join_group(timeout_seconds)
    rank = distributed.get_rank()
    is_tracked = rank == 0 and "MLFLOW_TRACKING_URI" in os.environ
    if is_tracked:
        import mlflow

        mlflow.start_run()
    distributed.monitored_barrier(timeout=datetime.timedelta(minutes=5))
    torch.manual_seed(rank)
    net = Net()
    optimizer, first_epoch = torch.optim.AdamW(net.parameters()), 0
    if os.path.exists("checkpoint.pt"):
        weights, moments, first_epoch = torch.load("checkpoint.pt")
        net.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    model, sampler = nn.parallel.DistributedDataParallel(net), DistributedSampler(Points())
    loader = DataLoader(
        Points(), BATCH_SIZE // 2, sampler=sampler, num_workers=1, timeout=timeout_seconds
    )
    for epoch in range(first_epoch, EPOCHS):
        sampler.set_epoch(epoch)
        if is_hardened:
            torch.manual_seed(2 * epoch + rank)
        for step, (x, y) in enumerate(loader, epoch * STEPS_PER_EPOCH + 1):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            if is_tracked:
                mlflow.log_metric("train/loss", loss.item(), step, synchronous=not is_hardened)
        if rank == 0:
            torch.save((net.state_dict(), optimizer.state_dict(), epoch + 1), "checkpoint.new")
            os.replace("checkpoint.new", "checkpoint.pt")
    if rank == 0:
        torch.save(net.state_dict(), "final.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(float(sys.argv[1]))
