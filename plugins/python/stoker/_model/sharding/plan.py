"""This applies FSDP2 to a module on the meta device, and then gives each rank its shards."""

import functools
import math
from collections.abc import Callable, Container
from typing import Any

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.nn.parameter import is_lazy
from torch.utils.checkpoint import checkpoint

from stoker import _arrays
from stoker._errors import BadInput, listed, suggestion
from stoker._host import Host
from stoker._model.parallel.collectives import from_all_ranks
from stoker._model.parallel.ddp import Whole
from stoker._model.sharding.deferred import DeferredInit
from stoker._model.sharding.options import FsdpOptions
from stoker._runtime.distributed import without_output
from stoker._state import graph, shards
from stoker._torch_private import BatchNorm, allocate_on, tree_leaves


def _mesh_for(hybrid: int, host: Host, device: Any) -> Any:
    size = host.ranks
    if hybrid is True:
        size = math.gcd(*from_all_ranks(host.raw.local_ranks, host.ranks))
    elif hybrid:
        size = math.gcd(hybrid, host.ranks)
    with without_output():
        if size == host.ranks:
            return init_device_mesh(device.type, (size,), mesh_dim_names=("shard",))
        shape = host.ranks // size, size
        return init_device_mesh(device.type, shape, mesh_dim_names=("replicate", "shard"))


def _mixed_precision(options: FsdpOptions, modules: Any) -> MixedPrecisionPolicy:
    # Batch normalisation needs its weights in the type of its statistics.
    has_batch_norm = any(isinstance(each, BatchNorm) for each in modules.modules())
    gathered = options.param_dtype or ("float32" if has_batch_norm else options.autocast_dtype)
    return MixedPrecisionPolicy(
        param_dtype=None if gathered == "float32" else getattr(torch, gathered),
        reduce_dtype=getattr(torch, options.reduce_dtype),
    )


def _blocks_in(net: Any, kinds: list[type | str]) -> list[Any]:
    """Inner blocks come before those that hold them."""

    def is_a(module: Any, kind: type | str) -> bool:
        if isinstance(kind, str):
            return any(base.__name__ == kind for base in type(module).__mro__)
        return isinstance(module, kind)

    modules = list(net.modules())
    for kind in kinds:
        if not any(is_a(each, kind) for each in modules):
            name = getattr(kind, "__name__", str(kind))
            present = list(dict.fromkeys(type(each).__name__ for each in modules[1:]))
            advice = suggestion(name, present) or f"its classes are {listed(present, 12)}"
            raise BadInput(f"wrap has {name}, but the module has no such block; {advice}", "fsdp")
    return [each for each in modules[:0:-1] if any(is_a(each, kind) for kind in kinds)]


def _checkpoint_activations(block: Any) -> None:
    forward = block.forward

    @functools.wraps(forward)
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return forward(*args, **kwargs)
        # The second pass must not count a batch again in buffers, such as a batch norm's.
        passes: list[None] = []

        def run() -> Any:
            kept = [(each, each.clone()) for each in block.buffers()] if passes else []
            passes.append(None)
            try:
                return forward(*args, **kwargs)
            finally:
                for buffer, values in kept:
                    buffer.data.copy_(values)

        # PyTorch repeats the random numbers only of the devices that it finds among the arguments.
        return checkpoint(lambda *_: run(), *tree_leaves((args, kwargs)), use_reentrant=False)

    block.forward = checkpointed


def _move_to_meta(modules: Any) -> dict[str, Any]:
    """Returns the parameters that it has replaced, by name."""
    originals = dict(modules.named_parameters(remove_duplicate=False))
    replacements: dict[int, Any] = {}
    for name, each in originals.items():
        if is_lazy(each) or each.ndim == 0 or _arrays.is_sharded(each):
            cure = "give the layer its sizes" if is_lazy(each) else "give it the shape (1,)"
            if _arrays.is_sharded(each):
                cure = "it is sharded already, so move that code into model.fsdp.shard"
            raise BadInput(f"FSDP can't shard {name.partition('.')[2]}; {cure}", "fsdp")
        if id(each) not in replacements:
            empty = torch.empty(each.shape, dtype=each.dtype, device="meta")
            replacements[id(each)] = torch.nn.Parameter(empty, each.requires_grad)
        owner, _, attribute = name.rpartition(".")
        setattr(modules.get_submodule(owner), attribute, replacements[id(each)])
    for node in graph.walk({"model": modules[0], "loss": modules[1]}):
        if id(node.thing) in replacements:
            raise BadInput(
                f"{node.name} refers to a parameter, which FSDP replaces; keep the layer there "
                "instead, and take its parameter when you need it",
                "fsdp",
            )
    return originals


