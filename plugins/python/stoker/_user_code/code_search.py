"""This keeps the source files that a run may import later, such as inside a function.

The search is bounded, since a project's folder may hold datasets, or be a home folder. Its order
only decides what fits within the bounds: a file that is left out is kept at its first import."""

import contextlib
import glob
import heapq
import itertools
import json
import os
import re
import sys
import urllib.parse
from collections.abc import Iterator

from stoker._process import process
from stoker._user_code import kept_code

_MOST_FILES = 2000
_MOST_BYTES = 16 << 20
_MOST_ENTRIES = 50_000
_MOST_ENTRIES_WITHOUT_SOURCE = 1000
_MOST_LEVELS_WITHOUT_SOURCE = 3
# Such a file marks an environment, a cache, or the folder of a run or a sweep.
_MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "events.jsonl", "sweep.json"}


def _editable_projects() -> Iterator[str]:
    """Reads the record that installers leave of an editable install (PEP 610)."""
    for folder in sys.path:
        for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info/direct_url.json")):
            with contextlib.suppress(OSError, ValueError, KeyError), open(record, "rb") as opened:
                origin = json.load(opened)
                if origin["dir_info"]["editable"]:
                    yield urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path)


def _words_in(source: bytes) -> set[bytes]:
    return set(re.findall(rb"\w+", source))


class _Search:
    """Visits what the kept code mentions first, and otherwise what lies nearest to that code."""

    def __init__(self) -> None:
        self.kept = process.singleton(kept_code.KeptFiles)
        self.searched: set[str] = set()

    def run(self, roots: dict[str, int]) -> None:
        self.words: set[bytes] = set()
        for path in self.kept.imported:
            self.words |= _words_in(self.kept.read(path) or b"")
        self.followed_links: set[str] = set()
        self.files = self.bytes = self.entries = 0
        # An item has its unmentioned names, its depth, its path and its levels without source.
        self.queue = sorted((unmentioned, 0, root, 0) for root, unmentioned in roots.items())
        while self.queue and self.files < _MOST_FILES:
            unmentioned, depth, path, levels = heapq.heappop(self.queue)
            with contextlib.suppress(OSError):
                if path.endswith(".py"):
                    self._keep(path, is_mentioned=unmentioned == 0)
                elif path not in self.searched and self.entries < _MOST_ENTRIES:
                    self.searched.add(path)
                    self._list(path, unmentioned, depth, levels)

    def _keep(self, path: str, is_mentioned: bool) -> None:
        if self.bytes + os.path.getsize(path) > _MOST_BYTES:
            return
        source = self.kept.read(path) if path in self.kept else None
        if source is None:
            with open(path, "rb") as opened:
                source = opened.read()
            self.kept.add(path, source)
        self.files += 1
        self.bytes += len(source)
        if is_mentioned:
            self.words |= _words_in(source)

    def _list(self, folder: str, unmentioned: int, depth: int, levels: int) -> None:
        if self.kept.is_installed(folder):
            return
        with os.scandir(folder) as listing:
            entries = list(itertools.islice(listing, _MOST_ENTRIES_WITHOUT_SOURCE))
            if depth == 0 or any(entry.name.endswith(".py") for entry in entries):
                entries += listing
                levels = 0
        self.entries += len(entries)
        names = {entry.name for entry in entries}
        if depth > 0 and "__init__.py" not in names and not _MARKS.isdisjoint(names):
            return
        for entry in entries:
            stem = entry.name.removesuffix(".py")
            if entry.name.startswith(".") or entry.name == "__pycache__":
                continue
            is_source = stem != entry.name and entry.is_file()
            if is_source or self._may_enter(entry, levels):
                is_mentioned = stem == "__init__" or os.fsencode(stem) in self.words
                item = (unmentioned + (not is_mentioned), depth + 1, entry.path, levels + 1)
                heapq.heappush(self.queue, item)

    def _may_enter(self, entry: os.DirEntry[str], levels: int) -> bool:
        if levels >= _MOST_LEVELS_WITHOUT_SOURCE:
            return False
        if not entry.is_symlink():
            return entry.is_dir()
        # Looking at each link of a dataset would be slow, and a link may lead in a circle.
        if not entry.name.isidentifier() or not os.path.isdir(entry.path):
            return False
        target = os.path.realpath(entry.path)
        is_new = target not in self.followed_links
        self.followed_links.add(target)
        return is_new


def _keep_listing(kept: kept_code.KeptFiles, folder: str) -> None:
    listing = os.path.join(folder, kept_code.LISTING)
    with contextlib.suppress(OSError):
        if not kept.is_installed(folder) and kept.read(listing) is None:
            names = (name.removesuffix(".py") for name in sorted(os.listdir(folder)))
            modules = "\n".join(name for name in names if "." not in name)
            kept.add(listing, os.fsencode(modules))


def keep_importable_files() -> None:
    kept = process.singleton(kept_code.KeptFiles)
    for folder in map(os.path.abspath, sys.path):
        _keep_listing(kept, folder)
    roots = dict.fromkeys(_editable_projects(), 1)
    roots |= dict.fromkeys(filter(os.path.isdir, sys.path), 0)
    roots |= dict.fromkeys(map(os.path.dirname, kept.imported), 0)
    process.singleton(_Search).run({os.path.abspath(root): rank for root, rank in roots.items()})
