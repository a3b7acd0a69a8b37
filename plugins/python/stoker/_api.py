"""These are the package's public functions. No other module of the package imports them."""

import os
from collections.abc import Callable, Iterable
from typing import Any, SupportsFloat, TypeVar

from stoker._host import encoded
from stoker._process import process
from stoker._records import Clock

_Listener = TypeVar("_Listener", bound=Callable[[int], object])
_Stateful = TypeVar("_Stateful")
_Action = TypeVar("_Action", bound=Callable[[], object])


def _register(name: str, callback: Callable[..., object]) -> None:
    if process.host is not None:
        process.host.add_callback(name, callback)
    elif process.script:
        process.warn_once_on_rank_0(f"stoker.{name} does nothing in a script; use signal or atexit")


def _scripts_loop() -> Any:
    from stoker._script.resume.loop import own_loop

    return own_loop()


def rank() -> int:
    """In a loader, this returns the rank that the loader serves."""
    return process.rank


def ranks() -> int:
    return process.ranks


def role() -> str | None:
    """Returns this process's role: "probe", "rank", "loader" or "tracker"."""
    return process.role


def model() -> Any:
    """Returns the `torch` model's module, without any wrapper. Outside a rank it returns None."""
    return process.module


def clock() -> Clock:
    """In a map-style dataset, this returns the clock of the batch that the sample is for."""
    if process.host:
        return Clock(**process.host.clock())
    return Clock(
        step=0, epoch=0, set=None, total_steps=None, total_epochs=None, steps_per_epoch=None
    )


def device() -> Any:
    """Returns the rank's torch.device. A loader gets the device of the rank that it serves."""
    from stoker._runtime.devices import open_device

    return open_device()


def prepared(table: str | None = None) -> Any:
    """Returns what `prepare` has returned for a table, such as "data.train". By default it tries
    the caller's own table, and then data.train."""
    from stoker._plugins.preparing import Preparer

    return process.singleton(Preparer).result_for(process.host, table) if process.host else None


def register_state(name: str, stateful: _Stateful) -> _Stateful:
    """Makes checkpoints hold an object of a model, a hook or a script, for each rank. A resume
    changes the object in place. It has state_dict and load_state_dict, or is a random number
    generator, a tensor, an array, a container, or an object whose attributes are plain state."""
    if process.host is not None:
        process.host.registry.add(name, stateful)
    elif process.script:
        _scripts_loop().register(name, stateful)
    return stateful


def epochs(start: int, stop: int | None = None, /) -> Iterable[int]:
    """Counts as range(stop) or range(start, stop) does, but a script that Stoker has resumed
    continues where it was."""
    numbers = range(start) if stop is None else range(start, stop)
    return _scripts_loop().epochs(numbers.start, numbers.stop) if process.script else numbers


def info(text: object) -> None:
    """Writes to the terminal and the journal, if called in rank 0 or its loaders."""
    process.info(text)


def warn(text: object) -> None:
    """Writes to the terminal and the journal, from any rank."""
    process.warn(text)


def log(name: str, value: SupportsFloat) -> None:
    """Logs a number at the current step. As with text, images and files, only rank 0's counts."""
    process.log(name, value)


def log_text(name: str, text: object) -> None:
    process.tell_or_raise("log_text", encoded(name), encoded(text))


def log_image(name: str, image: Any) -> None:
    """Logs a PIL image, or an array or tensor of bytes, or of floats from 0 to 1; grey, RGB or
    RGBA. An array's channels are looked for last, and a tensor's first."""
    from stoker._batches.images import pixels_of

    pixels = pixels_of(image)
    process.tell_or_raise("log_image", encoded(name), pixels.ctypes.data, *pixels.shape)


def log_file(name: str, path: str | os.PathLike[str]) -> None:
    """Copies the file into the run's folder."""
    process.tell_or_raise("log_file", encoded(name), os.fsencode(os.path.abspath(path)))


def progress() -> None:
    """Says that long work has advanced, which restarts its deadline."""
    process.progress()


def finish_early(reason: str) -> None:
    """Makes the run evaluate, save and count as completed. A model or a hook may call it."""
    process.tell("finish_early", encoded(reason))


def on_signal(listener: _Listener) -> _Listener:
    """Calls the listener on another thread when the run gets HUP, INT, TERM, USR1 or USR2."""
    _register("on_signal", listener)
    return listener


def on_stop_request(listener: _Listener) -> _Listener:
    """Calls the listener once with the signal, on another thread, when a stop is requested."""
    _register("on_stop_request", listener)
    return listener


def on_shutdown(action: _Action) -> _Action:
    """Calls the action after the last checkpoint or an error, within runtime.stop_grace."""
    _register("on_shutdown", action)
    return action
