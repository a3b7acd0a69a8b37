"""The conventions of the ABI's structs and functions, for ctypes."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_int32, c_size_t, c_void_p
from typing import Any


def fallible(*arguments: Any) -> Any:
    """A function of its object, these, and a stoker_error."""
    return CFUNCTYPE(c_int32, c_void_p, *arguments, c_void_p)


def quick(result: Any, *arguments: Any) -> Any:
    """A function of its object and these, too short to give up the GIL for."""
    return PYFUNCTYPE(result, c_void_p, *arguments)


def members(**types: Any) -> list[tuple[str, Any]]:
    return [("size", c_size_t), *types.items()]


def pointers_to(struct: Any) -> Any:
    return POINTER(POINTER(struct))


class Struct(ctypes.Structure):
    def __init__(self, **values: Any) -> None:
        super().__init__(size=ctypes.sizeof(self))
        types = {member[0]: member[1] for member in self._fields_}
        for name, value in values.items():
            setattr(self, name, types[name](value) if callable(value) else value)
