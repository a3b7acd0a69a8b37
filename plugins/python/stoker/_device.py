"""A process's GPU, and the switches that make its kernels repeat bit for bit."""

import os
from typing import Any

import torch

from stoker import _abi, _api, _host, _randomness
from stoker._host import Host

_opened: Any = None
_CUBLAS = "CUBLAS_WORKSPACE_CONFIG"


def make_deterministic() -> None:
    """Before the first matrix product on a GPU."""
    os.environ.setdefault(_CUBLAS, ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False


def is_still_deterministic() -> bool:
    """Warns if it isn't."""
    cudnn = torch.backends.cudnn
    if not torch.are_deterministic_algorithms_enabled():
        undoing = "called torch.use_deterministic_algorithms(False)"
    elif torch.is_deterministic_algorithms_warn_only_enabled():
        undoing = "called torch.use_deterministic_algorithms with warn_only"
    elif cudnn.benchmark:
        undoing = "set torch.backends.cudnn.benchmark = True"
    elif not cudnn.deterministic:
        undoing = "set torch.backends.cudnn.deterministic = False"
    elif os.environ.get(_CUBLAS) not in (":4096:8", ":16:8"):
        undoing = f"changed {_CUBLAS}"
    else:
        return True
    _api.warn(
        f"runtime.deterministic is set, but some code has {undoing}; remove that, or on a GPU a "
        "resume may not end with the same weights"
    )
    return False


def open_device(host: Host | None) -> Any:
    global _opened
    if host is None or host.device[0] != _abi.CUDA:
        return torch.device("cpu")
    # A job may be checked on a machine that has none.
    if _host.role == "probe" and not torch.cuda.is_available():
        return torch.device("cpu")
    if _opened is None:
        if host.is_deterministic and _host.role != "rank":
            make_deterministic()
        _opened = torch.device("cuda", host.device[1])
        torch.cuda.set_device(_opened)
        torch.cuda.init()
        _randomness.add_torch("cuda", torch.cuda.default_generators[_opened.index])
    return _opened
