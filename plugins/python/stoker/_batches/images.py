"""These functions turn PIL images, arrays and tensors into arrays of pixels."""

from typing import Any

import numpy as np

from stoker._arrays import Array, is_tensor
from stoker._errors import BadInput

_CHANNELS = (1, 3, 4)


def is_pil(value: object) -> bool:
    return hasattr(value, "getbands")


def channels_first(image: Any) -> Array:
    pixels = np.asarray(image)
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def pixels_of(image: Any) -> Array:
    """Returns contiguous bytes, by height, width and channel."""
    prefers_first = is_tensor(image)
    if is_pil(image) and image.mode not in ("L", "RGB", "RGBA"):
        image = image.convert("RGBA")
    elif prefers_first:
        image = (image.float() if image.is_floating_point() else image).numpy(force=True)
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels, prefers_first = pixels[:, :, None], False
    if pixels.ndim != 3 or not {pixels.shape[0], pixels.shape[2]}.intersection(_CHANNELS):
        raise BadInput(f"an image has 1, 3 or 4 channels, first or last, but this {pixels.shape}")
    if pixels.shape[0] in _CHANNELS and (prefers_first or pixels.shape[2] not in _CHANNELS):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.dtype.kind in "fb":
        pixels = np.rint(np.nan_to_num(pixels.astype(np.float32)).clip(0, 1) * 255)
    return np.ascontiguousarray(pixels.clip(0, 255), dtype=np.uint8)
