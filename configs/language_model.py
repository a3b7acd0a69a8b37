"""Predicts the next character of a text; by default, of the manual that comes with Python."""

import hashlib
import math
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import Tensor, nn
from torch.nn import functional

import stoker


def read(file: str) -> str:
    return Path(file).read_text("utf-8") if file else "\n".join(dict.fromkeys(topics.values()))


class Passages:
    def __init__(self, file: str, context: int, held_out: bool) -> None:
        self.text = read(file)
        self.numbers = {character: number for number, character in enumerate(stoker.prepared())}
        self.context = context
        starts = range(0, len(self.text) - context, context)
        self.starts = [each for at, each in enumerate(starts) if (at % 10 == 9) == held_out]

    @staticmethod
    def prepare(file: str) -> list[str]:
        return sorted(set(read(file)))

    def fingerprint(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        passage = self.text[self.starts[index] : self.starts[index] + self.context + 1]
        tokens = torch.tensor([self.numbers[character] for character in passage])
        return tokens[:-1], tokens[1:]


def warm_cosine(optimizer: torch.optim.Optimizer, steps: int) -> object:
    def share(step: int) -> float:
        return min((step + 1) / (0.05 * steps), (1 + math.cos(math.pi * step / steps)) / 2)

    return torch.optim.lr_scheduler.LambdaLR(optimizer, share)


class Transformer(nn.Module):
    def __init__(self, context: int, width: int, layers: int) -> None:
        super().__init__()
        characters = len(stoker.prepared())
        self.embedding = nn.Embedding(characters, width)
        nn.init.normal_(self.embedding.weight, std=0.05)
        self.places = nn.Parameter(torch.randn(context, width) * 0.05)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, 0.05, batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, characters)
        self.head.weight = self.embedding.weight

    def forward(self, tokens: Tensor) -> Tensor:
        future = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], tokens.device)
        hidden = self.embedding(tokens) + self.places[: tokens.shape[1]]
        for layer in self.layers:
            hidden = layer(hidden, future, is_causal=True)
        return self.head(self.norm(hidden))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        tokens, following = batch
        return functional.cross_entropy(self(tokens).flatten(0, 1), following.flatten())

    def on_validation_end(self, metrics: dict[str, float]) -> None:
        stoker.log("perplexity", math.exp(metrics["valid/loss"]))
