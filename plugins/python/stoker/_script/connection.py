"""A script's process shows its status on the board, and sends messages to the supervisor."""

import collections
import ctypes
import itertools
import json
import math
import os
import sys
import threading
from typing import Any

from stoker import _abi
from stoker._errors import BadInput
from stoker._process import process
from stoker._runtime import stacks

_RANK_VARIABLES = ("RANK", "LOCAL_RANK")


class Connection:
    """The public functions reach the methods that are named after stoker_host's members."""

    def __init__(self, agent: ctypes.CDLL) -> None:
        self.settings: dict[str, Any] = json.loads(os.environ["STOKER_SCRIPT_SETTINGS"])
        self.folder = os.environ["STOKER_FOLDER"]
        self._join = _abi.JoinScript(("stoker_join_script", agent))
        self.end_if_orphaned = ctypes.PYFUNCTYPE(None)(("stoker_end_if_orphaned", agent))
        self._files = itertools.count(1)
        self._quoted_names: dict[str, str] = {}
        self.status = _abi.ScriptStatus(messages_fd=-1)
        # A forked child has its parent's process group, but is no member of it.
        self.inherits_group = False
        self.main_thread = 0
        # These are torch_hooks.StepCounter, and the resume.session.Session of a saved script.
        self.steps: Any = None
        self.session: Any = None
        # These scalars are sent in batches, since a write in each step would add 1% to a short one.
        self.deferred: collections.deque[tuple[str, float, int]] = collections.deque()

    def join(self) -> bool:
        """Outside a run, and if the board is full, the status is one that nobody reads."""
        self.main_thread = threading.get_ident()
        self.deferred.clear()
        self.session = None
        found = self._join(stacks.SIGNAL)
        before, self.status = self.status, found[0] if found else _abi.ScriptStatus(messages_fd=-1)
        self.status.step = max(self.status.step, before.step)
        self.status.rank = before.rank or self.rank
        return bool(found)

    @property
    def group(self) -> Any:
        """Returns torch.distributed if this process has joined a process group."""
        dist = sys.modules.get("torch.distributed")
        # Another thread may be importing the module.
        is_initialized = getattr(dist, "is_initialized", bool)
        return dist if not self.inherits_group and is_initialized() else None

    @property
    def rank(self) -> int:
        if group := self.group:
            self.status.rank = group.get_rank()
        elif self.status.role == _abi.SCRIPT_HELPER and not self.status.rank:
            given = (os.environ.get(name, "") for name in _RANK_VARIABLES)
            self.status.rank = int(next(filter(str.isdecimal, given), 0))
        return int(self.status.rank)

    @property
    def ranks(self) -> int:
        group = self.group
        return int(group.get_world_size() if group else os.environ.get("WORLD_SIZE", 1))

    def become_rank(self) -> None:
        if self.status.role == _abi.SCRIPT_HELPER:
            self.status.rank = self.rank
            self.status.role = _abi.SCRIPT_RANK

    def become_loader(self) -> None:
        """Its process group will be a fake one, which only tells a dataset its rank."""
        self.status.role, self.status.is_replaceable = _abi.SCRIPT_LOADER, True
        self.inherits_group, process.role = True, "loader"

    def send(self, *message: object) -> None:
        """core/supervisor/script/messages.hpp lists the messages."""
        self._write(json.dumps(message, ensure_ascii=False))

    def _write(self, line: str) -> None:
        # One write can't interleave with another process's. The script may have closed the file.
        try:  # noqa: SIM105
            os.write(self.status.messages_fd, f"\n{line}\n".encode(errors="replace"))
        except OSError:
            pass

    def scalar(self, name: str, value: float, step: int) -> None:
        self._write(self._scalar_line(name, value, step))

    def flush(self) -> None:
        if self.deferred:
            scalars = [self.deferred.popleft() for _ in range(len(self.deferred))]
            self._write("\n".join(itertools.starmap(self._scalar_line, scalars)))

    def _scalar_line(self, name: str, value: float, step: int) -> str:
        """This runs in every step, and json.dumps would take several times as long."""
        if name not in self._quoted_names:
            self._quoted_names[name] = json.dumps(name, ensure_ascii=False)
        number = repr(value) if math.isfinite(value) else f'"{json.dumps(value)}"'
        return f'["scalar",{step},{self._quoted_names[name]},{number}]'

    def new_artifact(self, name: str, extension: str, step: int) -> tuple[str, str]:
        """Returns an unused path, as it is within the run's folder and as a whole."""
        plain = "".join(each if each.isascii() and each.isalnum() else "_" for each in name[:60])
        place = f"{self.settings['attempt']}-{os.getpid()}-{next(self._files)}"
        path = f"artifacts/{plain}-step-{step}-{place}{extension}"
        os.makedirs(os.path.join(self.folder, "artifacts"), exist_ok=True)
        return path, os.path.join(self.folder, path)

    def note_logging(self) -> None:
        """A thread that monitors the machine goes on logging while the script hangs."""
        self.status.progress += not threading.current_thread().daemon

    def tell(self, member: str, *arguments: Any) -> None:
        self.note_logging()
        self.status.progress += member == "progress"
        is_warning = member == "log" and arguments[0] == _abi.WARNING
        if member != "progress" and (is_warning or self.rank == 0):
            texts = (os.fsdecode(each) if isinstance(each, bytes) else each for each in arguments)
            getattr(self, member)(*texts)

    def log(self, level: int, text: str) -> None:
        self.send("log", "warning" if level == _abi.WARNING else "info", text)

    def finish_early(self, _reason: str) -> None:
        raise BadInput("a script ends its own loop; stoker.finish_early is for models and hooks")

    def log_scalar(self, name: str, value: float) -> None:
        self.scalar(name, value, self.status.step)

    def log_text(self, name: str, text: str) -> None:
        self.send("text", self.status.step, name, text)

    def log_image(self, name: str, pixels: int, height: int, width: int, channels: int) -> None:
        from PIL import Image

        mode = {1: "L", 3: "RGB", 4: "RGBA"}[channels]
        content = ctypes.string_at(pixels, height * width * channels)
        path, whole = self.new_artifact(name, ".png", self.status.step)
        Image.frombytes(mode, (width, height), content).save(whole)
        self.send("image", self.status.step, name, path, width, height)

    def log_file(self, name: str, source: str) -> None:
        import shutil

        path, whole = self.new_artifact(name, os.path.splitext(source)[1], self.status.step)
        shutil.copyfile(source, whole)
        self.send("file", self.status.step, name, path)
