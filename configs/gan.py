"""Learns to draw Fashion-MNIST's pictures, at half their size."""

import torch
from torch import Tensor, nn
from torch.nn import functional

import stoker

SIDE, LATENT = 14, 32


def shrunk(pictures: Tensor) -> Tensor:
    return functional.avg_pool2d(pictures.view(-1, 1, 28, 28) / 127.5 - 1, 2).flatten(1)


class Gan(nn.Module):
    automatic_optimization = False

    def __init__(self, width: int, lr: float) -> None:
        super().__init__()
        self.lr = lr
        self.artist = nn.Sequential(
            *(nn.Linear(LATENT, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()),
            *(nn.Linear(width, SIDE * SIDE), nn.Tanh()),
        )
        self.critic = nn.Sequential(
            nn.Linear(SIDE * SIDE, width), nn.LeakyReLU(0.2), nn.Dropout(0.1), nn.Linear(width, 1)
        )

    def forward(self, count: int) -> Tensor:
        return self.artist(torch.randn(count, LATENT, device=self.device))

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return [
            torch.optim.Adam(each.parameters(), self.lr, (0.5, 0.99))
            for each in (self.artist, self.critic)
        ]

    def training_step(self, batch: list[Tensor]) -> dict[str, Tensor]:
        for_artist, for_critic = self.optimizers()
        real, drawn = shrunk(batch[0]), self(len(batch[0]))

        doubt = functional.softplus(-self.critic(real)).mean()
        credulity = functional.softplus(self.critic(drawn.detach())).mean()
        for_critic.zero_grad()
        self.manual_backward(doubt + credulity)
        for_critic.step()

        with self.toggled_optimizer(for_artist):
            exposure = functional.softplus(-self.critic(drawn)).mean()
            for_artist.zero_grad()
            self.manual_backward(exposure)
            for_artist.step()
        return {"loss": exposure, "critic": doubt + credulity}

    def validation_step(self, batch: list[Tensor]) -> dict[str, Tensor]:
        return {"records": shrunk(batch[0])}

    def validation_end(self, real: Tensor) -> dict[str, Tensor]:
        """The sliced Wasserstein distance: how far apart the two sets lie along random lines."""
        drawn = self(len(real)).cpu()
        stoker.log_image("drawn", torch.cat(list(drawn[:12].view(-1, SIDE, SIDE)), 1) / 2 + 0.5)
        lines = functional.normalize(torch.randn(SIDE * SIDE, 128), dim=0)
        gaps = (real @ lines).sort(0).values - (drawn @ lines).sort(0).values
        return {"distance": gaps.abs().mean()}
