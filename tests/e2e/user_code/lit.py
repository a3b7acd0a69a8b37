"""LightningModules. As a script, it trains and tests each with Lightning's own Trainer."""

import contextlib
import json
import sys

import torch
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler

from lean_imports import torchmetrics

# isort: split
import lightning
import pytorch_lightning

SETS = {"train": (0, 22), "valid": (1, 11), "test": (2, 13)}


def rows(name):
    seed, count = SETS[name]
    x = torch.randn(count, 6, generator=torch.Generator().manual_seed(seed)) + seed
    return torch.utils.data.TensorDataset(x, x[:, :3].argmax(1))


class Tracing:
    def trace(self, what, *more):
        if self.trainer.sanity_checking:
            return
        modes = "".join("ET"[each.training] for each in self.body.modules())
        line = [what, self.global_step, modes, torch.is_grad_enabled(), *more]
        if not self.trainer.testing:
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            line += [self.current_epoch, round(rate, 9)]
        with open(f"trace-{type(self).__name__}", "a") as file:
            print(json.dumps(line), file=file)

    def latest(self, *names):
        return [round(self.trainer.callback_metrics[name].item(), 4) for name in names]


class Classifier(Tracing, lightning.LightningModule):
    """It logs TorchMetrics as Lightning's usual template does, and numbers in every other way."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6).eval(), nn.BatchNorm1d(6))
        self.head = nn.Linear(6, 3)
        names = ("fit", "val", "test")
        self.losses = nn.ModuleDict({name: torchmetrics.MeanMetric() for name in names})
        scores = {"acc": torchmetrics.Accuracy, "recall": torchmetrics.Recall}
        self.scores = torchmetrics.MetricCollection(
            {name: kind("multiclass", num_classes=3) for name, kind in scores.items()}
        )
        self.best = torchmetrics.MaxMetric()
        self.recent = torchmetrics.RunningMean(window=2)
        self.seen, self.scale = [], 1.0

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.trainer.model.parameters(), 0.1, 0.5)
        by_step = {"scheduler": lr_scheduler.ExponentialLR(optimizer, 0.95), "interval": "step"}
        return [optimizer], [by_step, lr_scheduler.ExponentialLR(optimizer, 0.8)]

    def setup(self, stage):
        self.shift = {"fit": 0.0, "test": 0.5}[stage]

    def on_fit_start(self):
        self.head.bias.data += 0.5

    def on_train_start(self):
        self.best.reset()

    def on_train_epoch_start(self):
        self.trace("epoch start")

    def training_step(self, batch, batch_idx):
        self.trace("step", batch_idx)
        logits = self.head(self.body(batch[0])) * self.scale
        loss = functional.cross_entropy(logits, batch[1])
        self.losses["fit"](loss)
        self.scores(logits, batch[1])
        self.log("train/loss", self.losses["fit"], on_step=False, on_epoch=True)
        self.log_dict(self.scores, on_epoch=True)
        self.recent.update(loss.detach())
        self.log("recent", self.recent.compute())
        self.log("both", loss * 2, on_epoch=True)
        self.log("peak", logits.max(), on_step=False, on_epoch=True, reduce_fx="max")
        self.log("rows", float(len(logits)), on_step=False, on_epoch=True, reduce_fx=torch.sum)
        return {"loss": loss, "logits": logits}

    def on_before_optimizer_step(self, optimizer):
        self.trace("before update", round(self.head.bias.grad[0].item(), 4))

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.trace("step end", sorted(outputs), outputs["loss"].requires_grad, self.latest("both"))
        self.log("index", float(batch_idx), on_step=False, on_epoch=True)

    def on_train_epoch_end(self):
        self.trace("epoch end", self.latest("both", "both_epoch", "peak", "val/best"))
        self.head.weight.data *= 0.9

    def judge(self, batch, name):
        logits = self.head(self.body(batch[0])) + self.shift
        self.seen.append(batch[0].mean().item())
        self.losses[name](functional.cross_entropy(logits, batch[1]))
        self.log("loss" if name == "val" else "test/loss", self.losses[name])
        self.log(f"{name}/least", logits.min(), reduce_fx="min")
        self.log(f"{name}/count", float(len(logits)), reduce_fx="sum")
        self.log(f"{name}/mean", logits.mean())
        self.log(f"{name}/mean", logits.std(), batch_size=1)
        return logits, batch[1]

    def on_validation_start(self):
        self.trace("validation start")

    def on_validation_epoch_start(self):
        self.trace("validation epoch start")

    def validation_step(self, batch, batch_idx):
        self.trace("validation step", batch_idx)
        return self.judge(batch, "val")

    def on_validation_epoch_end(self):
        self.trace("validation epoch end", self.latest("loss", "val/mean"))
        self.best(max(self.seen))
        self.log("val/best", self.best.compute())
        self.scale = 1 + len(self.seen) / 10
        self.train()

    def on_validation_end(self):
        self.trace("validation end", round(self.losses["val"].compute().item(), 4))

    def on_test_start(self):
        self.trace("test start")
        self.head.weight.data = self.head.weight.data * 2

    def test_step(self, batch, batch_idx):
        self.trace("test step", batch_idx)
        return self.judge(batch, "test")

    def on_test_epoch_end(self):
        self.log("test/seen", float(len(self.seen)))

    def on_test_end(self):
        self.trace("test end")

    def train_dataloader(self):
        raise AssertionError("the data is given")


class Adversaries(Tracing, pytorch_lightning.LightningModule):
    """It makes its own updates, and differentiates its output in validation."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.automatic_optimization = False
        self.body, self.critic = nn.Sequential(nn.Linear(6, 6), nn.Dropout()), nn.Linear(6, 1)
        self.eval()

    def configure_optimizers(self):
        return [torch.optim.SGD(each.parameters(), 0.05) for each in (self.body, self.critic)]

    if not hasattr(pytorch_lightning.LightningModule, "toggled_optimizer"):

        @contextlib.contextmanager
        def toggled_optimizer(self, optimizer):
            self.toggle_optimizer(optimizer)
            yield
            self.untoggle_optimizer(optimizer)

    def training_step(self, batch, batch_idx):
        for_body, for_critic = self.optimizers()
        self.trace("step", isinstance(for_body, torch.optim.SGD))
        with self.toggled_optimizer(for_body):
            self.manual_backward(self.critic(self.body(batch[0])).square().mean())
            for_body.step()
            for_body.zero_grad()
        loss = (self.critic(batch[0]) - 1).square().mean() / self.global_step
        self.manual_backward(loss)
        if batch_idx % 2:
            for_critic.step()
            for_critic.zero_grad()
        self.log("critic", loss, on_step=False, on_epoch=True)

    def on_validation_start(self):
        torch.set_grad_enabled(True)

    def validation_step(self, batch, batch_idx):
        x = batch[0].clone().requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(self.body(x)).square().sum(), x)
        self.log("val/slope", slope.abs().mean())
        return slope

    def on_train_epoch_end(self):
        self.trace("epoch end")
        self.critic.bias.data += 0.1


