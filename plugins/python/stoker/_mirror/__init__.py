"""This package keeps a copy of a run in any storage that fsspec can reach."""
