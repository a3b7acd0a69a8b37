"""This gives a module the trainer and the methods that it would have under Lightning.

The methods are plain functions that find the run through the process, so that a copy of the module
doesn't copy the run. Checkpoints may store their names."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from stoker._errors import BadInput
from stoker._host import Host
from stoker._model.evaluation.stages import is_test
from stoker._model.lightning.logs import Logs
from stoker._model.parallel.collectives import gathered
from stoker._process import process
from stoker._torch_private import tree_map_only
from stoker._user_code.lightning_types import is_lightning_default, lightning_base


class TrainerState:
    host: Host

    def __init__(self, net: Any = None) -> None:
        self.net = net
        self.optimizers: list[Any] = []
        self.schedulers: list[Any] = []
        self.logs = Logs(torch.nn.Module(), 0, 1)
        # While a step runs, this collects what `log` is given.
        self.logged: dict[str, Any] | None = None
        # A checkpoint holds these. "epoch" is the latest epoch that has begun, and "closed" is the
        # step at which the latest epoch has ended. "last" is the step in which should_stop was set.
        # "updates" is global_step where that counts the optimizers' own steps.
        self.progress = {"epoch": 0}
        self.updates = 0
        self.counters: list[str] = []
        self.toggled: dict[int, list[Any]] = {}

    def counts_updates(self) -> bool:
        return lightning_base(self.net) is not None and not self.net.automatic_optimization

    def is_counter(self, module: Any, name: str) -> bool:
        return module is self.net and name in self.counters

    def set_counters(self, updates: int, epoch: int) -> None:
        """Lightning counts the updates that have been made, and epochs from 0."""
        self.updates = updates
        for name in self.counters:
            vars(self.net)[name] = updates if name == "global_step" else max(epoch - 1, 0)

    def untoggle_all(self) -> None:
        for optimizer in self.optimizers:
            _untoggle_optimizer(optimizer)


def _run() -> TrainerState:
    """A pickled module may be used outside a run."""
    return process.trainer or TrainerState()


class Trainer:
    logger = progress_bar_callback = None
    loggers = ()
    accumulate_grad_batches = 1  # A step is one update, however it is divided.
    should_stop = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "should_stop":
            raise BadInput(f"setting trainer.{name} would have no effect; use the config instead")
        if value and _run().host.ranks == 1:  # Several ranks may make one more step.
            _run().progress["last"] = _run().host.clock()["step"]
        if value:
            process.tell("finish_early", b"it has set trainer.should_stop")

    @property
    def callback_metrics(self) -> dict[str, Any]:
        return {
            name: torch.as_tensor(each, dtype=torch.float64)
            for name, each in _run().logs.latest.items()
        }

    def __getattr__(self, name: str) -> Any:
        run = _run()
        host = run.host
        clock = host.clock()
        epoch, set_name = clock["epoch"], clock["set"]
        total_steps, total_epochs, steps_per_epoch = host.length
        evaluates = set_name not in (None, "train") and not host.predicts
        tries = evaluates and host.trains and clock["step"] == 0
        known = {
            "global_step": run.progress.get("updates", run.updates),
            "current_epoch": max(epoch - 1, 0),
            "estimated_stepping_batches": total_steps or float("inf"),
            "max_steps": total_steps or -1,
            "max_epochs": total_epochs,
            "num_training_batches": steps_per_epoch or float("inf"),
            "training": set_name == "train",
            "validating": evaluates and not tries and not is_test(set_name),
            "testing": evaluates and is_test(set_name),
            "predicting": host.predicts,
            "sanity_checking": tries,
            "model": run.net,
            "lightning_module": run.net,
            "global_rank": host.rank,
            "local_rank": host.raw.local_rank,
            "world_size": host.ranks,
            "is_global_zero": host.rank == 0,
            "optimizers": tuple(run.optimizers),
        }
        if name not in known:
            raise AttributeError(f"Stoker's trainer has no {name}; it has {', '.join(known)}")
        return known[name]


def _one_or_all(things: list[Any]) -> Any:
    return things[0] if len(things) == 1 else list(things) or None


class _CountedOptimizer:
    """Under manual optimization, Lightning's global_step counts the steps of such wrappers."""

    __slots__ = ("optimizer",)

    def __init__(self, optimizer: Any) -> None:
        self.optimizer = optimizer

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.optimizer)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.optimizer, name)

    def step(self, *args: Any, **kwargs: Any) -> Any:
        result = self.optimizer.step(*args, **kwargs)
        _run().progress["updates"] = _run().progress.get("updates", _run().updates) + 1
        return result


def _unwrapped(optimizer: Any) -> Any:
    return optimizer.optimizer if type(optimizer) is _CountedOptimizer else optimizer


def _optimizers(use_pl_optimizer: bool = True) -> Any:
    optimizers, is_counted = _run().optimizers, use_pl_optimizer and _run().counts_updates()
    return _one_or_all(list(map(_CountedOptimizer, optimizers)) if is_counted else optimizers)


def _lr_schedulers() -> Any:
    return _one_or_all(_run().schedulers)


def _manual_backward(loss: Any, *args: Any, **kwargs: Any) -> None:
    loss.backward(*args, **kwargs)


def _parameters_of(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def _toggle_optimizer(optimizer: Any) -> None:
    own = set(map(id, _parameters_of(optimizer)))
    frozen = _run().toggled.setdefault(id(_unwrapped(optimizer)), [])
    for other in _run().optimizers:
        for each in _parameters_of(other):
            if each.requires_grad and id(each) not in own:
                frozen.append(each.requires_grad_(False))


def _untoggle_optimizer(optimizer: Any) -> None:
    for each in _run().toggled.pop(id(_unwrapped(optimizer)), ()):
        each.requires_grad_()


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
    if _run().host.ranks == 1:
        return data
    return tree_map_only((torch.Tensor, int, float), lambda each: gathered(each, sync_grads), data)


def _log(
    name: str,
    value: Any,
    prog_bar: bool = False,
    logger: bool | None = None,
    on_step: bool | None = None,
    on_epoch: bool | None = None,
    reduce_fx: Any = "mean",
    enable_graph: bool = False,
    sync_dist: bool = False,
    *_: Any,
    batch_size: int | None = None,
    rank_zero_only: bool = False,
    **__: Any,
) -> None:
    syncs = sync_dist and not rank_zero_only
    run = _run()
    run.logs.log(name, value, run.logged, on_step, on_epoch, reduce_fx, syncs, batch_size)


def _log_dict(dictionary: Mapping[str, Any], *args: Any, **options: Any) -> None:
    log = _run().net.log if lightning_base(_run().net) else _log
    for name, value in dictionary.items():
        log(name, value, *args, **options)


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


def wants_trainer(net: Any) -> bool:
    return any(hasattr(net, name) for name in ("training_step", "configure_optimizers"))


def attach_trainer(net: Any, host: Host, device: Any) -> TrainerState:
    process.trainer = state = TrainerState(net)
    state.host = host
    if not wants_trainer(net):
        return state
    members = vars(net)
    for name, method in _METHODS.items():
        if not hasattr(net, name) or is_lightning_default(getattr(net, name), name):
            members[name] = method
    if lightning_base(net):
        # LightningModule's properties, such as global_step, read the trainer.
        net.trainer = Trainer()
        return state
    for name, value in {"trainer": Trainer(), "device": device, "global_rank": host.rank}.items():
        if not hasattr(net, name):
            members[name] = value
    state.counters = [name for name in _COUNTERS if not hasattr(net, name)]
    state.set_counters(0, 0)
    return state
