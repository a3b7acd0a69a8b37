"""This puts off the initialization of parameters, so that a module can be built without memory.

The system gives a new tensor memory only once it is written. While a constructor runs, the calls
that would write a parameter are recorded instead, and are later run for one parameter at a time.
The values are those that the constructor would have made, which `reset_parameters` on the meta
device can't promise. A parameter that the constructor reads gets its values at that moment."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from stoker._process import process
from stoker._torch_private import TorchDispatchMode, tree_leaves, wrapping_trunc_normal

_aten: Any = torch.ops.aten
_OVERWRITING = {_aten.uniform_, _aten.normal_, _aten.fill_, _aten.zero_}
_COPYING = {_aten.clone, _aten._to_copy}
_READING_NOTHING = {
    *(_aten.empty_like, _aten.zeros_like, _aten.ones_like, _aten.full_like),
    *(_aten.new_empty, _aten.new_zeros, _aten.new_ones, _aten.new_full),
    _aten._has_compatible_shallow_copy_type,
}
# These methods read a tensor's memory without an operator.
_READING_DIRECTLY = {"numpy", "tolist", "data_ptr", "__array__", "__dlpack__", "untyped_storage"}

_Step = Callable[[Any], object]


class _Recipe(NamedTuple):
    """The steps write the values of a storage into a flat tensor."""

    dtype: Any
    size: int
    steps: tuple[_Step, ...]

    def values(self) -> Any:
        flat = torch.empty(self.size, dtype=self.dtype, device="cpu")
        with torch.random.fork_rng(devices=[]):
            for step in self.steps:
                step(flat)
        return flat


def _viewer(tensor: Any) -> Callable[[Any], Any]:
    """Returns a function that gives the same view of another flat tensor."""
    place = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return lambda flat: flat.as_strided(*place)


def _rng_key() -> int:
    return hash(torch.get_rng_state().numpy().tobytes())


class _Draw:
    """This is a recorded step that uses random numbers. The generator's state before it is known
    only once the draws before it have been made."""

    def __init__(self, recipe: _Recipe, step: _Step, earlier: "_Draw | None") -> None:
        self._empty, self._step, self._earlier = recipe._replace(steps=()), step, earlier
        self._before: Any = None if earlier else torch.get_rng_state()
        self._after: Any = None

    def __call__(self, flat: Any) -> None:
        torch.set_rng_state(self._earlier.state_after() if self._earlier else self._before)
        self._step(flat)
        self._after = torch.get_rng_state()
        process.progress()

    def state_after(self) -> Any:
        unmade: list[_Draw] = []
        draw: _Draw | None = self
        while draw and draw._after is None:
            unmade.append(draw)
            draw = draw._earlier
        for draw in reversed(unmade):
            draw._empty._replace(steps=(draw,)).values()
        return self._after


def _is_ordinary(thing: Any) -> bool:
    is_tensor = type(thing) in (torch.Tensor, torch.nn.Parameter)
    return is_tensor and thing.is_cpu and thing.layout is torch.strided


def _is_whole(tensor: Any) -> bool:
    return bool(tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes())


class DeferredInit:
    def __init__(self) -> None:
        # The keys of both are storages, so that a parameter's views count as the parameter.
        self._parameters: weakref.WeakSet[Any] = weakref.WeakSet()
        self._recipes: weakref.WeakKeyDictionary[Any, _Recipe] = weakref.WeakKeyDictionary()
        # Each recorded draw leaves the generator in a state that stands for it. So a constructor
        # may seed the generator, or put its state back, as it likes.
        self._draws: dict[int, _Draw] = {}
        self._is_unobserved = False
        # While this class itself handles tensors, their use must not count as a read.
        self.is_busy = False

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        was_busy, self.is_busy = self.is_busy, True
        try:
            yield
        finally:
            self.is_busy = was_busy

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        def note(_module: Any, _name: str, parameter: Any) -> None:
            if _is_ordinary(parameter):
                with self.busy():
                    self._parameters.add(parameter.untyped_storage())

        hook = register_module_parameter_registration_hook(note)
        with hook, wrapping_trunc_normal(self._as_one_draw), _DirectReads(self), _Operators(self):
            yield

    def _as_one_draw(self, fill: Callable[..., Any]) -> Callable[..., Any]:
        """Rejection sampling reads what it has drawn, so its single operators can't be put off."""

        def record(tensor: Any, *rest: Any, generator: Any = None) -> Any:
            if generator is None and not self._is_unobserved and _is_ordinary(tensor):
                with self.busy(), self._unobserved():
                    if (recipe := self._empty_recipe_for(tensor)) is not None:
                        self._add_step(tensor, recipe, lambda each: fill(each, *rest), True)
                        return tensor
            return fill(tensor, *rest, generator=generator)

        return record

    @contextlib.contextmanager
    def _unobserved(self) -> Iterator[None]:
        self._is_unobserved = True
        try:
            yield
        finally:
            self._is_unobserved = False

    def is_deferred(self, tensor: Any) -> bool:
        return _is_ordinary(tensor) and tensor.untyped_storage() in self._recipes

    def values_of(self, tensor: Any) -> Any:
        """Returns the tensor's values without keeping them."""
        if not self.is_deferred(tensor):
            return tensor
        return _viewer(tensor)(self._recipes[tensor.untyped_storage()].values())

    def write_all_but(self, parameters: list[Any]) -> None:
        """A constructor may have copied a parameter into a buffer or an attribute."""
        kept = {id(each.untyped_storage()) for each in parameters if _is_ordinary(each)}
        for storage in [each for each in self._recipes if id(each) not in kept]:
            self._write(storage)

    def write(self, tensor: Any) -> None:
        if self.is_deferred(tensor):
            self._write(tensor.untyped_storage())

    def _write(self, storage: Any) -> None:
        recipe = self._recipes.pop(storage)
        with self._unobserved():
            torch.empty(0, dtype=recipe.dtype, device="cpu").set_(storage).copy_(recipe.values())

    def run(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._is_unobserved or operator.is_view or operator.overloadpacket in _READING_NOTHING:
            return operator(*args, **kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        is_alone = len(tensors) == 1 and args and _is_ordinary(args[0])
        may_wait = is_alone and kwargs.get("generator") is None
        if may_wait and (result := self._record(operator, args, kwargs)) is not None:
            return result
        for tensor in tensors:
            self.write(tensor)
        is_random = torch.Tag.nondeterministic_seeded in operator.tags
        if is_random and (draw := self._draws.get(_rng_key())):
            torch.set_rng_state(draw.state_after())
        return operator(*args, **kwargs)

    def _record(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Returns the operator's result, or None if it has to run now."""
        tensor, rest, kind = args[0], args[1:], operator.overloadpacket
        fresh = self._empty_recipe_for(tensor) if kind in _OVERWRITING else None
        recipe = fresh or self._recipes.get(tensor.untyped_storage())
        if recipe is None or recipe.dtype is not tensor.dtype:
            return None
        if kind in _COPYING and _is_whole(tensor):
            return self._record_copy(recipe, torch.empty_like(tensor, **_like(kwargs)))
        is_in_place = torch.Tag.pointwise in operator.tags and kind.__name__.endswith("_")
        if kind not in _OVERWRITING and not is_in_place:
            return None
        is_random = torch.Tag.nondeterministic_seeded in operator.tags
        self._add_step(tensor, recipe, lambda each: operator(each, *rest, **kwargs), is_random)
        return tensor

    def _empty_recipe_for(self, tensor: Any) -> _Recipe | None:
        """Returns None unless overwriting this tensor can be put off."""
        storage = tensor.untyped_storage()
        # Memory that NumPy or a file shares is not resizable.
        is_own = (storage in self._recipes or storage in self._parameters) and storage.resizable()
        return _Recipe(tensor.dtype, tensor.numel(), ()) if is_own and _is_whole(tensor) else None

    def _add_step(self, tensor: Any, recipe: _Recipe, change: _Step, is_random: bool) -> None:
        view = _viewer(tensor)

        def run(flat: Any) -> None:
            change(view(flat))

        step: _Step = run
        if is_random:
            step = draw = _Draw(recipe, run, self._draws.get(_rng_key()))
            torch.rand(997, device="cpu")
            self._draws[_rng_key()] = draw
        self._recipes[tensor.untyped_storage()] = recipe._replace(steps=(*recipe.steps, step))

    def _record_copy(self, source: _Recipe, copy: Any) -> Any:
        if not (_is_ordinary(copy) and copy.is_contiguous()):
            return None
        steps = (lambda flat: flat.copy_(source.values()),)
        self._recipes[copy.untyped_storage()] = _Recipe(copy.dtype, source.size, steps)
        return copy


def _like(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in kwargs.items() if name != "non_blocking"}


class _Operators(TorchDispatchMode):
    def __init__(self, deferred: DeferredInit) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._deferred = deferred

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with self._deferred.busy():
            return self._deferred.run(func, args, kwargs or {})


class _DirectReads(TorchFunctionMode):
    def __init__(self, deferred: DeferredInit) -> None:
        super().__init__()
        self._deferred = deferred

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _READING_DIRECTLY and not self._deferred.is_busy:
            self._deferred.write(args[0])
        return func(*args, **kwargs or {})
