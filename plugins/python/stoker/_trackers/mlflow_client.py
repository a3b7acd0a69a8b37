"""This answers the native tracker's REST calls through the user's own mlflow package."""

import contextlib
import fcntl
import functools
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

# The host does the retrying, and knows which calls may be repeated.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
# Recent releases refuse a folder without this, but the user has named one.
os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")

import mlflow
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import RESOURCE_DOES_NOT_EXIST
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.proto_json_utils import message_to_json

_SQLITE = "sqlite:///"


def _local_path(uri: str) -> Path | None:
    if uri.startswith(_SQLITE):
        return Path(uri.removeprefix(_SQLITE))
    if uri.startswith("file:"):
        return Path(url2pathname(urlparse(uri).path))
    return None if "://" in uri or uri == "databricks" else Path(uri)


def locate(uri: str) -> str:
    """Returns a URI that means the same store in any working directory."""
    uri = uri or mlflow.get_tracking_uri()
    if (path := _local_path(uri)) is None:
        return uri
    path = Path(os.path.abspath(path.expanduser()))
    return f"{_SQLITE}{path}" if uri.startswith(_SQLITE) else path.as_uri()


@contextlib.contextmanager
def _locked(uri: str) -> Iterator[None]:
    """A sweep's trials would otherwise make the same local store or experiment at once."""
    with contextlib.ExitStack() as stack:
        if path := _local_path(uri):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            # Some network file systems can't lock a folder.
            with contextlib.suppress(OSError):
                fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def _fields(entity: Any) -> Any:
    return json.loads(message_to_json(entity.to_proto()))


def _pairs(kind: Any, pairs: list[dict[str, str]] | None) -> list[Any]:
    return [kind(each["key"], each["value"]) for each in pairs or []]


class _Store:
    """Each public method is named after a REST call, and takes that call's fields."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        mlflow.set_tracking_uri(uri)
        with _locked(uri):
            if uri.startswith(_SQLITE) and (path := _local_path(uri)) and not path.exists():
                # A database whose making is interrupted can't be opened again.
                with tempfile.TemporaryDirectory(dir=path.parent, prefix=".mlflow-") as folder:
                    mlflow.MlflowClient(f"{_SQLITE}{folder}/new").search_experiments(max_results=1)
                    os.rename(f"{folder}/new", path)
            self._client = mlflow.MlflowClient(uri)
        # Unlike a database, a folder stores a point twice if it is sent again.
        self._may_repeat = uri.startswith("file:")

    def experiments_search(self, max_results: int) -> None:
        self._client.search_experiments(max_results=max_results)

    def experiments_get(self, experiment_id: str) -> Any:
        return {"experiment": _fields(self._client.get_experiment(experiment_id))}

    def experiments_get_by_name(self, experiment_name: str) -> Any:
        with _locked(self._uri):
            found = self._client.get_experiment_by_name(experiment_name)
        if found is None:
            raise MlflowException("it is not there", RESOURCE_DOES_NOT_EXIST)
        return {"experiment": _fields(found)}

    def experiments_create(self, name: str) -> None:
        with _locked(self._uri):
            self._client.create_experiment(name)

    def runs_search(self, experiment_ids: list[str], filter: str) -> Any:
        with _locked(self._uri):
            return {"runs": list(map(_fields, self._client.search_runs(experiment_ids, filter)))}

    def runs_create(self, tags: list[dict[str, str]], **fields: Any) -> Any:
        by_key = {each["key"]: each["value"] for each in tags}
        with _locked(self._uri):
            return {"run": _fields(self._client.create_run(tags=by_key, **fields))}

    def runs_get(self, run_id: str) -> Any:
        return {"run": _fields(self._client.get_run(run_id))}

    def runs_update(self, run_id: str, status: str, end_time: int | None = None) -> None:
        self._client._tracking_client.store.update_run_info(
            run_id, mlflow.entities.RunStatus.from_string(status), end_time, None
        )

    def runs_log_batch(
        self, run_id: str, metrics: Any = (), params: Any = None, tags: Any = None
    ) -> None:
        points = [
            Metric(each["key"], float(each["value"]), each["timestamp"], each["step"])
            for each in metrics
        ]
        if self._may_repeat and points:
            stored = {
                (key, each.step, each.timestamp, repr(each.value))
                for key in {point.key for point in points}
                for each in self._client.get_metric_history(run_id, key)
            }
            points = [
                p for p in points if (p.key, p.step, p.timestamp, repr(p.value)) not in stored
            ]
            self._may_repeat = len(points) < len(metrics)
        self._client.log_batch(run_id, points, _pairs(Param, params), _pairs(RunTag, tags), True)

    def upload(self, root: str, path: str, file: str, text: str) -> None:
        folder, _, name = path.rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            # An artifact gets the name of its file.
            if file:
                os.symlink(file, Path(scratch, name))
            else:
                Path(scratch, name).write_text(text, "utf-8")
            get_artifact_repository(root).log_artifact(str(Path(scratch, name)), folder or None)

    def delete(self, root: str, path: str) -> None:
        get_artifact_repository(root).delete_artifacts(path)


_store = functools.cache(_Store)


def call(uri: str, name: str, fields: dict[str, Any], workspace: str) -> tuple[int, Any]:
    """Returns the HTTP status and the body that a server would answer with."""
    os.environ["MLFLOW_WORKSPACE"] = workspace
    try:
        return 200, getattr(_store(uri), name.replace("/", "_").replace("-", "_"))(**fields) or {}
    except BaseException as error:
        _store.cache_clear()
        if not isinstance(error, MlflowException):
            raise
        return error.get_http_status_code(), json.loads(error.serialize_as_json())
