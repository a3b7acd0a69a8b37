"""The tracker `wandb`. Its SDK is imported only when it is needed, since that takes seconds."""

import functools
import os
import tempfile
from typing import Any

from stoker import _abi
from stoker._errors import BadInput
from stoker._host import Host
from stoker._plugins import boundary
from stoker._plugins.tracker import KINDS, event_of
from stoker._records import TrackedRun
from stoker._trackers import packages

# This release added Run.write_logs.
_OLDEST_SDK = "0.27.2"


class Wandb(boundary.Instance):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        packages.require("wandb", "it", _OLDEST_SDK)
        if set(host.options.get("project", "")) & set("/\\#?%:"):
            raise BadInput("W&B allows none of / \\ # ? % : in it; rename it", "project")
        if not all(0 < len(tag) <= 64 for tag in host.options["tags"]):
            raise BadInput("W&B takes only tags of 1 to 64 characters; change them", "tags")

    @functools.cached_property
    def _sender(self) -> Any:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ["WANDB_SILENT"] = "true"
        # These belong to one run of the user's own code, and would merge all of ours into that run.
        for name in ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_SERVICE", "WANDB_RESUME"):
            os.environ.pop(name, None)
        # The SDK would leave sockets, media and logs in the system's and the user's folders.
        if folder := os.environ.get("STOKER_TEMPORARY_FOLDER"):
            tempfile.tempdir = folder
            os.environ.update(TMPDIR=folder, WANDB_DATA_DIR=folder, WANDB_CACHE_DIR=folder)
        from stoker._trackers.wandb_sender import Sender

        return Sender(self.host.table, self.host.options)

    def destination(self, out: Any) -> None:
        self.return_text(out, self._sender.destination)

    def check(self, out: Any) -> None:
        self.return_text(out, self._sender.check())

    def open(self, address: int) -> None:
        self._sender.open(TrackedRun(_abi.TrackedRun.from_address(address)))

    def deliver(self, events: Any, count: int) -> None:
        self._sender.deliver(
            [(KINDS[each[0].kind - 1], event_of(each[0])) for each in events[:count]]
        )

    def poll(self) -> None:
        self._sender.poll()

    def close(self) -> None:
        if "_sender" in vars(self):
            self._sender.close()
        super().close()


PLUGIN = boundary.plugin(
    Wandb,
    _abi.TrackerApi(
        **boundary.methods(Wandb, "destination", "check", "open", "deliver", "poll"),
        buffers_until_end=1,
    ),
)
