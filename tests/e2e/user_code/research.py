"""Modules that bring their own optimizers, records and state."""

import random

import torch
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler

import stoker
from lapses import note
from nets import Net


class Configured(Net):
    """Two optimizers, and a scheduler of each kind."""

    def __init__(self, total):
        super().__init__(dropout=0)
        self.total = total

    def configure_optimizers(self, rate):
        groups = [{"params": self[0].parameters()}, {"params": self[1].parameters(), "eps": 0.1}]
        body, head = torch.optim.AdamW(groups), torch.optim.SGD(self[4].parameters(), rate)
        cycle = lr_scheduler.OneCycleLR(body, rate, self.total)
        plateau = lr_scheduler.ReduceLROnPlateau(head, factor=0.5, patience=0, threshold=0.3)
        return [body, head], [
            {"scheduler": cycle, "interval": "step"},
            lr_scheduler.ExponentialLR(head, 0.8),
            {"scheduler": plateau, "monitor": "val_loss"},
        ]

    def training_step(self, batch):
        return functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch))
        return {"bias": self[4].bias[0].item()}


class Stateful(Net):
    """All that it does hangs on state beside its weights."""

    def __init__(self):
        super().__init__()
        self.chance = stoker.register_state("chance", random.Random(stoker.rank()))
        self.tally = stoker.register_state("tally", {"loss": 0.0})
        self.unsaved = 0

    def say(self, what):
        if stoker.rank() == 0:
            clock = stoker.clock()
            note(f"{what} {clock.step} {clock.epoch} {clock.set} {self.global_step}")

    def on_train_epoch_start(self):
        self.say("begin")
        if self.current_epoch == 1:
            self[1].eval()
            self[4].bias.requires_grad_(False)

    def training_step(self, batch):
        assert self[1].training == (self.current_epoch == 0)
        self.unsaved += 1
        scale = 1 + self.chance.random() + self.tally["loss"]
        return functional.cross_entropy(self(batch[0] * scale), batch[1])

    def on_train_batch_end(self, outputs, batch, index):
        self.tally["loss"] = outputs["loss"].item()
        self.say(f"update-{index}")

    def validation_step(self, batch):
        return {"loss": functional.cross_entropy(self(batch[0]), batch[1])}

    def on_validation_end(self, metrics):
        self.tally["loss"] += metrics["valid/loss"]
        self.say("validated")

    def on_train_epoch_end(self):
        self.say("end")


class Ranking(Net):
    def validation_step(self, batch):
        x, _ = batch
        numbers = (100 * x[:, 0]).round().long()
        names = [f"n{each}" for each in numbers.tolist()]
        return {
            "records": {"x": x, "names": names, "pair": (numbers, x), "bare": numbers.squeeze()}
        }

    def validation_end(self, records):
        numbers = (100 * records["x"][:, 0]).round().long().tolist()
        assert records["pair"][0].tolist() == numbers == records["bare"].tolist()
        note(f"{stoker.clock().set} {numbers} {records['names'] == [f'n{n}' for n in numbers]}")
        return {"score": [1, 3, 2, 2, 2][stoker.clock().epoch - 1]}


class Gathering(Net):
    """As it would be written for Lightning."""

    def setup(self, stage):
        self.stage, self.rows = stage, []

    def training_step(self, batch):
        return functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch):
        self.rows.append(len(batch[0]))
        self.log("valid/rows", len(batch[0]), batch_size=1)

    def on_validation_epoch_end(self):
        self.log("own", sum(self.rows), sync_dist=True)
        self.log_dict({self.stage: self.all_gather(sum(self.rows)).sum()})
        self.log("length", self.trainer.estimated_stepping_batches)
        self.rows.clear()


class Adversaries(nn.Module):
    """Its critic sums the gradients of two steps, and its artist's are assigned."""

    automatic_optimization = False

    def __init__(self):
        super().__init__()
        self.artist = nn.Linear(6, 6)
        self.critic = nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 1))

    def configure_optimizers(self):
        optimizers = [torch.optim.SGD(each.parameters(), 0.1, 0.5) for each in self.children()]
        return optimizers, [lr_scheduler.ExponentialLR(optimizers[0], 0.9)]

    def training_step(self, batch, index):
        for_artist, for_critic = self.optimizers()
        real, made = batch[0], self.artist(batch[0].flip(1))
        self.toggle_optimizer(for_critic)
        self.critic(real).square().mean().backward()
        self.manual_backward((self.critic(made.detach()) - 1).square().mean())
        if index % 2:
            self.clip_gradients(for_critic, 0.5)
            for_critic.step()
            for_critic.zero_grad()
        self.untoggle_optimizer(for_critic)

        loss = self.critic(made).square().mean()
        own = list(self.artist.parameters())
        for each, gradient in zip(own, torch.autograd.grad(loss, own), strict=True):
            each.grad = gradient if each.grad is None else each.grad.copy_(gradient)
        for_artist.step()
        self.lr_schedulers().step()
        self.log("artist", loss)


class Labelled(Net):
    """As Hugging Face's models are."""

    def forward(self, x, labels=None):
        logits = super().forward(x)
        return {"loss": functional.cross_entropy(logits, labels), "logits": logits}


def named(items):
    x, labels = torch.utils.data.default_collate(items)
    return {"x": x, "labels": labels}
