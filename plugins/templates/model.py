import torch


class MyPlugin(torch.nn.Module):
    """Linear regression of y on x. Stoker saves and restores it, and its optimizer."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.line = torch.nn.Linear(features, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.line(x)

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        """It evaluates too, unless there is a `validation_step`."""
        x, y = batch
        return torch.nn.functional.mse_loss(self(x).flatten(), y.flatten())
