"""This lists the versions of Python and of the imported packages, and checks PyTorch's."""

import ctypes
import re
import sys

from stoker._errors import BadInput
from stoker._process import process

# docs/install.md states both.
_OLDEST_TORCH = (2, 4)
_NEWEST_TORCH = (2, 11)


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
        process.info(
            f"PyTorch {_dotted(release)} is newer than {_dotted(_NEWEST_TORCH)}, the last release "
            "that this Stoker knows"
        )


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def _lines() -> list[str]:
    """Asks the modules themselves, since reading the packages' metadata takes far longer."""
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


class VersionList:
    def address(self) -> int:
        """The text stays valid until the next call."""
        self._text = ctypes.create_string_buffer("\n".join(_lines()).encode(errors="replace"))
        return ctypes.addressof(self._text)
