"""A resumed call of `train` gets a folder that holds only the Trainer's counters, which takes its
loop to the right step. All else is restored when that loop asks for its first batch."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from stoker._process import process
from stoker._runtime import versions
from stoker._script.resume import generators
from stoker._script.resume.trainer_call import TrainerCall
from stoker._script.trainers import attributes

# The Trainer keeps its sums for logging in these.
_SUMS = (
    "current_flos",
    "_tr_loss",
    "_total_loss_scalar",
    "_globalstep_last_logged",
    "_initial_global_step",
)


class _Call(TrainerCall):
    def __init__(self, trainer: Any, has_own_checkpoint: bool) -> None:
        self._trainer = trainer
        # A stream is read again up to this place, which is in the epoch that `_batches` gives.
        self._place: dict[str, Any] = {}
        self._batches: Any = None
        self._earlier_loss: Any = None
        super().__init__(has_own_checkpoint, reads_ahead=True)
        self.log_hyperparameters(trainer.args.to_dict())

    def obstacle(self) -> str:
        trainer = self._trainer
        reasons = {
            "it uses DeepSpeed": trainer.is_deepspeed_enabled,
            "it uses the first version of FSDP": trainer.is_fsdp_enabled
            and not getattr(trainer.accelerator, "is_fsdp2", False),
            "its model is quantized": getattr(trainer.model, "is_quantized", False),
            "it searches for a batch size": trainer.args.auto_find_batch_size,
            "it sets ignore_data_skip": trainer.args.ignore_data_skip,
            "a stream needs transformers 5.3 or later": not hasattr(
                trainer.train_dataset, "__len__"
            )
            and not hasattr(trainer, "_init_training_state"),
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def _parts(self) -> dict[str, Any]:
        parts = {"schedule": self._trainer.lr_scheduler, "scaler": self._trainer.accelerator.scaler}
        return {name: each for name, each in parts.items() if each is not None}

    def _callbacks(self) -> dict[str, Any]:
        """The library's own callbacks hold connections and bars, unless they export state."""
        return attributes.by_class(
            [
                each
                for each in self._trainer.callback_handler.callbacks
                if hasattr(each, "state") or not type(each).__module__.startswith("transformers.")
            ]
        )

    def state(self) -> dict[str, Any]:
        trainer = self._trainer
        return {
            "state": dataclasses.asdict(trainer.state),
            "place": self._place,
            "sums": {name: getattr(trainer, name) for name in _SUMS if hasattr(trainer, name)},
            "parts": {name: each.state_dict() for name, each in self._parts().items()},
            "callbacks": {
                name: attributes.of(each, trainer.model) for name, each in self._callbacks().items()
            },
        }

    def load(self, stored: dict[str, Any]) -> None:
        trainer = self._trainer
        # A resume may have made the run longer.
        length = {name: getattr(trainer.state, name) for name in ("max_steps", "num_train_epochs")}
        vars(trainer.state).update(stored["state"] | length)
        vars(trainer).update(stored["sums"])
        self._earlier_loss = stored["sums"].get("_tr_loss")
        for name, part in self._parts().items():
            part.load_state_dict(stored["parts"][name])
        attributes.restore_each(self._callbacks(), stored["callbacks"])

    def before_log(self, plain: Any, loss: Any, *args: Any, **kwargs: Any) -> Any:
        """Before transformers 5.3, the sum of the losses since the last log is a local variable."""
        if self._earlier_loss is not None:
            loss += self._earlier_loss.to(loss.device)
        self._trainer._tr_loss, self._earlier_loss = loss, None
        return plain(loss, *args, **kwargs)

    def before_update(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Returns what the Trainer is to take its next batches from."""
        trainer = self._trainer
        prepared = trainer.callback_handler.train_dataloader
        loader = getattr(prepared, "base_dataloader", None)
        # accelerate may also have rank 0 read for all, and then only it knows the others' places.
        is_indexed = type(prepared).__name__ == "DataLoaderShard" and not isinstance(
            prepared.dataset, torch.utils.data.IterableDataset
        )
        if loader is not None and not is_indexed:
            batches = self._counted(batches, prepared.iteration, loader)
        if not self.has_begun:
            self.begin({"model": trainer.model, "optimizer": trainer.optimizer}, loader)
        else:
            self.offer(self.iterator_of(loader) if is_indexed else None, is_ahead=True)
        return batches

    def _counted(self, batches: Iterator[Any], epoch: int, loader: Any) -> Iterator[Any]:
        if self._batches is None and self.stored is not None:
            self._place = self.stored["place"]
            generators.restore(self._place["generators"], loader)
            process.info(f"reading {self._place['batches']} batches again, to pass them")
            collections.deque(itertools.islice(batches, self._place["batches"]), 0)
        elif self._batches is not batches:
            self._place = {"epoch": epoch, "batches": 0, "generators": generators.states(loader)}
        self._batches = batches

        def count(batch: Any) -> Any:
            self._place["batches"] += 1
            return batch

        return map(count, batches)


@contextlib.contextmanager
def _folder_with_counters(module: Any, trainer: Any, stored: dict[str, Any]) -> Iterator[str]:
    parent = process.script.settings["temporary_folder"] or None
    initialize = getattr(trainer, "_init_training_state", None)

    # The Trainer takes a stream for one endless epoch.
    def initialize_at_place(*args: Any, **kwargs: Any) -> Any:
        counts, place = initialize(*args, **kwargs), stored["place"]  # type: ignore[misc]
        return (place["epoch"], place["batches"]) if place else counts

    with (
        tempfile.TemporaryDirectory(dir=parent) as folder,
        mock.patch.object(trainer, "_init_training_state", initialize_at_place, create=True),
        mock.patch.object(trainer, "_load_from_checkpoint"),
        mock.patch.object(trainer, "_load_callback_state"),
        mock.patch.object(module, "skip_first_batches", lambda loader, _: loader),
    ):
        state = module.TrainerState(**stored["state"])
        state.save_to_json(os.path.join(folder, module.TRAINER_STATE_NAME))
        yield folder


def _log(step: int, logs: dict[str, Any]) -> None:
    """The names are those that the Trainer gives TensorBoard."""
    for name, value in logs.items():
        if isinstance(value, (int, float)):
            prefix, _, rest = name.partition("_")
            shown = f"{prefix}/{rest}" if prefix in ("eval", "test") else f"train/{name}"
            process.script.scalar(shown, float(value), step)


def attach() -> None:
    versions.require("transformers", versions.OLDEST_TRANSFORMERS)
    module: Any = sys.modules["transformers.trainer"]
    train = module.Trainer.train

    class StokerCallback(module.TrainerCallback):  # type: ignore[misc]
        def on_log(self, _args: Any, state: Any, _control: Any, logs: Any = None, **_: Any) -> None:
            if state.is_world_process_zero:
                _log(state.global_step, logs or {})

    @functools.wraps(train)
    def train_resumably(
        trainer: Any, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        with contextlib.ExitStack() as stack:
            call = _Call(trainer, bool(resume_from_checkpoint))
            stack.callback(call.close)
            get_batch_samples = trainer.get_batch_samples

            def save_and_get(epoch_iterator: Any, *args: Any, **kwargs: Any) -> Any:
                return get_batch_samples(call.before_update(epoch_iterator), *args, **kwargs)

            stack.enter_context(mock.patch.object(trainer, "get_batch_samples", save_and_get))
            if not hasattr(trainer, "_init_training_state"):
                log = functools.partial(call.before_log, trainer._maybe_log_save_evaluate)
                stack.enter_context(mock.patch.object(trainer, "_maybe_log_save_evaluate", log))
            if call.stored is not None:
                folder = _folder_with_counters(module, trainer, call.stored)
                resume_from_checkpoint = stack.enter_context(folder)
            return train(trainer, resume_from_checkpoint, *args, **kwargs)

    module.DEFAULT_CALLBACKS.append(StokerCallback)
    module.Trainer.train = train_resumably
