"""What the probe has found out about a dataset, for the run's other processes."""

import ctypes
import json
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_size_t, c_void_p
from typing import Any

from stoker import _host
from stoker._host import Host, encoded
from stoker._structs import Struct, fallible, members

_Build = fallible(c_void_p)
_Cache = fallible(c_char_p, _Build, c_void_p, POINTER(c_void_p), POINTER(c_size_t))


class _Buffer(Struct):
    _fields_ = members(resize=fallible(c_size_t, POINTER(c_void_p)))


def as_in_probe(host: Host, name: str, own: Any) -> Any:
    """The probe stores its `own` value as JSON, and every process gets that value."""
    text = json.dumps(own).encode()

    def build(_context: int, address: int, error: int) -> int:
        place = c_void_p()
        status: int = _Buffer.from_address(address).resize(address, len(text), place, error)
        if not status:
            ctypes.memmove(place, text, len(text))
        return status

    # One probe may serve a series of configs.
    key = f"{name} {host.raw.random_key} {host.ranks} {host.options}"
    cache: Callable[..., int] = _Cache(host.raw.cache)
    data, size = c_void_p(), c_size_t()
    _host.call(cache, host.raw, encoded(key), _Build(build), None, data, size)
    return json.loads(ctypes.string_at(data, size.value))
