"""The loop that productive_time.py kills. It `registers` its state with Stoker, or else `saves`
after each epoch and goes on from there."""

import os
import sys
import time

import torch

import shared_code


def note_step(step):
    with open("step-times", "a") as file:
        print(time.time(), step, os.getpid(), file=file)


class StepTimes:
    def after_batch(self, batch):
        note_step(batch.step)


def main(way):
    net = shared_code.Convnet()
    optimizer, counts = torch.optim.AdamW(net.parameters()), {"step": 0}
    loader = torch.utils.data.DataLoader(shared_code.fashion(), 128, True, num_workers=1)
    if way == "registers":
        import stoker

        for name, thing in (("model", net), ("optimizer", optimizer), ("counts", counts)):
            stoker.register_state(name, thing)
    elif os.path.exists("checkpoint.pt"):
        weights, moments, counts = torch.load("checkpoint.pt")
        net.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    for _ in stoker.epochs(1000) if way == "registers" else range(1000):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(net(images), labels).backward()
            optimizer.step()
            counts["step"] += 1
            note_step(counts["step"])
        if way == "saves":
            torch.save((net.state_dict(), optimizer.state_dict(), counts), "checkpoint.new")
            os.replace("checkpoint.new", "checkpoint.pt")


if __name__ == "__main__":
    main(sys.argv[1])
