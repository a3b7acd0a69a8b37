"""Evaluations may use other weights than those that training continues from."""

from typing import Any

from torch.nn.parameter import is_lazy

from stoker._model.optim.ema import MovingAverage


class EvaluatedWeights:
    """These are the moving average, or else the values that an optimizer's `eval()` puts into the
    parameters, as a schedule-free optimizer does."""

    def __init__(self, net: Any, optimizers: list[Any], average: MovingAverage | None) -> None:
        self._net, self.average = net, average
        self._optimizers = [
            each
            for each in optimizers
            if callable(getattr(each, "train", None)) and callable(getattr(each, "eval", None))
        ]
        # During an evaluation, this holds each replaced parameter with its training values.
        self._put_aside: list[tuple[Any, Any]] | None = None
        self._train()

    def _train(self) -> None:
        for optimizer in self._optimizers:
            optimizer.train()

    def parameters(self) -> list[Any]:
        """Returns the parameters that an optimizer's `eval()` may change."""
        groups = [group for optimizer in self._optimizers for group in optimizer.param_groups]
        return [each for group in groups for each in group["params"] if not is_lazy(each)]

    def swap_in(self, with_average: bool = True) -> None:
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

    def swap_out(self) -> None:
        """`train()` undoes `eval()` only up to rounding, so the values are copied back."""
        if self._put_aside is not None:
            self._train()
            for parameter, values in self._put_aside:
                parameter.detach().copy_(values)
            self._put_aside = None
