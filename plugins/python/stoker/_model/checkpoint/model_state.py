"""This saves and loads all of a model's state. `stoker eval` and `stoker predict` read only the
groups "model", "frozen", "attributes", "extras" and "ema". A resume also reads "optimizer",
"resume" and "rank". Each rank has its own "attributes" and "rank"."""

import hashlib
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from stoker._arrays import is_sharded
from stoker._errors import listed
from stoker._host import Host
from stoker._model.checkpoint.frozen import FrozenWeights, weights_left_out
from stoker._model.checkpoint.weights import Weights, tensors_in
from stoker._model.evaluation.evaluator import Evaluator
from stoker._model.methods import own_method
from stoker._model.optim.optimizers import Optimizers
from stoker._model.parallel.collectives import from_all_ranks
from stoker._process import process
from stoker._runtime import randomness
from stoker._state import encoding
from stoker._state.groups import Reader, Writer, fitted
from stoker._torch_private import foreach_norm

_FOR_EVALUATION = ("attributes", "theirs")


class ModelState:
    def __init__(
        self,
        modules: Any,
        optimizers: Optimizers,
        evaluator: Evaluator,
        by_rank: dict[str, Any],
        host: Host,
    ) -> None:
        """The objects in `by_rank` have `state` and `restore`, and may differ between ranks."""
        net, self._loss = modules
        self._net, self._weights = net, Weights(net)
        self._optimizers, self._evaluator = optimizers, evaluator
        self._evaluated, self._average = evaluator.weights, evaluator.weights.average
        self._is_sharded = any(map(is_sharded, modules.parameters()))
        self._frozen = FrozenWeights(net, host)
        # A rank can't tell whether another's shard of the loss has changed.
        has_shards = any(map(is_sharded, self._loss.parameters()))
        self._built_loss = None if has_shards else self._checksum_of_loss()
        self._pre_evaluation, self._by_rank, self._host = evaluator.pre_evaluation, by_rank, host

    def _loss_state(self) -> dict[str, Any]:
        return {name: each for name, each in self._loss.state_dict().items() if not is_lazy(each)}

    def _checksum_of_loss(self) -> bytes:
        return hashlib.sha256(encoding.to_bytes(self._loss_state(), "the loss's state")).digest()

    def _compare_ranks(self) -> None:
        trained = [each.detach() for each in self._net.parameters() if each.is_floating_point()]
        if self._host.ranks > 1 and trained and not self._is_sharded:
            norms = repr(torch.stack(foreach_norm(trained)).tolist())
            if len(set(from_all_ranks(norms, self._host.ranks))) > 1:
                process.warn_once_on_rank_0(
                    "the ranks' parameters differ, and only rank 0's are saved; whatever changes "
                    "them outside the optimizer must do the same in every rank"
                )

    def _save_weights(
        self, writer: Writer, rest: dict[str, Any], left_out: set[str]
    ) -> dict[str, Any]:
        """Returns the entries of the module's state_dict that are no tensors."""
        plain, pre_evaluation = self._weights.plain, self._pre_evaluation.weights or {}
        replaced = set(map(id, self._evaluated.parameters()))
        parameters = dict(self._net.named_parameters(remove_duplicate=False))
        differing = {name: each for name, each in parameters.items() if id(each) in replaced}
        live = {name: each for name, each in differing.items() if name in pre_evaluation}
        # The moving average has a file of its own.
        self._evaluated.swap_in(with_average=False)
        try:
            weights = plain(pre_evaluation | live if pre_evaluation else self._net.state_dict())
            weights = {name: each for name, each in weights.items() if name not in left_out}
            self._weights.save(writer, weights)
        finally:
            self._evaluated.swap_out()
        rest["trained"] = plain(
            {name: pre_evaluation.get(name, each) for name, each in differing.items()}
        )
        if self._average:
            rest["average"] = self._average.save(writer, tensors_in(weights))
        return self._weights.extras(weights)

    def save(self, address: int) -> None:
        self._evaluated.swap_out()
        pre_evaluation = self._pre_evaluation.states()
        states = {
            name: pre_evaluation[name] if name in pre_evaluation else each.state()
            for name, each in self._by_rank.items()
        }
        writer = Writer(address)
        writer.set_per_rank("attributes")
        writer.set_per_rank("rank")
        if attributes := {name: each for name in _FOR_EVALUATION if (each := states.pop(name))}:
            writer.put_state("attributes", attributes)
        writer.put_state("rank", states | {"random": {self._host.rank: randomness.states()}})
        self._compare_ranks()
        rest: dict[str, Any] = {"evaluation": self._evaluator.state()}
        left_out = self._frozen.save(writer)
        if self._host.rank > 0 and not self._is_sharded:
            return
        extras = {
            "extras": self._save_weights(writer, rest, left_out),
            "loss": self._loss_state() if self._checksum_of_loss() != self._built_loss else {},
            "averages": rest.get("average", {}).get("others", {}),
        }
        if any(extras.values()):
            writer.put_state("extras", extras)
        writer.put_state("optimizer", self._optimizers.state())
        writer.put_state("resume", rest)

    def estimated_bytes(self) -> int:
        weights, frozen = (
            tensors_in(self._weights.plain(self._net.state_dict())),
            self._frozen.names(),
        )
        size = sum(each.nbytes for name, each in weights.items() if name not in frozen)
        return int(size * (2 if self._average else 1) + self._optimizers.estimated_bytes())

    def export(self, folder: str, address: int) -> None:
        """The weights are those that an evaluation uses."""
        self._evaluated.swap_in()
        if save_pretrained := own_method(self._net, "save_pretrained"):
            save_pretrained(folder)
            return
        state = weights_left_out(self._net) | self._weights.plain(self._net.state_dict())
        self._weights.save(Writer(address), state)
        if extras := list(self._weights.extras(state)):
            process.warn(
                f"the export lacks {listed(extras, 4)}, which safetensors can't hold; to write "
                "files of your own, give the module a save_pretrained(folder)"
            )

    def _read(self, reader: Reader) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the state that all ranks share, and this rank's own."""
        if reader.has("training"):  # Release 1.0.0 kept all of it in this group.
            shared, rank = reader.state("training"), self._host.rank
            by_rank = shared.get("by_rank", {})
            own = {name: encoding.own_in_format_1(each, rank) for name, each in by_rank.items()}
            return shared, own | {"random": dict(enumerate(shared["random"]))}
        shared, own = (reader.state(x) if reader.has(x) else {} for x in ("extras", "attributes"))
        if self._host.trains:
            return shared | reader.state("resume"), own | reader.state("rank")
        return shared, own

    def load(self, address: int) -> None:
        reader = Reader(address)
        rest, own = self._read(reader)
        states = {name: own[name] for name in self._by_rank if name in own}
        # These come before the weights: attributes may add layers, and a layer may change its
        # weights with its mode.
        for name in ("attributes", "modes"):
            if name in states:
                self._by_rank[name].restore(states.pop(name))
        self._weights.load(reader, rest.get("extras", {}), self._frozen.verify(reader))
        of_loss = self._loss_state()
        self._loss.load_state_dict(
            {name: fitted(each, of_loss.get(name)) for name, each in rest.get("loss", {}).items()},
            strict=False,
        )
        parameters = self._weights.plain(dict(self._net.named_parameters(remove_duplicate=False)))
        for name, values in rest.get("trained", {}).items():
            parameters[name].detach().copy_(fitted(values, parameters[name]))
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
                randomness.restore(own["random"][self._host.rank])
