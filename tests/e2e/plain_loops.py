"""For comparing a run with a loop that is written out."""

import safetensors.torch
import torch

from python_configs import recorded


def weights_in(run):
    return safetensors.torch.load(run.weights())


def started_from(stoker, net):
    safetensors.torch.save_model(net, stoker.folder / "start.safetensors")
    return "model.weights=start.safetensors"


def batches_of(stoker):
    for rows in recorded(stoker).values():
        x = torch.tensor(rows)
        yield x, (100 * x[:, 0]).round().long() % 3
