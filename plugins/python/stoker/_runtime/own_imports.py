"""The spare of a config's rank or loader imports the user's own modules too.

An early spare does so while the probe checks the config. Its imports count only if the probe has
made no files that they might have read."""

import contextlib
import os
from typing import Any, NoReturn

from stoker._process import process
from stoker._runtime import randomness
from stoker._runtime.import_effects import Effects
from stoker._runtime.import_hooks import after_import
from stoker._runtime.import_log import OWN_MODULES
from stoker._runtime.spare import Spare
from stoker._user_code import importing
from stoker._user_code.kept_code import KeptFiles

_MOMENT_SECONDS = 0.02
_GPU_PREFIXES = "CUDA_VISIBLE", "CUDA_DEVICE", "CUDA_LAUNCH", "NCCL_", "GLOO_", "PYTORCH_CUDA"


def _variables_for_gpus() -> dict[str, str]:
    """An ordinary rank has opened its GPU before it imports a module that sets these."""
    return {key: each for key, each in os.environ.items() if key.startswith(_GPU_PREFIXES)}


class _NoHost:
    """Code that asks for the rank, logs, or registers state needs the real host."""

    def __init__(self, imports: "OwnImports") -> None:
        self._imports = imports

    def __getattr__(self, _: str) -> Any:
        self._imports.give_up()


class OwnImports:
    def __init__(self, spare: Spare) -> None:
        self._spare, self._is_early = spare, spare.settings["is_early"]
        self._kept = process.singleton(KeptFiles)
        # What fails before `prepare` may well work for a later spare.
        self._name = OWN_MODULES + ", early" * self._is_early

    def give_up(self) -> NoReturn:
        self._spare.start_over_without(self._name)

    def _has_probe_made_files(self) -> bool:
        return bool(self._is_early and self._spare.log.entries("stop", "probe"))

    def run(self) -> None:
        if [self._name] in self._spare.log.entries("stop") or self._has_probe_made_files():
            return
        os.environ.update(self._spare.settings["variables"])
        self._kept.unkept = {} if self._is_early else None
        effects = Effects(self.give_up)
        vars(process)["host"] = _NoHost(self)
        with contextlib.ExitStack() as undo:

            def watch_process_group() -> None:
                from stoker import _torch_private

                if effects.on_effect:
                    undo.enter_context(_torch_private.noting_use_of_default_group(effects.note))

            after_import("torch", watch_process_group)
            self._import_targets()
        process.host = effects.on_effect = None

    def _import_targets(self) -> None:
        randomness.seed_all(0)
        variables = _variables_for_gpus()
        with self._spare.trying(self._name), randomness.global_generators().new_seeds:
            for target in self._spare.settings["targets"]:
                importing.find(target)
        # Draws must follow the run's seed. This also sees those from a library that has just come.
        states = randomness.states()
        randomness.seed_all(0)
        if states != randomness.states() or variables != _variables_for_gpus():
            self.give_up()

    def wait_for_the_probe(self) -> None:
        has_launch = self._kept.unkept is None
        while not has_launch:
            has_launch = self._spare.has_launch(_MOMENT_SECONDS)
            if self._has_probe_made_files():
                self.give_up()
        read, self._kept.unkept = self._kept.unkept or {}, None
        if any(self._kept.keep(path, source) != source for path, source in read.items()):
            self.give_up()
