"""scripts.py KIND: a script of each kind that Stoker resumes. With STOP set, it stops at step 7."""

import os
import signal
import sys
import time

import torch
from torch import nn

import stoker

torch.manual_seed(0)
points = torch.linspace(-3, 3, 24).unsqueeze(1)
samples = [{"x": x, "y": x.sin()} for x in points]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 4), nn.Dropout(0.2), nn.Linear(4, 1))
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, x, y):
        self.steps += 1
        if self.steps == 7 and "STOP" in os.environ:
            # The pauses let the supervisor see that the script trains, and then the signal.
            time.sleep(1)
            os.kill(os.getppid(), signal.SIGTERM)
            time.sleep(1)
        return {"loss": nn.functional.mse_loss(self.layers(x), y)}


def loop():
    net = stoker.register_state("model", Net())
    optimizer = stoker.register_state("optimizer", torch.optim.AdamW(net.parameters(), lr=0.05))
    loader = stoker.DataLoader(samples, batch_size=4, shuffle=True, num_workers=1)
    for _ in stoker.epochs(2):
        for batch in loader:
            loss = net(**batch)["loss"]
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            stoker.log("train/loss", loss)


def lightning():
    from lightning import LightningModule, Trainer

    class Module(LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def training_step(self, batch):
            loss = self.net(**batch)["loss"]
            stoker.log("train/loss", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=0.05)

    trainer = Trainer(max_epochs=2, accelerator="cpu", barebones=True)
    trainer.fit(Module(), torch.utils.data.DataLoader(samples, batch_size=4, shuffle=True))


def hugging_face():
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        "/mnt/unused",
        per_device_train_batch_size=4,
        num_train_epochs=2,
        learning_rate=0.05,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    Trainer(Net(), arguments, train_dataset=samples).train()


globals()[sys.argv[1]]()
