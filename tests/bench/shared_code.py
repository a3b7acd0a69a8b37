"""Ordinary datasets and models, which Stoker and its peers both get as they are."""

import random
import sys

import numpy as np
import torch
from torch import nn

from measuring import FASHION_FILES, ROOT

sys.path.append(str(ROOT / "configs"))
import fashion_cnn


def fashion():
    return fashion_cnn.FashionMnist(FASHION_FILES, "train")


class Slices:
    """Half a gigabyte, so that no cache holds it."""

    def __init__(self):
        self.volume = torch.rand(1024, 362, 362)

    def __len__(self):
        return 4 * len(self.volume)

    def __getitem__(self, index):
        return self.volume[index % len(self.volume)]


class Augmented:
    """Draws from all three generators, which Stoker then seeds for every sample."""

    def __init__(self):
        self.plain = fashion()

    def __len__(self):
        return 20_000

    def __getitem__(self, index):
        image, label = self.plain[index]
        image = image.flip(2) if random.random() < 0.5 else image
        image = image.roll(np.random.randint(-2, 3), 1)
        return image / 255 + 0.05 * torch.randn(1, 28, 28), label


class Spectra:
    """Its time goes into arithmetic, which costs the same whoever asks."""

    def __init__(self):
        self.waves = np.random.default_rng(0).standard_normal((64, 400, 400))

    def __len__(self):
        return 4096

    def __getitem__(self, index):
        return np.log1p(np.abs(np.fft.rfft(self.waves[index % 64]))).astype(np.float32)


class Convnet(fashion_cnn.Net):
    def __init__(self):
        super().__init__(16)

    def forward(self, images):
        return super().forward(images.view(-1, 1, 28, 28))


class Perceptron(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))

    def forward(self, images):
        return self.layers(images.flatten(1) / 255)


class Wide(Perceptron):
    """With AdamW's state, a snapshot of it has 240 MB."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 25_000), nn.ReLU(), nn.Linear(25_000, 10))
