"""The SDK starts while this is imported, before PyTorch is, in the probe, rank and loaders."""

from intruders import start_clearml

start_clearml()

from nets import Net  # noqa: E402
from points import Points  # noqa: E402

__all__ = ["Net", "Points"]
