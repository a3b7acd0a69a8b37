"""The hook `python` calls a user's object after batches, evaluations and epochs."""

import contextlib

from stoker import _abi
from stoker._batches.views import Copies
from stoker._errors import BadInput
from stoker._host import Host
from stoker._plugins import boundary
from stoker._process import process
from stoker._records import Batch, Clock, Evaluation, metrics_in
from stoker._runtime import randomness
from stoker._runtime.distributed import Distributed
from stoker._state import encoding, plain_state, shards
from stoker._state.changes import Baseline
from stoker._state.groups import Reader, Writer
from stoker._user_code.targets import Target

_CALLS = ("after_batch", "after_evaluation", "after_epoch")


def _check(host: Host) -> None:
    found = Target.of(host).found
    boundary.warn_of_unknown_callbacks(found, _CALLS)
    if hasattr(found, "state_dict") != hasattr(found, "load_state_dict"):
        raise BadInput("it needs both state_dict and load_state_dict, or neither", "target")


class Hook(boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        with randomness.preserved(), process.singleton(Distributed).joining_on_import(host):
            target = Target.of(host)
            randomness.seed_all(host.seed)
            self._hook = target.build()
        host.add_callbacks(self._hook)
        self._has_state = hasattr(self._hook, "state_dict")
        if self._has_state:
            encoding.check(self._hook.state_dict(), "the hook's state")
        self._attributes = plain_state.PlainState(host)
        parts = {}
        if model := process.module_attributes:
            model.note_start(self._hook)
            parts = model.parts()
        if not self._has_state:
            baseline = self._attributes.watch({host.table: self._hook} | parts, [*parts.values()])
            if model and model.loaded:
                baseline.include_changes_since(Baseline({}))

    def after_batch(self, address: int) -> None:
        if hasattr(self._hook, "after_batch"):
            raw = _abi.Batch.from_address(address)
            self.host.enter(raw.clock[0], name := raw.set[0].name)
            copies = Copies(raw, self.host.run.micro_batches if name == b"train" else 1)
            with contextlib.closing(copies):
                indices = raw.indices[: raw.rows] if raw.rows else []
                self._hook.after_batch(Batch(**self.host.clock(), indices=indices, _copy=copies))

    def after_evaluation(self, address: int) -> None:
        if hasattr(self._hook, "after_evaluation"):
            raw = _abi.Evaluation.from_address(address)
            self.host.enter(raw.clock[0], raw.set[0].name)
            self._hook.after_evaluation(Evaluation(**self.host.clock(), metrics=metrics_in(raw)))

    def after_epoch(self, address: int) -> None:
        if hasattr(self._hook, "after_epoch"):
            self.host.enter(_abi.Clock.from_address(address), b"train")
            self._hook.after_epoch(Clock(**self.host.clock()))

    def save(self, address: int) -> None:
        state = {"registered": self.host.registry.state()}
        if self._has_state:
            state["own"] = self._hook.state_dict()
        elif attributes := self._attributes.state():
            state["attributes"] = attributes
        writer = Writer(address)
        writer.set_per_rank("hook")
        writer.put_state("hook", state)

    def load(self, address: int) -> None:
        state = Reader(address).state("hook")
        if 0 in state:
            state = encoding.own_in_format_1(state, self.host.rank)
        self.host.registry.restore(state["registered"])
        if self._has_state and "own" in state:
            self._hook.load_state_dict(shards.resolved(state["own"]))
        elif not self._has_state:
            self._attributes.restore(state.get("attributes"))

    def close(self) -> None:
        process.singleton(Distributed).stop_counting()
        super().close()


PLUGIN = boundary.plugin(
    Hook,
    _abi.HookApi(check=boundary.check(_check), **boundary.methods(Hook, *_CALLS, "save", "load")),
)
