"""Stores that are no server, written through the real mlflow package and read back with it."""

import os
import signal
import sys

import pytest

from harness import LEARNING, PATIENCE_SECONDS, isolated_environment, wait_until, warnings_in
from servers import unused_port

PATIENT = f"trackers.mlflow.flush_timeout={PATIENCE_SECONDS // 2}s"


@pytest.fixture
def client_of(monkeypatch):
    for name, value in (isolated_environment() | {"MLFLOW_ALLOW_FILE_STORE": "true"}).items():
        monkeypatch.setenv(name, value)
    from mlflow import MlflowClient

    return MlflowClient


def runs_in(client):
    return client.search_runs([each.experiment_id for each in client.search_experiments()])


def assert_has_each_point_once(client, remote, run):
    points = client.get_metric_history(remote.info.run_id, "train/loss")
    assert sorted((each.step, each.value) for each in points) == list(
        run.series("train/loss").items()
    )


@pytest.mark.slow
def test_a_folder_gets_each_point_once_through_a_kill_and_a_resume_from_elsewhere(
    stoker, client_of
):
    media = "hooks.logger.media=true"
    process, run = stoker.hold_at_step_7(
        "trackers.mlflow={uri='mlruns', experiment='e'}", PATIENT, media
    )
    wait_until(lambda: list(stoker.folder.glob("mlruns/*/*/metrics/train/loss")), "points arrive")
    os.kill(run.pids("supervisor")[0], signal.SIGKILL)
    stoker.finish(process, 1)
    # This is the worst that a kill can do: the store has points that the tracker hasn't noted.
    (cursor,) = run.path.glob("trackers/*.json")
    cursor.unlink()
    stoker("sync", "run")
    client = client_of(f"{stoker.folder}/mlruns")
    assert runs_in(client)[0].info.status == "FAILED"
    best = "checkpoint.best.metric=valid/loss checkpoint.best.mode=max"
    resumed = stoker.shell(f"mkdir other; cd other; stoker resume ../run hooks.spy=false {best}")
    (remote,) = runs_in(client)
    assert (remote.info.status, remote.data.params["model.lr"]) == ("FINISHED", "0.05")
    assert_has_each_point_once(client, remote, run)
    (model,) = stoker.folder.glob("mlruns/*/*/artifacts/model/best.safetensors")
    assert (model.is_symlink(), model.read_bytes()) == (False, run.weights(5))
    assert (warnings_in(resumed.stderr), os.listdir(stoker.folder / "other")) == ([], [])


@pytest.mark.slow
def test_a_sweeps_trials_share_a_new_database(stoker, client_of):
    store = ["trackers.mlflow={uri='sqlite:///db/runs.db', experiment='e'}", PATIENT]
    sweep = LEARNING + '[sweep]\nparallel = 2\nmetric = "valid/loss"\nvalues = { seed = [1, 2] }'
    stoker("sweep", stoker.write("c.toml", sweep), *store, "--out", "sweep")
    client = client_of(f"sqlite:///{stoker.folder}/db/runs.db")
    remotes = sorted(runs_in(client), key=lambda each: each.data.params["seed"])
    assert [each.info.status for each in remotes] == ["FINISHED"] * 2
    assert_has_each_point_once(
        client, remotes[0], stoker.run(min(stoker.folder.glob("sweep/trial-*")))
    )
    assert os.listdir(stoker.folder / "db") == ["runs.db"]


def test_sync_without_the_runs_variable_makes_no_default_store(stoker):
    dead = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{unused_port()}"}
    stoker.train(LEARNING, "trackers.mlflow.flush_timeout=1s", env=dead)
    assert (
        "set it, or MLFLOW_TRACKING_URI"
        in stoker("sync", "run", "trackers.mlflow.flush_timeout=1h", status=1).stderr
    )
    assert sorted(os.listdir(stoker.folder)) == ["c.toml", "run"]


def test_a_store_without_the_package_is_refused_before_the_run(stoker):
    stoker("-m", "venv", "--without-pip", "bare", program=sys.executable)
    message = stoker.refused(
        LEARNING, "trackers.mlflow.uri=localhost", "python.executable=bare/bin/python"
    )
    assert "needs the package mlflow" in message
