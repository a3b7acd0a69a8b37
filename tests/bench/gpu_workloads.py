"""Ordinary datasets and models for a GPU, which Stoker and the plain loops both get as they are."""

from typing import NamedTuple

import torch
from torch import nn

VOCABULARY, CONTEXT = 8192, 256


class Pictures:
    """Random bytes in memory, so that only their delivery takes time."""

    def __init__(self, shape, classes):
        self.images = torch.randint(256, (1024, *shape), dtype=torch.uint8)
        self.classes = classes

    def __len__(self):
        return 1 << 20

    def __getitem__(self, index):
        return self.images[index % len(self.images)], index % self.classes


def digits():
    return Pictures((28, 28), 10)


def photos():
    return Pictures((224, 224, 3), 1000)


class Texts:
    def __init__(self):
        self.tokens = torch.randint(VOCABULARY, (len(self) + CONTEXT,))

    def __len__(self):
        return 1 << 20

    def __getitem__(self, index):
        return self.tokens[index : index + CONTEXT], self.tokens[index + 1 : index + CONTEXT + 1]


class Classifier(nn.Module):
    def training_step(self, batch):
        x, y = batch
        return nn.functional.cross_entropy(self(x).flatten(0, -2), y.flatten())


class Perceptron(Classifier):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))

    def forward(self, images):
        return self.layers(images.flatten(1) / 255)


class ResNet50(Classifier):
    def __init__(self):
        import torchvision

        super().__init__()
        self.layers = torchvision.models.resnet50().to(memory_format=torch.channels_last)

    def forward(self, images):
        return self.layers(images.permute(0, 3, 1, 2) / 255)


class Transformer(Classifier):
    def __init__(self, width=768):
        super().__init__()
        self.embed, self.predict = nn.Embedding(VOCABULARY, width), nn.Linear(width, VOCABULARY)
        layer = nn.TransformerEncoderLayer(width, 12, 4 * width, 0, "gelu", 1e-5, True, True)
        self.layers = nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(CONTEXT))

    def forward(self, tokens):
        return self.predict(self.layers(self.embed(tokens), self.mask, is_causal=True))


class Workload(NamedTuple):
    dataset: str
    batch_size: int
    precision: str
    steps: int  # of which the first third warm up


# By the model's name.
WORKLOADS = {
    "Perceptron": Workload("digits", 128, "32-true", 1500),
    "ResNet50": Workload("photos", 128, "bf16-mixed", 75),
    "Transformer": Workload("Texts", 32, "bf16-mixed", 120),
}
