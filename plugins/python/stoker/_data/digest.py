"""A digest is a short text by which another process or machine can recognise an item."""

import zlib
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from stoker import _arrays
from stoker._batches.images import is_pil
from stoker._host import encoded
from stoker._state import graph

_DEPTH = 6
_WEIGHTS = np.cos(np.arange(4096.0) ** 2)


def _without_location(text: str) -> str:
    """Data may move, and a URL may be signed anew, so those count only by the file's name."""
    if "://" in text:
        return text.partition("?")[0].rpartition("/")[2]
    return text.rpartition("/")[2] if text.startswith(("/", ".")) or " " not in text else text


class _Digest:
    def __init__(self) -> None:
        self.exact = 0
        # The last bits of a float depend on the CPU and the threads, so floats go into a sum.
        self.floats = 0.0

    def _add_text(self, text: str) -> None:
        self.exact = zlib.crc32(encoded(text), self.exact)

    def _add_array(self, array: _arrays.Array, depth: int) -> None:
        self._add_text(str(array.shape))
        if array.dtype.kind in "fc":
            some = array.reshape(-1)[:: array.size // len(_WEIGHTS) + 1].real.astype(float)
            weighted = np.where(np.isfinite(some), some, 0) * _WEIGHTS[: len(some)]
            self.floats = 0.9 * self.floats + float(weighted.sum())
        elif array.dtype.kind in "biu":
            self.exact = zlib.crc32(array.tobytes(), self.exact)
        else:
            self.add(array.tolist(), depth + 1)

    def add(self, value: Any, depth: int) -> None:
        if depth > _DEPTH:
            return
        if isinstance(value, (str, PurePath)):
            self._add_text(_without_location(str(value)))
        elif isinstance(value, (bytes, bytearray)):
            self.exact = zlib.crc32(value, self.exact)
        elif isinstance(value, int):
            self._add_text(str(value))
        elif isinstance(value, float):
            self.floats = 0.9 * self.floats + (value if abs(value) < np.inf else 0)
        elif _arrays.is_tensor(value):
            if not value.is_nested and str(value.layout) == "torch.strided":
                numbers = value.detach().float() if value.is_floating_point() else value
                self._add_array(numbers.numpy(force=True), depth)
        elif isinstance(value, (np.ndarray, np.generic)) or is_pil(value):
            self._add_array(np.asarray(value), depth)
        elif isinstance(value, (Mapping, list, tuple)):
            self._add_text(str(len(value)))
            for each in value.values() if isinstance(value, Mapping) else value:
                self.add(each, depth + 1)
        elif not graph.is_opaque(value):
            self.add(graph.attributes_of(value), depth + 2)


def digest_of(item: Any) -> str:
    digest = _Digest()
    digest.add(item, 0)
    return f"{digest.exact:08x}:{digest.floats:.4g}"
