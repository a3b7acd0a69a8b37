"""A mirror has the names of the run's folder. docs/formats.md lists what differs."""

import json
import re
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stoker._errors import BadInput
from stoker._mirror.storage import Storage

MANIFEST = "manifest.json"
# This file names the one folder that may write to the mirror. That folder has the file too.
OWNER = "mirror.json"
_FORMAT = 1

# A tracker's place must not be ahead of the journal, nor the journal of the files that it names. So
# the files are read in this order. The mirror's own place is of no use to another machine.
FILES = (
    *("trackers/*.json", "config.toml", "prepared.json", "code.tar", "git.diff", "clone.json"),
    "events.jsonl",
    *("logs/*", "tensorboard/**/*", "artifacts/**/*", "incidents/*"),
    *("checkpoints/contested", "checkpoints/step-*/keep"),
)
# Object storage can't append, so a file that grows is kept in parts, and only the last is replaced.
GROWING = ("events.jsonl", "logs/", "tensorboard/")
PART_BYTES = 4 << 20


def part_name(name: str, number: int) -> str:
    return f"{name}.part-{number}" if number else name


def is_later_part(name: str) -> bool:
    return name.startswith(GROWING) and re.search(r"\.part-\d+$", name) is not None


def checkpoint_of(name: str) -> str:
    """Returns "checkpoints/step-N" for a file of that checkpoint, and else ""."""
    found = re.match(r"(checkpoints/step-\d+)/", name)
    return found[1] if found else ""


def step_of(checkpoint: str) -> int:
    return int(checkpoint.rpartition("-")[2])


def whole_checkpoints(names: Iterable[str]) -> list[str]:
    """A checkpoint's manifest is written last, and removed first."""
    found = [checkpoint_of(each) for each in names if each == f"{checkpoint_of(each)}/{MANIFEST}"]
    return sorted(filter(None, found), key=step_of)


def newest_step(names: Iterable[str]) -> int:
    return max(map(step_of, whole_checkpoints(names)), default=-1)


def new_owner(inherits: str = "", step: int = -1) -> dict[str, Any]:
    """A folder that was restored from a mirror inherits the right to write to it, as long as the
    mirror has no checkpoint after `step`."""
    return {"format": _FORMAT, "owner": secrets.token_hex(16), "inherits": inherits, "step": step}


def _parsed(content: bytes | None, where: object) -> dict[str, Any]:
    try:
        read = dict(json.loads(content or "{}"))
    except (ValueError, TypeError):
        return {}
    if read.get("format", 0) > _FORMAT:
        raise BadInput(
            f"{where} has format {read['format']}, and this release knows only {_FORMAT}; use a "
            "newer Stoker"
        )
    return read if "owner" in read else {}


def owner_in(folder: Path) -> dict[str, Any]:
    return _parsed(path.read_bytes() if (path := folder / OWNER).exists() else None, path)


def owner_of(storage: Storage) -> dict[str, Any]:
    return _parsed(storage.read(OWNER), f"the mirror {storage.url}")


def as_bytes(owner: dict[str, Any]) -> bytes:
    return json.dumps(owner).encode()


def require_own_or_free(storage: Storage, folder: Path | None) -> dict[str, Any]:
    """Returns the mirror's owner if that is the folder or its predecessor, and else nothing."""
    if folder and storage.is_folder(folder):
        raise BadInput(f"the mirror {storage.url} is the run's own folder; choose another")
    owner, own = owner_of(storage), owner_in(folder) if folder else {}
    if owner and owner["owner"] == own.get("owner"):
        return owner
    others = storage.sizes().keys() - {OWNER, f"{OWNER}.tmp"}
    if owner and owner["owner"] == own.get("inherits") and newest_step(others) <= own["step"]:
        return owner
    if others and not owner:
        raise BadInput(f"the mirror {storage.url} has other files in it; choose an empty place")
    if others:
        raise BadInput(
            f"the mirror {storage.url} belongs to another run, or another folder has continued "
            "this run from it. To go on here, choose another mirror, or none with `mirror=`. To "
            "continue the mirror's run, use `stoker run --resume` with an empty folder for --out"
        )
    return {}
