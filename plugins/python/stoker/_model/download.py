"""Numbers on their way from a GPU. Waiting for them leaves the work queued after them running."""

from typing import Any

import torch

from stoker._model.results import Result, number


class Download:
    def __init__(self, values: list[Any]) -> None:
        self._values, self._arrival = list(values), None
        for at, value in enumerate(values):
            if isinstance(value, torch.Tensor) and value.is_cuda:
                self._values[at] = value.detach().to("cpu", non_blocking=True)
                self._arrival = self._arrival or torch.cuda.Event()
        if self._arrival:
            self._arrival.record()

    def numbers(self) -> list[float]:
        if self._arrival:
            self._arrival.synchronize()
        return list(map(number, self._values))


class ResultDownload(Download):
    def __init__(self, result: Result) -> None:
        super().__init__([value for pair in result.values() for value in pair])
        self._names = list(result)

    def result(self) -> Result:
        numbers = iter(self.numbers())
        return {name: (next(numbers), next(numbers)) for name in self._names}
