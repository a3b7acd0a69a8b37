"""Against a real server, behind a proxy that injects faults, read by the official client."""

import itertools
import math
import os
import re
import signal
import time
import uuid
from pathlib import Path

import pytest

from contract import assert_all_pass
from harness import LEARNING, PATIENCE_SECONDS, isolated_environment, wait_until, warnings_in
from scripting import install
from servers import Proxy, mlflow_server

EVERYTHING = "hooks.logger={media=true, extremes=true, names=['größe', '/a//b→', '/a//b←']}"


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow")) as found:
        yield found


class Remote:
    def __init__(self, proxy):
        from mlflow import MlflowClient

        self.proxy, self.client = proxy, MlflowClient(f"http://127.0.0.1:{proxy.port}")
        self.experiment = f"a&b 'c' {uuid.uuid4()}"
        self.overrides = [
            f"trackers.mlflow.uri={proxy.url}/",
            f"trackers.mlflow.experiment={self.experiment}",
            f"trackers.mlflow.flush_timeout={PATIENCE_SECONDS // 2}s",
        ]

    def run(self):
        experiment = self.client.get_experiment_by_name(self.experiment)
        (only,) = self.client.search_runs([experiment.experiment_id])
        return only

    def history(self, key):
        points = self.client.get_metric_history(self.run().info.run_id, key)
        return [
            (each.step, each.value)
            for each in sorted(points, key=lambda each: (each.step, each.timestamp))
        ]

    def artifacts(self, folder):
        root = Path(self.client.download_artifacts(self.run().info.run_id, "", folder))
        return {
            str(each.relative_to(root)): each.read_bytes()
            for each in root.rglob("*")
            if each.is_file()
        }

    def assert_has_each_point_once(self, run):
        for name in ("train/loss", "valid/accuracy"):
            assert self.history(name) == list(run.series(name).items())


@pytest.fixture
def remote(port, monkeypatch):
    wanted = isolated_environment() | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
    for name in set(os.environ) - set(wanted):
        monkeypatch.delenv(name)
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)
    with Proxy(port) as proxy:
        yield Remote(proxy)


@pytest.mark.slow
def test_it_keeps_the_contract(stoker, remote):
    assert_all_pass(stoker, LEARNING, *remote.overrides, "--online", table="trackers.mlflow")


def test_everything_arrives(stoker, remote, tmp_path_factory):
    commit = stoker.commit_folder()
    tags = ["trackers.mlflow.tags={team='a'}", "group=tuning"]
    run = stoker.train(LEARNING, *remote.overrides, EVERYTHING, *tags)
    found = remote.run()
    assert f"/#/experiments/{found.info.experiment_id}/runs/{found.info.run_id}\n" in run.stdout
    assert (found.info.status, found.info.run_name, found.data.tags["team"]) == (
        "FINISHED",
        "c",
        "a",
    )
    assert found.data.tags["mlflow.source.git.commit"] == commit
    assert found.data.tags["stoker.group"] == "tuning"
    assert (found.data.params["model.lr"], found.data.params["model.hidden"]) == ("0.05", "[12]")
    remote.assert_has_each_point_once(run)
    assert len(remote.history("größe")) == 20
    assert sum(key.startswith("_a/_b_") for key in found.data.metrics) == 2
    nan, minus_infinity, huge = (value for _, value in remote.history("extreme"))
    assert (math.isnan(nan), minus_infinity < -1e308, huge) == (True, True, 1e300)
    artifacts = remote.artifacts(tmp_path_factory.mktemp("artifacts"))
    assert artifacts.pop("model/model.safetensors") == run.weights()
    assert artifacts.pop("config.toml") == (run.path / "config.toml").read_bytes()
    assert sorted(contents[:4] for contents in artifacts.values()) == [
        b"<b>*",
        b"a,b\n",
        b"\x89PNG",
    ]
    assert not warnings_in(run.stderr)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["lose the reply", (500, {}, b"")])
def test_each_point_arrives_once_though_every_request_fails_at_first(stoker, remote, fault):
    remote.proxy.fail_once_each(fault)
    run = stoker.train(
        LEARNING,
        *remote.overrides,
        "hooks.logger.extremes=true",
    )
    assert remote.run().info.status == "FINISHED"
    remote.assert_has_each_point_once(run)
    assert len(remote.history("extreme")) == 3


