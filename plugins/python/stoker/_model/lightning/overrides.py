"""This refuses a module with a method that Lightning's Trainer would call, and Stoker would not."""

import inspect
from typing import Any

import torch

from stoker._errors import BadInput
from stoker._model.evaluation.stages import is_test
from stoker._model.methods import own_method
from stoker._process import process
from stoker._user_code.lightning_types import lightning_base
from stoker._user_code.targets import signature_of

CALLED = {
    *("setup", "configure_optimizers", "on_fit_start", "on_train_start"),
    *("training_step", "validation_step", "test_step", "predict_step"),
    *("on_train_epoch_start", "on_before_optimizer_step", "on_train_batch_end"),
    "on_train_epoch_end",
    *(
        f"on_{stage}_{moment}"
        for stage in ("validation", "test")
        for moment in ("start", "epoch_start", "epoch_end", "end")
    ),
}
# The Trainer doesn't call these either when it is given its data, as Stoker is by the config.
LOADERS = {"train_dataloader", "val_dataloader", "test_dataloader", "predict_dataloader"}
# Only the user's own code calls these.
_UTILITIES = {
    *("log", "log_dict", "print", "all_gather", "optimizers", "lr_schedulers", "manual_backward"),
    *("toggle_optimizer", "untoggle_optimizer", "toggled_optimizer", "freeze", "unfreeze"),
    *("to_onnx", "to_torchscript", "to_tensorrt", "save_hyperparameters", "remove_ignored_hparams"),
}
_ADVICE = {
    "set automatic_optimization = False, and do its work in training_step": (
        *("backward", "on_before_backward", "optimizer_step", "optimizer_zero_grad"),
        "lr_scheduler_step",
    ),
    "move its code to on_before_optimizer_step": ("on_after_backward",),
    "move its code to on_train_batch_end": ("on_before_zero_grad",),
    "set model.clip_norm, or clip in on_before_optimizer_step": ("configure_gradient_clipping",),
    "move its code to setup": ("configure_model", "configure_sharded_model"),
    "move the callbacks' code to the module's own methods, or to [hooks]": ("configure_callbacks",),
    "move its code to on_shutdown": ("on_train_end", "on_fit_end", "teardown"),
    "Stoker saves the module's attributes, and stoker.register_state takes any other state": (
        *("on_save_checkpoint", "on_load_checkpoint"),
    ),
    "make it a staticmethod, or set model.prepare = false": ("prepare_data",),
    "move its code to the steps, or to the dataset's collate": (
        *("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"),
    ),
    "move its code to training_step": ("on_train_batch_start",),
    "move its code to validation_step": ("on_validation_batch_start", "on_validation_batch_end"),
    "move its code to test_step": ("on_test_batch_start", "on_test_batch_end"),
    "move its code to predict_step": (
        *("on_predict_start", "on_predict_epoch_start", "on_predict_batch_start"),
        *("on_predict_batch_end", "on_predict_epoch_end", "on_predict_end"),
        "on_predict_model_eval",
    ),
    "move its code to on_validation_start or on_validation_end": (
        *("on_validation_model_eval", "on_validation_model_train", "on_validation_model_zero_grad"),
    ),
    "move its code to on_test_start or on_test_end": ("on_test_model_eval", "on_test_model_train"),
    # Lightning 2 refuses these three as well.
    "use on_train_epoch_end": ("training_epoch_end",),
    "use on_validation_epoch_end": ("validation_epoch_end",),
    "use on_test_epoch_end": ("test_epoch_end",),
}
REFUSED = {name: advice for advice, names in _ADVICE.items() for name in names}
# Without a training_step, a plain module means something else by these, as a flow does by backward.
_ORDINARY_WORDS = {"backward", "teardown", "prepare_data"}


def _uncalled_names(net: Any) -> set[str]:
    """A LightningModule's names come from its base class, so that a hook of a later version is
    among them. A plain module may run where Lightning isn't installed."""
    if (base := lightning_base(net)) is None:
        return REFUSED.keys() - (() if own_method(net, "training_step") else _ORDINARY_WORDS)
    methods = {name for name, _ in inspect.getmembers(base, inspect.isfunction)}
    known = {*dir(torch.nn.Module), *CALLED, *LOADERS, *_UTILITIES, "load_from_checkpoint"}
    return (methods - known) | REFUSED.keys()


def _is_needed(name: str, stages: set[str]) -> bool:
    """Returns whether the Trainer would call the method in one of these stages."""
    stage = name.removeprefix("on_").partition("_")[0]
    if stage in ("validation", "test", "predict"):
        return stage in stages
    return "fit" in stages or "transfer" in name


def stages_in_use(evaluated: list[str], trains: bool, predicts: bool) -> set[str]:
    if predicts:
        return {"predict"}
    stages = {"test" if is_test(name) else "validation" for name in evaluated}
    return stages | {"fit"} if trains else stages


def refuse_uncalled(net: Any, stages: set[str], options: dict[str, Any]) -> None:
    """`net` is a module or its class."""
    kind = net if isinstance(net, type) else type(net)
    names = _uncalled_names(net)
    is_static = isinstance(
        inspect.getattr_static(kind, "prepare_data", None), (staticmethod, classmethod)
    )
    if is_static or options.get("prepare", True) is not True:
        names.discard("prepare_data")
    faults = [
        f"{name}: {REFUSED.get(name, 'move its code to the steps')}"
        for name in sorted(names)
        if _is_needed(name, stages) and own_method(net, name)
    ]
    if faults:
        raise BadInput(
            f"Lightning would call these methods of {kind.__name__}, and Stoker would not. To "
            "keep them, run your script with Lightning's own Trainer, as `stoker exec -- python "
            "train.py`, which resumes it exactly too. Or else fix each as follows and remove it, "
            "or set it to None in a subclass if the run can do without it:\n  "
            + "\n  ".join(faults),
            "target",
        )
    for name in ("training_step", "validation_step", "test_step", "predict_step"):
        signature = signature_of(own_method(net, name))
        if signature and "dataloader_iter" in signature.parameters:
            raise BadInput(f"{name} gets no dataloader_iter; make it take a batch", "target")


def warn_of_loaders(kind: type) -> None:
    if names := sorted(name for name in LOADERS if own_method(kind, name)):
        process.warn(f"the data comes from [data], and not from the module's {', '.join(names)}")
