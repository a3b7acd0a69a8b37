"""The exceptions that mean something to the host, and the wording of all others."""

import os
import sys
import traceback

from stoker import _abi

_PACKAGE = os.path.dirname(__file__) + os.sep


class BadInput(Exception):
    """The user must mend the config or the data. It is shown without a traceback."""

    def __init__(self, text: str, option: str | None = None) -> None:
        super().__init__(text)
        self.option = option


class Retry(Exception):
    """A fresh process may succeed: the run recovers, or a tracker gets the same events again."""


class Refused(Exception):
    """A tracker's server will never take these events."""


class HostError(Exception):
    """The host's own, to be passed on as it is."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


def status_of(error: BaseException) -> int:
    if isinstance(error, HostError):
        return error.status
    if isinstance(error, (BadInput, ModuleNotFoundError)):
        return _abi.BAD_INPUT
    if isinstance(error, (Retry, MemoryError)):
        return _abi.RETRY
    return _abi.REFUSED if isinstance(error, Refused) else _abi.FAILED


def _headline(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"{sys.executable} has no module '{error.name}'; install it there, add its folder "
            "to python.path, or set python.executable"
        )
    if isinstance(error, SystemExit):
        return (
            f"it called sys.exit({error.code!r}); a script's own work belongs under "
            '`if __name__ == "__main__":`, and stoker.finish_early() ends a run'
        )
    lines = traceback.format_exception_only(error)
    return next(line for line in lines if not line.startswith(" ")).partition("\n")[0]


def add_remark(error: BaseException, text: str) -> None:
    """It follows the traceback."""
    vars(error)["_stoker_remark"] = f"\n{text}"


def describe(error: BaseException) -> str:
    """One line, and then the traceback of the user's own code."""
    if isinstance(error, (BadInput, Retry, Refused, HostError)):
        return str(error)
    trace = traceback.TracebackException.from_exception(error)
    theirs = [
        frame
        for frame in trace.stack
        if not frame.filename.startswith((_PACKAGE, "<frozen importlib"))
        and frame.name != "import_module"
    ]
    if not theirs and isinstance(error, ModuleNotFoundError):
        return _headline(error)
    if theirs or isinstance(error, SyntaxError):
        trace.stack[:] = theirs
    remark = vars(error).get("_stoker_remark", "")
    return f"{_headline(error)}\n{''.join(trace.format()).rstrip()}{remark}"
