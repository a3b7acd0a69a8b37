"""This reports the gradient's norm. If that is still on the device, the host reads it later, and
learns from it whether the gradient was finite."""

import math
from typing import Any

import torch

from stoker import _abi
from stoker._model.results import Result

_NAME = "grad_norm"


class NormReport:
    def __init__(self) -> None:
        self._norm: Any = None
        self._is_logged = True
        # The host's stream reads these, so they must live until the next batch.
        self._pair: Any = None
        self._flag: Any = None

    def prepare(self, norm: Any, results: list[Result]) -> None:
        """Call this within the batch, so that the host's stream waits for these kernels."""
        self._norm, self._is_logged = norm, not any(_NAME in each for each in results)
        if torch.is_tensor(norm):
            self._pair = torch.nn.functional.pad(norm.double().reshape(1), (0, 1), value=1)
            self._flag = norm.isfinite().logical_not().int()

    def send(self, address: int) -> None:
        report, norm, self._norm = _abi.Report.from_address(address), self._norm, None
        if torch.is_tensor(norm):
            report.not_finite_if(address, self._flag.data_ptr())
            if self._is_logged:
                report.add_from_device(address, _NAME.encode(), self._pair.data_ptr())
        # Under loss scaling, a gradient that overflows only lowers the scale.
        elif norm is not None and self._is_logged and math.isfinite(norm):
            report.add(address, _NAME.encode(), norm, 1)
