"""All of a model's state, to and from a checkpoint. `stoker eval` and `stoker predict` read only
the groups "model", "attributes", "extras" and "ema". A resume also reads "optimizer", "resume" and
"rank". Each rank has its own "attributes" and "rank"."""

import hashlib
from typing import Any

from torch.nn.parameter import is_lazy

from stoker import _randomness, _state
from stoker._host import Host
from stoker._model.audit import Audit
from stoker._model.evaluated import EvaluatedWeights
from stoker._model.evaluator import Evaluator
from stoker._model.optimizers import Optimizers
from stoker._model.outset import Outset
from stoker._model.weights import Weights, tensors_in

_FOR_EVALUATION = ("attributes", "theirs")


class Archive:
    def __init__(
        self,
        modules: Any,
        optimizers: Optimizers,
        evaluated: EvaluatedWeights,
        evaluator: Evaluator,
        outset: Outset,
        by_rank: dict[str, Any],
        host: Host,
    ) -> None:
        """Those `by_rank` have `state` and `restore`, and may differ from rank to rank."""
        net, self._loss = modules
        self._net = net
        self._weights, self._audit = Weights(net), Audit(net, host)
        self._optimizers, self._evaluated, self._evaluator = optimizers, evaluated, evaluator
        self._average = evaluated.average
        self._built_loss = self._mark_of_loss()
        self._outset, self._by_rank, self._host = outset, by_rank, host

    def _loss_state(self) -> dict[str, Any]:
        return {name: each for name, each in self._loss.state_dict().items() if not is_lazy(each)}

    def _mark_of_loss(self) -> bytes:
        return hashlib.sha256(_state.to_bytes(self._loss_state(), "the loss's state")).digest()

    def _save_weights(self, writer: _state.Writer, rest: dict[str, Any]) -> dict[str, Any]:
        """Gives the entries of the module's state_dict that are no tensors."""
        plain, outset = self._weights.plain, self._outset.weights or {}
        replaced = set(map(id, self._evaluated.parameters()))
        parameters = dict(self._net.named_parameters(remove_duplicate=False))
        differing = {name: each for name, each in parameters.items() if id(each) in replaced}
        with self._evaluated.for_saving():
            live = {name: each for name, each in differing.items() if name in outset}
            weights = plain(outset | live if outset else self._net.state_dict())
            self._weights.save(writer, weights)
        rest["trained"] = plain({name: outset.get(name, each) for name, each in differing.items()})
        if self._average:
            rest["average"] = self._average.save(writer, tensors_in(weights))
        return self._weights.extras(weights)

    def save(self, address: int) -> None:
        self._evaluated.take_out()
        outset = self._outset.states()
        states = {
            name: outset[name] if name in outset else each.state()
            for name, each in self._by_rank.items()
        }
        writer = _state.Writer(address)
        writer.set_per_rank("attributes")
        writer.set_per_rank("rank")
        if attributes := {name: each for name in _FOR_EVALUATION if (each := states.pop(name))}:
            writer.put_state("attributes", attributes)
        writer.put_state("rank", states | {"random": {self._host.rank: _randomness.states()}})
        self._audit.compare_ranks()
        rest: dict[str, Any] = {"evaluation": self._evaluator.state()}
        if self._host.rank > 0:
            return
        extras = {
            "extras": self._save_weights(writer, rest),
            "loss": self._loss_state() if self._mark_of_loss() != self._built_loss else {},
            "averages": rest.get("average", {}).get("others", {}),
        }
        if any(extras.values()):
            writer.put_state("extras", extras)
        writer.put_state("optimizer", self._optimizers.state())
        writer.put_state("resume", rest)

    def _read(self, reader: _state.Reader) -> tuple[dict[str, Any], dict[str, Any]]:
        """Gives the state that all ranks share, and this rank's own."""
        if reader.has("training"):  # Release 1.0.0 kept all of it in this group.
            shared, rank = reader.state("training"), self._host.rank
            by_rank = shared.get("by_rank", {})
            own = {name: _state.own_in_format_1(each, rank) for name, each in by_rank.items()}
            return shared, own | {"random": dict(enumerate(shared["random"]))}
        shared, own = (reader.state(x) if reader.has(x) else {} for x in ("extras", "attributes"))
        if self._host.trains:
            return shared | reader.state("resume"), own | reader.state("rank")
        return shared, own

    def load(self, address: int) -> None:
        reader = _state.Reader(address)
        rest, own = self._read(reader)
        states = {name: own[name] for name in self._by_rank if name in own}
        # These come before the weights: attributes may add layers, and a layer may change its
        # weights with its mode.
        for name in ("attributes", "modes"):
            if name in states:
                self._by_rank[name].restore(states.pop(name))
        self._weights.load(reader, rest.get("extras", {}))
        self._loss.load_state_dict(rest.get("loss", {}), strict=False)
        parameters = self._weights.plain(dict(self._net.named_parameters(remove_duplicate=False)))
        for name, values in rest.get("trained", {}).items():
            parameters[name].detach().copy_(values)
        if self._host.trains:
            self._optimizers.restore(reader.state("optimizer"))
        if self._average and "average" in rest:
            self._average.load(reader, rest["average"])
        elif self._average and self._average.evaluates and not self._host.trains:
            self._average.load(reader, {"others": rest.get("averages", {})})
        for name, state in states.items():
            self._by_rank[name].restore(state)
        if self._host.trains:
            self._evaluator.restore(rest["evaluation"])
            # A rank that the resume has added keeps its fresh random number generators.
            if self._host.rank in own["random"]:
                _randomness.restore(own["random"][self._host.rank])
