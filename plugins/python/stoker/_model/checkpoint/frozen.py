"""A checkpoint may leave out frozen weights, since every start builds them again. It keeps their
checksums instead."""

import zlib
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from stoker._arrays import is_sharded, local_of
from stoker._errors import BadInput, listed
from stoker._host import Host
from stoker._model.checkpoint.keys import Keys
from stoker._model.parallel.collectives import from_all_ranks
from stoker._process import process
from stoker._state import numeric
from stoker._state.groups import Reader, Writer

# The host knows this name: it gives model.weights to a model that loads such a checkpoint.
_GROUP = "frozen"


def parameters_left_out(net: Any) -> dict[str, Any]:
    """Returns the parameters that the module's own state_dict has under no name."""
    keys = Keys(net)
    saved = keys.renamed(net.state_dict())
    tensors = [each for each in saved.values() if torch.is_tensor(each) and not is_lazy(each)]
    storages = {numeric.storage_of(local_of(each)) for each in tensors}
    return {
        name: each
        for name, each in keys.renamed(dict(net.named_parameters(remove_duplicate=False))).items()
        if name not in saved
        and not is_lazy(each)
        # Storages can't tell for shards, since a rank's shard may be empty.
        and (is_sharded(each) or numeric.storage_of(each) not in storages)
    }


def _checksum_of(parameter: Any) -> int:
    whole = parameter.detach().full_tensor() if is_sharded(parameter) else parameter
    process.progress()
    return zlib.crc32(numeric.bytes_of(whole))


def _sums_of(parameters: list[Any]) -> list[int]:
    """A sum of the bits shows a change at the speed of memory, and on the tensor's own device."""
    sums = []
    for each in parameters:
        bits = local_of(each).detach().reshape(-1).view(torch.uint8)
        is_aligned = bits.numel() % 8 == bits.storage_offset() % 8 == 0 and bits.numel()
        sums.append((bits.view(torch.int64) if is_aligned else bits).sum())
    return [int(each) for each in sums]


class FrozenWeights:
    def __init__(self, net: Any, host: Host) -> None:
        self._net, self._ranks = net, host.ranks
        candidates = parameters_left_out(net)
        if host.options["save"] == "trained":
            candidates = self._parameters()
        self._frozen = {
            name: each
            for name, each in candidates.items()
            if host.trains and not each.requires_grad and not is_lazy(each)
        }
        self._sums = _sums_of(list(self._frozen.values()))
        self._checksums = {name: _checksum_of(each) for name, each in self._frozen.items()}

    def _parameters(self) -> dict[str, Any]:
        return Keys(self._net).renamed(dict(self._net.named_parameters(remove_duplicate=False)))

    def names(self) -> set[str]:
        return set(self._frozen)

    def save(self, writer: Writer) -> set[str]:
        """Returns the names that may be left out. A weight that has changed is saved after all,
        such as a teacher's that follows its student. All ranks must call this together."""
        if not self._frozen:
            return set()
        present = self._parameters()
        now = _sums_of([present.get(name, each) for name, each in self._frozen.items()])
        pairs = zip(self._frozen, self._sums, now, strict=True)
        own = {name for name, first, latest in pairs if first != latest or name not in present}
        unchanged = self._frozen.keys() - set().union(*from_all_ranks(own, self._ranks))
        writer.put_state(_GROUP, {name: self._checksums[name] for name in sorted(unchanged)})
        return unchanged

    def verify(self, reader: Reader) -> set[str]:
        """Returns the names that the checkpoint has left out."""
        stored: dict[str, int] = reader.state(_GROUP) if reader.has(_GROUP) else {}
        present = self._parameters()
        differing = [
            name
            for name, checksum in stored.items()
            if name not in present
            or (self._checksums.get(name) or _checksum_of(present[name])) != checksum
        ]
        if differing:
            raise BadInput(
                f"the checkpoint leaves out frozen weights, and {listed(differing, 4)} now "
                f"{'has' if len(differing) == 1 else 'have'} other values than in training; put "
                "back the pretrained weights, or the code that made them"
            )
        return set(stored)
