"""The module of libtorch_twin.cpp, without its switches."""

from torch import nn


class Twin(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.norm, self.out = nn.Linear(6, 12), nn.BatchNorm1d(12), nn.Linear(12, 3)

    def forward(self, x):
        return self.out(self.hidden(x).relu())
