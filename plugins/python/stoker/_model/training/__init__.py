"""This runs a training step, from the batch to its gradient."""
