"""This drives the optimizers, the schedulers and the moving average."""
