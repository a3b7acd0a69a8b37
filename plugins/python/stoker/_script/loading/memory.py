"""This lets loaders map the arrays of a dataset, where forked workers would inherit them.

Memory that a file holds, such as a memmap or a shared tensor, is passed as that file. Other memory
is copied into a memfd. A large array's own pages are then replaced by a private mapping of the
copy, so it is in memory once, and the kernel's page table tells whether it has changed since."""

import bisect
import contextlib
import ctypes
import functools
import mmap
import os
import struct
import weakref
from typing import Any, NamedTuple

import numpy as np

from stoker._arrays import Window, array_over
from stoker._memfd import memfd_create
from stoker._process import process

_PAGE = mmap.PAGESIZE
# An array below this size is copied for each pass, since a process has only some 65,000 mappings.
_LARGE_BYTES = 32 << 20
_CHUNK_BYTES = 16 << 20
_HEADER = struct.Struct("2Q")
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000


@functools.cache
def _libc() -> Any:
    """Its calls keep the GIL, so no Python thread writes between a page's copy and its mapping."""
    libc = ctypes.PyDLL("libc.so.6", use_errno=True)
    size, number, address = ctypes.c_ssize_t, ctypes.c_int, ctypes.c_void_p
    libc.mmap.argtypes = address, size, number, number, number, size
    libc.pwrite.argtypes = number, address, size, size
    libc.munmap.argtypes = address, size
    libc.mmap.restype = libc.pwrite.restype = size
    return libc


def _checked(result: int) -> int:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _map(address: int, size: int, flags: int, fd: int, offset: int) -> int:
    access = mmap.PROT_READ | mmap.PROT_WRITE
    return _checked(_libc().mmap(address, size, access, flags | _MAP_NORESERVE, fd, offset))


class File:
    def __init__(self, fd: int) -> None:
        self.fd, self.inode = fd, os.fstat(fd).st_ino
        self.path = f"/proc/{os.getpid()}/fd/{fd}"
        weakref.finalize(self, os.close, fd).atexit = False


class Mapping:
    """Python's mmap would hold a descriptor for each of these."""

    def __init__(self, path: str, inode: int, is_shared: bool) -> None:
        file = File(os.open(path, os.O_RDWR if is_shared else os.O_RDONLY))
        if file.inode != inode:
            raise FileNotFoundError(f"{path} has been closed")
        self.size, self.shared_path = os.fstat(file.fd).st_size, path if is_shared else None
        flags = mmap.MAP_SHARED if is_shared else mmap.MAP_PRIVATE
        self.address = _map(0, self.size, flags, file.fd, 0)
        weakref.finalize(self, _libc().munmap, self.address, self.size).atexit = False

    def view(self, offset: int, size: int) -> memoryview:
        memory: Any = Window.from_address(self.address + offset)
        memory.owner = self
        return memoryview(memory).cast("B")[:size]


def shared_number(file: File) -> memoryview:
    os.ftruncate(file.fd, 8)
    return Mapping(file.path, file.inode, is_shared=True).view(0, 8).cast("q")


class Place(NamedTuple):
    file: tuple[str, int, bool]  # These are Mapping's arguments.
    offset: int
    size: int
    # An array shares its first and last page with other things, so those bytes come by value.
    head: bytes = b""
    tail: bytes = b""


def open_places(places: list[Place]) -> list[memoryview]:
    mappings = {file: Mapping(*file) for file in {each.file for each in places}}
    views = [mappings[each.file].view(each.offset, each.size) for each in places]
    for view, place in zip(views, places, strict=True):
        view[: len(place.head)] = place.head
        view[place.size - len(place.tail) :] = place.tail
    return views


class _Area(NamedTuple):
    start: int
    end: int
    access: str
    offset: int
    inode: int
    path: str


def _mapped_files() -> list[_Area]:
    areas: list[_Area] = []
    with open("/proc/self/maps", errors="surrogateescape") as lines:
        for line in lines:
            span, access, offset, _, inode, *path = line.rstrip("\n").split(maxsplit=5)
            if inode != "0":
                start, end = (int(each, 16) for each in span.split("-"))
                areas.append(_Area(start, end, access, int(offset, 16), int(inode), "".join(path)))
    return areas


def _is_unchanged(start: int, end: int) -> bool:
    """A page of a private mapping stops being the file's when it is written to."""
    try:
        flags = np.fromfile(
            "/proc/self/pagemap", np.uint64, (end - start) // _PAGE, offset=start // _PAGE * 8
        )
    except OSError:
        return False
    is_resident_or_swapped, is_files = flags >> 62 != 0, flags >> 61 & 1 != 0
    return not np.any(is_resident_or_swapped & ~is_files)


