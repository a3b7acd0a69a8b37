"""This thread answers requests for stacks. While the script makes no progress, it also shows where
the script is, and whether its stacks still change."""

import _thread
import inspect
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

from stoker import _abi
from stoker._process import process
from stoker._runtime import stacks
from stoker._runtime.import_hooks import without_collections
from stoker._script.connection import Connection
from stoker._user_code.installed import InstalledFolders

# A loop that mostly waits, as for a GPU, is elsewhere only for moments.
_SAMPLING_SECONDS = 0.001


def _frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _variables_of(frame: FrameType) -> tuple[object, ...]:
    variables = frame.f_locals
    values = tuple(each if type(each) in (int, float) else id(each) for each in variables.values())
    # Before Python 3.13, the frame keeps this copy, which would keep large tensors alive.
    is_copy = type(variables) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(variables) <= 3:
        variables.clear()
    return values


class Observer:
    def __init__(self, connection: Connection, on_tick: Callable[[], None]) -> None:
        self._connection = connection
        self._on_tick = on_tick
        self._tick_seconds = min(max(connection.settings["hang_seconds"] / 40, 0.02), 0.5)
        self._is_users = process.singleton(InstalledFolders).is_users
        self._seen: dict[int, tuple[object, ...]] = {}
        self._progress = 0

    def start(self) -> None:
        """The thread is not one of threading's, so the script doesn't see it."""
        # A thread that is inside PyTorch when the interpreter ends would abort the process.
        self._lock = _thread.allocate_lock()
        self._main = self._connection.main_thread
        self._seen.clear()
        is_serving = threading.Event()
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(self._serve, (is_serving,))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        # A script that kept the GIL from its first line would otherwise never let the thread start.
        is_serving.wait(1)

    def stop(self) -> None:
        """From now on, the thread only answers requests for stacks."""
        self._lock.acquire(timeout=1)

    def _serve(self, is_serving: threading.Event) -> None:
        status = self._connection.status
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [stacks.DUMP_SIGNAL])
        status.observer_thread = threading.get_native_id()
        is_serving.set()
        pause, next_tick = self._tick_seconds, 0.0
        while True:
            start = time.monotonic()
            if signal.sigtimedwait([stacks.SIGNAL], pause):
                stacks.write_to(status.stacks_fd)
            # If this thread has had to wait for the GIL, more samples would only slow the script.
            is_on_time = time.monotonic() - start < pause + sys.getswitchinterval() / 2
            pause = self._tick_seconds
            if not self._lock.acquire(blocking=False):
                continue
            try:
                if status.watch and not self._has_moved() and is_on_time:
                    pause = _SAMPLING_SECONDS
                if start >= next_tick:
                    next_tick = start + self._tick_seconds
                    self._tick()
            except Exception:
                pass  # The script's threads change what this one reads.
            finally:
                self._lock.release()

    def _tick(self) -> None:
        status = self._connection.status
        if not status.watch:
            self._seen.clear()
        # The supervisor may report a stall between two of its watches.
        is_stalled = status.watch or (status.place and status.progress == self._progress)
        status.place, status.collective = self._place() if is_stalled else (b"", b"")
        status.place_time, self._progress = time.monotonic(), status.progress
        # A library may have blocked the signal in all other threads.
        if status.stop_signal and status.own_handlers >> status.stop_signal & 1:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [status.stop_signal])
        self._on_tick()

    def _current_frames(self) -> dict[int, FrameType]:
        # Python 3.11 can deadlock if it collects garbage in this call.
        with without_collections():
            return sys._current_frames()

    def _has_moved(self) -> bool:
        status = self._connection.status
        threads = [each for each in threading.enumerate() if not each.daemon]
        others = [each for each in threads if each.ident != self._main]
        room = len(status.foreground_threads)
        status.foreground_threads[:] = ([each.native_id or 0 for each in others] + [0] * room)[
            :room
        ]
        idents = [each.ident for each in others]
        if status.activity < _abi.SCRIPT_WAITING_FOR_DATA:
            idents.append(self._main)
        current = self._current_frames()
        frames = [each for ident in idents for each in _frames_from(current.get(ident or 0))]
        # The kinds of sample are compared separately, since the supervisor switches between them.
        watch = status.watch
        sample: tuple[object, ...] = tuple((id(each.f_code), each.f_lasti) for each in frames)
        if watch == _abi.WATCH_VARIABLES:
            own = (each for each in frames if self._is_users(each.f_code.co_filename))
            sample += tuple(map(_variables_of, own))
        has_moved = repr(self._seen.get(watch, sample)) != repr(sample)
        self._seen[watch] = sample
        status.motion += has_moved
        return has_moved

    def _place(self) -> tuple[bytes, bytes]:
        """Returns the main thread's line in the user's code, and the collective that it is in."""
        frames = list(_frames_from(self._current_frames().get(self._main)))
        collectives = [
            each.f_code.co_name
            for each in frames
            if each.f_globals.get("__name__") == "torch.distributed.distributed_c10d"
        ]
        in_files = (each for each in frames if each.f_code.co_filename != "<string>")
        own = (each for each in in_files if self._is_users(each.f_code.co_filename))
        frame = next(own, frames[0])
        file = os.path.basename(frame.f_code.co_filename)
        place = f"at {file}:{frame.f_lineno} in {frame.f_code.co_name}"
        collective = collectives[-1] if collectives else ""
        place += f", inside {collective}" if collective else ""
        return place.encode(errors="replace")[:399], collective.encode()[:39]
