"""Modules whose evaluation goes wrong, or changes them."""

import torch
from torch.nn import functional

import stoker
from lapses import note
from late_failures import fail
from nets import Net


class Stepping(Net):
    def training_step(self, batch):
        return functional.cross_entropy(self(batch["x"]), batch["y"])

    def validation_step(self, batch):
        return self.training_step(batch)


class FailsBeforeACollective(Stepping):
    def on_validation_epoch_end(self):
        fail("raise_an_error", 10, rank=1)
        self.log("ranks", self.all_gather(torch.ones(())).sum())


class FailsAtOnce(Stepping):
    def validation_step(self, batch):
        return batch["label"]


class Logs(Stepping):
    def __init__(self):
        super().__init__()
        note("built")

    def validation_step(self, batch):
        stoker.log("draw", torch.rand(()))
        return self.training_step(batch)


class LearnsFromEvaluating(Logs):
    def validation_step(self, batch):
        self[0].weight.mul_(0.9)
        return super().validation_step(batch)
