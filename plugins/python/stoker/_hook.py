"""The hook `python`."""

from stoker import _abi, _attributes, _boundary, _distributed, _randomness, _state
from stoker._changes import Baseline
from stoker._errors import BadInput
from stoker._host import Host
from stoker._loans import Copies
from stoker._records import Batch, Clock, Evaluation, metrics_in
from stoker._targets import Target

_CALLS = ("after_batch", "after_evaluation", "after_epoch")


def _check(host: Host) -> None:
    found = Target.of(host).found
    _boundary.warn_of_strays(found, _CALLS)
    if hasattr(found, "state_dict") != hasattr(found, "load_state_dict"):
        raise BadInput("it needs both state_dict and load_state_dict, or neither", "target")


class Hook(_boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        with _randomness.preserved(), _distributed.joining_on_import(host):
            target = Target.of(host)
            _randomness.seed_all(host.seed)
            self._theirs = target.build()
        host.adopt_callbacks(self._theirs)
        self._has_state = hasattr(self._theirs, "state_dict")
        if self._has_state:
            _state.check(self._theirs.state_dict(), "the hook's state")
        self._attributes = _attributes.PlainState(host)
        parts = {}
        if model := _attributes.of_model:
            model.note_start(self._theirs)
            parts = model.parts()
        if not self._has_state:
            baseline = self._attributes.watch({host.table: self._theirs} | parts, [*parts.values()])
            if model and model.loaded:
                baseline.include_changes_since(Baseline({}))

    def after_batch(self, address: int) -> None:
        if hasattr(self._theirs, "after_batch"):
            raw = _abi.Batch.from_address(address)
            self.host.enter(raw.clock[0], name := raw.set[0].name)
            with Copies(raw, self.host.run.micro_batches if name == b"train" else 1) as copies:
                indices = raw.indices[: raw.rows] if raw.rows else []
                self._theirs.after_batch(Batch(**self.host.clock(), indices=indices, _copy=copies))

    def after_evaluation(self, address: int) -> None:
        if hasattr(self._theirs, "after_evaluation"):
            raw = _abi.Evaluation.from_address(address)
            self.host.enter(raw.clock[0], raw.set[0].name)
            self._theirs.after_evaluation(Evaluation(**self.host.clock(), metrics=metrics_in(raw)))

    def after_epoch(self, address: int) -> None:
        if hasattr(self._theirs, "after_epoch"):
            self.host.enter(_abi.Clock.from_address(address), b"train")
            self._theirs.after_epoch(Clock(**self.host.clock()))

    def save(self, address: int) -> None:
        state = {"registered": self.host.registry.state()}
        if self._has_state:
            state["own"] = self._theirs.state_dict()
        elif attributes := self._attributes.state():
            state["attributes"] = attributes
        writer = _state.Writer(address)
        writer.set_per_rank("hook")
        writer.put_state("hook", state)

    def load(self, address: int) -> None:
        state = _state.Reader(address).state("hook")
        if 0 in state:
            state = _state.own_in_format_1(state, self.host.rank)
        self.host.registry.restore(state["registered"])
        if self._has_state and "own" in state:
            self._theirs.load_state_dict(state["own"])
        elif not self._has_state:
            self._attributes.restore(state.get("attributes"))

    def close(self) -> None:
        _distributed.stop_counting()
        super().close()


PLUGIN = _boundary.plugin(
    Hook,
    _abi.HookApi(
        check=_boundary.check(_check),
        **{name: _boundary.method(getattr(Hook, name)) for name in (*_CALLS, "save", "load")},
    ),
)
