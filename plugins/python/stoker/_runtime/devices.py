"""This opens a process's GPU, and makes its kernels repeat bit for bit."""

import os
from typing import Any

import torch

from stoker import _abi
from stoker._process import process
from stoker._runtime import randomness

_CUBLAS = "CUBLAS_WORKSPACE_CONFIG"


def make_deterministic() -> None:
    """This must come before the process group, and before the first matrix product on a GPU."""
    os.environ.setdefault(_CUBLAS, ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False


def is_still_deterministic() -> bool:
    """Warns if some code has undone `make_deterministic`."""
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
    process.warn(
        f"runtime.deterministic is set, but some code has {undoing}; remove that, or on a GPU a "
        "resume may not end with the same weights"
    )
    return False


def open_device() -> Any:
    host = process.host
    if host is None or host.device[0] != _abi.CUDA:
        return torch.device("cpu")
    # A job may be checked on a machine that has no GPU.
    if process.role == "probe" and not torch.cuda.is_available():
        return torch.device("cpu")
    if process.gpu is None:
        if host.is_deterministic:
            make_deterministic()
        process.gpu = torch.device("cuda", host.device[1])
        torch.cuda.set_device(process.gpu)
        torch.cuda.init()
        generator = torch.cuda.default_generators[host.device[1]]
        randomness.global_generators().add_torch("cuda", generator)
    return process.gpu


class StreamOrder:
    """Orders PyTorch's work with the host's stream, on which batches arrive and are released.

    PyTorch stays on its default stream, as in any script. Extensions that launch on stream 0, and
    the user's own threads, would race with any other."""

    def __init__(self, gpu: Any, host_stream: int) -> None:
        self._gpu = gpu
        self._host_stream = torch.cuda.ExternalStream(host_stream, gpu)
        self._torch_stream: torch.cuda.Stream = self._host_stream
        self._event = torch.cuda.Event()

    def begin_batch(self) -> None:
        # The user's code may have made another stream the current one.
        self._torch_stream = torch.cuda.current_stream(self._gpu)
        self._event.record(self._host_stream)
        self._event.wait(self._torch_stream)

    def end_batch(self) -> None:
        self._event.record(self._torch_stream)
        self._event.wait(self._host_stream)
