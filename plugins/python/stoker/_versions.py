"""The versions of Python and of the imported packages, for a run's record."""

import ctypes
import sys

_kept: list[ctypes.Array[ctypes.c_char]] = []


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
