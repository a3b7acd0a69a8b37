"""resumable_script.py LOOP [WORD ...]: a plain loop with the few lines that let Stoker resume it.

`kill=7,9` kills the last rank once after each of those steps, and `gate=7` waits there. `forget`
leaves the counters unregistered, and `noisy` makes the dataset draw random numbers.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset
from tqdm import tqdm

import stoker

WORDS = dict(each.partition("=")[::2] for each in sys.argv[2:])
FOLDER = Path(os.environ.get("STOKER_FOLDER", "."))
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Points(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if self.count > 8:
            with open(FOLDER / "reads", "a") as file:
                print(os.environ.get("TORCHELASTIC_RESTART_COUNT"), index, file=file)
        noise = random.random() * np.random.rand() if "noisy" in WORDS else 0
        return torch.tensor([index / 9, index % 3, noise]), torch.tensor([index % 2.0])


class Stream(IterableDataset):
    def __iter__(self):
        return (Points(8)[index] for index in torch.randperm(20).tolist())


class Counted(IterableDataset):
    def __init__(self, has_buffer):
        self.has_buffer, self.place = has_buffer, 0

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]

    def __iter__(self):
        while self.place < 30:
            buffer = range(self.place, self.place + (30 if self.has_buffer else 1))
            self.place = buffer.stop
            for index in buffer:
                yield Points(8 if self.has_buffer else 30)[index]


def wait_until(is_true):
    while not is_true():
        time.sleep(0.01)


def strike(step):
    mark = FOLDER / f"struck-{step}"
    if RANK == RANKS - 1 and str(step) in WORDS.get("kill", "").split(",") and not mark.exists():
        mark.touch()
        saved = (step - 1) // (every := int(WORDS["every"])) * every
        wait_until((FOLDER / f"checkpoints/step-{saved:09}").exists)
        os.kill(os.getpid(), signal.SIGKILL)
    if str(step) == WORDS.get("gate"):
        Path("gate.reached").touch()
        wait_until(Path("gate.open").exists)


def update(loss):
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    schedule.step()
    counts["step"] += 1
    stoker.log("train/loss", loss)
    strike(counts["step"])


def loss_of(batch):
    return (model(batch[0]) - batch[1]).square().mean()


def validate(loader):
    model.eval()
    with torch.no_grad():
        stoker.log("valid/loss", sum(map(loss_of, loader)))
    model.train()


def by_epochs():
    """It has persistent workers, accumulation by the batch's index, and validation in between."""
    workers = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
    sampler = DistributedSampler(Points(40), RANKS, RANK) if RANKS > 1 else None
    train = DataLoader(Points(40), 4 // RANKS, sampler is None, sampler, **workers)
    valid = DataLoader(Points(8), 4, **workers)
    next(iter(valid))
    for epoch in stoker.epochs(1, int(WORDS.get("epochs", 3)) + 1):
        if sampler is not None:
            sampler.set_epoch(epoch)
        counts["scale"] = 1 + random.random()
        for index, batch in enumerate(tqdm(train, file=sys.stdout), 1):
            loss = loss_of(batch) * counts["scale"] / index
            if index % 2:
                scaler.scale(loss).backward()
            else:
                update(loss)
                counts["scale"] *= 0.9
            if index == 6:
                validate(valid)
        validate(valid)


def by_steps():
    """It takes batches from two loaders, which end at different steps."""

    def forever(loader):
        while True:
            yield from loader

    first = DataLoader(Points(20), 4, True, generator=torch.Generator().manual_seed(1))
    second = forever(DataLoader(Points(6), 2, True))
    next(iter(first))
    for one in forever(first):
        update(loss_of(one) + loss_of(next(second)))
        if counts["step"] >= int(WORDS.get("steps", 15)):
            break


def in_phases():
    """It has a stream, nested epochs, and a phase without a loader that builds on the first."""
    for _fold in stoker.epochs(2):
        for _ in stoker.epochs(1):
            for batch in DataLoader(Stream(), 4):
                update(loss_of(batch))
    targets = net[0].weight[:4, :1].detach() + torch.rand(1)
    for _ in stoker.epochs(5):
        update(loss_of([torch.rand(4, 3), targets]))


def with_breaks():
    """In each fold, a phase that stops early gives the targets for the next one."""
    for _fold in stoker.epochs(3):
        for _ in stoker.epochs(9):
            update(loss_of([torch.rand(4, 3), torch.ones(4, 1)]))
            if counts["step"] % 5 == 2:
                break
        targets = net[0].weight[:4, :1].detach() + torch.rand(1)
        for _ in stoker.epochs(3):
            update(loss_of([torch.rand(4, 3), targets]))


def from_bookmarks():
    """Each of its streams has a state_dict, but that of the second leaves out a buffer."""
    loaders = (stoker.DataLoader(Counted(each), 2, num_workers=1) for each in (False, True))
    for first, second in zip(*loaders, strict=True):
        update(loss_of(first) + loss_of(second))


torch.set_num_threads(1)
for seed in (random.seed, np.random.seed, torch.manual_seed):
    seed(RANK)
model = net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
if RANKS > 1:
    distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(net)
stoker.register_state("model", model)
optimizer = stoker.register_state("optimizer", torch.optim.AdamW(model.parameters(), 0.05))
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.9**step)
stoker.register_state("schedule", schedule)
scaler = stoker.register_state("scaler", torch.amp.GradScaler("cpu", growth_interval=3))
counts = {"step": 0}
if "forget" not in WORDS:
    stoker.register_state("counts", counts)
globals()[sys.argv[1]]()
if RANK == 0:
    torch.save(net.state_dict(), FOLDER / "final.pt")
if RANKS > 1:
    distributed.barrier()
    distributed.destroy_process_group()
