"""The dataset `python`."""
