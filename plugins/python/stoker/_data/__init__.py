"""The dataset `python` reads a user's map-style dataset or stream."""
