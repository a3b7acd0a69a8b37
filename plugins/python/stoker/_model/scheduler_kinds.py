"""What a scheduler's `step` takes. A type or a protocol decides wherever there is one."""

import inspect
import re
import sys
from typing import Any

from torch.optim.lr_scheduler import ReduceLROnPlateau

from stoker._errors import BadInput
from stoker._targets import signature_of

# For a scheduler of the user's own, these are the words that may end its argument's name.
_METRIC = re.compile("(.*_)?(metric|loss|score|acc|accuracy|error|wer|ppl|measure|result)s?")
_COUNT = re.compile("(.*_)?(step|epoch|iter|iteration|update|count|batch)s?(_idx|_num)?|it|[iknt]")


def steps_by_updates(scheduler: Any) -> bool:
    """timm's schedulers take `step_update(updates)` and `step(epochs)`, and heed one of them."""
    return callable(getattr(scheduler, "step_update", None))


def plateau_in(scheduler: Any) -> Any:
    """Returns PyTorch's plateau scheduler, if this is one or is timm's wrapper of one."""
    if isinstance(scheduler, _timms_plateau()):
        return scheduler.lr_scheduler
    return scheduler if isinstance(scheduler, ReduceLROnPlateau) else None


def _timms_plateau() -> Any:
    return getattr(sys.modules.get("timm.scheduler"), "PlateauLRScheduler", ())


def needed_by_step(scheduler: Any) -> inspect.Parameter | None:
    signature = signature_of(getattr(scheduler, "step", None))
    for each in signature.parameters.values() if signature else ():
        is_needed = each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        if is_needed and each.name != "self":
            return each
    return None


def takes_metric(scheduler: Any, has_monitor: bool = True) -> bool:
    """It takes a scheduler or its class."""
    kind = scheduler if inspect.isclass(scheduler) else type(scheduler)
    if issubclass(kind, (ReduceLROnPlateau, _timms_plateau())):
        return True
    needed = None if steps_by_updates(scheduler) else needed_by_step(scheduler)
    if needed is None or needed.annotation in (int, "int") or _COUNT.fullmatch(needed.name):
        return False
    if not (has_monitor or _METRIC.fullmatch(needed.name)):
        raise BadInput(
            f"the scheduler's step takes '{needed.name}'; if that is a metric, name it as the "
            "monitor, and if it is a count, annotate it as an int"
        )
    return True
