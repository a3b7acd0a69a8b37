"""Ordinary PyTorch code, which knows nothing of Stoker."""

import gzip
from pathlib import Path

import torch
from torch import nn


def read_idx(path: Path, header_bytes: int) -> torch.Tensor:
    content = bytearray(gzip.decompress(path.read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=header_bytes)


class FashionMnist:
    def __init__(self, folder: str, split: str) -> None:
        self.images = read_idx(Path(folder, f"{split}-images-idx3-ubyte.gz"), 16).view(
            -1, 1, 28, 28
        )
        self.labels = read_idx(Path(folder, f"{split}-labels-idx1-ubyte.gz"), 8).long()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.images[index], self.labels[index]


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU())


class Net(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(block(1, width), block(width, 2 * width), nn.Flatten())
        self.head = nn.Sequential(
            nn.Linear(2 * width * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10)
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(images / 255))
