"""This sends a run's events through the W&B SDK.

The SDK sends in the background, so only a finished session is known to have arrived, and the host
repeats every event since the last END. A row's W&B step is its record's number in the journal. That
always rises, as W&B requires, and so the server's own last step says which rows it has already."""

import contextlib
import html
import io
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wandb

from stoker._errors import BadInput, Retry
from stoker._process import process
from stoker._records import Event, TrackedRun

# W&B shows these as finished, killed and failed.
_EXIT_CODES = {"completed": 0, "stopped": 255, "failed": 1}
_AXIS = "step"
_PATIENCE_SECONDS = 30
_UPLOAD_SECONDS = 3600
_SEARCHED_BYTES = 1 << 20


@contextlib.contextmanager
def _waiting(seconds: float) -> Iterator[None]:
    """Translates the SDK's errors, and keeps the watchdog quiet for as long as a call may take."""
    done = threading.Event()

    def show_progress() -> None:
        for half_seconds in itertools.count(1):
            if done.wait(0.5) or half_seconds > 2 * seconds:
                return
            process.progress()
            if half_seconds == 4 * _PATIENCE_SECONDS:
                process.info("W&B's SDK is still waiting for its server")

    threading.Thread(target=show_progress, daemon=True).start()
    try:
        yield
    except (wandb.errors.AuthenticationError, wandb.errors.UsageError) as error:
        raise BadInput(
            f"{str(error).rstrip('.')}; check the table, run `wandb login` or set WANDB_API_KEY, "
            'or set mode = "offline"'
        ) from error
    except Exception as error:
        # The SDK has many other exceptions, such as those for the death of its own process.
        if not isinstance(error, OSError) and not type(error).__module__.startswith("wandb"):
            raise
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise Retry(f"W&B's SDK says: {cause}") from error
    finally:
        done.set()


def _raise_if_it_gave_up(log: str) -> None:
    """After a refusal the SDK drops all further rows, and still finishes without an error."""
    with contextlib.suppress(OSError), open(log, "rb") as file:
        file.seek(max(file.seek(0, io.SEEK_END) - _SEARCHED_BYTES, 0))
        if found := re.search(rb"filestream: fatal error: ([^\n]{0,200})", file.read()):
            raise Retry(f"W&B's SDK has stopped sending: {found[1].decode(errors='replace')}")


def _warn_of(event: Event, error: Exception) -> None:
    process.warn(f"'{event.name}' of step {event.step} is left out: {error}")


def _key(name: str) -> str:
    """A metric must not replace the axis, or a key of W&B's own."""
    return f"logged/{name}" if name == _AXIS or name.startswith("_") else name


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:100].strip(".") or "_"


def _artifact(name: str, kind: str, file: str, **details: Any) -> Any:
    artifact = wandb.Artifact(_file_name(name), kind, metadata=details)
    # Otherwise the SDK would keep two more copies in the home folder.
    artifact.add_file(file, policy="immutable", skip_cache=True)
    return artifact


