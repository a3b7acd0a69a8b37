"""Token sequences of uneven length, some of whose labels are ignored, and a model of them."""

import numpy as np


class Sentences:
    def __len__(self):
        return 23

    def __getitem__(self, index):
        tokens = np.random.default_rng(index).integers(1, 9, 2 + index * 7 % 19).tolist()
        return {"x": tokens, "y": [-100 if each == 3 else each for each in tokens[::-1]]}


def tagger():
    import torch

    class Tagger(torch.nn.Embedding):
        def forward(self, x):
            return super().forward(x).transpose(1, 2)

    return Tagger(9, 9)
