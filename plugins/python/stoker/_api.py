"""The package's public functions."""

import os
from collections.abc import Callable
from typing import Any, SupportsFloat, TypeVar

from stoker import _abi, _host
from stoker._host import encoded
from stoker._records import Clock

_Listener = TypeVar("_Listener", bound=Callable[[int], object])
_Stateful = TypeVar("_Stateful")
_Action = TypeVar("_Action", bound=Callable[[], object])

trained_module: Any = None


def _tell(member: str, *arguments: Any, may_fail: bool = False) -> None:
    if _host.current is not None:
        _host.current.tell(member, *arguments, may_fail=may_fail)


def _register(name: str, callback: Callable[..., object]) -> None:
    if _host.current is not None:
        _host.current.callbacks[name].append(callback)


def rank() -> int:
    """In a loader, that of the rank which it serves."""
    return _host.current.rank if _host.current else 0


def ranks() -> int:
    return _host.current.ranks if _host.current else 1


def role() -> str | None:
    """This process's: "probe", "rank", "loader" or "tracker"."""
    return _host.role


def model() -> Any:
    """In a rank, the `torch` model's module, without any wrapper. Otherwise None."""
    return trained_module


def clock() -> Clock:
    """In a map-style dataset, that of the batch which the sample is for."""
    if _host.current:
        return Clock(**_host.current.clock())
    return Clock(
        step=0, epoch=0, set=None, total_steps=None, total_epochs=None, steps_per_epoch=None
    )


def device() -> Any:
    """The rank's torch.device; in a loader, that of the rank which it serves."""
    from stoker._device import open_device

    return open_device(_host.current)


def prepared(table: str | None = None) -> Any:
    """What `prepare` has returned for a table, as "data.train". By default the caller's own, and
    else that one."""
    from stoker._preparing import result_for

    return result_for(_host.current, table) if _host.current else None


def register_state(name: str, stateful: _Stateful) -> _Stateful:
    """From a model or a hook: checkpoints hold it for each rank, and a resume changes it in place.
    It has state_dict and load_state_dict, or is a random generator, a tensor, an array, a
    container, or an object whose attributes are plain state."""
    if _host.current is not None:
        _host.current.registry.add(name, stateful)
    return stateful


def info(text: object) -> None:
    """To the terminal and the journal, from rank 0 and its loaders."""
    _tell("log", _abi.INFO, encoded(text))


def warn(text: object) -> None:
    """To the terminal and the journal, from any rank."""
    _tell("log", _abi.WARNING, encoded(text))


def log(name: str, value: SupportsFloat) -> None:
    """A number at the step in hand. Like the three below, it counts only for rank 0."""
    number: Any = value
    _tell("log_scalar", encoded(name), float(number.item() if hasattr(value, "item") else value))


def log_text(name: str, text: object) -> None:
    _tell("log_text", encoded(name), encoded(text), may_fail=True)


def log_image(name: str, image: Any) -> None:
    """A PIL image, or an array or tensor of bytes, or of floats from 0 to 1; grey, RGB or RGBA.
    An array's channels are looked for last, and a tensor's first."""
    from stoker._images import pixels_of

    pixels = pixels_of(image)
    _tell("log_image", encoded(name), pixels.ctypes.data, *pixels.shape, may_fail=True)


def log_file(name: str, path: str | os.PathLike[str]) -> None:
    """Copies it into the run's folder."""
    _tell("log_file", encoded(name), os.fsencode(os.path.abspath(path)), may_fail=True)


def progress() -> None:
    """Says that long work has advanced, which restarts its deadline."""
    _tell("progress")


def finish_early(reason: str) -> None:
    """From a model or a hook: the run evaluates, saves, and counts as completed."""
    _tell("finish_early", encoded(reason))


def on_signal(listener: _Listener) -> _Listener:
    """Calls it, on another thread, when the run gets HUP, INT, TERM, USR1 or USR2."""
    _register("on_signal", listener)
    return listener


def on_stop_request(listener: _Listener) -> _Listener:
    """Calls it once with the signal, on another thread, when the run is going to save and stop."""
    _register("on_stop_request", listener)
    return listener


def on_shutdown(action: _Action) -> _Action:
    """Calls it after the last checkpoint or an error, within runtime.stop_grace."""
    _register("on_shutdown", action)
    return action
