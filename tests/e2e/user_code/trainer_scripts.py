"""trainer_scripts.py FRAMEWORK KILLS RANKS DATA: scripts that don't know Stoker, and train twice.

KILLS lists training batches, counted over both calls, at which the last rank is killed once.
DATA is "noisy" for a dataset that draws, "workers" for one that a worker reads, or "stream". With
"sharded", the model is sharded with FSDP2.
"""

import collections
import importlib
import json
import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch import nn

FOLDER = Path(os.environ.get("STOKER_FOLDER", "."))
KILLS, RANKS, DATA = sys.argv[2].split(","), int(sys.argv[3]), sys.argv[4]
WORKERS, IS_SHARDED = int(DATA == "workers"), DATA == "sharded"


def strike(place, rank):
    """A place is a call and a step, such as 1.4. The checkpoint of that step must have come."""
    mark = FOLDER / f"struck-{place}"
    if place in KILLS and rank == RANKS - 1 and not mark.exists():
        mark.touch()
        call, step = map(int, place.split(".")[:2])
        while not (FOLDER / f"checkpoints/step-{3 * (call - 1) + step - 1:09}").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)


class Points(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        noise = torch.rand(2) if DATA == "noisy" else 0
        if WORKERS and "STOKER_FOLDER" in os.environ:
            assert sys.modules["stoker"].role() == "loader"
        return {"x": torch.tensor([index / 9, index % 3]) + noise, "labels": index % 2}


class Stream(torch.utils.data.IterableDataset):
    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return (Points(0)[index + self.epoch] for index in torch.randperm(22).tolist())


def make_net():
    return nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 2))


def finish(net, rank, **results):
    state = net.state_dict().items()
    weights = {name: (each.full_tensor() if IS_SHARDED else each).tolist() for name, each in state}
    if rank == 0:
        (FOLDER / "final.json").write_text(json.dumps({"weights": weights, **results}))


def shard_on_cpu(trainer):
    """accelerate makes these settings itself, but only on a GPU."""
    import accelerate

    state = trainer.accelerator.state
    state.distributed_type, trainer.is_fsdp_enabled = accelerate.DistributedType.FSDP, True
    state.fsdp_plugin = accelerate.FullyShardedDataParallelPlugin(fsdp_version=2)


def hugging_face():
    import transformers

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = make_net()

        def forward(self, x, labels):
            return {"loss": nn.functional.cross_entropy(self.net(x), labels)}

    class Counter(transformers.TrainerCallback):
        def __init__(self):
            self.evaluations = 0

        def on_evaluate(self, *_, **__):
            self.evaluations += 1

        def on_step_end(self, args, state, *_, **__):
            strike(f"{call}.{state.global_step}", args.process_index)

    transformers.set_seed(0)
    model, counter = Model(), Counter()
    for call in (1, 2):
        settings = transformers.TrainingArguments(
            FOLDER / "own",
            use_cpu=True,
            num_train_epochs=2 * call - 1,
            max_steps=6 * call - 3 if DATA == "stream" else -1,
            dataloader_num_workers=WORKERS,
            learning_rate=0.1,
            per_device_train_batch_size=4 // RANKS,
            gradient_accumulation_steps=2,
            logging_steps=2,
            eval_strategy="steps",
            eval_steps=2,
            save_strategy="epoch",
            report_to=[],
        )
        train = Stream() if DATA == "stream" else Points(20)
        trainer = transformers.Trainer(
            model, settings, train_dataset=train, eval_dataset=Points(8), callbacks=[counter]
        )
        if IS_SHARDED:
            shard_on_cpu(trainer)
        trainer.train()
    losses = [each.get("loss", each.get("eval_loss")) for each in trainer.state.log_history]
    finish(model, settings.process_index, losses=losses, evaluations=counter.evaluations)


def lightning(package):
    import torchmetrics

    import lean_imports  # noqa: F401

    pl = importlib.import_module(package)

    class Model(pl.LightningModule):
        def __init__(self, learning_rate=0.1):
            super().__init__()
            self.save_hyperparameters()
            self.net, self.mean, self.history = make_net(), torchmetrics.MeanMetric(), []
            self.noise, self.sizes = torch.Generator(), collections.defaultdict(list)

        def configure_model(self):
            if IS_SHARDED:
                from torch.distributed.fsdp import FSDPModule, fully_shard

                if not isinstance(self.net, FSDPModule):
                    fully_shard(self.net, mesh=self.device_mesh["data_parallel"])

        def loss_of(self, batch):
            return nn.functional.cross_entropy(self.net(batch["x"]), batch["labels"])

        def training_step(self, batch, index):
            self.sizes[self.current_epoch].append(torch.rand(1, generator=self.noise).item())
            self.mean(loss := self.loss_of(batch) / (index + sum(self.sizes[self.current_epoch])))
            self.log("train/loss", loss, on_epoch=True, batch_size=1)
            self.log("train/mean", self.mean, on_step=False, on_epoch=True)
            return loss

        def on_train_batch_end(self, *_):
            strike(f"{call}.{self.global_step}", self.global_rank)

        def on_validation_model_train(self):
            super().on_validation_model_train()
            strike(f"{call}.{self.global_step}.saved", self.global_rank)

        def on_train_epoch_end(self):
            metrics = self.trainer.callback_metrics
            self.history += [metrics["train/loss_epoch"].item(), metrics["train/mean"].item()]

        def validation_step(self, batch):
            self.log("valid/loss", self.loss_of(batch), sync_dist=True)

        test_step = validation_step

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), self.hparams.learning_rate)
            return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]

    pl.seed_everything(0)
    model = Model()
    kind = importlib.import_module("stoker" if WORKERS else "torch.utils.data").DataLoader
    train = kind(Points(20), 4 // RANKS, shuffle=True, num_workers=WORKERS)
    valid = kind(Points(8), 4, num_workers=WORKERS)
    average = getattr(pl.callbacks, "EMAWeightAveraging", None)
    for call in (1, 2):
        trainer = pl.Trainer(
            default_root_dir=FOLDER / "own",
            accelerator="cpu",
            devices=RANKS,
            strategy=pl.strategies.ModelParallelStrategy(RANKS, 1) if IS_SHARDED else "auto",
            max_epochs=2 * call - 1,
            accumulate_grad_batches=2,
            val_check_interval=2,
            log_every_n_steps=1,
            callbacks=[
                pl.callbacks.ModelCheckpoint(monitor="valid/loss", mode="max", save_top_k=-1),
                *([average(decay=0.5)] if average and not IS_SHARDED else []),
            ],
        )
        trainer.fit(model, train, valid)
    history = list(model.history) + sorted(os.listdir(trainer.checkpoint_callback.dirpath))
    finish(model, trainer.global_rank, history=history, best=trainer.test(None, valid, "best"))


torch.set_num_threads(1)
hugging_face() if sys.argv[1] == "transformers" else lightning(sys.argv[1])
if RANKS > 1:
    torch.distributed.barrier()
