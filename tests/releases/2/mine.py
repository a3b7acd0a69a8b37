import numpy as np
import torch
from torch import nn


class Stream:
    place = 0

    def __iter__(self):
        while self.place < 16:
            self.place += 1
            x = np.cos(np.arange(3) * self.place) + np.random.random()
            yield x.astype(np.float32), self.place % 2
        self.place = 0

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]


class Net(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Linear(3, 4, False), nn.BatchNorm1d(4), nn.Dropout(0.2), nn.Linear(4, 2)
        )

    def training_step(self, batch):
        return nn.functional.cross_entropy(self(batch["x"]), batch["y"])

    def validation_step(self, batch):
        x = torch.stack([row.flatten()[:3] for row in batch["x"]])
        return nn.functional.cross_entropy(self(x.float().log1p()), batch["y"])
