"""This imports the user's own source files as they were at the launch.

ipc/kept_code.hpp describes the archive that holds them. A file is kept when a process first imports
it, or earlier if the probe finds it, and from then on the disk's version doesn't matter."""

import builtins
import contextlib
import functools
import glob
import importlib.util
import io
import linecache
import mmap
import os
import sys
import tarfile
import threading
import traceback
import zlib
from collections.abc import Callable, Iterator
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from stoker._process import process
from stoker._user_code.installed import InstalledFolders

# Processes that multiprocessing spawns find the archive by this variable.
_VARIABLE = "STOKER_KEPT_CODE"
# This entry lists the modules that a folder on sys.path had at the launch, one on each line.
LISTING = ".modules"


class KeptFiles:
    def __init__(self) -> None:
        self.fd = -1
        self.folders: set[str] = set()
        # These are the user's files that this process has imported.
        self.imported: set[str] = set()
        # This process has written these files itself, so they are generated code and not an edit.
        self.generated: set[str] = set()
        # A script has no probe that could note what it generates, so a file counts as generated
        # if it is not kept, or has changed since this time.
        self.script_start_time: float | None = None
        # Until the probe is done, a spare only notes here what it has read from the disk.
        self.unkept: dict[str, bytes] | None = None
        self._installed = process.singleton(InstalledFolders)
        self._places: dict[str, tuple[int, int]] = {}
        self._indexed_bytes = 0

    def open(self, fd: int) -> None:
        self.fd = fd
        self._index()
        for folder in map(os.path.abspath, sys.path):
            for package in () if self.is_installed(folder) else _packages_installed_in(folder):
                self._installed.add(package)

    def is_installed(self, folder: str) -> bool:
        return folder in self._installed

    def __contains__(self, path: str | None) -> bool:
        return path in self._places

    def read(self, path: str) -> bytes | None:
        if path not in self._places:
            self._index()
        place = self._places.get(path)
        return os.pread(self.fd, *place) if place else None

    def add(self, path: str, source: bytes) -> None:
        entry = tarfile.TarInfo(path.lstrip("/"))
        entry.size, entry.mode = len(source), 0o600
        padding = bytes(-len(source) % tarfile.BLOCKSIZE)
        # A single write can't interleave with another process's.
        os.write(self.fd, entry.tobuf(tarfile.GNU_FORMAT) + source + padding)

    def keep(self, path: str, source: bytes) -> bytes:
        """Returns the version that counts, which another process may have added first."""
        if self.read(path) is None:
            self.add(path, source)
        return self.read(path) or source

    def _index(self) -> None:
        if (size := os.fstat(self.fd).st_size) == self._indexed_bytes:
            return
        memory: Any = mmap.mmap(self.fd, size, prot=mmap.PROT_READ)
        # The last entry may still be under way.
        with memory, contextlib.suppress(tarfile.ReadError, ValueError):
            memory.seek(self._indexed_bytes)
            for entry in tarfile.TarFile(fileobj=memory):
                end = entry.offset_data + entry.size + -entry.size % tarfile.BLOCKSIZE
                if end > size:
                    break
                path = "/" + entry.name
                self._places.setdefault(path, (entry.size, entry.offset_data))
                while (path := os.path.dirname(path)) not in self.folders:
                    self.folders.add(path)
                self._indexed_bytes = end


def exists(path: str) -> bool:
    return os.path.abspath(path) in process.singleton(KeptFiles) or os.path.isfile(path)


