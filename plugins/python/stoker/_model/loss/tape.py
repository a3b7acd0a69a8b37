"""A tape records tensor operations, so that they can run again on other inputs."""

from collections.abc import Callable
from typing import Any


class Slot(int):
    """Stands for an input of the tape, or for the result of one of its operations."""

    def __bool__(self) -> bool:
        return True


def is_in_place(name: str) -> bool:
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


def found_in(args: Any, kwargs: dict[str, Any], kind: Any) -> list[Any]:
    """Returns the arguments of that type, also those in lists. A pytree would take ten times as
    long, in every step."""
    found = []
    for each in (*args, *kwargs.values()):
        if isinstance(each, kind):
            found.append(each)
        elif type(each) in (list, tuple):
            found += [inner for inner in each if isinstance(inner, kind)]
    return found


def replaced(
    args: Any, kwargs: dict[str, Any], kind: Any, replace: Callable[[Any], Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Replaces what `found_in` finds."""

    def new(each: Any) -> Any:
        if type(each) in (list, tuple):
            return type(each)([replace(one) if isinstance(one, kind) else one for one in each])
        return replace(each) if isinstance(each, kind) else each

    return list(map(new, args)), {key: new(each) for key, each in kwargs.items()}


class Tape:
    def __init__(self) -> None:
        # Each operation has a function, its args and kwargs, and the slots among those.
        self._operations: list[tuple[Any, Any, dict[str, Any], list[Slot]]] = []

    def add_input(self) -> Slot:
        return self.add(None, (), {})

    def add(self, function: Callable[..., Any] | None, args: Any, kwargs: dict[str, Any]) -> Slot:
        """The arguments have slots in place of recorded tensors."""
        self._operations.append((function, args, kwargs, found_in(args, kwargs, Slot)))
        return Slot(len(self._operations) - 1)

    def sources_of(self, result: Slot) -> set[Slot]:
        """Returns the slots that the result depends on, and the result's own."""
        needed = {result}
        for place in range(result, -1, -1):
            if place in needed:
                needed.update(self._operations[place][3])
        return needed

    def run(self, result: Slot, inputs: dict[Slot, Any]) -> Any:
        """Computes the result without changing any input."""
        values = dict(inputs)
        for slot in sorted(self.sources_of(result) - values.keys()):
            function, args, kwargs, _ = self._operations[slot]
            args, kwargs = replaced(args, kwargs, Slot, values.__getitem__)
            if is_in_place(function.__name__):
                values[slot] = args[0].clone()
                function(values[slot], *args[1:], **kwargs)
            else:
                values[slot] = function(*args, **kwargs)
        return values[result]
