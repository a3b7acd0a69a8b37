"""TorchMetrics would import torchvision, SciPy and Matplotlib, which takes longer than PyTorch.
Import this module first, also before Lightning."""

from unittest import mock

from lightning_utilities.core.imports import RequirementCache

with mock.patch.object(
    RequirementCache, "__bool__", lambda self: self.requirement.startswith("torch>")
):
    import torchmetrics

__all__ = ["torchmetrics"]
