"""This tunes malloc for tensors on the CPU, unless the user has tuned it."""

import ctypes
import os

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def _set(parameter: int, value: int) -> None:
    is_tuned = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if not is_tuned and "glibc.malloc" not in os.environ.get("GLIBC_TUNABLES", ""):
        ctypes.CDLL(None).mallopt(parameter, value)


def keep_freed_memory() -> None:
    """Without this, a step may spend a third of its time on its tensors' page faults."""
    _set(_MMAP_THRESHOLD, 32 << 20)
    _set(_TRIM_THRESHOLD, 256 << 20)


def return_large_blocks() -> None:
    """FSDP's short-lived copies would leave holes in the heap that double a rank's memory. Huge
    pages make it cheap to map each block anew. PyTorch reads the variable at its first tensor."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    _set(_MMAP_THRESHOLD, 4 << 20)
