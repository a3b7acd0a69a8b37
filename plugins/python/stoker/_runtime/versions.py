"""This lists the versions of Python and of the imported packages, and checks PyTorch's."""

import ctypes
import re
import sys
from typing import Any

from stoker._errors import BadInput
from stoker._process import process

# docs/compatibility.md states these.
OLDEST_LIGHTNING = (2, 4)
OLDEST_TRANSFORMERS = (4, 57)
_OLDEST_TORCH = (2, 4)
_NEWEST_TORCH = (2, 16)


def _release_of(package: Any) -> tuple[int, ...]:
    """Returns (2, 10) for 2.10.0+cu128 or 2.10.0a0."""
    return tuple(map(int, re.findall(r"\d+", package.__version__)[:2]))


def require(name: str, oldest: tuple[int, int]) -> None:
    """Raises ImportError if the imported package is older."""
    if _release_of(sys.modules[name]) < oldest:
        raise ImportError(f"Stoker needs {name} {_dotted(oldest)} or later")


def torch_release() -> tuple[int, ...]:
    """Refuses a release that is too old."""
    import torch

    release = _release_of(torch)
    if release < _OLDEST_TORCH:
        raise BadInput(
            f"{sys.executable} has PyTorch {torch.__version__}, and Stoker needs "
            f"{_dotted(_OLDEST_TORCH)} or later; upgrade it, or set python.executable"
        )
    return release


def mention_newer_torch() -> None:
    """A newer release may run, since a private name that it lacks fails loudly."""
    if (release := torch_release()) > _NEWEST_TORCH:
        process.info(
            f"PyTorch {_dotted(release)} is newer than {_dotted(_NEWEST_TORCH)}, the last release "
            "that this Stoker knows"
        )


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def attribute_of(module: object, name: str) -> str:
    """Returns "" unless it is a text. Any other way of asking would wake a lazy module."""
    try:
        value = object.__getattribute__(module, "__dict__").get(name)
    except AttributeError:
        return ""
    return str(value) if isinstance(value, str) else ""


def imported() -> dict[str, str]:
    """Asks the modules themselves, since reading the packages' metadata takes far longer."""
    found = {"python": sys.version.split()[0]}
    for name, module in sorted(sys.modules.copy().items()):
        is_package = "." not in name and name[:1] != "_" and name not in sys.stdlib_module_names
        if (
            is_package
            and (version := attribute_of(module, "__version__"))
            and version.isprintable()
        ):
            found[name] = version
    return found


class VersionList:
    def address(self) -> int:
        """The text stays valid until the next call."""
        lines = (f"{name} {version}" for name, version in imported().items())
        self._text = ctypes.create_string_buffer("\n".join(lines).encode(errors="replace"))
        return ctypes.addressof(self._text)
