"""The transform `python` applies a user's function to one field of each sample."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import _abi, _arrays
from stoker._data.generators import Generators
from stoker._errors import BadInput
from stoker._host import Host
from stoker._plugins import boundary
from stoker._process import process
from stoker._user_code.targets import Target

# Each varying axis is tried with these extents, to show which axes follow the input.
_TRIAL_EXTENTS = ((600, 800, 8), (1010, 700, 12), (777, 1111, 10), (900, 900, 16))
_TRIAL_LENGTHS = (16000, 24000, 20001, 32000)


def _trial_shape(declared: list[int], trial: int) -> list[int]:
    count = declared.count(_abi.VARYING)
    extents = [_TRIAL_LENGTHS[trial]] if count == 1 else [*_TRIAL_EXTENTS[trial], *[2] * count]
    return [extents.pop(0) if extent == _abi.VARYING else extent for extent in declared]


def _text(dtype: str, shape: Any) -> str:
    return f"{dtype} {list(shape)}"


class Transform(boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._generators = Generators()
        with self._generators.isolated():
            target = Target.unchecked(host)
            self._function = target.checked_as_function(1).function(1)
        self._generators.follow(self._function, target.module)
        host.add_callbacks(self._function)
        found = target.found.__mro__ if isinstance(target.found, type) else [target.found]
        kinds = [*found, *type(self._function).__mro__]
        self._takes_tensors = any(
            (getattr(kind, "__module__", None) or "").startswith("torch") for kind in kinds
        )
        self.is_random = False

    def _call(self, read: Callable[[], _arrays.Array], key: int) -> _arrays.Array:
        """The function may change its input, so `read` gives a new copy for each call."""

        def call() -> Any:
            given = read()
            self._generators.seed(key)
            return self._function(
                _arrays.tensor_over(given, given.dtype.name, given.shape)
                if self._takes_tensors
                else given
            )

        with self._generators.isolated():
            made = self._generators.repeatably(call)
        result = np.asarray(made.detach().cpu() if _arrays.is_tensor(made) else made)
        if result.dtype.name not in _arrays.DTYPES:
            raise BadInput(f"it gave a {type(made).__name__}; return an array or a tensor")
        return result

    def _try(self, declared: list[int], trial: int, key: int) -> _arrays.Array:
        shape = _trial_shape(declared, trial)
        steps = np.resize(np.arange(7), shape)
        given = (steps / 7 if "float" in self._dtype else steps % 2).astype(self._dtype)
        try:
            return self._call(given.copy, key)
        except BadInput:
            raise
        except Exception as error:
            raise BadInput(
                f"to learn what it gives, it was tried on a made-up {_text(self._dtype, shape)}, "
                f"and raised {type(error).__name__}: {error}; if it can't take that, set `shape`"
            ) from error

    def _learn(self, declared: list[int]) -> tuple[str, list[int]]:
        results = [self._try(declared, trial, trial) for trial in range(len(_TRIAL_LENGTHS))]
        self.is_random = any(
            self._try(declared, 0, key).tobytes() != results[0].tobytes() for key in range(1, 9)
        )
        axes = zip(*(result.shape for result in results), strict=False)
        shape = [each[0] if len(set(each)) == 1 else _abi.VARYING for each in axes]
        return results[0].dtype.name, shape

    def describe(self, address: int, out: Any) -> None:
        given = _abi.Field.from_address(address)
        self._dtype, self._axes = _arrays.name_in(given.dtype), given.ndim
        declared = given.shape[: given.ndim] if given.ndim else []
        options = self.host.options
        if "shape" in options:
            dtype, shape = self._dtype, options["shape"]
            self.is_random = True  # It is unknown, and this causes no warning.
        else:
            dtype, shape = self._learn(declared)
        self._result = dtype, shape = options.get("dtype", dtype), shape
        stays_opaque = given.layout == _abi.OPAQUE and (dtype, shape) == (self._dtype, declared)
        layout = _abi.RAGGED if _abi.VARYING in shape else _abi.DENSE
        self._output = _abi.Field(
            name=given.name,
            layout=_abi.OPAQUE if stays_opaque else layout,
            dtype=_abi.DLDataType(*_arrays.DTYPES[dtype], 1),
            ndim=len(shape),
            shape=_arrays.to_extents(shape),
            rate=given.rate if shape == declared else 0,
        )
        out[0] = ctypes.addressof(self._output)

    def apply(self, address: int) -> None:
        edit = _abi.Edit.from_address(address)

        def read() -> _arrays.Array:
            given = np.empty(edit.shape[: self._axes] if self._axes else (), self._dtype)
            ctypes.memmove(given.ctypes.data, edit.input, given.nbytes)
            return given

        made = self._call(read, edit.random_key)
        dtype, shape = self._result
        fits = made.ndim == len(shape) and all(
            wanted in (extent, _abi.VARYING)
            for wanted, extent in zip(shape, made.shape, strict=True)
        )
        if not fits or (made.dtype.name != dtype and "dtype" not in self.host.options):
            raise BadInput(
                f"it gave {_text(made.dtype.name, made.shape)} in place of {_text(dtype, shape)}; "
                "set `dtype` and `shape`, with -1 for an axis that varies"
            )
        place = ctypes.c_void_p()
        process.call(edit.allocate, edit, _arrays.to_extents(made.shape), place)
        result = np.ascontiguousarray(made, dtype)
        ctypes.memmove(place, result.ctypes.data, result.nbytes)


PLUGIN = boundary.plugin(
    Transform,
    _abi.TransformApi(
        **boundary.methods(Transform, "describe", "apply"),
        is_random=lambda handle: process.instances[handle].is_random,
    ),
    {b"stoker.preparer/1": None},
)
