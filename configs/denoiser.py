"""Takes noise out of Fashion-MNIST's pictures."""

from typing import Any

import torch
from fashion_cnn import FashionMnist
from torch import Tensor, nn
from torch.nn import functional

import stoker


class NoisyPictures:
    def __init__(self, folder: str, split: str, noise: float) -> None:
        self.clean, self.noise = FashionMnist(folder, split).images, noise

    def __len__(self) -> int:
        return len(self.clean)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        clean = self.clean[index].view(1, 28, 28) / 255
        return clean + torch.randn_like(clean) * self.noise, clean


class Denoiser(nn.Module):
    def __init__(self, width: int, lr: float) -> None:
        super().__init__()
        self.lr = lr
        self.noise_in = nn.Sequential(
            *(nn.Conv2d(1, width, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, padding=2, dilation=2), nn.ReLU()),
            nn.Conv2d(width, 1, 3, padding=1),
        )

    def forward(self, noisy: Tensor) -> Tensor:
        return noisy - self.noise_in(noisy)

    def configure_optimizers(self) -> dict[str, Any]:
        kernels = [each for each in self.parameters() if each.ndim > 1]
        biases = [each for each in self.parameters() if each.ndim == 1]
        groups = [{"params": kernels}, {"params": biases, "weight_decay": 0.0}]
        optimizer = torch.optim.AdamW(groups, weight_decay=0.05)
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.lr, stoker.clock().total_steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}

    def training_step(self, batch: list[Tensor]) -> Tensor:
        noisy, clean = batch
        return functional.mse_loss(self(noisy), clean)

    def validation_step(self, batch: list[Tensor], batch_idx: int) -> dict[str, Tensor]:
        noisy, clean = batch
        restored = self(noisy).clamp(0, 1)
        if batch_idx == 0:
            rows = [torch.cat(list(each[:8]), 2) for each in (noisy.clamp(0, 1), restored, clean)]
            stoker.log_image("noisy, restored and clean", torch.cat(rows, 1))
        errors = (restored - clean).square().mean((1, 2, 3))
        return {"loss": errors.mean(), "psnr": -10 * errors.log10().mean()}
