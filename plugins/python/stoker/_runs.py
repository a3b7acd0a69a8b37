"""These calls start and read runs from Python. Each is a call of the command `stoker`."""

import contextlib
import json
import os
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from stoker._errors import BadInput
from stoker._program import environment, program

_Path = str | os.PathLike[str]
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Status:
    """This is where a run stands. `details` has all that `stoker status --json` prints."""

    state: Literal["running", "completed", "stopped", "failed"]
    step: int
    reason: str
    details: dict[str, Any]


class RunFailed(Exception):
    """A run that was waited for has failed. The text is the reason."""


class Run:
    """This is a run's folder, live or not. Leaving a `with` block saves and stops the run."""

    def __init__(self, folder: _Path) -> None:
        self.folder = Path(folder).absolute()
        self._process: subprocess.Popen[bytes] | None = None

    def __repr__(self) -> str:
        return f"stoker.Run({str(self.folder)!r})"

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _ask(self, command: str, *options: str) -> str:
        words: list[_Path] = [program(), command, self.folder, *options]
        done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace")
        # `stop` exits with 1, and without an error, if the run has failed.
        if done.returncode != 0 and (command != "stop" or done.stderr):
            raise _refusal(done.stderr)
        return done.stdout

    def status(self) -> Status:
        found = json.loads(self._ask("status", "--json"))
        return Status(found["state"], found["step"], found.get("reason") or "", found)

    def metrics(self) -> dict[str, dict[int, float]]:
        """Returns each metric's values by step, in the order of the steps."""
        series: dict[str, dict[int, float]] = {}
        for line in self._ask("metrics", "--format", "jsonl").split("\n")[:-1]:
            row = json.loads(line)
            series.setdefault(row["name"], {})[row["step"]] = float(row["value"])
        return series

    def logs(self) -> str:
        """Returns the run's messages, and what its code has printed."""
        return self._ask("logs")

    def _is_live(self) -> bool:
        is_own = self._process is not None and self._process.poll() is None
        return is_own or self.status().state == "running"

    def _stop_own_process(self) -> None:
        if self._process is not None:
            self._process.terminate()
            self._process.wait()

    def wait(self, timeout: float | None = None) -> Status:
        """Waits for the end, or for `timeout` seconds. Raises RunFailed if the run has failed.
        Ctrl-C saves and stops a run that `launch` has returned."""
        start = time.monotonic()
        try:
            while self._is_live() and (timeout is None or time.monotonic() - start < timeout):
                time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            self._stop_own_process()
            raise
        if (status := self.status()).state == "failed":
            raise RunFailed(status.reason)
        return status

    def stop(self) -> Status:
        """Saves and stops the run if it is live, and waits until it has ended."""
        self._stop_own_process()
        self._ask("stop")
        return self.status()


def _refusal(printed: str) -> BadInput:
    return BadInput(printed.replace("stoker: error: ", "").strip())


def _toml(value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers and arrays have this.
        return _toml(value.tolist())
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, int | float):
        return repr(value).lower()
    raise BadInput(f"a config can't hold {value!r}; give a number, a text, a list or a dict")


def _has_begun(run: Run, since: float) -> bool:
    """A command adds itself to run.json once it has passed its checks and taken the folder."""
    try:
        commands = json.loads((run.folder / "run.json").read_bytes())["commands"]
        return bool(commands[-1]["time"] >= since)
    except (OSError, ValueError, LookupError):
        return False


def launch(
    what: _Path | Sequence[str],
    overrides: Mapping[str, object] | None = None,
    *,
    out: _Path | None = None,
    resume: bool = False,
) -> Run:
    """Starts a config as `stoker run` does, or a list of a command's words as `stoker exec` does.
    It returns once the run has begun, and raises BadInput if the run is refused."""
    run = Run(out or f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}")
    options = [f"{key}={_toml(value)}" for key, value in (overrides or {}).items()]
    options += [f"--out={run.folder}", *["--resume"] * resume]
    if isinstance(what, str | os.PathLike):
        words = ["run", os.fspath(what), *options]
    else:
        words = ["exec", *options, "--", *what]

    since, printed = time.time(), b""
    # In a session of its own, the run doesn't get the interrupts that are meant for other work.
    run._process = process = subprocess.Popen(
        [program(), *words],
        env=environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    # The program drops its messages once the pipe is closed, and the run's folder has them all.
    with process.stderr or contextlib.nullcontext():
        try:
            while process.returncode is None and not _has_begun(run, since):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    printed = process.communicate(timeout=_POLL_SECONDS)[1]
        except BaseException:
            run._stop_own_process()
            raise
    if process.returncode and not _has_begun(run, since):
        raise _refusal(printed.decode(errors="replace"))
    return run
