"""This checks the table model.fsdp."""

import inspect
from typing import Any

import torch

from stoker._errors import BadInput, suggestion
from stoker._host import Host
from stoker._runtime import versions
from stoker._user_code.targets import Target

_DTYPES = ("float32", "bfloat16", "float16")
_AUTOCAST = {"32-true": "float32", "bf16-mixed": "bfloat16", "16-mixed": "float16"}
_KINDS: dict[str, tuple[Any, str]] = {
    "wrap": (list, 'a list of classes, as ["model.py:Block"]'),
    "shard": ((str, dict), 'a function, as { target = "model.py:shard" }'),
    "activation_checkpointing": (bool, "true or false"),
    "hybrid": (int, "true, false, or the number of ranks that share one copy of the model"),
    "reshard_after_forward": (bool, "true or false"),
    "param_dtype": (str, f"one of {', '.join(_DTYPES)}"),
    "reduce_dtype": (str, f"one of {', '.join(_DTYPES)}"),
}


def _refused(text: str) -> BadInput:
    return BadInput(text, "fsdp")


def _check_keys(table: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in _KINDS:
            advice = suggestion(key, _KINDS) or f"it takes {', '.join(_KINDS)}"
            raise _refused(f"'{key}' can't be set here; {advice}")
        kind, wanted = _KINDS[key]
        if not isinstance(value, kind) or (key.endswith("dtype") and value not in _DTYPES):
            raise _refused(f"{key} must be {wanted}")


def _block_named(name: Any, host: Host) -> type | str:
    """A bare name is looked for in the built module, which spares knowing a library's modules."""
    if isinstance(name, str) and ":" not in name:
        return name
    found = Target(name, host, "fsdp").found
    if not (inspect.isclass(found) and issubclass(found, torch.nn.Module)):
        raise _refused(f"wrap has {name}, which is no subclass of torch.nn.Module")
    return found


class FsdpOptions:
    def __init__(self, host: Host) -> None:
        table = host.options["fsdp"]
        if not isinstance(table, dict):
            raise _refused('it must be false, or a table such as { wrap = ["model.py:Block"] }')
        if versions.torch_release() < (2, 6):
            raise _refused(f"it needs PyTorch 2.6 or later, and not {torch.__version__}")
        if isinstance(table.get("wrap"), str):
            table = table | {"wrap": [table["wrap"]]}
        _check_keys(table)
        if host.options.get("channels_last"):
            raise _refused("FSDP needs contiguous weights; remove model.channels_last")
        self.blocks = [_block_named(each, host) for each in table.get("wrap", [])]
        self.shard = Target(table["shard"], host, "fsdp").checked(2) if "shard" in table else None
        self.checkpoints_activations: bool = table.get("activation_checkpointing", False)
        if not self.blocks and (self.checkpoints_activations or not self.shard):
            raise _refused(
                'name the classes of the blocks to gather one at a time, as wrap = ["Block"]'
            )
        self.hybrid: int = table.get("hybrid", False)
        if self.hybrid < 0 or (self.hybrid and host.trains and host.ranks % self.hybrid):
            raise _refused(f"hybrid must divide the number of ranks, which is {host.ranks}")
        self.reshards: bool = table.get("reshard_after_forward", True)
        self.autocast_dtype = _AUTOCAST[host.options["precision"]]
        self.param_dtype: str | None = table.get("param_dtype")
        self.reduce_dtype: str = table.get("reduce_dtype", "float32")
        if self.param_dtype not in (None, "float32", self.autocast_dtype):
            mixed = next(name for name, each in _AUTOCAST.items() if each == self.param_dtype)
            raise _refused(f'param_dtype = "{self.param_dtype}" needs model.precision = "{mixed}"')
