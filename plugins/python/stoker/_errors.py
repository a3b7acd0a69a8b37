"""These exceptions mean something to the host. Any other is turned into a status and a text."""

import os
import sys
import traceback
from collections.abc import Iterable, Iterator

from stoker import _abi

PACKAGE = os.path.dirname(__file__)

# These values of cudaError_t come back in any process: no memory, a bad launch configuration, no
# kernel for this GPU, PTX that is too new, a kernel's failed assertion, and a bad graph capture.
_LASTING_CUDA_ERRORS = (2, 9, 209, 222, 710, *range(900, 909))
# PyTorch gives NCCL's result only by its name, in the message.
_LASTING_NCCL_ERRORS = ("ncclInvalidUsage", "ncclInvalidArgument")


class BadInput(Exception):
    """The user must fix the config or the data. It is shown without a traceback."""

    def __init__(self, text: str, option: str | None = None) -> None:
        super().__init__(text)
        self.option = option


class Retry(Exception):
    """A fresh process may succeed: the run recovers, or a tracker gets the same events again."""


class Refused(Exception):
    """A tracker's server will never take these events."""


class HostError(Exception):
    """The host has reported this error, so it is passed back unchanged."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


def listed(names: list[str], most: int) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    return "".join(f"did you mean '{each}'?" for each in difflib.get_close_matches(word, known, 1))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the error, and then those that it was raised from."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def _torch_type(module: str, name: str) -> type[BaseException] | tuple[()]:
    """Nothing is an instance of the result if PyTorch isn't imported, or is too old to have it."""
    return getattr(sys.modules.get(module), name, ())


def lost_contact(error: BaseException) -> BaseException | None:
    """Returns the error of torch.distributed behind this one, if a peer may be its cause."""
    names = ("DistBackendError", "DistNetworkError", "DistStoreError")
    kinds = tuple(_torch_type("torch.distributed", name) for name in names)
    for cause in _causes(error):
        if isinstance(cause, kinds):
            return None if any(name in str(cause) for name in _LASTING_NCCL_ERRORS) else cause
        # Gloo's errors have no type of their own.
        if isinstance(cause, RuntimeError) and "gloo/transport" in str(cause):
            return cause
    return None


def _gpu_error(error: BaseException) -> BaseException | None:
    for cause in _causes(error):
        if isinstance(cause, _torch_type("torch", "AcceleratorError")):
            return cause
    # cuBLAS and older PyTorch raise a plain RuntimeError, but a broken context fails any call.
    cuda = sys.modules.get("torch.cuda")
    if isinstance(error, RuntimeError) and cuda is not None and cuda.is_initialized():
        try:
            cuda.current_stream().query()
        except RuntimeError as broken:
            return broken
    return None


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, (Retry, MemoryError)):
        return True
    if (of_gpu := _gpu_error(error)) is not None:
        return getattr(of_gpu, "error_code", None) not in _LASTING_CUDA_ERRORS
    return lost_contact(error) is not None


def status_of(error: BaseException) -> int:
    if isinstance(error, HostError):
        return error.status
    if isinstance(error, (BadInput, ModuleNotFoundError)):
        return _abi.BAD_INPUT
    if isinstance(error, Refused):
        return _abi.REFUSED
    return _abi.RETRY if _is_transient(error) else _abi.FAILED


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
    """The remark is shown after the traceback."""
    vars(error)["_stoker_remark"] = f"\n{text}"


def describe(error: BaseException) -> str:
    """Returns one line, and then the traceback of the user's own code."""
    if isinstance(error, (BadInput, Retry, Refused, HostError)):
        return str(error)
    trace = traceback.TracebackException.from_exception(error)
    user_frames = [
        frame
        for frame in trace.stack
        if not frame.filename.startswith((PACKAGE + os.sep, "<frozen importlib"))
        and frame.name != "import_module"
    ]
    if not user_frames and isinstance(error, ModuleNotFoundError):
        return _headline(error)
    if user_frames or isinstance(error, SyntaxError):
        trace.stack[:] = user_frames
    remark = vars(error).get("_stoker_remark", "")
    return f"{_headline(error)}\n{''.join(trace.format()).rstrip()}{remark}"
