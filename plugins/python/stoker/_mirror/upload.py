"""This brings a mirror up to date with the run's folder. It may be interrupted at any point."""

import contextlib
import json
import os
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from stoker._mirror import layout
from stoker._mirror.storage import Storage, side_by_side
from stoker._process import process

# These may be replaced by other content of the same size.
_REPLACED = ("trackers/", "config.toml", "prepared.json", "code.tar", "git.diff", "clone.json")


class _Uploaded:
    """This outlasts an Uploader, which the host replaces after each error."""

    def __init__(self) -> None:
        # For each file of a checkpoint that has arrived, this has its entry in the manifest.
        self.entries: dict[str, Any] = {}


class Uploader:
    def __init__(self, storage: Storage, folder: Path) -> None:
        self._storage, self._folder = storage, folder
        self._sizes = storage.sizes()
        # These are the manifests that the mirror is known to have.
        self._manifests: dict[str, bytes | None] = {}
        self._times: dict[str, int] = {}
        self._caught_up: dict[str, bytes] = {}
        self._summary = b""
        self._uploaded = process.singleton(_Uploaded).entries
        self._check_owner()
        storage.abort_unfinished_uploads()

    def _check_owner(self) -> None:
        """Once a restored folder has taken over, a machine that was only cut off is refused."""
        owner, own = (
            layout.require_own_or_free(self._storage, self._folder),
            layout.owner_in(self._folder),
        )
        if not own:
            with (self._folder / layout.OWNER).open("wb") as file:
                file.write(layout.as_bytes(own := layout.new_owner()))
                file.flush()
                os.fsync(file.fileno())
        if owner != own:
            self._storage.replace(layout.OWNER, layout.as_bytes(own))
            self._sizes, self._manifests = self._storage.sizes(), {}

    def _local_manifests(self) -> dict[str, bytes]:
        """The newest checkpoint comes first."""
        found = {}
        for path in self._folder.glob(f"checkpoints/step-*/{layout.MANIFEST}"):
            if checkpoint := layout.checkpoint_of(path.relative_to(self._folder).as_posix()):
                with contextlib.suppress(FileNotFoundError):
                    found[checkpoint] = path.read_bytes()
        return {name: found[name] for name in sorted(found, key=layout.step_of, reverse=True)}

    def _mirrored_manifest(self, checkpoint: str) -> bytes | None:
        if checkpoint not in self._manifests:
            name = f"{checkpoint}/{layout.MANIFEST}"
            self._manifests[checkpoint] = self._storage.read(name) if name in self._sizes else None
        return self._manifests[checkpoint]

    def has_other_checkpoints(self) -> bool:
        """Returns whether the run has saved or removed any since the last `catch_up`."""
        return self._local_manifests() != self._caught_up

    def catch_up(self) -> None:
        # The journal on disk has all records up to a checkpoint that exists already.
        manifests = self._local_manifests()
        self._check_owner()
        summary = (self._folder / "run.json").read_bytes()
        if "run.json" not in self._sizes:
            self._copy_summary(json.dumps(json.loads(summary) | {"state": "running"}).encode())
        self._copy_files()
        for checkpoint, manifest in manifests.items():
            if self._mirrored_manifest(checkpoint) != manifest:
                self._copy_checkpoint(checkpoint, manifest)
        # The mirror must not say that the run has completed before it has the last checkpoint.
        self._copy_summary(summary)
        self._apply_retention(list(manifests))
        self._caught_up = manifests

    def _copy_summary(self, summary: bytes) -> None:
        if summary != self._summary:
            self._storage.replace("run.json", summary)
            self._summary, self._sizes["run.json"] = summary, len(summary)

    def _copy_files(self) -> None:
        """The files are written in the opposite order to that in which they are read."""
        writes: list[Callable[[], None]] = []
        for pattern in layout.FILES:
            for path in sorted(self._folder.glob(pattern)):
                name = path.relative_to(self._folder).as_posix()
                if path.is_file() and not name.startswith("trackers/mirror-"):
                    with contextlib.suppress(FileNotFoundError):
                        writes += self._writes_for(name, path)
        for write in reversed(writes):
            write()

    def _writes_for(self, name: str, path: Path) -> list[Callable[[], None]]:
        status = path.stat()
        size, is_replaced = status.st_size, name.startswith(_REPLACED)
        if is_replaced and self._times.get(name) == status.st_mtime_ns and name in self._sizes:
            return []
        content = path.read_bytes() if is_replaced else None

        def write_whole() -> None:
            if content is not None:
                self._storage.replace(name, content)
            elif self._sizes.get(name) != size and path.exists():
                with path.open("rb") as source:
                    self._storage.upload(name, source, size)
            self._sizes[name], self._times[name] = size, status.st_mtime_ns

        def write_parts() -> None:
            with path.open("rb") as source:
                for number, start in enumerate(range(0, max(size, 1), layout.PART_BYTES)):
                    part, length = (
                        layout.part_name(name, number),
                        min(size - start, layout.PART_BYTES),
                    )
                    if self._sizes.get(part) != length:
                        self._storage.replace(part, os.pread(source.fileno(), length, start))
                        self._sizes[part] = length

        return [write_parts if name.startswith(layout.GROWING) else write_whole]

    def _copy_checkpoint(self, checkpoint: str, manifest: bytes) -> None:
        folder = self._folder / checkpoint
        with contextlib.ExitStack() as stack:
            # Open files outlast their removal, so even a slow upload gets a whole checkpoint.
            try:
                listed = json.loads(manifest)["files"]
                files = {name: stack.enter_context((folder / name).open("rb")) for name in listed}
                if (folder / layout.MANIFEST).read_bytes() != manifest:
                    return
            except (FileNotFoundError, ValueError, KeyError):
                return  # It is removed, or damaged.

            def upload(name: str) -> None:
                path, size = f"{checkpoint}/{name}", os.fstat(files[name].fileno()).st_size
                self._storage.upload(path, files[name], size)
                self._sizes[path], self._uploaded[path] = size, listed[name]

            # A retry sends only what is missing, and a step that is saved again only what differs.
            present = {
                name
                for name, entry in listed.items()
                if (path := f"{checkpoint}/{name}") in self._sizes
                and self._uploaded.get(path) == entry
            }
            self._remove(checkpoint, but={"keep", *present})
            side_by_side(upload, files.keys() - present)
        self._check_owner()
        self._storage.replace(name := f"{checkpoint}/{layout.MANIFEST}", manifest)
        self._sizes[name], self._manifests[checkpoint] = len(manifest), manifest

    def _remove(self, checkpoint: str, but: Container[str] = ()) -> None:
        names = [each for each in self._sizes if layout.checkpoint_of(each) == checkpoint]
        self._manifests.pop(checkpoint, None)
        for name in sorted(names, key=lambda name: not name.endswith(layout.MANIFEST)):
            if name.rpartition("/")[2] not in but:
                self._uploaded.pop(name, None)
                self._storage.remove(name)
                del self._sizes[name]

    def _apply_retention(self, kept: list[str]) -> None:
        """Removes what the run had removed when it had the checkpoints `kept`. A pinned checkpoint
        stays, since only the user can have removed it, perhaps to make room."""
        whole = layout.whole_checkpoints(self._sizes)
        newest = max(map(layout.step_of, set(kept).intersection(whole)), default=-1)
        for checkpoint in set(map(layout.checkpoint_of, self._sizes)) - {"", *kept}:
            is_pinned = b'"pinned": true' in (self._mirrored_manifest(checkpoint) or b"")
            if layout.step_of(checkpoint) < newest and not is_pinned:
                self._remove(checkpoint)
                self._storage.remove_empty_folder(checkpoint)
