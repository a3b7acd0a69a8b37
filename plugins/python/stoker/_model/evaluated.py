"""The weights that evaluations use, where they aren't the weights that training continues from."""

import contextlib
from collections.abc import Iterator
from typing import Any

from torch.nn.parameter import is_lazy

from stoker._model.average import Average


class EvaluatedWeights:
    """They are the moving average, or else what an optimizer's `eval()` puts into the parameters,
    as a schedule-free optimizer's does."""

    def __init__(self, net: Any, optimizers: list[Any], average: Average | None) -> None:
        self._net, self.average = net, average
        self._optimizers = [
            each
            for each in optimizers
            if callable(getattr(each, "train", None)) and callable(getattr(each, "eval", None))
        ]
        # Each parameter with its training values, while the evaluated values are in.
        self._put_aside: list[tuple[Any, Any]] | None = None
        self._train()

    def _train(self) -> None:
        for optimizer in self._optimizers:
            optimizer.train()

    def parameters(self) -> list[Any]:
        """Gives the parameters that an optimizer's `eval()` may change."""
        groups = [group for optimizer in self._optimizers for group in optimizer.param_groups]
        return [each for group in groups for each in group["params"] if not is_lazy(each)]

    def put_in(self, with_average: bool = True) -> None:
        if self._put_aside is not None:
            return
        # The module's own code may have called `eval()` already.
        self._train()
        averages = self.average.evaluated() if self.average and with_average else []
        replaced = {id(each): each for each in self.parameters() + [pair[0] for pair in averages]}
        self._put_aside = [(each, each.detach().clone()) for each in replaced.values()]
        for optimizer in self._optimizers:
            optimizer.eval()
        for parameter, average in averages:
            parameter.detach().copy_(average)

    def take_out(self) -> None:
        """`train()` undoes `eval()` only up to rounding, so the values are copied back."""
        if self._put_aside is not None:
            self._train()
            for parameter, values in self._put_aside:
                parameter.detach().copy_(values)
            self._put_aside = None

    @contextlib.contextmanager
    def for_saving(self) -> Iterator[None]:
        """The moving average has a file of its own."""
        self.put_in(with_average=False)
        try:
            yield
        finally:
            self.take_out()
