"""What modules that were written for Lightning do between their steps."""

import collections

import torch
from torch import nn
from torch.nn import functional

import stoker
from lapses import note
from lean_imports import torchmetrics


class Merging(nn.Linear):
    """As a low-rank adapter, which is added to the weights for an evaluation."""

    merged = False

    def train(self, mode=True):
        if self.merged == mode:
            self.weight.data += -0.25 if mode else 0.25
            self.merged = not mode
        return super().train(mode)


class Habitual(nn.Module):
    def __init__(self):
        super().__init__()
        self.teacher = nn.BatchNorm1d(6).requires_grad_(False).eval()
        self.pretrained = nn.Sequential(nn.Linear(6, 6), nn.Dropout(0.1)).eval()
        self.noise, self.head = nn.Dropout(0.5), Merging(6, 3)
        self.register_buffer("spare", torch.zeros(3))
        self.register_buffer("rows", torch.zeros(()))
        self.seen, self.judged = torchmetrics.SumMetric(), torchmetrics.SumMetric()
        self.tally = stoker.register_state("tally", {"by_set": collections.defaultdict(int)})

    def setup(self, stage):
        self.noise.eval()

    def on_train_start(self):
        self.pretrained[0].bias.requires_grad_(False)

    def on_train_epoch_start(self):
        self._phase = "main" if self.current_epoch else "warm"
        self.pretrained[0].bias.requires_grad_(self._phase == "main")

    def loss_of(self, batch):
        self.tally["by_set"][stoker.clock().set, self.current_epoch] += 1
        scale = len(self._phase) / sum(self.tally["by_set"].values())
        x = self.noise(self.pretrained(self.teacher(batch[0])))
        return functional.cross_entropy(self.head(x) * scale, batch[1])

    def training_step(self, batch):
        modes = [each.training for each in (self.teacher, self.pretrained, self.noise)]
        assert modes == [False, True, False]
        self.seen.update(len(batch[0]))
        self.log("seen", self.seen, on_epoch=True)
        self.log("lr", 7.0)
        return self.loss_of(batch)

    def swap(self):
        self.head.bias.data, self.spare = self.spare, self.head.bias.data

    def on_validation_epoch_start(self):
        self.swap()

    def validation_step(self, batch):
        self.rows += len(batch[0])
        self.judged(len(batch[0]))
        self.log("judged", self.judged)
        return self.loss_of(batch)

    def on_validation_epoch_end(self):
        self.swap()

    def on_train_epoch_end(self):
        self.log("rank", stoker.rank(), sync_dist=True)
        own = torch.arange(stoker.rank() + 1.0, requires_grad=True)
        everyones = self.all_gather(own, sync_grads=True)
        (gradient,) = torch.autograd.grad(everyones.sum(), own)
        if stoker.rank() == 0:
            note(f"{everyones.flatten().tolist()} {gradient.tolist()}")
        self.trainer.should_stop = self.current_epoch == 2
