"""A checkpoint may leave out frozen weights, since every start builds them again. It keeps their
checksums instead."""

import zlib
from typing import Any

import torch

from stoker._arrays import is_sharded, local_of
from stoker._errors import BadInput, listed
from stoker._host import Host
from stoker._model.checkpoint.keys import Keys
from stoker._model.checkpoint.weights import tensors_in
from stoker._model.parallel.collectives import from_all_ranks
from stoker._process import process
from stoker._state import numeric
from stoker._state.groups import Reader, Writer

# The host knows this name: it gives model.weights to a model that loads such a checkpoint.
_GROUP = "frozen"
_CHUNK = 1 << 20


def _all_weights(net: Any) -> dict[str, Any]:
    """Returns the parameters and the persistent buffers, whatever the module's state_dict has."""
    state = torch.nn.Module.state_dict(net, keep_vars=True)
    buffers = {
        name: each for name, each in net.named_buffers(remove_duplicate=False) if name in state
    }
    weights = dict(net.named_parameters(remove_duplicate=False)) | buffers
    return Keys(net).renamed(tensors_in(weights))


def weights_left_out(net: Any) -> dict[str, Any]:
    """Returns the weights that the module's own state_dict has under no name."""
    saved = Keys(net).renamed(net.state_dict())
    storages = {numeric.storage_of(each) for each in tensors_in(saved).values()} - {0}
    return {
        name: each
        for name, each in _all_weights(net).items()
        if name not in saved and numeric.storage_of(each) not in storages
    }


def _checksum_of(parameter: Any) -> int:
    whole = parameter.detach().full_tensor() if is_sharded(parameter) else parameter
    process.progress()
    return zlib.crc32(numeric.bytes_of(whole))


class _ChangeDetector:
    """A weighted sum of a tensor's bits shows a change without a copy from its device."""

    def __init__(self) -> None:
        generator = torch.Generator().manual_seed(0)
        self._factors = torch.randint(1 << 62, (_CHUNK,), generator=generator, device="cpu") | 1

    def sums_of(self, tensors: list[Any]) -> list[int]:
        return [int(each) for each in list(map(self._sum_of, tensors))]

    def _sum_of(self, tensor: Any) -> Any:
        flat = local_of(tensor).detach().reshape(-1)
        words = flat.view({1: torch.uint8, 2: torch.int16}.get(flat.itemsize, torch.int32))
        self._factors, total = self._factors.to(words.device), 0
        for chunk in words.split(_CHUNK) if words.numel() else ():
            total = total * 1_000_003 + (chunk * self._factors[: len(chunk)]).sum()
        return total


class FrozenWeights:
    def __init__(self, net: Any, host: Host) -> None:
        self._net, self._ranks = net, host.ranks
        self._frozen = weights_left_out(net) if host.trains else {}
        if host.trains and host.options["save"] == "trained":
            self._frozen |= {
                name: each
                for name, each in _all_weights(net).items()
                if isinstance(each, torch.nn.Parameter) and not each.requires_grad
            }
        self._checksums = {name: _checksum_of(each) for name, each in self._frozen.items()}
        if self._frozen:
            self._detector = _ChangeDetector()
            self._sums = self._detector.sums_of(list(self._frozen.values()))

    def names(self) -> set[str]:
        return set(self._frozen)

    def save(self, writer: Writer) -> set[str]:
        """Returns the names that may be left out. A weight that has changed is saved after all,
        such as a teacher's that follows its student. All ranks must call this together."""
        if not self._frozen:
            return set()
        present = _all_weights(self._net)
        now = self._detector.sums_of(
            [present.get(name, each) for name, each in self._frozen.items()]
        )
        pairs = zip(self._frozen, self._sums, now, strict=True)
        own = {name for name, first, latest in pairs if first != latest or name not in present}
        unchanged = self._frozen.keys() - set().union(*from_all_ranks(own, self._ranks))
        writer.put_state(_GROUP, {name: self._checksums[name] for name in sorted(unchanged)})
        return unchanged

    def verify(self, reader: Reader) -> set[str]:
        """Returns the names that the checkpoint has left out."""
        stored: dict[str, int] = reader.state(_GROUP) if reader.has(_GROUP) else {}
        present = _all_weights(self._net) if stored else {}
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
