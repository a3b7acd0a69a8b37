"""A stage holds the methods that evaluate a set: those for validation, or those for testing."""

from typing import Any

import torch

from stoker._errors import BadInput
from stoker._model.methods import callback, own_method, positional_count
from stoker._runtime.devices import open_device
from stoker._torch_private import version_of
from stoker._user_code.lightning_types import lightning_base


def is_test(set_name: str) -> bool:
    return set_name.partition("_")[0] == "test"


class Stage:
    def __init__(self, net: Any, set_name: str, evaluated: list[str], trains: bool) -> None:
        """`net` is a module or its class."""
        test_step = own_method(net, "test_step")
        # Outside training, nothing can leak from a test set into validation's methods.
        self.tests = is_test(set_name) and (trains or test_step is not None)
        name = "test" if self.tests else "validation"
        # A step's dataloader_idx counts these sets.
        self.sets = [each for each in evaluated if is_test(each) == is_test(set_name)]
        owner = "test" if self.tests and test_step else "validation"
        self.step_name, self.summary_name = f"{owner}_step", f"{owner}_end"
        self.step = own_method(net, self.step_name)
        self.summary = callback(net, self.summary_name)
        self.takes_records = bool(
            self.summary and positional_count(getattr(net, self.summary_name))
        )
        starts = (callback(net, f"on_{name}_{moment}") for moment in ("start", "epoch_start"))
        self.on_start = [each for each in starts if each]
        self.on_epoch_end = callback(net, f"on_{name}_epoch_end")
        self.on_end = callback(net, f"on_{name}_end")
        # Its callbacks may collect something in the module, which the steps add to.
        self.gathers = bool(self.on_start or self.on_epoch_end or self.on_end) or (
            self.summary is not None and not self.takes_records
        )
        self._is_lightning = lightning_base(net) is not None
        self.sets_up = bool(self._is_lightning and owner == "test" and own_method(net, "setup"))

    def adapted(self, returned: Any) -> Any:
        """Converts what the step has returned into a form that holds a loss, metrics or records."""
        if self.summary and type(returned) is list:
            return {"records": returned}
        if not self._is_lightning:
            return returned
        # Lightning accepts anything here, such as predictions.
        if isinstance(returned, dict):
            loss = returned.get("loss")
            is_fit = isinstance(loss, tuple) or _is_scalar(loss)
            return {name: each for name, each in returned.items() if name != "loss" or is_fit}
        return returned if _is_scalar(returned) else None


def _is_scalar(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, torch.Tensor) and value.ndim == 0)


def set_up_for_testing(net: Any) -> None:
    """Lightning calls `setup` again before a test. What that adds must be ready to evaluate."""
    trained = [(each, version_of(each)) for each in net.parameters()]
    net.setup(stage="test")
    present = set(map(id, net.parameters()))
    if any(id(each) not in present or version_of(each) != version for each, version in trained):
        raise BadInput(
            'setup("test") replaces or overwrites parameters, so the test would lose the trained '
            'weights; build and initialise the layers only if stage == "fit"'
        )
    net.to(open_device()).eval()


def check_test_step(net: Any, evaluated: list[str]) -> None:
    """A validation_step can stand in for a test_step only if it works without its callbacks."""
    tested = list(filter(is_test, evaluated))
    if not tested or own_method(net, "test_step"):
        return
    validation = Stage(net, "valid", [], True)
    if validation.step and (lightning_base(net) or validation.on_start or validation.on_epoch_end):
        raise BadInput(
            f"the module has no test_step for data.{tested[0]}, which must stay out of "
            "validation's methods; add one, or give the set another name to validate on it",
            "target",
        )
