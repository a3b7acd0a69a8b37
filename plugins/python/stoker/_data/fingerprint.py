"""The fingerprint of a dataset that has none of its own comes from a few samples and its files.
It consists of the parts that core/host/plugin/fingerprint.hpp describes."""

import contextlib
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stoker._data.probed import as_in_probe
from stoker._host import Host, encoded
from stoker._process import process
from stoker._state import graph
from stoker._user_code import kept_code

# A smaller file is more likely to hold settings than samples.
_LEAST_BYTES = 4096
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", sysconfig.get_path("stdlib"))
_CODE = (".py", ".pyc", ".so")


class _OpenedFiles:
    """An audit hook can't be removed, and slows every later call, so only the probe gets one."""

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.written: set[str] = set()
        read, written = self.read, self.written

        def note(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and not isinstance(arguments[0], int):
                is_read = arguments[2] & os.O_ACCMODE == os.O_RDONLY
                (read if is_read else written).add(os.path.abspath(os.fsdecode(arguments[0])))

        if process.role == "probe":
            sys.addaudithook(note)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _holds_data(path: str) -> bool:
    is_installed = "/site-packages/" in path or "/dist-packages/" in path
    return (
        not (is_installed or path.startswith(_SYSTEM_FOLDERS) or path.endswith(_CODE))
        and path not in process.singleton(_OpenedFiles).written
        and os.path.isfile(path)
        and os.path.getsize(path) >= _LEAST_BYTES
    )


def _checksum(value: object) -> str:
    return hashlib.sha256(encoded(value)).hexdigest()[:16]


def _checksum_of_code() -> str:
    files = (getattr(sys.modules[name], "__file__", None) for name in graph.users_modules())
    kept = process.singleton(kept_code.KeptFiles)
    sources = [kept.read(os.path.abspath(file)) for file in files if file]
    packages = Path(sysconfig.get_path("purelib")).glob("*.dist-info")
    return _checksum([sys.version, sources, sorted(each.name for each in packages)])


class Fingerprint:
    def __init__(self, host: Host) -> None:
        self._host = host
        # A library may open these in native code, where no audit hook sees it.
        self._files = set(map(os.path.abspath, _texts_in(host.options.get("args"))))

    @contextlib.contextmanager
    def noting_files(self) -> Iterator[None]:
        """The files of a read that fails are left out, so that they can be repaired."""
        read = process.singleton(_OpenedFiles).read
        read.clear()
        yield
        self._files |= read

    def text(self, digests: dict[int, str]) -> str:
        """Edited code or another library may give other samples from the same data. So the samples'
        part is named after all of that, and is compared only while that stays the same."""
        host = self._host
        files = sorted(filter(_holds_data, self._files), key=lambda path: os.path.split(path)[::-1])
        code, files = as_in_probe(host, "fingerprint", [_checksum_of_code(), files])
        parts = [("file", path) for path in files]
        if digests:
            conditions = [code, host.rank, host.ranks, host.device[0], list(digests)]
            parts.append((f"samples-{_checksum(conditions)}", _checksum(digests)))
        return "".join(f" +stoker.{name}={value}" for name, value in parts)
