"""A single rank gets torchrun's variables only when it would fail without them.

Scripts and libraries take `"RANK" in os.environ` to mean that torchrun has started them. nanoGPT
then needs a GPU, and Lightning waits for ranks that it would otherwise start itself."""

import os
import sys
from typing import Any


def hide_until_needed() -> None:
    implied = dict(each.split("=") for each in os.environ.pop("STOKER_IMPLIED", "").split())
    # A shell script may have set them itself.
    if not implied or any(os.environ.get(name) != value for name, value in implied.items()):
        return
    for name in implied:
        del os.environ[name]
    plain: Any = type(os.environ)
    look_up = plain.__getitem__

    def look_up_or_supply(self: Any, name: str) -> Any:
        try:
            return look_up(self, name)
        except KeyError:
            if name not in implied or not _is_required():
                raise
        self.update({each: value for each, value in implied.items() if each not in self})
        return implied[name]

    os.environ.__class__ = type(plain.__name__, (plain,), {"__getitem__": look_up_or_supply})


def _is_required() -> bool:
    """`get` and `in` accept an absent name, unless it is init_process_group that asks."""
    caller = sys._getframe(2)
    if caller.f_globals.get("__name__") != "collections.abc":
        return True
    asker = caller.f_back.f_globals.get("__name__") if caller.f_back else None
    return asker == "torch.distributed.rendezvous"
