"""Datasets whose items hold text, and a model and a hook that write down what they get."""

import json
from collections import namedtuple
from collections.abc import Iterator
from typing import Any

import numpy as np

Record = namedtuple("Record", "x label name")


def numbers(index: int, length: int = 2) -> Any:
    return np.full(length, index, "f4")


ITEMS = {
    "named": lambda i: {"x": numbers(i), "name": f"né\0{i}", "y": i % 3},
    "pair": lambda i: (numbers(i), f"caption {i}"),
    "triple": lambda i: (numbers(i), i % 3, bytes([i, 0, 255])),
    "record": lambda i: Record(numbers(i), i % 3, "a" * i),
    "nested": lambda i: {"x": numbers(i), "meta": {"id": i, "tags": [f"a{i}", f"b{i}"]}},
    "words": lambda i: {"x": numbers(i), "words": ["w"] * i} | ({"note": "odd"} if i % 2 else {}),
    "tokens": lambda i: {"x": [7] * (i + 1), "name": str(i)},
    "token_pair": lambda i: ([7] * (i + 1), str(i)),
}


class Items:
    def __init__(self, kind: str, bad: int = -1) -> None:
        self.kind, self.bad = kind, bad

    def __len__(self) -> int:
        return 6

    def __getitem__(self, index: int) -> Any:
        if index == self.bad:
            raise ValueError("it is damaged")
        return ITEMS[self.kind](index)


class Stream:
    def __iter__(self) -> Iterator[Any]:
        return map(ITEMS["named"], range(6))


def collate(items: list[Any]) -> Any:
    return {"x": np.stack([item["x"] for item in items]), "all": "".join(x["name"] for x in items)}


def plain(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: plain(each) for key, each in batch.items()}
    if hasattr(batch, "_asdict"):
        return {"namedtuple": plain(batch._asdict())}
    if isinstance(batch, (list, tuple)):
        return [plain(each) for each in batch]
    if isinstance(batch, bytes):
        return {"bytes": batch.hex()}
    return batch.tolist() if hasattr(batch, "tolist") else batch


def write(file: str, value: Any) -> None:
    with open(file, "a") as out:
        print(json.dumps(plain(value)), file=out)


class Hook:
    def after_batch(self, batch: Any) -> None:
        for part in batch.parts:
            write(f"hook-{batch.set}", part)


def model() -> Any:
    import torch

    class Model(torch.nn.Linear):
        def training_step(self, batch: Any) -> Any:
            write("model", batch)
            return self.weight.sum()

        def validation_step(self, batch: Any) -> None:
            pass

    return Model(1, 1, bias=False)