def test_an_outage_in_mid_run_and_a_sigkill_lose_nothing(stoker, remote):
    process, run = stoker.hold_at_step_7(*remote.overrides, "hooks.spy.gate_steps=[7, 14]")
    wait_until(
        lambda: any(b"train/loss" in each.body for each in remote.proxy.requests), "points come"
    )
    faults = itertools.cycle(["hang up", (502, {}, b""), "stall"])
    remote.proxy.fault = lambda _request: next(faults)
    stoker.open("gate-7")
    stoker.reach("gate-14")
    os.kill(run.pids("supervisor")[0], signal.SIGKILL)
    stoker.finish(process, 1)
    remote.proxy.fault = lambda _request: None
    stoker("sync", "run")
    assert remote.run().info.status == "FAILED"
    stoker("resume", "run", "hooks.spy=false")
    assert remote.run().info.status == "FINISHED"
    remote.assert_has_each_point_once(run)


def test_a_crash_and_a_resume_give_one_run_with_one_value_a_step(stoker, remote, tmp_path_factory):
    crash = [
        "hooks.spy={fault='abort', fault_at=212}",
        "runtime.max_restarts=0",
        "hooks.logger.names=['x']",
    ]
    # After the wait at the gate the rank passes on its metrics, which would else die with it.
    crash += ["hooks.spy.gate_steps=[210]", "checkpoint.every_steps=200", "train.epochs=50"]
    process = stoker.start_training(LEARNING, *remote.overrides, *crash)
    stoker.reach("gate-210")
    run = stoker.run()
    wait_until(run.saved_steps, "step 200 is saved")
    for _ in range(2):
        stoker("stacks", "run")
    stoker.open("gate-210")
    stoker.finish(process, 1)
    assert (remote.run().info.status, remote.history("x")[-1][0] >= 210) == ("FAILED", True)
    assert any(
        b"SIGABRT" in text
        for text in remote.artifacts(tmp_path_factory.mktemp("artifacts")).values()
    )

    stoker("resume", "run", "hooks.spy=false", "hooks.logger.scale=2")
    remote.assert_has_each_point_once(run)
    assert dict(remote.history("x")) == run.series("x")
    assert remote.run().data.tags["resumed_with.hooks.logger.scale"] == "2"


@pytest.mark.slow
def test_an_artifact_root_that_the_server_does_not_proxy_works_and_blocks_nothing(stoker, remote):
    remote.client.create_experiment(remote.experiment, str(stoker.folder / "blocked/root"))
    stoker.write("blocked", "This file is in the way.")
    run = stoker.train(LEARNING, *remote.overrides, "hooks.logger.media=true")
    assert ("Not a directory" in run.stderr, remote.run().info.status) == (True, "FINISHED")
    remote.assert_has_each_point_once(run)
    (stoker.folder / "blocked").unlink()
    stoker("sync", "run")
    assert next(stoker.folder.glob("blocked/**/model.safetensors")).read_bytes() == run.weights()


def test_a_broken_artifact_store_blocks_nothing_and_fails_the_check(stoker, remote):
    check = ["check", stoker.write("c.toml", LEARNING), *remote.overrides, "--online"]
    assert "and an upload" in stoker(*check).stderr
    assert [each.method for each in remote.proxy.requests[-2:]] == ["PUT", "DELETE"]
    remote.proxy.fault = lambda request: request.method == "PUT" and (403, {}, b"")
    assert "an upload with 403" in stoker(*check, status=2).stderr
    many = [f"hooks.l{number}={{plugin='logger', media=true}}" for number in range(20)]
    run = stoker.train(LEARNING, *remote.overrides, *many)
    assert remote.run().info.status == "FINISHED"
    remote.assert_has_each_point_once(run)


def test_the_answer_to_an_upload_may_take_longer_than_the_timeout(stoker, remote):
    remote.proxy.fault = lambda request: "safetensors" in request.path and time.sleep(4)
    run = stoker.train(LEARNING, *remote.overrides, "trackers.mlflow.timeout=1s")
    assert sum("safetensors" in each.path for each in remote.proxy.requests) == 1
    assert "stoker sync" not in run.stdout


def test_the_workspace_is_named_to_a_server_that_has_none(stoker, remote):
    from mlflow.utils.workspace_utils import WORKSPACE_HEADER_NAME

    check = ["check", stoker.write("c.toml", LEARNING), *remote.overrides, "--online"]
    refusal = stoker(*check, env={"MLFLOW_WORKSPACE": "default"}, status=2).stderr
    assert "unset MLFLOW_WORKSPACE" in refusal
    assert {each.headers[WORKSPACE_HEADER_NAME] for each in remote.proxy.requests} == {"default"}
    stoker.train(LEARNING, *remote.overrides, "train.epochs=1")
    stoker("resume", "run", "train.epochs=2", env={"MLFLOW_WORKSPACE": "other"})
    assert remote.history("train/loss")[-1][0] == 10


