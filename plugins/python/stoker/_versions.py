"""The versions of Python and of the imported packages, and the supported ones of PyTorch."""

import ctypes
import re
import sys

from stoker import _api
from stoker._errors import BadInput

# docs/install.md states both.
_OLDEST_TORCH = (2, 4)
_NEWEST_TORCH = (2, 11)

_kept: list[ctypes.Array[ctypes.c_char]] = []


def torch_release() -> tuple[int, ...]:
    """Returns (2, 10) for 2.10.0+cu128 or 2.10.0a0, and refuses a release that is too old."""
    import torch

    release = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if release < _OLDEST_TORCH:
        raise BadInput(
            f"{sys.executable} has PyTorch {torch.__version__}, and Stoker needs "
            f"{_dotted(_OLDEST_TORCH)} or later; upgrade it, or set python.executable"
        )
    return release


def mention_newer_torch() -> None:
    """A newer release may run, since a private name that it lacks fails loudly."""
    if (release := torch_release()) > _NEWEST_TORCH:
        _api.info(
            f"PyTorch {_dotted(release)} is newer than {_dotted(_NEWEST_TORCH)}, the last release "
            "that this Stoker knows"
        )


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def _lines() -> list[str]:
    """From the modules themselves: reading the installed packages' metadata takes far longer."""
    lines = [f"python {sys.version.split()[0]}"]
    for name, module in sorted(sys.modules.copy().items()):
        if "." in name or name.startswith("_") or name in sys.stdlib_module_names:
            continue
        # Any other way of asking would wake a lazy module.
        try:
            version = object.__getattribute__(module, "__dict__").get("__version__")
        except AttributeError:
            continue
        if isinstance(version, str) and version.isprintable():
            lines.append(f"{name} {version}")
    return lines


def address_of_text() -> int:
    _kept[:] = [ctypes.create_string_buffer("\n".join(_lines()).encode(errors="replace"))]
    return ctypes.addressof(_kept[0])
