import math

import stoker


class MyPlugin:
    """Logs the lowest value that a metric has had so far."""

    def __init__(self, metric: str = "valid/loss") -> None:
        self.metric = metric
        self.lowest = math.inf

    def after_evaluation(self, evaluation: stoker.Evaluation) -> None:
        if self.metric in evaluation.metrics:
            self.lowest = min(self.lowest, evaluation.metrics[self.metric])
            stoker.log("lowest", self.lowest)

    def state_dict(self) -> dict[str, float]:
        return {"lowest": self.lowest}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.lowest = state["lowest"]
