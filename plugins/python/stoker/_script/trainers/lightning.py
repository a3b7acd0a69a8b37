"""Lightning's own restart in mid-epoch repeats or skips some of its steps. So a resumed `fit`
begins the checkpoint's epoch in the ordinary way, and is then moved on to its batch.

Lightning has no public hook between a batch's validation and the next fetch, so this wraps private
methods. All that are used are named in this file."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from stoker._arrays import local_of
from stoker._process import process
from stoker._runtime import versions
from stoker._script.resume.trainer_call import TrainerCall
from stoker._script.trainers import attributes

# Stoker keeps these parts of Lightning's checkpoint in its own way, or has no need of them.
_LEFT_OUT = ("state_dict", "optimizer_states", "loops", "hyper_parameters")
_SUMS = ("value", "cumulated_batch_size")


def _progress_of(loop: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, each in vars(loop).items():
        if dataclasses.is_dataclass(each) and hasattr(each, "load_state_dict"):
            yield prefix + name, each
        elif hasattr(each, "restarting"):
            yield from _progress_of(each, f"{prefix}{name}.")


class _Call(TrainerCall):
    def __init__(self, package: Any, trainer: Any, has_own_checkpoint: bool) -> None:
        self._package, self._trainer = package, trainer
        self._module, self._loop = trainer.lightning_module, trainer.fit_loop
        self._plain_module = package.LightningModule()
        # These are the sums of `self.log(on_epoch=True)`, which wait until it makes them again.
        self._earlier_sums: dict[str, list[Any]] = {}
        # ModelCheckpoint has written these after Stoker's checkpoint, and will write them again.
        self.undone_files: set[str] = set()
        super().__init__(has_own_checkpoint, reads_ahead=False)
        self.log_hyperparameters(
            {**getattr(trainer.datamodule, "hparams", {}), **self._module.hparams}
        )

    def obstacle(self) -> str:
        trainer, strategies = self._trainer, self._package.strategies
        searches = (
            self._package.callbacks.LearningRateFinder,
            self._package.callbacks.BatchSizeFinder,
        )
        sharded = getattr(strategies, "ModelParallelStrategy", None)
        reasons = {
            f"it uses {type(trainer.strategy).__name__}": type(trainer.strategy)
            not in (strategies.SingleDeviceStrategy, strategies.DDPStrategy, sharded),
            "it tunes itself": any(isinstance(each, searches) for each in trainer.callbacks),
            "it reloads its loaders only now and then": trainer.reload_dataloaders_every_n_epochs
            > 1,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def _checkpoint_files(self) -> set[str]:
        folders = (getattr(each, "dirpath", None) for each in self._trainer.checkpoint_callbacks)
        return {str(file) for each in folders if each for file in Path(each).rglob("*")}

    def _metrics(self) -> dict[str, Any]:
        modules = self._module.named_modules()
        return {name: each for name, each in modules if hasattr(type(each), "metric_state")}

    def _sums(self) -> dict[str, Any]:
        results = self._loop.epoch_loop._results
        return {
            name: each for name, each in results.items() if each.is_tensor and each.meta.on_epoch
        }

    def _own_callbacks(self) -> dict[str, Any]:
        theirs = self._package.__name__.partition(".")[0] + "."
        own = [
            each for each in self._trainer.callbacks if not type(each).__module__.startswith(theirs)
        ]
        return attributes.by_class([each for each in own if not each.state_dict()])

    def state(self) -> dict[str, Any]:
        trainer = self._trainer
        # A strategy that shards would gather these, or step an optimizer that has no state yet.
        with mock.patch.multiple(
            trainer.strategy,
            lightning_module_state_dict=self._module.state_dict,
            optimizer_state=lambda _: {},
        ):
            checkpoint = trainer._checkpoint_connector.dump_checkpoint(weights_only=False)
        weights = filter(torch.is_tensor, self._module.state_dict().values())
        live = {local_of(each).data_ptr() for each in weights}
        sums = {
            name: [getattr(each, part, None) for part in _SUMS]
            for name, each in self._sums().items()
        }
        return {
            "checkpoint": {
                name: each
                for name, each in checkpoint.items()
                if name not in _LEFT_OUT
                and "hyper_parameters" not in name
                and "hparams" not in name
            },
            # A hook may put other weights there, as WeightAveraging does.
            "other_weights": {
                name: each
                for name, each in checkpoint.get("state_dict", {}).items()
                if not torch.is_tensor(each) or local_of(each).data_ptr() not in live
            },
            "progress": {name: each.state_dict() for name, each in _progress_of(self._loop)},
            "files": self._checkpoint_files() - self.undone_files,
            "logged_steps": self._loop.epoch_loop._batches_that_stepped,
            "should_stop": trainer.should_stop,
            "callback_metrics": dict(trainer.callback_metrics),
            "sums": self._earlier_sums | sums,
            "metrics": {
                name: (each.metric_state, each.update_count)
                for name, each in self._metrics().items()
            },
            "module": attributes.of(self._module, self._module, self._plain_module),
            "callbacks": {
                name: attributes.of(each, self._module)
                for name, each in self._own_callbacks().items()
            },
        }

    def load_hooks(self, stored: dict[str, Any]) -> None:
        """Lightning loads these before the optimizers exist, since they may change the model."""
        trainer, call = self._trainer, self._package.trainer.call
        checkpoint = stored["checkpoint"] | {
            "state_dict": self._module.state_dict() | stored["other_weights"]
        }
        # A logger's new version would otherwise move the folder, and the best model be forgotten.
        for each in trainer.checkpoint_callbacks:
            if folder := checkpoint["callbacks"].get(each.state_key, {}).get("dirpath"):
                each.dirpath = folder
        self.undone_files = self._checkpoint_files() - stored["files"]
        self._module.on_load_checkpoint(checkpoint)
        if (name := type(trainer.datamodule).__qualname__) in checkpoint:
            trainer.datamodule.load_state_dict(checkpoint[name])
        call._call_callbacks_on_load_checkpoint(trainer, checkpoint)
        call._call_callbacks_load_state_dict(trainer, checkpoint)

    def _load_progress(self, stored: dict[str, Any]) -> None:
        for name, each in _progress_of(self._loop):
            each.load_state_dict(stored["progress"][name])
        self._loop.epoch_loop._batches_that_stepped = stored["logged_steps"]

    def load(self, stored: dict[str, Any]) -> None:
        trainer, checkpoint = self._trainer, stored["checkpoint"]
        self.load_hooks(stored)
        self._load_progress(stored)
        for each, state in zip(
            trainer.lr_scheduler_configs, checkpoint["lr_schedulers"], strict=True
        ):
            each.scheduler.load_state_dict(state)
        if (name := type(trainer.precision_plugin).__qualname__) in checkpoint:
            trainer.precision_plugin.load_state_dict(checkpoint[name])
        trainer.should_stop = stored["should_stop"]
        trainer.callback_metrics.update(stored["callback_metrics"])
        self._earlier_sums = stored["sums"]
        for name, metric in self._metrics().items():
            state, metric._update_count = stored["metrics"][name]
            vars(metric).update(state)
        attributes.restore(self._module, stored["module"])
        attributes.restore_each(self._own_callbacks(), stored["callbacks"])

    def go_to_epoch(self) -> None:
        if self.stored is not None:
            self._load_progress(self.stored)
            for counts in (self._loop.epoch_progress.total, self._loop.epoch_progress.current):
                counts.ready = counts.started = counts.processed

    def before_advance(self, fetcher: Any) -> None:
        loaders = self._loop._combined_loader.flattened
        if self.has_begun:
            if (iterator := self.iterator_of(loaders[0])) is not None:
                self.offer(iterator, is_ahead=bool(getattr(fetcher, "batches", None)))
            return
        optimizers = {
            f"optimizer{at or ''}": each for at, each in enumerate(self._trainer.optimizers)
        }
        is_plain = len(loaders) == 1 and hasattr(fetcher, "prefetch_batches")
        stored = self.stored
        self.begin({"model": self._module} | optimizers, loaders[0] if is_plain else None)
        if stored is not None:
            self._load_progress(stored)
            iter(fetcher)
            fetcher.fetched += self._loop.epoch_loop.batch_progress.current.ready

    def after_advance(self) -> None:
        for name, result in self._sums().items() if self._earlier_sums else ():
            if name in self._earlier_sums:
                value, count = self._earlier_sums.pop(name)
                if result.meta.is_max_reduction or result.meta.is_min_reduction:
                    result.value = result.meta.reduce_fx(value, result.value)
                else:
                    result.value = value + result.value
                if count is not None:
                    result.cumulated_batch_size = count + result.cumulated_batch_size


def _wrapping(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function takes the method's place, and gets it as its first argument."""

    def replace(wrapper: Callable[..., Any]) -> None:
        plain = getattr(owner, name)
        bound = functools.wraps(plain)(lambda *args, **kwargs: wrapper(plain, *args, **kwargs))
        setattr(owner, name, bound)

    return replace


