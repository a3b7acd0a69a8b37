"""This pickles what a loader needs. Closures and the script's own classes go by value, and arrays
go through shared memory."""

import ctypes
import functools
import importlib
import io
import marshal
import mmap
import pickle
import sys
import types
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch

from stoker import _torch_private
from stoker._arrays import Window
from stoker._script.loading.mark import Recipe
from stoker._script.loading.memory import Sharing
from stoker._script.resume import generators
from stoker._state import graph


class Pickled(NamedTuple):
    data: bytes
    places: range  # These say which of the Sharing's places are its buffers.

    def load(self, buffers: list[memoryview]) -> Any:
        return pickle.loads(self.data, buffers=buffers[self.places.start : self.places.stop])


def _made(make: Any, states: dict[str, Any]) -> Any:
    generators.restore(states)
    return make()


def _variable(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _reduce_sentinel(sentinel: object) -> Any:
    """A bare object has nothing but its identity, so a loader takes its own module's."""
    for module in graph.users_modules():
        for name, each in graph.dict_of(sys.modules[module]).items():
            if each is sentinel and module not in ("__main__", "__mp_main__"):
                return _variable, (module, name)
    return NotImplemented


def _storage(buffer: Any) -> Any:
    # Unless PyTorch knows that a storage is shared, share_memory_ would move it elsewhere.
    mapping = getattr(getattr(buffer, "obj", None), "owner", None)
    if mapping and mapping.shared_path and ctypes.addressof(buffer.obj) == mapping.address:
        return torch.UntypedStorage.from_file(mapping.shared_path, True, len(buffer))
    return torch.frombuffer(buffer, dtype=torch.uint8).untyped_storage()


def _root_of(array: Any) -> Any:
    root = base = array
    while (base := getattr(base, "base", None)) is not None:
        root = base if isinstance(base, np.ndarray) and base.flags.forc else root
    return root


def _is_in_band(sharing: Sharing | None, buffer: pickle.PickleBuffer) -> bool:
    raw = np.frombuffer(buffer.raw(), np.uint8)
    return not sharing.add(raw.ctypes.data, raw.size) if sharing else raw.size < mmap.PAGESIZE


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, sharing: Sharing | None, recipe: Recipe | None = None) -> None:
        """Without a Sharing, a pickle is good only for comparing."""
        self._file, self._sharing, self._recipe = io.BytesIO(), sharing, recipe
        # A batch may hold instances of these, and names them by their places here.
        self.classes: list[type] = []
        self.latest: Any = None
        super().__init__(self._file, 5, buffer_callback=functools.partial(_is_in_band, sharing))

    def pickled(self, value: Any) -> Pickled:
        places = self._sharing.places if self._sharing else []
        first = len(places)
        self.dump(value)
        return Pickled(self._file.getvalue(), range(first, len(places)))

    def reducer_override(self, value: Any) -> Any:
        self.latest, kind = value, type(value)
        if self._recipe is not None and value is self._recipe.dataset:
            return _made, (self._recipe.make, self._recipe.states)
        if kind in (np.ndarray, np.memmap):
            return self._reduce_array(value)
        if kind is object:
            return _reduce_sentinel(value)
        if kind is torch.UntypedStorage:
            return self._reduce_storage(value)
        if kind is torch.TypedStorage:
            return _torch_private.typed_storage, _torch_private.parts_of_storage(value)
        # cloudpickle would drop the file's name, which stacks and tracebacks need.
        if kind is types.CodeType:
            return marshal.loads, (marshal.dumps(value),)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.classes.append(value)
        return reduced

    def _reduce_array(self, array: Any) -> Any:
        """NumPy would give each view a copy of its own, and read a memmap into the pickle."""
        root = _root_of(array)
        if root.dtype.hasobject or root.dtype.kind in "mM" or not root.flags.forc or not array.size:
            return NotImplemented
        if root is array:
            return np.asarray(array).__reduce_ex__(5)
        offset = array.ctypes.data - root.ctypes.data
        return np.ndarray, (array.shape, array.dtype, root, offset, array.strides)

    def _reduce_storage(self, storage: Any) -> Any:
        if storage.device.type != "cpu":
            raise pickle.PicklingError(f"a tensor lies on {storage.device}")
        if not storage.nbytes():
            return torch.UntypedStorage, ()
        if self._sharing and torch.cuda.is_initialized() and storage.is_pinned():
            self._sharing.pinned.add(storage.data_ptr())
        memory: ctypes.Array[ctypes.c_char] = Window.from_address(storage.data_ptr())
        return _storage, (pickle.PickleBuffer(memoryview(memory).cast("B")[: storage.nbytes()]),)