class Sender:
    def __init__(self, table: str, options: dict[str, Any]) -> None:
        self._table = table
        with _waiting(4 * _PATIENCE_SECONDS):
            usual = wandb.setup().settings
        self._mode = options.get("mode") or {"dryrun": "offline"}.get(usual.mode, usual.mode)
        self._server = usual.base_url
        self._entity = options.get("entity") or usual.entity
        self._project = options.get("project") or usual.project or "stoker"
        self._tags = [*options["tags"], *(usual.run_tags or ())]
        self._session: Any = None
        self._uploads: list[tuple[Event, Any]] = []
        self._first_new_seq = 0
        self._is_aborted = threading.Event()

    @property
    def destination(self) -> str:
        if self._mode in ("offline", "disabled"):
            return str(self._mode)
        return f"{self._server} {self._entity or ''}/{self._project}"

    def _start_session(self, folder: str, **settings: Any) -> Any:
        settings |= {
            "mode": self._mode,
            "entity": self._entity,
            "project": self._project,
            "root_dir": folder,
            "use_dot_wandb": False,
            "init_timeout": _PATIENCE_SECONDS,
            "finish_timeout": _UPLOAD_SECONDS,
            "finish_timeout_raises": True,
            "stop_fn": self._is_aborted.set,
            # The SDK would describe this process, and not the run's.
            "console": "off",
            "save_code": False,
            "disable_git": True,
            "x_disable_meta": True,
            "x_disable_stats": True,
            "x_disable_machine_info": True,
        }
        with _waiting(4 * _PATIENCE_SECONDS):
            return wandb.init(settings=wandb.Settings(**settings))

    def check(self) -> str:
        if self._mode in ("offline", "disabled"):
            return f"it is {self._mode}, and so has nothing to check"
        with tempfile.TemporaryDirectory() as folder:
            session = self._start_session(folder, run_name="stoker-check")
            (file := Path(folder, "stoker-check.txt")).write_text("Stoker can upload here.\n")
            with _waiting(4 * _PATIENCE_SECONDS):
                artifact = session.log_artifact(_artifact("stoker-check", "file", str(file)))
                try:
                    artifact.wait(_PATIENCE_SECONDS)
                except ValueError as error:
                    raise BadInput(f"{self._server} has not taken an upload: {error}") from error
                session.finish()
                wandb.Api().run(session.path).delete(delete_artifacts=True)
        return f"{self._server} accepts the credentials and an upload"

    def open(self, run: TrackedRun) -> None:
        self._run = run
        if self._mode == "offline":
            command = f"stoker sync {shlex.quote(run.folder)} {self._table}.mode=online"
            run.show_url(f"offline; `{command}` sends it")
        elif url := run.recall("url"):
            run.show_url(url)

    def _begin(self) -> None:
        run = self._run
        # What an unfinished session has logged comes again.
        prefix = "offline-run" if self._mode == "offline" else "run"
        for folder in Path(run.folder, "wandb").glob(f"{prefix}-*-{run.id}*"):
            if folder.name not in run.recall("finished").split():
                shutil.rmtree(folder, ignore_errors=True)
        start = json.loads(Path(run.folder, "run.json").read_text())["commands"][-1]
        self._session = self._start_session(
            run.folder,
            run_id=run.id,
            run_name=run.name,
            run_group=run.group or None,
            run_tags=tuple(self._tags),
            host=run.host,
            git_commit=start["git_commit"],
            git_remote_url=start.get("git_remote") or None,
            resume=None if self._mode == "offline" else "allow",
        )
        self._first_new_seq = self._session.step
        self._session.define_metric(_AXIS, hidden=True)
        self._session.define_metric("*", step_metric=_AXIS)
        if self._session.url:
            run.remember("url", self._session.url)
            run.show_url(self._session.url)

    def deliver(self, events: list[tuple[str, Event]]) -> None:
        if self._mode == "disabled":
            return
        if self._session is None:
            self._begin()
        with _waiting(_UPLOAD_SECONDS + _PATIENCE_SECONDS):
            for (kind, _), alike in itertools.groupby(events, lambda each: (each[0], each[1].seq)):
                first, *rest = (event for _, event in alike)
                if kind == "metric":
                    values = {
                        _key(each.name): each.value for each in (first, *rest) if not each.is_repeat
                    }
                    self._add_row(first, values)
                elif kind == "log" and first.seq >= self._first_new_seq:
                    self._session.write_logs("\n".join(each.text for each in (first, *rest)))
                elif kind in ("text", "image", "file", "model"):
                    self._add_media(kind, first)
                elif kind == "start":
                    self._session.config.update(first.settings, allow_val_change=True)
                    Path(self._session.dir, "config.toml").write_text(first.text, "utf-8")
                    self._session.save(f"{self._session.dir}/config.toml", self._session.dir, "now")
                elif kind == "end":
                    self._finish(first)

    def _add_row(self, event: Event, values: dict[str, Any]) -> None:
        if values and event.seq >= self._first_new_seq:
            self._session.log({**values, _AXIS: event.step, "_timestamp": event.time}, event.seq)

    def _add_media(self, kind: str, event: Event) -> None:
        try:
            if kind == "text":
                page = wandb.Html(f"<pre>{html.escape(event.text)}</pre>", inject=False)
                self._add_row(event, {_key(event.name): page})
            elif kind == "image":
                self._add_row(event, {_key(event.name): wandb.Image(event.path)})
            else:
                name = f"{self._run.id}-{'model' if kind == 'model' else event.name}"
                aliases = ["latest", f"step-{event.step}", *[event.name] * (kind == "model")]
                artifact = _artifact(name, kind, event.path, step=event.step)
                self._uploads.append((event, self._session.log_artifact(artifact, aliases=aliases)))
        except wandb.errors.CommError:
            raise
        except (ValueError, FileNotFoundError, wandb.Error) as error:
            _warn_of(event, error)

    def _finish(self, end: Event) -> None:
        session = self._session
        session.summary.update({"stoker/state": end.name, "stoker/reason": end.text})
        for event, artifact in self._uploads if self._mode != "offline" else ():
            # Nothing else tells of an upload that has failed.
            try:
                artifact.wait(_UPLOAD_SECONDS)
            except ValueError as error:
                _warn_of(event, error)
        self._uploads.clear()
        log, folder = session.settings.log_internal, Path(session.settings.sync_dir)
        session.finish(_EXIT_CODES[end.name])
        self._session = None
        _raise_if_it_gave_up(log)
        self._run.remember("finished", f"{self._run.recall('finished')} {folder.name}")

    def poll(self) -> None:
        if self._is_aborted.is_set():
            self._run.request_stop("the run was stopped in W&B")
        if self._session is not None:
            _raise_if_it_gave_up(self._session.settings.log_internal)

    def close(self) -> None:
        """This ends the SDK's own process, so that the next instance starts a new one."""
        # Given the time, that process would mark a live run as ended.
        if self._session is not None:
            for children in Path("/proc/self/task").glob("*/children"):
                with contextlib.suppress(OSError):
                    for pid in children.read_text().split():
                        os.kill(int(pid), signal.SIGKILL)
        with contextlib.suppress(Exception, SystemExit):
            wandb.teardown()