@contextlib.contextmanager
def noting_generated_files() -> Iterator[None]:
    """This wraps `open` for a while, since an audit hook would slow every later step."""
    plain, generated = io.open, process.singleton(KeptFiles).generated

    @functools.wraps(plain)
    def noting(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "r" not in mode and not isinstance(file, int):
            generated.add(os.path.abspath(os.fsdecode(file)))
        return plain(file, mode, *args, **kwargs)

    modules: list[Any] = [builtins, io]
    for module in modules:
        module.open = noting
    try:
        yield
    finally:
        for module in modules:
            if module.open is noting:
                module.open = plain


def source_of(kept: KeptFiles, file: str | os.PathLike[str]) -> bytes | None:
    """Returns None unless the file is one of the user's own source files."""
    path = os.path.abspath(file)
    if not path.endswith(".py") or kept.is_installed(os.path.dirname(path)):
        return None
    if kept.script_start_time is not None:
        is_generated = os.path.exists(path) and os.path.getmtime(path) > kept.script_start_time
        return None if is_generated else kept.read(path)
    if (source := kept.read(path)) is None:
        source = Path(path).read_bytes()
        source = (
            kept.keep(path, source) if kept.unkept is None else kept.unkept.setdefault(path, source)
        )
    if path in kept.generated:
        source = Path(path).read_bytes()
    kept.imported.add(path)
    return source


def show_in_tracebacks(path: str, source: bytes) -> None:
    # The compiler will report a file that can't be decoded.
    with contextlib.suppress(SyntaxError, ValueError):
        lines = importlib.util.decode_source(source).removesuffix("\n").split("\n")
        # linecache never compares an entry that has no time with the disk.
        linecache.cache[path] = (len(source), None, [line + "\n" for line in lines], path)


def _print_thread_error(error: threading.ExceptHookArgs) -> None:
    """Python's own hook would read the lines from the disk, and not from linecache."""
    if error.exc_type is not SystemExit:
        print(f"Exception in thread {getattr(error.thread, 'name', '')}:", file=sys.stderr)
        traceback.print_exception(error.exc_type, error.exc_value, error.exc_traceback)


def _patch_loader(kept: KeptFiles) -> None:
    """Patches the class, which editable installs and spec_from_file_location use as well."""
    loader: Any = SourceFileLoader
    get_data, path_stats = loader.get_data, loader.path_stats

    def get_kept_data(self: SourceFileLoader, path: str) -> bytes:
        source = source_of(kept, path)
        return get_data(self, path) if source is None else source

    def kept_stats(self: SourceFileLoader, path: str) -> Any:
        if (source := source_of(kept, path)) is None:
            return path_stats(self, path)
        show_in_tracebacks(os.fspath(path), source)
        # A .pyc file is valid for one time and size, so this makes it valid for one content.
        return {"mtime": zlib.crc32(source), "size": len(source)}

    loader.get_data, loader.path_stats = get_kept_data, kept_stats


class _NewModules:
    """Finds a module that was created after the launch, once all other finders have failed.

    A run may generate code, but a new `random.py` in the project must not hide the library's.
    """

    def __init__(self) -> None:
        self.specs: dict[str, ModuleSpec] = {}

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        return self.specs.pop(name, None)


def _is_new(kept: KeptFiles, folder: str, name: str) -> bool:
    listing = os.path.join(folder, LISTING)
    return listing in kept and name.encode() not in (kept.read(listing) or b"").split()


def _patch_finder(kept: KeptFiles) -> None:
    """Finds modules as at the launch, whatever files have been removed or added since."""
    new_modules = _NewModules()
    finder: Any = FileFinder
    find_spec: Callable[..., ModuleSpec | None] = finder.find_spec

    def find_kept_spec(
        self: FileFinder, name: str, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = find_spec(self, name, target)
        is_compiled = spec is not None and spec.origin and not spec.origin.endswith((".py", ".pyc"))
        folder = os.path.abspath(self.path)
        stem = os.path.join(folder, name.rpartition(".")[2])
        if is_compiled or (spec is not None and spec.origin in kept):
            return spec
        for path in (os.path.join(stem, "__init__.py"), stem + ".py"):
            if path in kept:
                return importlib.util.spec_from_file_location(name, path)
        if spec is not None and spec.origin and "." not in name and _is_new(kept, folder, name):
            new_modules.specs[name] = spec
            return None
        if spec is None and stem in kept.folders and not os.path.exists(stem):
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [stem]
        return spec

    def find_in_removed_folder(folder: str) -> FileFinder:
        if os.path.abspath(folder) not in kept.folders:
            raise ImportError(f"no file in {folder} is kept")
        return FileFinder(folder, (SourceFileLoader, [".py"]))

    finder.find_spec = find_kept_spec
    sys.meta_path.append(new_modules)
    sys.path_hooks.append(find_in_removed_folder)


def _packages_installed_in(folder: str) -> Iterator[str]:
    """Reads what `pip install --target` has recorded."""
    for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info/RECORD")):
        with contextlib.suppress(OSError), open(record, errors="replace") as lines:
            yield from {os.path.join(folder, line.partition("/")[0]) for line in lines}


def install(fd: int) -> None:
    kept = process.singleton(KeptFiles)
    kept.open(fd)
    os.environ[_VARIABLE] = f"/proc/{os.readlink('/proc/self')}/fd/{fd}"
    threading.excepthook = _print_thread_error
    _patch_loader(kept)
    _patch_finder(kept)


def install_in_spawned_process() -> None:
    install(os.open(os.environ[_VARIABLE], os.O_RDWR | os.O_APPEND))
