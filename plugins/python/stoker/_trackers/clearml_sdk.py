"""This corrects the tasks that ClearML's SDK makes when the user's own code starts it."""

import atexit
import os
import sys
from collections.abc import Callable
from typing import Any

from stoker._process import process
from stoker._runtime.import_hooks import after_import

_ADVICE = (
    "the code starts ClearML's SDK itself, so each restart and resume gets a task of its own, and "
    "a failed run may show there as running or aborted; to get one task with the run's state, "
    "remove Task.init and add [trackers.clearml]"
)


def watch(was_cut_short: Callable[[], bool]) -> None:
    after_import("clearml", lambda: _attach(sys.modules["clearml"], was_cut_short))


def _attach(clearml: Any, was_cut_short: Callable[[], bool]) -> None:
    # Task.init finds the script from its caller's frame, so it can't be wrapped itself.
    create = getattr(getattr(clearml, "Task", None), "_create_dev_task", None)
    if create is None:
        return
    tasks: list[tuple[int, Any]] = []

    def create_without_reset(*arguments: Any, **options: Any) -> Any:
        # By default the SDK erases the last task of this name, which a resume would continue.
        continues = options.get("continue_last_task", False) is not False
        if options.get("reuse_last_task_id") is True and not continues:
            options["reuse_last_task_id"] = False
        task = create(*arguments, **options)
        if not clearml.Task.is_offline():
            tasks.append((os.getpid(), task))
            # These processes only import the code that the ranks run.
            if process.role in ("probe", "loader") and not continues:
                task.set_archived(True)
            process.warn_once_on_rank_0(_ADVICE)
        return task

    def correct_state() -> None:
        for pid, task in tasks[-1:]:
            if pid == os.getpid() and was_cut_short():
                task.mark_stopped(force=True)

    clearml.Task._create_dev_task = create_without_reset
    # This runs after the handler that Task.init registers, which sees no error and no signal.
    atexit.register(correct_state)
