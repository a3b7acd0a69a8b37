"""This passes what the probe has found out about a dataset to the run's other processes."""

import ctypes
import json
from ctypes import c_size_t, c_void_p
from typing import Any

from stoker import _abi
from stoker._host import Host, encoded
from stoker._process import process


def as_in_probe(host: Host, name: str, own: Any) -> Any:
    """The probe stores its `own` value as JSON, and every process gets that value."""
    text = json.dumps(own).encode()

    def build(_context: int, address: int, error: int) -> int:
        place = c_void_p()
        status: int = _abi.Buffer.from_address(address).resize(address, len(text), place, error)
        if not status:
            ctypes.memmove(place, text, len(text))
        return status

    # One probe may serve a series of configs.
    key = f"{name} {host.raw.random_key} {host.ranks} {host.options}"
    data, size = c_void_p(), c_size_t()
    process.call(host.raw.cache, host.raw, encoded(key), _abi.BuildFn(build), None, data, size)
    return json.loads(ctypes.string_at(data, size.value))
