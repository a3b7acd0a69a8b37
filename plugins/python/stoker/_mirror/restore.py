"""This copies a mirror's run into an empty folder, which takes over the mirror once it trains."""

import fcntl
import itertools
import os
import shutil
import time
from pathlib import Path, PurePosixPath
from typing import Any

from stoker._errors import BadInput
from stoker._mirror import layout
from stoker._mirror.storage import Storage, side_by_side
from stoker._process import process

# While this folder exists, the copy is incomplete, and is made again.
_STAGING = ".restoring"
_TOPS = {PurePosixPath(pattern).parts[0] for pattern in ("run.json", *layout.FILES)}


def needs_restoring(folder: Path) -> bool:
    has_run = (folder / "run.json").exists() or (folder / "events.jsonl").exists()
    return not has_run or (folder / _STAGING).exists()


def _wanted(sizes: dict[str, int]) -> list[str]:
    whole = layout.whole_checkpoints(sizes)
    return [
        name
        for name in sizes
        if (parts := PurePosixPath(name).parts)[0] in _TOPS
        and ".." not in parts
        and not (name.endswith(".tmp") or layout.is_later_part(name))
        and layout.checkpoint_of(name) in ("", *whole)
    ]


def _download(storage: Storage, sizes: dict[str, int], name: str, staging: Path) -> None:
    (staging / name).parent.mkdir(parents=True, exist_ok=True)
    parts = (layout.part_name(name, number) for number in itertools.count())
    with (staging / name).open("wb") as target:
        for part in itertools.takewhile(sizes.__contains__, parts):
            storage.download(part, target)
            if sizes[part] != layout.PART_BYTES:
                break
        target.flush()
        os.fsync(target.fileno())


def _restore(storage: Storage, folder: Path) -> None:
    sizes, staging = storage.sizes(), folder / _STAGING
    owner = layout.new_owner(layout.owner_of(storage)["owner"], layout.newest_step(sizes))
    names = _wanted(sizes)
    shutil.rmtree(staging, ignore_errors=True)
    size, free = sum(map(sizes.__getitem__, names)), shutil.disk_usage(folder).free
    if size > free:
        raise BadInput(
            f"the run in {storage.url} takes {size / 2**20:,.0f} MiB, but {folder} has only "
            f"{free / 2**20:,.0f} MiB free; use a larger disk, or remove old checkpoints from "
            "the mirror"
        )
    process.info(f"copying the run from {storage.url}, which takes {size / 2**20:,.1f} MiB")
    staging.mkdir()
    side_by_side(lambda name: _download(storage, sizes, name, staging), names)
    (staging / layout.OWNER).write_bytes(layout.as_bytes(owner))
    # With run.json in it, the folder is known for a run's, and a later start gets here again.
    for path in sorted(staging.iterdir(), key=lambda path: path.name != "run.json"):
        if path.is_dir():
            shutil.copytree(path, folder / path.name, copy_function=os.replace, dirs_exist_ok=True)
        else:
            path.replace(folder / path.name)
    shutil.rmtree(staging)


def restore(storage: Storage, folder: Path) -> None:
    """Does nothing if the mirror has no run."""
    if not layout.owner_of(storage) or "run.json" not in storage.sizes():
        return
    folder.mkdir(parents=True, exist_ok=True)
    # Each of a job's nodes gets here, and the first does the work.
    with (folder / ".restore-lock").open("w") as lock:
        while not _try_lock(lock):
            process.progress()
            time.sleep(0.2)
        if needs_restoring(folder):
            _restore(storage, folder)
        Path(lock.name).unlink(missing_ok=True)


def _try_lock(file: Any) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