def _log(connector: Any, metrics: dict[str, Any], step: int | None) -> None:
    numbers = {
        name: float(each)
        for name, each in metrics.items()
        if isinstance(each, (int, float)) or (torch.is_tensor(each) and each.numel() == 1)
    }
    if step is None:
        step = int(numbers.pop("step", connector.trainer.fit_loop.epoch_loop._batches_that_stepped))
    for name, value in numbers.items():
        process.script.scalar(name, value, max(step, 0))


def attach(package_name: str) -> None:
    versions.require(package_name.partition(".")[0], versions.OLDEST_LIGHTNING)
    package: Any = sys.modules[package_name]
    connectors = package.trainer.connectors
    calls: dict[int, _Call] = {}  # The keys are the ids of the Trainers that are in `fit`.

    @_wrapping(connectors.logger_connector._LoggerConnector, "log_metrics")
    def log_metrics(plain: Any, connector: Any, metrics: Any, step: Any = None) -> None:
        if connector.trainer.is_global_zero:
            _log(connector, metrics or {}, step)
        plain(connector, metrics, step)

    @_wrapping(package.Trainer, "_run")
    def run(plain: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return plain(trainer, *args, **kwargs)
        finally:
            if call := calls.pop(id(trainer), None):
                call.close()

    # This is the first moment at which a rank knows its place in the process group.
    @_wrapping(
        connectors.checkpoint_connector._CheckpointConnector, "_restore_modules_and_callbacks"
    )
    def restore(plain: Any, connector: Any, path: Any = None, *args: Any, **kwargs: Any) -> None:
        trainer = connector.trainer
        if trainer.state.fn != "fit" or id(trainer) in calls:
            plain(connector, path, *args, **kwargs)
            return
        call = calls[id(trainer)] = _Call(package, trainer, path is not None)
        plain(connector, path if call.stored is None else None, *args, **kwargs)
        if call.stored is not None:
            call.load_hooks(call.stored)

    # It would otherwise write last-v1.ckpt beside a stale last.ckpt.
    @_wrapping(package.callbacks.ModelCheckpoint, "file_exists")
    def file_exists(plain: Any, callback: Any, filepath: Any, trainer: Any) -> Any:
        exists, call = plain(callback, filepath, trainer), calls.get(id(trainer))
        if call is None or call.stored is None:
            return exists
        is_undone = str(filepath) in call.undone_files
        call.undone_files.discard(str(filepath))
        return trainer.strategy.broadcast(exists and not is_undone)

    @_wrapping(package.loops._FitLoop, "on_run_start")
    def on_run_start(plain: Any, loop: Any) -> None:
        if call := calls.get(id(loop.trainer)):
            call.go_to_epoch()
        plain(loop)

    @_wrapping(package.loops._TrainingEpochLoop, "advance")
    def advance(plain: Any, loop: Any, data_fetcher: Any) -> None:
        if call := calls.get(id(loop.trainer)):
            call.before_advance(data_fetcher)
        plain(loop, data_fetcher)
        if call:
            call.after_advance()
