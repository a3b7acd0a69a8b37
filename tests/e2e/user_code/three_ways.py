"""three_ways.py WAY DEVICE EPOCHS: augmented samples from workers, in a plain loop or a Trainer.

The sets don't divide among two ranks. Rank 0 writes the final weights to the run's folder.
"""

import json
import os
import random
import sys
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler

import pacing
import stoker

WAY, DEVICE, EPOCHS = sys.argv[1], sys.argv[2], int(sys.argv[3])
FOLDER, RANKS = Path(os.environ["STOKER_FOLDER"]), int(os.environ.get("WORLD_SIZE", 1))
LOADING = {"num_workers": 1, "pin_memory": DEVICE == "cuda"}


class Points(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        noise = torch.rand(1500) * random.random() + np.random.rand()
        return {"x": noise + index % 2, "labels": index % 2}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1500, 4), nn.Dropout(), nn.Linear(4, 2))
        self.register_state_dict_pre_hook(lambda *_: pacing.die_if_due())

    def forward(self, x, labels):
        pacing.pause()
        return {"loss": nn.functional.cross_entropy(self.layers(x), labels)}


def loop():
    def loss_of(batch):
        return model(**{name: each.to(DEVICE, non_blocking=True) for name, each in batch.items()})

    model = net.to(DEVICE)
    if RANKS > 1:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(net)
    sampler = DistributedSampler(Points(45), RANKS, stoker.rank())
    train = stoker.DataLoader(Points(45), 4 // RANKS, sampler=sampler, **LOADING)
    valid = stoker.DataLoader(Points(9), 4, **LOADING)
    stoker.register_state("model", model)
    optimizer = stoker.register_state("optimizer", torch.optim.AdamW(model.parameters()))
    for epoch in stoker.epochs(EPOCHS):
        sampler.set_epoch(epoch)
        for index, batch in enumerate(train):
            (loss := loss_of(batch)["loss"]).backward()
            if index % 2:
                optimizer.step()
                optimizer.zero_grad()
                stoker.log("train/loss", loss)
        with torch.no_grad():
            stoker.log("eval/loss", sum(loss_of(each)["loss"] for each in valid))


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = net

        def training_step(self, batch):
            self.log("train/loss", loss := net(**batch)["loss"])
            return loss

        def validation_step(self, batch):
            self.log("eval/loss", net(**batch)["loss"], sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    trainer = lightning.Trainer(
        default_root_dir=FOLDER / "own",
        accelerator=DEVICE,
        devices=RANKS,
        max_epochs=EPOCHS,
        accumulate_grad_batches=2,
        log_every_n_steps=1,
        callbacks=lightning.pytorch.callbacks.EarlyStopping("eval/loss", patience=EPOCHS),
    )
    train = DataLoader(Points(45), 4 // RANKS, True, persistent_workers=True, **LOADING)
    trainer.fit(Module(), train, DataLoader(Points(9), 4, **LOADING))


def transformers():
    import transformers

    settings = transformers.TrainingArguments(
        FOLDER / "own",
        use_cpu=DEVICE == "cpu",
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=4 // RANKS,
        gradient_accumulation_steps=2,
        dataloader_num_workers=1,
        logging_steps=1,
        eval_strategy="epoch",
    )
    transformers.Trainer(net, settings, train_dataset=Points(45), eval_dataset=Points(9)).train()


torch.set_num_threads(1)
torch.manual_seed(0)
net = Net()
globals()[WAY]()
if stoker.rank() == 0:
    (FOLDER / "final.json").write_text(json.dumps([each.tolist() for each in net.parameters()]))
if RANKS > 1:
    distributed.barrier()
