"""Hugging Face stores 8-bit floats beside the scales that bring them back to their size."""

import dataclasses
from collections.abc import Container, Sequence
from typing import Any

import torch

from stoker._errors import BadInput
from stoker._state.groups import Stored

_SCALES = ("_scale_inv", "_scale")
_USUAL_BLOCK = 128


def _block_size(extent: int, scales: int, name: str) -> int:
    """A scale is for a whole axis, for one row, or for a block whose last may be cut short."""
    if scales == -(-extent // _USUAL_BLOCK):
        return _USUAL_BLOCK
    if extent % scales:
        raise BadInput(f"the scales of {name} don't fit its shape; convert it to 16 bits first")
    return extent // scales


def _scaled(name: str, weight: Stored, stored_scales: Stored) -> Stored:
    if "float" not in stored_scales.dtype:
        raise BadInput(
            f"the scales of {name} are {stored_scales.dtype}; convert it to 16 bits first"
        )

    def read(offsets: Sequence[int], shape: Sequence[int]) -> Any:
        scales = stored_scales.like(None).float()
        scales = scales.reshape(*scales.shape, *[1] * (len(shape) - scales.ndim))
        for axis, (at, extent) in enumerate(zip(offsets, shape, strict=True)):
            if scales.shape[axis] > 1:
                block = _block_size(weight.shape[axis], scales.shape[axis], name)
                scales = scales.index_select(axis, torch.arange(at, at + extent) // block)
        return weight.read(offsets, shape).float() * scales

    return dataclasses.replace(weight, dtype="float32", read=read)


def dequantized(stored: dict[str, Stored], own: Container[str]) -> dict[str, Stored]:
    """Applies each scale that the module, whose names are in `own`, doesn't keep itself."""
    result = dict(stored)
    for name, weight in stored.items():
        for scales in (name + each for each in _SCALES if weight.dtype.startswith("float8")):
            if scales in stored and scales not in own:
                result[name] = _scaled(name, weight, result.pop(scales))
                # This scale is for activations, which are not quantized here.
                result.pop(name.rpartition(".")[0] + ".input_scale", None)
    return result
