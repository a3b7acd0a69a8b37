"""Modules, and datasets that need PyTorch."""

import os

import torch
from torch import nn
from torch.nn import functional

from lapses import note


class Net(nn.Sequential):
    def __init__(self, dropout=0.2, norm=True):
        middle = nn.BatchNorm1d(12) if norm else nn.Identity()
        # Before a normalisation, a bias gets only rounding errors for a gradient.
        first = nn.Linear(6, 12, bias=not norm)
        super().__init__(first, middle, nn.ReLU(), nn.Dropout(dropout), nn.Linear(12, 3))


class Deep(nn.Module):
    """Its layers run in the order that DDP does not expect, and fill several buckets."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(40, 3), nn.Linear(40, 40), nn.Linear(6, 40)])
        variables = [os.environ[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")]
        total = torch.ones(1)
        torch.distributed.all_reduce(total)
        note(f"{torch.distributed.get_rank()} {' '.join(variables)} {total.item():.0f}")

    def forward(self, x):
        for layer in reversed(self.layers):
            x = layer(functional.dropout(x.tanh(), 0.1, self.training))
        return x


class Wasteful(Net):
    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.ones(2))


class Sentences(torch.utils.data.Dataset):
    """Of uneven length. Every fourth has no label that counts."""

    def __init__(self, samples=9):
        self.samples = samples

    def __len__(self):
        return self.samples

    def __getitem__(self, index):
        tokens = torch.arange(index, 2 * index + 2) * 3 % 7
        return tokens, tokens.roll(1) if index % 4 else torch.full_like(tokens, -100)


def padded(items):
    tokens, labels = zip(*items, strict=True)
    pad = nn.utils.rnn.pad_sequence
    return {"x": pad(tokens, True), "y": pad(labels, True, -100)}


class Tagger(nn.Module):
    """With tied weights."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(7, 5), nn.Linear(5, 7)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.embedding(tokens).tanh()).transpose(1, 2)


class SteppingTagger(Tagger):
    """It takes its batch apart, smooths its labels, and has no validation_step."""

    def __init__(self):
        super().__init__()
        self.register_buffer("passes", torch.zeros(()))

    def training_step(self, batch, _index):
        labels = batch.pop("y")
        self.passes += 1
        loss = functional.cross_entropy(self(batch["x"]), labels, label_smoothing=0.1)
        return {"loss": loss, "labelled": ((labels >= 0).float().mean(), labels.numel())}


class FlatTagger(Tagger):
    """On a GPU, only the cross-entropy of flat logits has a deterministic kernel."""

    def training_step(self, batch):
        logits = self(batch["x"]).transpose(1, 2).flatten(0, 1)
        return functional.cross_entropy(logits, batch["y"].flatten())


class Masked(Net):
    """Only the samples of the first class count."""

    def training_step(self, batch):
        x, y = batch
        counts = y == 0
        mean = (self(x).square().mean(1) * counts).sum() / counts.sum()
        return {"loss": (mean, counts.sum())}

    def validation_step(self, batch):
        return {"rows": len(batch[0])}


class Summing(Net):
    def training_step(self, batch):
        return functional.cross_entropy(self(batch[0]), batch[1], reduction="sum")


class Painter(nn.Linear):
    """Its loss is a mean over many more things than rows."""

    def __init__(self):
        super().__init__(6, 1)

    def training_step(self, batch):
        pixels = self(batch[0]).float().expand(-1, 200_000)
        return functional.mse_loss(pixels, torch.ones_like(pixels))
