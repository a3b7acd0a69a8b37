"""These functions take sharded tensors apart for a checkpoint, and put them together again."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from stoker import _arrays
from stoker._errors import BadInput
from stoker._process import process

# It takes the offsets and the shape of a slice, and returns the slice.
ReadSlice = Callable[[Sequence[int], Sequence[int]], Any]


class Meshes:
    """A checkpoint names a mesh by its ranks. Only the program can make its process groups."""

    def __init__(self) -> None:
        self.seen: dict[str, Any] = {}
        self.are_needed = False


@dataclasses.dataclass
class Shard:
    """This is one rank's part of a DTensor in that rank's own state, until its mesh is known."""

    local: Any
    layout: dict[str, Any]

    def __post_init__(self) -> None:
        process.singleton(Meshes).are_needed = True

    def tensor(self) -> Any:
        if (mesh := process.singleton(Meshes).seen.get(self.layout["mesh"])) is None:
            raise BadInput(
                f"the checkpoint has state of its own for each of the ranks {self.layout['mesh']}, "
                "over which nothing is sharded now; resume with the same ranks and sharding"
            )
        return _joined(self.local, self.layout["shape"], mesh, placements_in(self.layout))


def layout_of(tensor: Any) -> dict[str, Any]:
    """Describes in JSON how a DTensor is sharded, and remembers its mesh."""

    def described(placement: Any) -> Any:
        if placement.is_replicate() or placement.is_partial():
            return getattr(placement, "reduce_op", None)
        return [placement.dim, getattr(placement, "split_factor", 0)]

    mesh, seen = tensor.device_mesh, process.singleton(Meshes).seen
    name = next((name for name, each in seen.items() if each is mesh), None)
    if name is None:
        name = " ".join([str(mesh.mesh.tolist()), *(mesh.mesh_dim_names or ())])
        seen[name] = mesh
    placements = list(map(described, tensor.placements))
    return {"mesh": name, "shape": list(tensor.shape), "placements": placements}


def note_meshes(tensors: Any) -> None:
    for each in filter(_arrays.is_sharded, tensors):
        layout_of(each)


def placements_in(layout: dict[str, Any]) -> list[Any]:
    from torch.distributed import tensor

    from stoker._torch_private import strided_shard

    def placement(described: Any) -> Any:
        if not isinstance(described, list):
            return tensor.Partial(described) if described else tensor.Replicate()
        return strided_shard(*described) if described[1] else tensor.Shard(described[0])

    return list(map(placement, layout["placements"]))


def resolved(state: Any) -> Any:
    """Replaces each Shard in the state with its DTensor."""
    if not process.singleton(Meshes).are_needed:
        return state
    from stoker._torch_private import tree_map_only

    return tree_map_only(Shard, Shard.tensor, state)


def _joined(local: Any, shape: Sequence[int], mesh: Any, placements: Sequence[Any]) -> Any:
    import torch
    from torch.distributed.tensor import DTensor

    whole = torch.empty(tuple(shape), device="meta")
    local = local.to(mesh.device_type)
    return DTensor.from_local(local, mesh, placements, shape=whole.shape, stride=whole.stride())


def sharded_like(
    template: Any, shape: Sequence[int], read: ReadSlice, placements: Sequence[Any] = ()
) -> Any:
    """Reads only what this rank holds of a tensor that is sharded as `template` is, if at all."""
    if not _arrays.is_sharded(template):
        return read([0] * len(shape), shape)
    from stoker._torch_private import box_of

    mesh, placements = template.device_mesh, placements or template.placements
    extents, offsets = box_of(shape, mesh, placements)
    return _joined(read(offsets, extents), shape, mesh, placements)


def slices_of(whole: Any) -> ReadSlice:
    def read(offsets: Sequence[int], shape: Sequence[int]) -> Any:
        box = tuple(slice(at, at + extent) for at, extent in zip(offsets, shape, strict=True))
        return whole.detach()[box].clone()

    return read


def own_part_of(tensor: Any) -> tuple[Any, Sequence[int]] | None:
    """Returns this rank's shard and its offsets, or None if a lower rank has the same shard."""
    from torch.distributed.tensor import Replicate

    from stoker._torch_private import box_of

    mesh = tensor.device_mesh
    if any(each.is_partial() for each in tensor.placements):
        summed = [Replicate() if each.is_partial() else each for each in tensor.placements]
        tensor = tensor.redistribute(mesh, summed)
    places = zip(mesh.get_coordinate(), tensor.placements, strict=True)
    if any(at and placement.is_replicate() for at, placement in places):
        return None
    local = _arrays.local_of(tensor)
    offsets = box_of(tensor.shape, mesh, tensor.placements)[1]
    return local, offsets if local.numel() else [0] * local.ndim
