"""The model `torch`."""
