"""Recognises digits in made-up spectrograms, where each letter is a chord of varying length."""

import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import stoker

WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
BANDS = 20


class Utterances:
    def __init__(self, count: int, seed: int) -> None:
        chance = random.Random(seed)
        self.texts = [" ".join(chance.choices(WORDS, k=chance.randint(1, 4))) for _ in range(count)]
        self.durations = [[chance.randint(3, 5) for _ in text] for text in self.texts]
        self.alphabet: str = stoker.prepared()
        self.chords = torch.randn(len(self.alphabet), BANDS)

    @staticmethod
    def prepare() -> str:
        """Stands for training a tokenizer."""
        return "-" + "".join(sorted(set(" ".join(WORDS))))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> dict[str, Any]:
        tokens = torch.tensor([self.alphabet.index(letter) for letter in self.texts[index]])
        durations = self.durations[index]
        frames = self.chords[tokens].repeat_interleave(torch.tensor(durations), 0)
        frames *= torch.cat([torch.linspace(1.5, 0.5, each) for each in durations])[:, None]
        noisy = frames + torch.randn_like(frames) * 1.2
        return {"frames": noisy, "tokens": tokens, "text": self.texts[index]}


def padded(items: list[dict[str, Any]]) -> dict[str, Any]:
    batch: dict[str, Any] = {"text": [item["text"] for item in items]}
    for key in ("frames", "tokens"):
        batch[key] = nn.utils.rnn.pad_sequence([item[key] for item in items], batch_first=True)
        batch[f"{key}_lengths"] = torch.tensor([len(item[key]) for item in items])
    return batch


class FrameBudget:
    """Batches of utterances that are about as long, with as many as fit."""

    def __init__(self, utterances: Utterances, frames: int) -> None:
        self.lengths, self.frames = list(map(sum, utterances.durations)), frames

    def __iter__(self) -> Iterator[list[int]]:
        blurred = [length * random.uniform(0.9, 1.1) for length in self.lengths]
        batches: list[list[int]] = [[]]
        for index in sorted(range(len(blurred)), key=blurred.__getitem__):
            if batches[-1] and (len(batches[-1]) + 1) * blurred[index] > self.frames:
                batches.append([])
            batches[-1].append(index)
        random.shuffle(batches)
        return iter(batches)


def edits_between(said: list[str], heard: list[str]) -> int:
    costs = list(range(len(heard) + 1))
    for row, word in enumerate(said, 1):
        above, costs = costs, [row]
        for column, guess in enumerate(heard):
            costs.append(min(above[column] + (word != guess), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1]


class Recogniser(nn.Sequential):
    def __init__(self, width: int) -> None:
        alphabet = stoker.prepared()
        super().__init__(
            *(nn.Conv1d(BANDS, width, 5, padding=2), nn.GELU(), nn.Dropout(0.1)),
            *(nn.Conv1d(width, width, 5, padding=2), nn.GELU()),
            nn.Conv1d(width, len(alphabet), 1),
        )
        self.alphabet = alphabet

    def scores_and_loss(self, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        scores = self(batch["frames"].mT).permute(2, 0, 1).log_softmax(2)
        # On a GPU, this loss has no deterministic backward pass.
        given = [batch[key].cpu() for key in ("tokens", "frames_lengths", "tokens_lengths")]
        return scores, functional.ctc_loss(scores.cpu(), *given)

    def training_step(self, batch: dict[str, Any]) -> Tensor:
        return self.scores_and_loss(batch)[1]

    def validation_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        scores, loss = self.scores_and_loss(batch)
        heard = [
            "".join(self.alphabet[token] for token in path[:length].unique_consecutive() if token)
            for path, length in zip(scores.argmax(2).T.cpu(), batch["frames_lengths"], strict=True)
        ]
        return {"loss": loss, "records": list(zip(batch["text"], heard, strict=True))}

    def validation_end(self, records: list[tuple[str, str]]) -> dict[str, float]:
        stoker.log_text("transcript", "said: {}; heard: {}".format(*records[0]))
        edits = sum(edits_between(said.split(), heard.split()) for said, heard in records)
        return {"wer": edits / sum(len(said.split()) for said, _ in records)}