def _is_mapped_by_malloc(address: int, size: int) -> bool:
    """glibc unmaps such a block when it is freed. Other allocators keep the pages, and expect zeros
    in them after a madvise. The block's header has its distance from a page, its size and flags."""
    if address % _PAGE < _HEADER.size:
        return False
    start = address - _HEADER.size
    before, word = _HEADER.unpack(ctypes.string_at(start, _HEADER.size))
    length, is_mapped = word & ~7, word & 7 == 2
    is_whole_pages = (start - before) % _PAGE == (start + length) % _PAGE == 0
    return bool(is_mapped and is_whole_pages and size <= length <= size + 2 * _PAGE)


class _Moved(dict[int, File]):
    """These memfds lie under this process's large arrays. The keys are their inodes."""


class Sharing:
    """This finds places for one pass's arrays, and keeps their files open."""

    def __init__(self) -> None:
        self.places: list[Place] = []
        self.pinned: set[int] = set()  # A device knows the pages at these addresses.
        self._files: dict[object, File | None] = {}
        self._moved = process.singleton(_Moved)

    @functools.cached_property
    def _areas(self) -> list[_Area]:
        areas = _mapped_files()
        for inode in self._moved.keys() - {each.inode for each in areas}:
            del self._moved[inode]
        return areas

    def add(self, address: int, size: int) -> bool:
        """Appends to `places`, or returns False if the bytes had better be pickled."""
        area = self._area_with(address, address + size)
        if area and area.access[3] == "s" and (file := self._file_of(area)):
            opened = file.path, file.inode, area.access[1] == "w"
            self.places.append(Place(opened, area.offset + address - area.start, size))
        elif size >= _LARGE_BYTES:
            self.places.append(self._place_large(address, size))
        elif size >= _PAGE:
            self.places.append(self._copy("small", address, size, moves=False))
        else:
            return False
        return True

    def _area_with(self, start: int, end: int) -> _Area | None:
        at = bisect.bisect(self._areas, start, key=lambda each: each.start)
        return self._areas[at - 1] if at and start < end <= self._areas[at - 1].end else None

    def _file_of(self, area: _Area) -> File | None:
        """A memfd or a deleted file can be opened only through a descriptor."""
        if area not in self._files:
            self._files[area] = None
            descriptors = [f"/proc/self/fd/{each}" for each in os.listdir("/proc/self/fd")]
            for path in (area.path, *descriptors):
                with contextlib.suppress(OSError):
                    is_named = path == area.path or os.readlink(path) == area.path
                    if is_named and os.path.isfile(path) and os.stat(path).st_ino == area.inode:
                        self._files[area] = File(os.open(path, os.O_RDONLY))
                        break
        return self._files[area]

    def _place_large(self, address: int, size: int) -> Place:
        start, end = address + -address % _PAGE, (address + size) // _PAGE * _PAGE
        area = self._area_with(start, end)
        if area and area.access[3] == "p" and _is_unchanged(start, end):
            offset, file = area.offset + address - area.start, self._file_of(area)
            if file and 0 <= offset <= os.fstat(file.fd).st_size - size:
                head = ctypes.string_at(address, start - address)
                tail = ctypes.string_at(end, address + size - end)
                return Place((file.path, file.inode, False), offset, size, head, tail)
        moves = address not in self.pinned and _is_mapped_by_malloc(address, size)
        del self._areas
        return self._copy("large", address, size, moves)

    def _copy(self, kind: str, address: int, size: int, moves: bool) -> Place:
        file = self._files.get(kind) or File(memfd_create("stoker-dataset"))
        self._files[kind] = file
        alignment, used = _PAGE if moves else 64, os.fstat(file.fd).st_size
        offset = used + -used % alignment + address % alignment
        os.ftruncate(file.fd, offset + size)
        done = 0
        while done < size:
            chunk = min(size - done, _CHUNK_BYTES - (address + done) % _PAGE)
            # The pages of np.zeros take no memory until they are written to.
            if array_over(Window.from_address(address + done), "uint8", (chunk,)).any():
                chunk = _checked(_libc().pwrite(file.fd, address + done, chunk, offset + done))
            first = done + -(address + done) % _PAGE
            done += chunk
            if moves and (whole := (done - first) // _PAGE * _PAGE) > 0:
                self._moved[file.inode] = file
                _map(address + first, whole, mmap.MAP_PRIVATE | _MAP_FIXED, file.fd, offset + first)
        return Place((file.path, file.inode, False), offset, size)
