"""A resume may change the settings in an optimizer's or a scheduler's state."""

from typing import Any

from stoker._process import process
from stoker._state import encoding


def without_functions(state: Any) -> Any:
    """A scheduler has its functions again once it is built."""
    if type(state) is dict:
        return {key: without_functions(each) for key, each in state.items() if not callable(each)}
    return list(map(without_functions, state)) if type(state) is list else state


def copy_of(state: Any) -> Any:
    return encoding.copy_of(state, "the optimizer's settings")


def settings_of(optimizer: Any) -> list[dict[str, Any]]:
    groups = [{**group, "params": None} for group in optimizer.param_groups]
    copied: list[dict[str, Any]] = copy_of(without_functions(groups))
    return copied


def merged(stored: Any, before: Any, now: Any) -> Any:
    """Returns the stored state, with the present value of each setting that has changed."""
    if encoding.is_same(before, now):
        return stored
    kinds = {type(stored), type(before), type(now)}
    if kinds == {dict}:
        return {key: merged(each, before.get(key), now.get(key)) for key, each in stored.items()}
    if kinds == {list} and len(stored) == len(before) == len(now):
        return list(map(merged, stored, before, now))
    return now


def apply_changes(groups: list[Any], before: list[Any], now: list[Any], is_reset: bool) -> None:
    """Loading has put back the settings of a config that may since have changed."""
    told = set()
    for group, old, new in zip(groups, before, now, strict=False):
        for key in new.keys() - {"params"}:
            is_changed = key in old and not encoding.is_same(old[key], new[key])
            if is_changed and key != "initial_lr":
                told.add(f"the optimizer's {key} changes from {old[key]} to {new[key]}")
            is_scaled = is_changed and not is_reset and key == "lr"
            if is_scaled and old[key] not in (0, None, group[key]):
                group[key] = group[key] * (new[key] / old[key])
            elif is_changed or is_reset:
                group[key] = copy_of(new[key])
    for text in sorted(told):
        process.info(text)
