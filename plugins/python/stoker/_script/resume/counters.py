"""A loop may keep counts in plain variables, which a resume can't restore but can point out."""

import sys
from typing import Any

from stoker._process import process
from stoker._user_code.installed import InstalledFolders


def variables() -> dict[str, int]:
    """Returns the whole numbers among the variables of the script's running functions."""
    is_users = process.singleton(InstalledFolders).is_users
    found: dict[str, int] = {}
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if is_users(frame.f_code.co_filename):
            found = {key: each for key, each in frame.f_locals.items() if type(each) is int} | found
    return found


def warn_if_changed(before: dict[str, int]) -> None:
    now = variables()
    changed = [name for name in before if now.get(name, before[name]) != before[name]]
    if changed:
        shown = ", ".join(f"{name} was {before[name]} and is {now[name]}" for name in changed[:5])
        process.warn_once_on_rank_0(
            f"some of the loop's variables are not what they were at the checkpoint: {shown}. If "
            "training depends on them, keep them in a dict for stoker.register_state, and count "
            "epochs with stoker.epochs"
        )