class Adapting(lightning.LightningModule):
    """It trains on adversarial inputs, adapts in its test, and saves only what it trains."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.frozen = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6)).requires_grad_(False)
        self.head = nn.Linear(6, 3)

    def state_dict(self, *args, **kwargs):
        whole = super().state_dict(*args, **kwargs)
        return {name: each for name, each in whole.items() if name.startswith("head")}

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.head.parameters(), 0.1)
        plateau = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
        return {"optimizer": optimizer, "lr_scheduler": plateau, "monitor": "loss"}

    def loss_of(self, x, y):
        return functional.cross_entropy(self.head(self.frozen(x)), y)

    def training_step(self, batch, number=0):
        x = batch[0].clone().requires_grad_()
        self.loss_of(x, batch[1]).backward()
        self.log("loss", -float(self.global_step))
        return self.loss_of(x.detach() + 0.1 * x.grad.sign(), batch[1]) * (1 + number)

    def validation_step(self, batch, number=0):
        self.log("error", self.loss_of(*batch))
        return torch.tensor(float(self.global_step))

    def test_step(self, batch, number=0):
        self.head.weight.data *= 0.5


class Memory(lightning.pytorch.loggers.Logger, pytorch_lightning.loggers.Logger):
    name = version = "memory"

    def __init__(self):
        super().__init__()
        self.series = {}

    def log_hyperparams(self, params):
        pass

    def log_metrics(self, metrics, step):
        for name, value in metrics.items():
            self.series.setdefault(name, []).append(value)


def fit_and_test(package, net, **options):
    loaders = {name: torch.utils.data.DataLoader(rows(name), 8) for name in SETS}
    logger = Memory()
    trainer = package.Trainer(
        accelerator="cpu",
        logger=logger,
        log_every_n_steps=1,
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    trainer.fit(net, loaders["train"], loaders["valid"])
    weights = {name: each.tolist() for name, each in net.state_dict().items()}
    if isinstance(net, Classifier):
        trainer.test(net, loaders["test"], verbose=False)
    return {"weights": weights, "series": logger.series}


if __name__ == "__main__":
    results = {
        "Classifier": fit_and_test(lightning, Classifier(), max_epochs=3),
        "Adapting": fit_and_test(lightning, Adapting(), max_epochs=3),
        # Its eighth batch, in the third epoch, brings global_step to 11.
        "Adversaries": fit_and_test(pytorch_lightning, Adversaries(), max_steps=11),
    }
    with open(sys.argv[1], "w") as file:
        json.dump(results, file)
