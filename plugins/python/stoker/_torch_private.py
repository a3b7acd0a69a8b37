"""These are the private names of PyTorch that Stoker uses. None has a public equal in all supported
versions. Each is looked up without a default, so a version that lacks a name raises an error
instead of training differently."""

import abc
import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules import batchnorm
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parametrize
from torch.utils import _python_dispatch, _pytree
from torch.utils.data import _utils as data_utils
from torch.utils.data import dataloader

BatchNorm = batchnorm._BatchNorm
# This is the attribute in which torch.compile's wrapper keeps the module.
COMPILED_MODULE = "_orig_mod"

# The public get_total_norm and clip_grads_with_norm_ came only in PyTorch 2.6.
foreach_mul_ = torch._foreach_mul_
foreach_norm = torch._foreach_norm

TorchDispatchMode = _python_dispatch.TorchDispatchMode

tree_leaves = _pytree.tree_leaves
tree_map_only = _pytree.tree_map_only

current_function_mode: Callable[[], Any] = torch.overrides._get_current_function_mode
without_current_function_mode = torch.overrides._pop_mode_temporarily

# The public broadcast needs a collective for each tensor.
broadcast_coalesced: Callable[..., None] = torch.distributed._broadcast_coalesced
check_ddp_reduction: Callable[[Any], None] = DistributedDataParallel._check_reducer_finalized
call_after_backward = torch.autograd.Variable._execution_engine.queue_callback


class BatchNormOfAnyShape(BatchNorm):
    def _check_input_dim(self, values: Any) -> None:
        pass


def sparse_parts_of(tensor: Any) -> tuple[Any, Any]:
    """The public indices() needs coalesce(), which would change how later sums round."""
    return tensor._indices(), tensor._values()


def version_of(tensor: Any) -> int:
    """Returns a number that grows whenever the tensor is changed in place."""
    return int(tensor._version)


def mark_as_stepped(optimizer: Any) -> None:
    """Keeps a scheduler from warning that it steps before its optimizer."""
    optimizer._opt_called = True


def wrap_compiled_call(module: Any, wrap: Callable[[Any], Any]) -> bool:
    """Wraps the call by which a module enters its compiled code, and says whether it has one."""
    if module._compiled_call_impl is not None:
        module._compiled_call_impl = wrap(module._compiled_call_impl)
        return True
    # Importing torch._dynamo takes a second, and without it no module can be compiled.
    dynamo = sys.modules.get("torch._dynamo")
    if is_compiled := dynamo is not None and isinstance(module, dynamo.OptimizedModule):
        module.forward = wrap(module.forward)
    return is_compiled


def restore_parametrized_class(module: Any) -> None:
    """A parametrization gives its module a class of its own, which no checkpoint holds."""
    names = list(module.parametrizations) if parametrize.is_parametrized(module) else []
    if names and type(module).__module__ != parametrize.__name__:
        parametrize._inject_new_class(module)
    for name in names:
        if not hasattr(type(module), name):
            parametrize._inject_property(module, name)


def set_worker_info(**fields: Any) -> None:
    """Sets what get_worker_info() returns. Without fields, that is None."""
    worker = data_utils.worker
    _ = worker._worker_info  # This raises if the name is gone.
    worker._worker_info = worker.WorkerInfo(**fields) if fields else None


def fake_store() -> Any:
    """Importing the module also registers the backend "fake"."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    return FakeStore()


def collective_counter(group: Any, device: str) -> Callable[[], int]:
    """Returns a function that counts the group's collectives on that kind of device."""
    backend = group._get_backend(torch.device(device))
    counter: Callable[[], int] = backend._get_sequence_number_for_group
    return counter


_NODES: Any = torch._C._functions
_BY_LABEL = (_NODES.NllLossBackward0, _NODES.NllLoss2DBackward0)
_BY_ELEMENT = (
    *(_NODES.MseLossBackward0, _NODES.SmoothL1LossBackward0, _NODES.HuberLossBackward0),
    *(_NODES.BinaryCrossEntropyBackward0, _NODES.BinaryCrossEntropyWithLogitsBackward0),
)
_MEAN = 1


def divisor_saved_in(node: Any) -> Any:
    """Returns the count that an autograd node has taken a mean over, or else None."""
    if isinstance(node, _NODES.MeanBackward0):
        return node._saved_self_sym_numel
    if not isinstance(node, _BY_LABEL + _BY_ELEMENT) or node._saved_reduction != _MEAN:
        return None
    return node._saved_total_weight if isinstance(node, _BY_LABEL) else node._saved_target.numel()


def collectives_in(group: Any) -> int:
    return sum(collective_counter(group, device.type)() for device in group._device_types)


def collectives_in_all_groups() -> int:
    return sum(map(collectives_in, list(torch.distributed.distributed_c10d._world.pg_map)))