def _check_ties(modules: Any, originals: dict[str, Any]) -> None:
    """FSDP gives each unit its own copy of a parameter that two units share."""
    first: dict[int, tuple[str, Any]] = {}
    for name, each in modules.named_parameters(remove_duplicate=False):
        other, same = first.setdefault(id(originals.get(name, each)), (name, each))
        if same is not each:
            raise BadInput(
                f"{other.partition('.')[2]} and {name.partition('.')[2]} are one parameter, but "
                "are sharded apart; wrap neither of their blocks, or a block that holds both",
                "fsdp",
            )


def _check_data_parallel(net: Any, ranks: int) -> None:
    """Each rank has other rows of the batch, so any other plan would mix up their results."""
    units: list[Any] = [each for each in net.modules() if isinstance(each, FSDPModule)]
    in_units = {id(parameter) for unit in units for parameter in unit.parameters()}
    for name, each in net.named_parameters():
        if _arrays.is_sharded(each) and not (
            id(each) in in_units
            and each.device_mesh.size() == ranks
            and all(placement.is_replicate() for placement in each.placements[:-1])
        ):
            raise BadInput(
                f"{name} is not sharded by fully_shard alone, over all ranks; for tensor "
                "parallelism, write your own loop, and run it with `stoker exec`",
                "fsdp",
            )


class ShardedModules:
    def __init__(
        self, modules: Any, deferred: DeferredInit, options: FsdpOptions, host: Host, device: Any
    ) -> None:
        self._modules, self._deferred, self._will_load = modules, deferred, host.will_load
        net = modules[0]
        deferred.write_all_but(list(modules.parameters()))
        for buffer in modules.buffers():
            deferred.write(buffer)
        self._meta_buffers = [name for name, each in modules.named_buffers() if each.is_meta]
        blocks = _blocks_in(net, options.blocks)
        self._originals = _move_to_meta(modules)
        arguments: dict[str, Any] = {
            "mesh": _mesh_for(options.hybrid, host, device),
            "mp_policy": _mixed_precision(options, modules),
        }
        # A block's backward pass comes much later than its forward pass, unlike the root's.
        of_blocks: dict[str, Any] = arguments | {"reshard_after_forward": options.reshards}
        for block in blocks if options.checkpoints_activations else ():
            _checkpoint_activations(block)
        # FSDP moves buffers to the device, and leaves parameters on the meta device.
        if options.shard:
            with without_output():
                options.shard.build(net, dict(of_blocks))
            _check_data_parallel(net, host.ranks)
        for block in blocks:
            if not isinstance(block, FSDPModule):
                fully_shard(block, **of_blocks)
        # A step may use the module's layers without its `forward`, so the root is the whole step.
        self.root: Callable[[Callable[[], Any]], Any] = Whole(modules)
        fully_shard(self.root, **arguments, reshard_after_forward=False)
        _check_ties(modules, self._originals)
        allocate_on(device, modules)
        shards.note_meshes(modules.parameters())

    def initialize(self, loaded: Container[int]) -> None:
        """Gives the parameters their first values, but for those whose ids are in `loaded`."""
        lacking = [
            name for name in self._meta_buffers if id(self._modules.get_buffer(name)) not in loaded
        ]
        for name, parameter in self._modules.named_parameters():
            original = self._originals.get(name)
            is_missing = original is None or original.is_meta
            # Code marks parameters with attributes, as to exempt them from weight decay.
            for key, value in getattr(original, "__dict__", {}).items():
                vars(parameter).setdefault(key, value)
            if id(parameter) in loaded:
                continue
            # A checkpoint has the loss's parameters only if they have changed.
            is_stored = self._will_load and name.startswith("0.")
            if is_stored and (is_missing or self._deferred.is_deferred(original)):
                _arrays.local_of(parameter).detach().zero_()
            elif is_missing:
                lacking.append(name)
            else:
                read = shards.slices_of(self._deferred.values_of(original))
                parameter.detach().copy_(shards.sharded_like(parameter, parameter.shape, read))
        self._originals.clear()
        stored = self._modules.state_dict().keys() if self._will_load else ()
        if lacking := [name.partition(".")[2] for name in lacking if name not in stored]:
            raise BadInput(
                f"nothing gives values to {listed(lacking, 4)}, which the module has on the meta "
                "device; build it in the ordinary way, which under model.fsdp takes no memory",
                "fsdp",
            )
