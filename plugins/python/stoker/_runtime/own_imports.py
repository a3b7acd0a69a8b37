"""The spare of a config's rank or loader imports the user's own modules too."""

import contextlib
import os
from typing import Any

from stoker._process import process
from stoker._runtime import randomness
from stoker._runtime.import_effects import Effects
from stoker._runtime.import_hooks import after_import
from stoker._runtime.import_log import OWN_MODULES
from stoker._runtime.spare import Spare
from stoker._user_code import importing
from stoker._user_code.kept_code import KeptFiles

_MOMENT_SECONDS = 0.02


class _NoHost:
    """Code that asks for the rank, logs, or registers state needs the real host."""

    def __init__(self, spare: Spare) -> None:
        self._spare = spare

    def __getattr__(self, _: str) -> Any:
        self._spare.start_over_without(OWN_MODULES)


def _is_held_back(spare: Spare) -> bool:
    """The probe may be making files that a module reads."""
    return bool(spare.settings["is_early"] and spare.log.entries("stop", "probe"))


def _follow_the_probe(spare: Spare, path: str) -> None:
    """The probe keeps each file first, since an earlier table's `prepare` may generate it."""
    while process.singleton(KeptFiles).read(path) is None:
        if spare.has_launch(_MOMENT_SECONDS) and not _is_held_back(spare):
            return
        if _is_held_back(spare):
            spare.start_over()


def _import_targets(spare: Spare, effects: Effects, undo: contextlib.ExitStack) -> None:
    def watch_group() -> None:
        from stoker import _torch_private

        if effects.on_effect:
            undo.enter_context(_torch_private.noting_use_of_default_group(effects.note))

    after_import("torch", watch_group)
    randomness.seed_all(0)
    with spare.trying(OWN_MODULES), randomness.global_generators().new_seeds:
        for target in spare.settings["targets"]:
            importing.find(target)
    # Draws must follow the run's seed. This also sees those from a library that has just come.
    states = randomness.states()
    randomness.seed_all(0)
    if states != randomness.states():
        spare.start_over_without(OWN_MODULES)


def import_own_modules(spare: Spare) -> None:
    if [OWN_MODULES] in spare.log.entries("stop") or _is_held_back(spare):
        return
    os.environ.update(spare.settings["variables"])
    kept, no_host = process.singleton(KeptFiles), _NoHost(spare)
    effects = Effects(lambda: spare.start_over_without(OWN_MODULES))
    if spare.settings["is_early"]:
        kept.before_keeping = lambda path: _follow_the_probe(spare, path)
    vars(process)["host"] = no_host
    with contextlib.ExitStack() as undo:
        _import_targets(spare, effects, undo)
    process.host = effects.on_effect = kept.before_keeping = None


def wait_for_the_check(spare: Spare) -> None:
    has_launch = not (spare.settings["is_early"] and process.singleton(KeptFiles).imported)
    while not has_launch:
        has_launch = spare.has_launch(_MOMENT_SECONDS)
        if _is_held_back(spare):
            spare.start_over()
