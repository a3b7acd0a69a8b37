"""A config's { target, args } is imported and checked at once, and built on demand."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from stoker._errors import BadInput, suggestion
from stoker._host import Host
from stoker._runtime import randomness
from stoker._user_code import importing, kept_code

_KEYS = {"target", "args", "call"}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


_CLOCK = ("${clock.total_steps}", "${clock.total_epochs}", "${clock.steps_per_epoch}")


class _Unknown(NamedTuple):
    """Stands for an unknown length, which is an error only if it is used."""

    error: BadInput


def signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _from_clock(reference: str, host: Host, option: str) -> Any:
    if host.run is None:
        why = "it depends on the data, so a dataset and `prepare` can't use it; give a number"
        return _Unknown(BadInput(f"{reference} is not known yet: {why}", option))
    if (length := host.length[_CLOCK.index(reference)]) is None:
        advice = "set train.steps_per_epoch" + (" or train.steps" if reference == _CLOCK[0] else "")
        why = "data.train is a stream, or its sampler has no length"
        raise BadInput(f"{reference} is not known, since {why}; {advice}", option)
    return length


def _imported(value: Any, host: Host, option: str) -> Any:
    if isinstance(value, str) and value in _CLOCK:
        return _from_clock(value, host, option)
    if isinstance(value, list):
        return [_imported(item, host, option) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(text := value.get("target"), str) and ":" in text and _KEYS.issuperset(value):
        return Target(value, host, option).checked()
    return {key: _imported(item, host, option) for key, item in value.items()}


def _built(value: Any) -> Any:
    if isinstance(value, _Unknown):
        raise value.error
    if isinstance(value, list):
        return [_built(item) for item in value]
    if isinstance(value, dict):
        return {key: _built(item) for key, item in value.items()}
    return value.build() if isinstance(value, Target) else value


class Target:
    def __init__(
        self, spec: Any, host: Host, option: str, args_option: str = "", found: Any = None
    ) -> None:
        """With `found`, the spec's target only names it in messages."""
        spec = {"target": spec} if isinstance(spec, str) else spec
        if not isinstance(spec, dict) or not isinstance(spec.get("target"), str):
            raise BadInput('it must be "module:name", or { target = "module:name", args }', option)
        if unknown := sorted(set(spec) - _KEYS):
            raise BadInput(f"'{unknown[0]}' is no key of a target; put it under `args`", option)
        self.option = option
        self._args_option = args_option or option
        self.name: str = spec["target"].rpartition(":")[2]
        # What a module draws while it is imported must be the same in every process.
        randomness.seed_all(host.seed)
        with randomness.global_generators().new_seeds, kept_code.noting_generated_files():
            self.found = importing.find(spec["target"], option) if found is None else found
        self._args = _imported(spec.get("args", {}), host, self._args_option)
        if not isinstance(self._args, (dict, list)):
            raise BadInput("`args` must be a table, or a list in order", self._args_option)
        self.adapt: Callable[[str, Any], Any] = lambda _name, argument: argument
        self._is_called = spec.get("call", True) and callable(self.found)
        if self._args and not self._is_called:
            raise BadInput(f"{self.name} is not called, so it takes no `args`", self._args_option)

    @classmethod
    def unchecked(cls, host: Host) -> "Target":
        spec = {key: host.options[key] for key in ("target", "args") if key in host.options}
        return cls(spec, host, "target", "args" if "args" in spec else "target")

    @classmethod
    def of(cls, host: Host) -> "Target":
        """Returns the target of the plugin's own table."""
        target = cls.unchecked(host)
        # A Module is callable, but a target that names an existing Module means that Module.
        target._is_called &= inspect.isclass(target.found) or not hasattr(target.found, "forward")
        return target.checked()

    @property
    def module(self) -> str:
        return str(getattr(self.found, "__module__", ""))

    def __repr__(self) -> str:
        return f"{self.found!r} with {self._args!r}"

    def method(self, name: str) -> "Target":
        """Returns a static method of this class, with the constructor's arguments that it names."""
        named: dict[str, Any] = {} if isinstance(self._args, list) else dict(self._args)
        if signature := signature_of(self.found):
            by_place = self._args if isinstance(self._args, list) else []
            given = signature.bind(*by_place, **named)
            given.apply_defaults()
            for key, value in given.arguments.items():
                if signature.parameters[key].kind not in _VARIADIC:
                    named[key] = value
        method = copy.copy(self)
        method.found, method.name = getattr(self.found, name), f"{self.name}.{name}"
        wanted = inspect.signature(method.found).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
        method._args = {key: value for key, value in named.items() if takes_all or key in wanted}
        return method

    def fits(self, leading: int) -> bool:
        return self._mismatch(leading) is None

    def _mismatch(self, leading: int) -> str | None:
        signature = signature_of(self.found) if self._is_called else None
        if signature is None:
            return None
        by_place, by_name = (self._args, {}) if isinstance(self._args, list) else ([], self._args)
        try:
            signature.bind_partial(*[None] * leading, *by_place, **by_name)
            signature.bind(*[None] * leading, *by_place, **by_name)
        except TypeError as error:
            names = list(signature.parameters)[leading:]
            for unknown in sorted(set(by_name) - set(names)):
                if advice := suggestion(unknown, names):
                    return f"{self.name} takes no '{unknown}'; {advice}"
            return f"{self.name}: {error}; its `args` can be: {', '.join(names) or 'none'}"
        return None

    def checked(self, leading: int = 0) -> "Target":
        """`leading` arguments come before the config's."""
        if mismatch := self._mismatch(leading):
            raise BadInput(mismatch, self._args_option)
        return self

    def _built_args(self) -> Any:
        args = _built(self._args)
        if isinstance(args, list):
            return args
        return {name: self.adapt(name, each) for name, each in args.items()}

    def build(self, *leading: Any) -> Any:
        if not self._is_called:
            return self.found
        with kept_code.noting_generated_files():
            args = self._built_args()
            if isinstance(args, list):
                return self.found(*leading, *args)
            return self.found(*leading, **args)

    def _is_function_of(self, inputs: int) -> bool:
        """Unlike a factory, a function of some inputs can't be called without those inputs."""
        if not self._is_called:
            return False
        # A class whose instances can't be called, such as a batch's, is the function itself.
        if inspect.isclass(self.found):
            makes_functions = any("__call__" in vars(base) for base in self.found.__mro__)
            return not makes_functions and self._mismatch(inputs) is None
        if not inspect.isfunction(self.found):
            return self._mismatch(inputs) is None
        return self._mismatch(0) is not None and self._mismatch(inputs) is None

    def checked_as_function(self, inputs: int) -> "Target":
        if not self._is_function_of(inputs):
            is_factory = inspect.isclass(self.found) or self._mismatch(0) is None
            self.checked(0 if is_factory else inputs)
        return self

    def function(self, inputs: int) -> Callable[..., Any]:
        if self._is_function_of(inputs):
            args = self._built_args()
            if isinstance(args, list):
                return lambda *given: self.found(*given, *args)
            return functools.partial(self.found, **args)
        made: Callable[..., Any] = self.build()
        if not callable(made):
            raise BadInput(
                f"{self.name} gave a {type(made).__name__}, which cannot be called; name a "
                "function, or a class that has __call__",
                self.option,
            )
        return made
