"""libtorch_script.py NET FOLDER STEPS: a plain script that prints the time of each step's end."""

import gzip
import json
import sys
import time
from pathlib import Path

import torch
from torch import nn


def read(name, header_bytes):
    content = bytearray(gzip.decompress(Path(sys.argv[2], name).read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=header_bytes)


def block(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3), nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU()


if sys.argv[1] == "convnet":
    body = *block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(800, 128)
else:
    body = nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128)
net = nn.Sequential(*body, nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.AdamW(net.parameters(), fused=True)
images = read("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28)
labels = read("train-labels-idx1-ubyte.gz", 8).long()
times = []
for rows in torch.randperm(len(labels)).split(128)[: int(sys.argv[3])]:
    optimizer.zero_grad()
    nn.functional.cross_entropy(net(images[rows] / 255), labels[rows]).backward()
    optimizer.step()
    times.append(time.time())
print(json.dumps(times))
