"""These functions detect, describe and restore changes to the numbers in an array, a tensor or a
random number generator."""

import array
import sys
import types
import zlib
from typing import Any

import numpy as np

from stoker import _arrays
from stoker._state import encoding, graph, shards

_SAMPLE_BYTES = 1 << 20


class UnstorableError(Exception):
    """A checkpoint can't hold the value."""


def _is_dense(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    return (
        tensor.layout is torch.strided
        and not (tensor.is_quantized or tensor.is_meta or tensor.is_nested)
        and not torch.nn.parameter.is_lazy(tensor)
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    )


def has_content(thing: Any) -> bool:
    """A mapped file keeps its own content, and a read-only array changes only with its base."""
    kind = type(thing)
    if issubclass(kind, np.ndarray):
        is_mapped = issubclass(kind, np.memmap) and thing.mode in ("r+", "w+")
        return bool(thing.flags.writeable) and not is_mapped
    return (
        kind in (bytearray, array.array)
        or graph.is_live_iterator(kind)
        or ("torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor))
        or graph.is_rng(thing)
    )


def size_of(thing: Any) -> int:
    thing = _arrays.local_of(thing)
    if isinstance(thing, np.ndarray) or (_arrays.is_tensor(thing) and _is_dense(thing)):
        return int(thing.nbytes)
    return 0


def storage_of(thing: Any) -> int:
    """Returns a number that tensors with common memory share, and 0 for any other object."""
    is_dense = (
        has_content(thing) and _arrays.is_tensor(thing) and _is_dense(thing) and thing.numel()
    )
    return int(thing.untyped_storage().data_ptr()) if is_dense else 0


def bytes_of(numbers: Any) -> Any:
    if not _arrays.is_tensor(numbers):
        numbers = np.ascontiguousarray(numbers).reshape(-1)
        is_raw = numbers.size and numbers.itemsize and not numbers.dtype.hasobject
        return numbers.view(np.uint8) if is_raw else np.frombuffer(numbers.tobytes(), np.uint8)
    torch = sys.modules["torch"]
    flat = (
        numbers.detach().as_subclass(torch.Tensor).resolve_conj().resolve_neg().cpu().contiguous()
    )
    return flat.as_strided([flat.numel()], [1]).view(torch.uint8).numpy()


def _sample_of(numbers: Any) -> Any:
    for axis in range(numbers.ndim):
        step = numbers.nbytes // _SAMPLE_BYTES + 1
        numbers = numbers[(slice(None),) * axis + (slice(None, None, step),)]
    return numbers


def layout_of(tensor: Any) -> Any:
    is_lazy = sys.modules["torch"].nn.parameter.is_lazy(tensor)
    return None if is_lazy or tensor.is_nested else (tensor.dtype, tensor.shape)


def _gradient_of(tensor: Any) -> Any:
    """Code with an optimizer of its own may add up gradients over several steps."""
    return tensor.grad if tensor.is_leaf and tensor.requires_grad else None


def checksum_of(thing: Any, by_sample: bool) -> Any:
    """Returns a small value that changes when the content does. A tensor's version would not be
    enough, since a write through `.data` leaves the version as it is."""
    if isinstance(thing, types.GeneratorType):
        frame = thing.gi_frame
        return frame and (frame.f_lasti, [id(each) for each in frame.f_locals.values()])
    if graph.is_live_iterator(type(thing)):
        return [repr(each) for each in graph.dict_of(thing).values() if graph.is_plain(each)]
    if graph.is_rng(thing):
        return encoding.to_bytes(graph.rng_state(thing), "a generator")
    if not _arrays.is_array(thing):
        return zlib.crc32(thing)
    checksum: list[Any] = []
    thing = _arrays.local_of(thing)
    if _arrays.is_tensor(thing):
        from stoker._torch_private import version_of

        is_dense = _is_dense(thing)
        has_version = (by_sample or not is_dense) and layout_of(thing) and not thing.is_inference()
        checksum += [thing.requires_grad, version_of(thing) if has_version else 0]
        if not is_dense:
            return checksum
        if (gradient := _gradient_of(thing)) is not None:
            checksum += checksum_of(gradient, by_sample)
        thing = thing.detach()
    crc = zlib.crc32(bytes_of(_sample_of(thing) if by_sample else thing))
    return [*checksum, thing.dtype, thing.shape, crc]


def describe_tensor(tensor: Any, with_numbers: bool = True) -> dict[str, Any]:
    """A tensor that carries a graph is stored without the graph."""
    torch = sys.modules["torch"]
    described = {"requires_grad": tensor.requires_grad and tensor.is_leaf, "cuda": tensor.is_cuda}
    if tensor.is_sparse and encoding.is_storable(tensor.dtype):
        return described | {"sparse": tensor.detach()}
    if _arrays.is_sharded(tensor):
        return described | {"sharded": tensor.detach()}
    if not _is_dense(tensor):
        raise UnstorableError
    if with_numbers and (gradient := _gradient_of(tensor)) is not None:
        described["grad"] = describe_tensor(gradient)
    return described | {
        "dtype": _arrays.name_of(tensor.dtype),
        "shape": tuple(tensor.shape),
        # The rounding of a product depends on the order of its operands in memory.
        "strides": (tensor if tensor.is_contiguous() else torch.empty_like(tensor)).stride(),
        "bytes": bytes_of(tensor) if with_numbers else None,
    }


def bytes_of_storage(tensor: Any) -> Any:
    return bytes_of(
        tensor.new_empty(0, dtype=sys.modules["torch"].uint8).set_(tensor.untyped_storage())
    )


def on_its_device(tensor: Any, described: dict[str, Any]) -> Any:
    is_for_gpu = described["cuda"] and sys.modules["torch"].cuda.is_initialized()
    return tensor.cuda() if is_for_gpu else tensor


def with_gradient(tensor: Any, described: dict[str, Any]) -> Any:
    tensor.requires_grad_(described["requires_grad"])
    if "grad" in described:
        tensor.grad = build_tensor(described["grad"])
    return tensor


def build_tensor(described: dict[str, Any]) -> Any:
    import torch

    if "sparse" in described:
        return described["sparse"]
    if "sharded" in described:
        return shards.resolved(described["sharded"])
    dtype, shape = getattr(torch, described["dtype"]), described["shape"]
    tensor = torch.empty_strided(shape, described["strides"], dtype=dtype, device="cpu").zero_()
    if described["bytes"] is not None and tensor.numel():
        tensor.copy_(torch.from_numpy(described["bytes"]).view(dtype).view(shape))
    return on_its_device(tensor, described)


def describe_array(numbers: Any) -> dict[str, Any]:
    return {
        "dtype": np.lib.format.dtype_to_descr(numbers.dtype),
        "shape": numbers.shape,
        "order": "F" if np.isfortran(numbers) else "C",
        "bytes": bytes_of(numbers),
    }


def build_array(described: dict[str, Any]) -> Any:
    dtype = np.lib.format.descr_to_dtype(described["dtype"])
    numbers: Any = np.ndarray(described["shape"], dtype, described["bytes"])
    return numbers.copy(described["order"])


def copy_of(thing: Any) -> Any:
    """Returns what `overwrite` takes."""
    if graph.is_rng(thing):
        return graph.rng_state(thing)
    if _arrays.is_tensor(thing := _arrays.local_of(thing)):
        copy = thing.detach().to("cpu", copy=True).requires_grad_(thing.requires_grad)
        if (gradient := _gradient_of(thing)) is not None:
            copy.grad = copy_of(gradient)
        return copy
    return thing.copy() if isinstance(thing, np.ndarray) else thing[:]


def overwrite(thing: Any, content: Any) -> None:
    """Writes in place, since other objects may refer to the same object or memory."""
    if graph.is_rng(thing):
        graph.set_rng_state(thing, content)
    elif isinstance(thing, np.ndarray):
        if thing.shape != content.shape:
            thing.resize(content.shape, refcheck=False)
        if thing.flags.writeable:
            np.copyto(thing, content)
    elif not _arrays.is_tensor(thing):
        thing[:] = content
    elif _arrays.is_sharded(thing):
        _arrays.local_of(thing).detach().copy_(_arrays.local_of(content).detach())
    else:
        if layout_of(thing) is None:
            thing.materialize(content.shape)
        if layout_of(thing) == layout_of(content) and _is_dense(thing) and 0 not in thing.stride():
            with sys.modules["torch"].inference_mode(thing.is_inference()):
                thing.detach().copy_(content.detach())
        else:
            thing.data = content.detach().to(thing.device, copy=True)
        if thing.is_leaf and thing.requires_grad != content.requires_grad:
            thing.requires_grad_(content.requires_grad)
        if thing.is_leaf and thing.requires_grad:
            thing.grad = None if content.grad is None else content.grad.to(thing.device, copy=True)
