"""A resumed call of `train` gets a folder that holds only the Trainer's counters, which takes its
loop to the right step. All else is restored when that loop asks for its first batch."""

import contextlib
import dataclasses
import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

from stoker._process import process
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
        super().__init__(has_own_checkpoint, reads_ahead=True)
        self.log_hyperparameters(trainer.args.to_dict())

    def obstacle(self) -> str:
        trainer = self._trainer
        reasons = {
            "it uses DeepSpeed": trainer.is_deepspeed_enabled,
            "it uses FSDP": trainer.is_fsdp_enabled,
            "its model is quantized": getattr(trainer.model, "is_quantized", False),
            "it searches for a batch size": trainer.args.auto_find_batch_size,
            "it sets ignore_data_skip": trainer.args.ignore_data_skip,
            "its dataset has no length": not hasattr(trainer.train_dataset, "__len__"),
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
        for name, part in self._parts().items():
            part.load_state_dict(stored["parts"][name])
        attributes.restore_each(self._callbacks(), stored["callbacks"])

    def before_update(self) -> None:
        trainer = self._trainer
        prepared = trainer.callback_handler.train_dataloader
        is_own_share = type(prepared).__name__ == "DataLoaderShard"
        loader = prepared.base_dataloader if is_own_share else None
        if not self.has_begun:
            self.begin({"model": trainer.model, "optimizer": trainer.optimizer}, loader)
        else:
            self.offer(self.iterator_of(loader), is_ahead=True)


@contextlib.contextmanager
def _folder_with_counters(module: Any, trainer: Any, stored: dict[str, Any]) -> Iterator[str]:
    parent = process.script.settings["temporary_folder"] or None
    with (
        tempfile.TemporaryDirectory(dir=parent) as folder,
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

            def save_and_get(*args: Any, **kwargs: Any) -> Any:
                call.before_update()
                return get_batch_samples(*args, **kwargs)

            stack.enter_context(mock.patch.object(trainer, "get_batch_samples", save_and_get))
            if call.stored is not None:
                folder = _folder_with_counters(module, trainer, call.stored)
                resume_from_checkpoint = stack.enter_context(folder)
            return train(trainer, resume_from_checkpoint, *args, **kwargs)

    module.DEFAULT_CALLBACKS.append(StokerCallback)
    # The Trainer has had this method since transformers 4.46.
    if hasattr(module.Trainer, "get_batch_samples"):
        module.Trainer.train = train_resumably