def wrap_data_loading(**wrappers: Callable[[Any], Any]) -> None:
    """Wraps the functions by which a DataLoader's user takes a batch (`iterate`) and waits for its
    workers (`wait`), by which a pass begins (`begin`) and gets a batch's indices (`draw`), and by
    which a worker runs (`work`) and makes a batch (`fetch`). It also wraps a DataLoader's
    constructor (`construct`), and the method that chooses its iterator (`make_iterator`)."""
    fetch, worker = data_utils.fetch, data_utils.worker
    with_workers = dataloader._MultiProcessingDataLoaderIter
    for kind, owner, name in [
        ("iterate", dataloader.DataLoader, "__iter__"),
        ("iterate", dataloader._BaseDataLoaderIter, "__next__"),
        ("wait", with_workers, "__init__"),
        ("wait", with_workers, "_get_data"),
        ("begin", dataloader.DataLoader, "__iter__"),
        ("draw", dataloader._BaseDataLoaderIter, "_next_index"),
        ("construct", dataloader.DataLoader, "__init__"),
        ("make_iterator", dataloader.DataLoader, "_get_iterator"),
        ("work", worker, "_worker_loop"),
        ("fetch", fetch._MapDatasetFetcher, "fetch"),
        ("fetch", fetch._IterableDatasetFetcher, "fetch"),
    ]:
        if kind in wrappers:
            setattr(owner, name, wrappers[kind](getattr(owner, name)))


class LoaderIterator(dataloader._BaseDataLoaderIter, abc.ABC):
    """This gives public names to what a DataLoader expects of its iterator."""

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        # PyTorch begins the sampler a second time for its workers.
        if loader.num_workers:
            super()._reset(loader, first_iter=True)
        self.base_seed, self.pins = int(self._base_seed), bool(self._pin_memory)

    @abc.abstractmethod
    def draw(self) -> Any:
        """Calls `next_indices` once."""

    def restart(self, loader: Any) -> None:
        """Begins another pass with persistent workers."""

    def next_indices(self) -> Any:
        return self._next_index()  # type: ignore[no-untyped-call]

    def pinned(self, batch: Any) -> Any:
        return data_utils.pin_memory.pin_memory(batch, self._pin_memory_device)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self.restart(loader)


def draw_indices(iterator: Any) -> None:
    iterator.draw() if isinstance(iterator, LoaderIterator) else iterator._next_index()


def numpy_seed_of_worker(base_seed: int, worker: int) -> Any:
    return data_utils.worker._generate_state(base_seed, worker)


def caught(where: str) -> Any:
    """Returns the exception that is being handled, in a form that another process can `reraise`."""
    return torch._utils.ExceptionWrapper(where=where)


def stack_in_ordinary_memory() -> None:
    """In a worker, default_collate would put each tensor into a new file in /dev/shm."""
    functions = data_utils.collate.default_collate_fn_map
    functions[torch.Tensor] = lambda batch, **_: torch.stack(batch).contiguous()


def parts_of_storage(typed: Any) -> tuple[Any, Any]:
    """The public `untyped` and the public constructor warn that the class is deprecated."""
    return typed._untyped_storage, typed.dtype


def typed_storage(untyped: Any, dtype: Any) -> Any:
    return torch.TypedStorage(wrap_storage=untyped, dtype=dtype, _internal=True)


def has_flat_parameters(module: Any) -> bool:
    """The first version of FSDP joins a layer's parameters into one."""
    return any(hasattr(each, "_fsdp_wrapped_module") for each in module.modules())


def allocate_on(device: Any, module: Any) -> None:
    """Moves the module, and gives memory to its meta tensors. The public `to_empty` would discard
    all other values too, such as buffers and the states of TorchMetrics."""
    module._apply(
        lambda each: torch.empty_like(each, device=device) if each.is_meta else each.to(device)
    )


def box_of(shape: Any, mesh: Any, placements: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns the shape of this rank's shard of a tensor, and the offsets at which it begins."""
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

    return compute_local_shape_and_global_offset(shape, mesh, placements)


def strided_shard(dim: int, split_factor: int) -> Any:
    from torch.distributed.tensor.placement_types import _StridedShard

    return _StridedShard(dim, split_factor=split_factor)


@contextlib.contextmanager
def noting_use_of_default_group(note: Callable[[], None]) -> Iterator[None]:
    """is_initialized, get_rank and all collectives read this property."""
    world: Any = torch.distributed.distributed_c10d._World
    plain = world.default_pg

    def noting(self: Any) -> Any:
        note()
        return plain.fget(self)

    world.default_pg = plain.getter(noting)
    try:
        yield
    finally:
        world.default_pg = plain


@contextlib.contextmanager
def wrapping_trunc_normal(wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Code may have imported the public `trunc_normal_` by name, but that looks this one up."""
    init: Any = torch.nn.init
    plain = init._no_grad_trunc_normal_
    init._no_grad_trunc_normal_ = wrap(plain)
    try:
        yield
    finally:
        init._no_grad_trunc_normal_ = plain
