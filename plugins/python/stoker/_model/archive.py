"""All of a model's state, to and from a checkpoint."""

from typing import Any

import torch

from stoker import _randomness, _state
from stoker._gathering import gather_distinct, own_among
from stoker._host import Host
from stoker._model.audit import Audit
from stoker._model.average import Average
from stoker._model.evaluator import Evaluator
from stoker._model.optimizers import Optimizers
from stoker._model.outset import Outset
from stoker._model.weights import Weights, tensors_in


class Archive:
    def __init__(
        self,
        modules: Any,
        optimizers: Optimizers,
        average: Average | None,
        evaluator: Evaluator,
        outset: Outset,
        by_rank: dict[str, Any],
        host: Host,
    ) -> None:
        """Those `by_rank` have `state` and `restore`, and may differ from rank to rank."""
        net, self._loss = modules
        self._net = net
        self._weights, self._audit = Weights(net), Audit(net, by_rank["attributes"], host)
        self._optimizers, self._average, self._evaluator = optimizers, average, evaluator
        self._outset, self._by_rank, self._host = outset, by_rank, host

    def _random_states(self) -> list[Any]:
        if self._host.ranks == 1:
            return [_randomness.states()]
        gathered = [(_randomness.states(), self._audit.mark_of_weights())] * self._host.ranks
        torch.distributed.all_gather_object(gathered, gathered[0])
        self._audit.compare([mark for _, mark in gathered])
        return [states for states, _ in gathered]

    def save(self, address: int) -> None:
        if self._average:
            self._average.take_out()
        self._audit.check_attributes()
        states = {name: each.state() for name, each in self._by_rank.items()}
        states |= self._outset.states()
        rest: dict[str, Any] = {
            "random": self._random_states(),
            "evaluation": self._evaluator.state(),
            "by_rank": {name: gather_distinct(self._host, each) for name, each in states.items()},
        }
        if self._host.rank == 0:
            writer = _state.Writer(address)
            weights = self._outset.weights or self._net.state_dict()
            rest |= {"extras": self._weights.save(writer, weights), "loss": self._loss.state_dict()}
            if self._average:
                rest["average"] = self._average.save(writer, tensors_in(weights))
            writer.put_state("optimizer", self._optimizers.state())
            writer.put_state("training", rest)

    def load(self, address: int) -> None:
        reader = _state.Reader(address)
        rest = reader.state("training")
        states = {name: own_among(rest["by_rank"][name], self._host) for name in self._by_rank}
        # First, since a layer may change its weights with its mode.
        self._by_rank["modes"].restore(states.pop("modes"))
        self._weights.load(reader, rest["extras"])
        self._loss.load_state_dict(rest["loss"])
        self._optimizers.restore(reader.state("optimizer"))
        if self._average and "average" in rest:
            self._average.load(reader, rest["average"])
        self._evaluator.restore(rest["evaluation"])
        for name, state in states.items():
            self._by_rank[name].restore(state)
        if self._host.rank < len(rest["random"]):
            _randomness.restore(rest["random"][self._host.rank])
