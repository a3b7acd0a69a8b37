"""What Lightning gives a module, for one that lacks it. The state is this file's, so that a copy of
the module doesn't drag the run along."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from stoker import _api
from stoker._errors import BadInput
from stoker._host import Host
from stoker._model.accumulators import Accumulators, is_accumulator
from stoker._model.all_gather import gathered
from stoker._preparing import is_lightnings


class _Run:
    host: Host
    net: Any
    counters: list[str]
    updates = 0


_run = _Run()
optimizers: list[Any] = []
schedulers: list[Any] = []
latest_metrics: dict[str, Any] = {}
# What `log` has been given, while a step or the end of an evaluation collects it.
logged: dict[str, Any] | None = None
# Whether an evaluation or an epoch is ending, where all ranks make the same calls.
is_closing = False
accumulators = Accumulators(torch.nn.Module(), 1)
_toggled: dict[int, list[Any]] = {}


class Trainer:
    logger = progress_bar_callback = None
    loggers = ()
    sanity_checking = False
    accumulate_grad_batches = 1  # a step is an update, however it is divided
    should_stop = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "should_stop":
            vars(self)[name] = value
        elif value:
            _api.finish_early("it has set trainer.should_stop")

    def __getattr__(self, name: str) -> Any:
        host = _run.host
        clock = host.clock()
        epoch, set_name = clock["epoch"], clock["set"]
        total_steps, total_epochs, steps_per_epoch = host.length
        known = {
            "global_step": _run.updates,
            "current_epoch": max(epoch - 1, 0),
            "estimated_stepping_batches": total_steps or float("inf"),
            "max_steps": total_steps or -1,
            "max_epochs": total_epochs,
            "num_training_batches": steps_per_epoch or float("inf"),
            "training": set_name == "train",
            "validating": set_name not in (None, "train"),
            "global_rank": host.rank,
            "local_rank": host.raw.local_rank,
            "world_size": host.ranks,
            "is_global_zero": host.rank == 0,
            "optimizers": optimizers,
            "callback_metrics": latest_metrics,
        }
        if name not in known:
            raise AttributeError(f"Stoker's trainer has no {name}; it has {', '.join(known)}")
        return known[name]


def _one_or_all(things: list[Any]) -> Any:
    return things[0] if len(things) == 1 else list(things) or None


def _optimizers(*_: Any, **__: Any) -> Any:
    return _one_or_all(optimizers)


def _lr_schedulers() -> Any:
    return _one_or_all(schedulers)


def _manual_backward(loss: Any, *args: Any, **kwargs: Any) -> None:
    loss.backward(*args, **kwargs)


def _parameters_of(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def _toggle_optimizer(optimizer: Any) -> None:
    own = set(map(id, _parameters_of(optimizer)))
    frozen = _toggled.setdefault(id(optimizer), [])
    for other in optimizers:
        for each in _parameters_of(other):
            if each.requires_grad and id(each) not in own:
                frozen.append(each.requires_grad_(False))


def _untoggle_optimizer(optimizer: Any) -> None:
    for each in _toggled.pop(id(optimizer), ()):
        each.requires_grad_()


def untoggle_all() -> None:
    for optimizer in optimizers:
        _untoggle_optimizer(optimizer)


@contextlib.contextmanager
def _toggled_optimizer(optimizer: Any) -> Iterator[None]:
    _toggle_optimizer(optimizer)
    try:
        yield
    finally:
        _untoggle_optimizer(optimizer)


def _clip_gradients(
    optimizer: Any,
    gradient_clip_val: float | None = None,
    gradient_clip_algorithm: str | None = None,
) -> None:
    if gradient_clip_val and gradient_clip_algorithm == "value":
        torch.nn.utils.clip_grad_value_(_parameters_of(optimizer), gradient_clip_val)
    elif gradient_clip_val:
        torch.nn.utils.clip_grad_norm_(_parameters_of(optimizer), gradient_clip_val)


def _all_gather(data: Any, group: None = None, sync_grads: bool = False) -> Any:
    if group is not None:
        raise BadInput("all_gather takes no group; call torch.distributed's own")
    if _run.host.ranks == 1:
        return data
    return tree_map_only((torch.Tensor, int, float), lambda each: gathered(each, sync_grads), data)


@functools.cache
def _warn_of_reduction(name: str) -> None:
    if _api.rank() == 0:
        _api.warn(f"{name} is a mean, whatever its reduce_fx; for another, use validation_end")


def _log(name: str, value: Any, *_: Any, batch_size: int | None = None, **options: Any) -> None:
    if options.get("reduce_fx", "mean") not in ("mean", torch.mean):
        _warn_of_reduction(name)
    if is_closing and options.get("sync_dist") and not is_accumulator(value):
        value = gathered(value).double().mean()
    if is_accumulator(value) and _run.host.clock()["set"] == "train":
        # Lightning's default is the batch's in a step, and the epoch's at its end.
        is_wanted = not is_closing and bool(options.get("on_epoch"))
        accumulators.in_training[name] = value, is_wanted
    if logged is None:
        _api.log(name, value.compute() if is_accumulator(value) else value)
    elif is_accumulator(value):
        logged[name] = value
    else:
        # It may be a tensor of shape [1], which a step's own result would have to squeeze.
        number = value.reshape(()) if getattr(value, "shape", None) == (1,) else value
        logged[name] = number if batch_size is None else (number, batch_size)


def _log_dict(dictionary: Mapping[str, Any], *_: Any, **options: Any) -> None:
    for name, value in dictionary.items():
        _log(name, value, **options)


_METHODS = {
    "optimizers": _optimizers,
    "lr_schedulers": _lr_schedulers,
    "manual_backward": _manual_backward,
    "toggle_optimizer": _toggle_optimizer,
    "untoggle_optimizer": _untoggle_optimizer,
    "toggled_optimizer": _toggled_optimizer,
    "clip_gradients": _clip_gradients,
    "all_gather": _all_gather,
    "log": _log,
    "log_dict": _log_dict,
}
_COUNTERS = ("global_step", "current_epoch")
_trainer = Trainer()


def lend_to(net: Any, host: Host, device: Any) -> None:
    _run.host, _run.net, _run.counters = host, net, []
    if not any(hasattr(net, name) for name in ("training_step", "configure_optimizers")):
        return
    members = vars(net)
    for name, method in _METHODS.items():
        if not hasattr(net, name) or is_lightnings(getattr(net, name)):
            members[name] = method
    if any(map(is_lightnings, type(net).__mro__)):
        # Its properties ask that.
        members["_trainer"] = _trainer
        return
    for name, value in {"trainer": _trainer, "device": device, "global_rank": host.rank}.items():
        if not hasattr(net, name):
            members[name] = value
    _run.counters = [name for name in _COUNTERS if not hasattr(net, name)]
    set_counters(0, 0)


def is_counter(module: Any, name: str) -> bool:
    return module is _run.net and name in _run.counters


def set_counters(updates: int, epoch: int) -> None:
    """Lightning counts the updates that have been made, and epochs from 0."""
    _run.updates = updates
    for name in _run.counters:
        vars(_run.net)[name] = updates if name == "global_step" else max(epoch - 1, 0)
