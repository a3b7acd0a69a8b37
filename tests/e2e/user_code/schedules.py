"""Modules whose schedulers come from timm, or follow Lightning's rules."""

import lean_imports  # noqa: F401

# isort: split
import lightning
import torch
from torch import nn
from torch.nn import functional
from torch.optim.lr_scheduler import ExponentialLR, ReduceLROnPlateau


def rows():
    x = torch.randn(20, 4, generator=torch.Generator().manual_seed(1))
    return torch.utils.data.TensorDataset(x, x[:, :3].argmax(1))


class Scheduled(lightning.LightningModule):
    """It skips some batches, and each of its schedulers changes the rate by a factor of its own."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = nn.Linear(4, 3)

    def training_step(self, batch, batch_idx):
        self.log("wave", float(self.global_step * 7 % 5))
        self.log("drift", float(self.current_epoch + batch_idx), on_step=False, on_epoch=True)
        if batch_idx == self.current_epoch:
            return None
        return functional.cross_entropy(self.layer(batch[0]), batch[1])

    def validation_step(self, batch, batch_idx):
        self.log("val_wave", float(self.global_step % 4))

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.3, momentum=0.9, weight_decay=0.1)

        def plateau(factor, monitor, **more):
            scheduler = ReduceLROnPlateau(optimizer, factor=factor, patience=0)
            return {"scheduler": scheduler, "monitor": monitor, **more}

        return [optimizer], [
            plateau(0.97, "wave", interval="step", frequency=2),
            plateau(0.89, "val_wave", interval="step", strict=False),
            plateau(0.83, "drift"),
            plateau(0.79, "val_wave", frequency=2),
            {"scheduler": ExponentialLR(optimizer, 1.1), "interval": "step", "frequency": 3},
            {"scheduler": ExponentialLR(optimizer, 1.01), "interval": "step"},
        ]


class Timm(nn.Module):
    """It has an optimizer for each of three schedulers."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 3) for _ in range(3))

    def training_step(self, batch):
        return sum(functional.cross_entropy(each(batch[0]), batch[1]) for each in self.layers)

    def validation_step(self, batch):
        return {"score": 0.5}

    def configure_optimizers(self):
        from timm.scheduler import CosineLRScheduler, PlateauLRScheduler

        optimizers = [torch.optim.SGD(each.parameters(), 0.1) for each in self.layers]
        warm_up = {"warmup_t": 1, "warmup_lr_init": 1e-3}
        plateau = PlateauLRScheduler(optimizers[2], patience_t=2, **warm_up)
        return optimizers, [
            CosineLRScheduler(optimizers[0], 30, t_in_epochs=False, **warm_up),
            CosineLRScheduler(optimizers[1], 6, **warm_up),
            {"scheduler": plateau, "monitor": "score"},
        ]
