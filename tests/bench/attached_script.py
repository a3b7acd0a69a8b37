"""attached_script.py WAY FILE: a script that Stoker can resume, and which notes each step's time.
WAY is "loop", "lightning" or "transformers"."""

import itertools
import sys
import time
from pathlib import Path

import torch
from torch import nn

sys.path.append(str(Path(__file__).parents[2] / "plugins/python"))
import stoker

times = open(sys.argv[2], "a", buffering=1)  # noqa: SIM115
points = torch.utils.data.StackDataset(x=torch.rand(8192, 784), labels=torch.randint(10, [8192]))
loader = torch.utils.data.DataLoader(points, 128)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(784, 192), nn.ReLU(), nn.Linear(192, 10))

    def forward(self, x, labels):
        print(time.time(), file=times)
        return {"loss": nn.functional.cross_entropy(self.layers(x), labels)}


def loop():
    stoker.register_state("model", net)
    optimizer = stoker.register_state("optimizer", torch.optim.AdamW(net.parameters()))
    for batch in itertools.chain.from_iterable(loader for _ in stoker.epochs(10**6)):
        optimizer.zero_grad()
        net(**batch)["loss"].backward()
        optimizer.step()


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return self.net(**batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    module = Module()
    module.net = net
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(accelerator="cpu", max_epochs=-1, **quiet).fit(module, loader)


def transformers():
    import transformers

    settings = transformers.TrainingArguments(
        Path(sys.argv[2]).parent / "own",
        use_cpu=True,
        max_steps=10**8,
        per_device_train_batch_size=128,
        save_strategy="no",
        disable_tqdm=True,
    )
    transformers.Trainer(net, settings, train_dataset=points).train()


torch.set_num_threads(1)
net = Net()
globals()[sys.argv[1]]()
