"""This package shards a model over the ranks with FSDP2."""
