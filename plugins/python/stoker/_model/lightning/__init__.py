"""This serves the interface that a LightningModule expects."""