def test_a_given_run_takes_one_run_and_is_the_parent_of_a_sweeps_trials(stoker, remote):
    experiment = remote.client.create_experiment(remote.experiment)
    given = {"MLFLOW_RUN_ID": remote.client.create_run(experiment).info.run_id}
    sweep = LEARNING + '[sweep]\nmetric = "valid/loss"\nvalues = { seed = [1, 2] }'
    stoker("sweep", stoker.write("s.toml", sweep), *remote.overrides, "--out", "sweep", env=given)
    stoker.train(LEARNING, *remote.overrides, env=given)
    parents = {
        each.data.params["seed"]: each.data.tags.get("mlflow.parentRunId")
        for each in remote.client.search_runs([experiment])
    }
    assert parents == {"1": given["MLFLOW_RUN_ID"], "2": given["MLFLOW_RUN_ID"], "3": None}


@pytest.mark.slow
def test_another_kind_of_authentication_goes_through_the_package(stoker, remote):
    provider = """
        class Provider:
            def get_name(self): return "ours"
            def get_auth(self): return "me", "right"
    """
    install(stoker, "ours", provider)
    stoker.write("site-packages/ours-1.dist-info/METADATA", "Name: ours\nVersion: 1")
    stoker.write(
        "site-packages/ours-1.dist-info/entry_points.txt",
        "[mlflow.request_auth_provider]\nours = ours:Provider",
    )
    run = stoker.train(LEARNING, *remote.overrides, env={"MLFLOW_TRACKING_AUTH": "ours"})
    logged = [
        each for each in remote.proxy.requests if "log-batch" in each.path or each.method == "PUT"
    ]
    assert {each.headers["Authorization"] for each in logged} == {"Basic bWU6cmlnaHQ="}
    assert any("safetensors" in each.path for each in logged)
    remote.assert_has_each_point_once(run)


def test_a_stop_is_shown_as_killed(stoker, remote):
    stoker.train(LEARNING, *remote.overrides, "hooks.spy.stop_after=3", status=143)
    assert remote.run().info.status == "KILLED"


@pytest.mark.slow
def test_sync_delivers_a_backlog_to_a_tracker_that_the_run_never_had(stoker, remote):
    run = stoker.train(LEARNING, "train.epochs=600")
    assert re.search("mlflow: +http", stoker("sync", "run", *remote.overrides).stdout)
    remote.assert_has_each_point_once(run)


def test_wrong_credentials_are_said_at_once_and_lose_nothing(stoker, remote):
    remote.proxy.fault = lambda request: (
        request.headers["Authorization"] != "Basic bWU6cmlnaHQ=" and (401, {}, b"")
    )
    wrong = {"MLFLOW_TRACKING_TOKEN": "wrong"}
    config = stoker.write("c.toml", LEARNING)
    assert (
        "does not accept the credentials"
        in stoker("check", config, *remote.overrides, "--online", env=wrong, status=2).stderr
    )
    process, run = stoker.hold_at_step_7(*remote.overrides, env=wrong)
    wait_until(lambda: "does not accept the credentials" in run.messages(), "it is said")
    stoker.open("gate-7")
    assert "stoker sync run" in stoker.finish(process).stdout
    stoker.write(
        ".mlflow/credentials",
        "[mlflow]\r\nmlflow_tracking_username = me\r\nmlflow_tracking_password = right\r\n",
    )
    stoker("sync", "run", env=wrong)
    remote.assert_has_each_point_once(run)


def test_a_deleted_run_or_experiment_is_named_and_loses_nothing(stoker, remote):
    run = stoker.train(LEARNING, *remote.overrides, "hooks.spy.stop_after=3", status=143)
    found = remote.run().info
    remote.client.delete_run(found.run_id)
    assert "has been deleted on the server" in stoker("resume", "run", "hooks.spy=false").stderr
    remote.client.restore_run(found.run_id)
    stoker("sync", "run")
    remote.assert_has_each_point_once(run)
    remote.client.delete_experiment(found.experiment_id)
    assert (
        "restore it, or name another"
        in stoker.train(LEARNING, *remote.overrides, out="next").stderr
    )
