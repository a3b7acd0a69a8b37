"""Modules that consist of blocks, for FSDP."""

import copy

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width, dropout):
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        # Only one rank has a part of this.
        self.gain = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return x + self.gain * self.dropout(self.down(self.up(self.norm(x)).tanh()))


class Tagger(nn.Module):
    """It initializes its weights twice, ties two of them, and has a random buffer that no
    checkpoint holds. Its steps use the head outside `forward`."""

    def __init__(self, width=5, dropout=0.0, depth=2, frozen=()):
        super().__init__()
        self.embedding = nn.Embedding(7, width, padding_idx=6)
        self.blocks = nn.Sequential(*[Block(width, dropout) for _ in range(depth)])
        self.register_buffer("shift", torch.randn(width), persistent=False)
        self.head = nn.Linear(width, 7)
        self.head.weight = self.embedding.weight
        for block in self.blocks:
            nn.init.trunc_normal_(block.down.weight, std=width**-0.5)
        for name in frozen:
            self.get_submodule(name).requires_grad_(False)

    def forward(self, tokens):
        return self.blocks(self.embedding(tokens) + self.shift)

    def training_step(self, batch):
        logits = self.head(self(batch["x"]))
        return functional.cross_entropy(logits.flatten(0, 1), batch["y"].flatten())

    def predict_step(self, batch):
        return self.head(self(batch["x"]))[:, 0]


class Counting(Tagger):
    """It collects its evaluation by itself, and calls itself in a callback."""

    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.rows = []

    def validation_step(self, batch):
        self.rows.append(len(batch["x"]))
        return {"loss": self.training_step(batch)}

    def on_validation_epoch_end(self):
        import stoker

        rows = torch.tensor(sum(self.rows), device=self.shift.device)
        torch.distributed.all_reduce(rows)
        self.rows.clear()
        stoker.log("rows", rows)
        stoker.log("probe", self.head(self(torch.arange(3, device=rows.device))).sum())


class Taught(Tagger):
    """Its teacher is frozen, but follows the student."""

    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.teacher = copy.deepcopy(self.blocks[1]).requires_grad_(False)

    def forward(self, tokens):
        return self.teacher(super().forward(tokens))

    def on_train_batch_end(self):
        for own, students in zip(
            self.teacher.parameters(), self.blocks[1].parameters(), strict=True
        ):
            own.data.lerp_(students.data, 0.1)


class Trimmed(Tagger):
    def state_dict(self, *args, **kwargs):
        whole = super().state_dict(*args, **kwargs)
        return {name: each for name, each in whole.items() if not name.startswith("blocks.0.")}


class Renaming(Tagger):
    def state_dict(self, *args, **kwargs):
        return {f"old.{name}": each for name, each in super().state_dict(*args, **kwargs).items()}


class Routed(Tagger):
    """Each rank uses the experts in turn, and begins with another."""

    def __init__(self):
        super().__init__()
        self.experts, self.passes = nn.ModuleList([Block(5, 0), Block(5, 0)]), 0

    def forward(self, tokens):
        self.passes += self.training
        expert = self.experts[(self.passes + torch.distributed.get_rank()) % 2]
        return expert(super().forward(tokens))


class Listing(Tagger):
    def __init__(self):
        super().__init__()
        self.decayed = [self.head.bias]


def shard_blocks(module, options):
    """Each parameter is sharded along its longest axis."""
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Shard

    def placement_of(parameter):
        return Shard(parameter.shape.index(max(parameter.shape)))

    for block in module.blocks:
        fully_shard(block, **options, shard_placement_fn=placement_of)
