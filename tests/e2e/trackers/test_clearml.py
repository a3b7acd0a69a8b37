"""Against the stand-in. With STOKER_TEST_CLEARML=1, those that need no faults run against the
server that the CLEARML_ variables name."""

import base64
import hashlib
import json
import os
import re
import urllib.request

import pytest

from clearml_stand_in import ACCESS_KEY, SECRET_KEY, ClearMl
from contract import assert_all_pass
from harness import LEARNING, PATIENCE_SECONDS, wait_until, warnings_in

TRACKED = (
    "trackers.clearml="
    f"{{project='Stoker tests/c++ (x)/a', flush_timeout='{PATIENCE_SECONDS // 2}s'}}"
)
EVERYTHING = "hooks.logger={media=true, extremes=true, names=['c/a-b', 'b-c/a', '2025-01-02']}"


class Remote:
    """Reads a task back through the API."""

    def __init__(self, environment):
        self.environment = environment
        pair = f"{environment['CLEARML_API_ACCESS_KEY']}:{environment['CLEARML_API_SECRET_KEY']}"
        self.authorisation = f"Basic {base64.b64encode(pair.encode()).decode()}"
        self.authorisation = f"Bearer {self.call('auth.login')['token']}"

    def fetch(self, url, body=None):
        headers = {"Authorization": self.authorisation, "Content-Type": "application/json"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(urllib.request.Request(url, body, headers)).read()

    def call(self, name, **fields):
        url = f"{self.environment['CLEARML_API_HOST']}/v2.23/{name}"
        return json.loads(self.fetch(url, json.dumps(fields).encode()))["data"]

    def task(self, run):
        tag = "stoker-" + json.loads((run.path / "run.json").read_text())["id"]
        (only,) = self.call("tasks.get_all", tags=[tag], search_hidden=True)["tasks"]
        return only

    def events(self, run, kind):
        return self.call(
            "events.get_task_events", task=self.task(run)["id"], event_type=kind, batch_size=10000
        )["events"]

    def log(self, run):
        return "".join(each["msg"] for each in self.events(run, "log"))

    def series(self, run, metric, variant):
        points = self.events(run, "training_stats_scalar")
        return {
            each["iter"]: each["value"]
            for each in points
            if (each["metric"], each["variant"]) == (metric, variant)
        }

    def assert_has_all_points(self, run):
        # A real server takes a moment to show what it has stored.
        wanted = pytest.approx(run.series("train/loss"))
        wait_until(lambda: self.series(run, "loss", "train") == wanted, "all points are there")


@pytest.fixture
def stand_in():
    with ClearMl() as server:
        yield server
    assert server.complaints == []


@pytest.fixture
def remote(stand_in):
    is_real = os.environ.get("STOKER_TEST_CLEARML")
    real = {name: value for name, value in os.environ.items() if name.startswith("CLEARML_")}
    return Remote(real if is_real else stand_in.environment)


def running_task(stand_in):
    wait_until(lambda: stand_in.pings, "it has pinged")
    (task,) = stand_in.tasks.values()
    assert task["status"] == "in_progress"
    return task


@pytest.mark.slow
def test_it_keeps_the_contract(stoker, stand_in):
    stoker.environment |= stand_in.environment
    assert_all_pass(stoker, LEARNING, TRACKED, "--online", table="trackers.clearml")


def test_everything_arrives(stoker, remote):
    talk = [
        "data.valid={plugin='scripted_data', features=6, say='12:30:00'}",
        "trackers.clearml.tags=['t']",
        "group=tuning",
    ]
    commit = stoker.commit_folder()
    run = stoker.train(LEARNING, TRACKED, EVERYTHING, *talk, env=remote.environment)
    task = remote.task(run)
    assert f"/projects/{task['project']}/experiments/{task['id']}" in run.stdout
    assert (task["status"], task["name"], "t" in task["tags"]) == ("completed", "c__", True)
    assert task["script"]["version_num"] == commit
    assert "tuning" in task["tags"]
    assert task["hyperparams"]["model"]["lr"]["value"] == "0.05"
    assert task["configuration"]["config.toml"]["value"] == (run.path / "config.toml").read_text()
    remote.assert_has_all_points(run)
    assert len(remote.series(run, "a-b", "c")) == len(remote.series(run, "a", "b\u2011c")) == 20
    assert re.search(r"12:30:00\n", remote.log(run))
    assert "extreme is nan at step 1" in remote.log(run)

    (image,) = remote.events(run, "training_debug_image")
    assert remote.fetch(image["url"]).startswith(b"\x89PNG")
    (artifact,) = task["execution"]["artifacts"]
    assert (remote.fetch(artifact["uri"]), artifact["hash"]) == (
        b"a,b\n",
        hashlib.sha256(b"a,b\n").hexdigest(),
    )
    (model,) = remote.call("models.get_all", task=[task["id"]])["models"]
    assert (task["models"]["output"][0]["model"], remote.fetch(model["uri"])) == (
        model["id"],
        run.weights(),
    )
    assert not warnings_in(run.stderr)


@pytest.mark.slow
def test_a_crash_a_stop_and_their_resumes_are_one_task(stoker, remote):
    crash = [
        "hooks.spy={fault='crash', fault_at=12}",
        "runtime.max_restarts=0",
        "checkpoint.every_steps=10",
    ]
    run = stoker.train(LEARNING, TRACKED, *crash, env=remote.environment, status=1)
    task = remote.task(run)
    assert task["status"] == "failed"
    assert b"write_to_nowhere" in remote.fetch(task["execution"]["artifacts"][0]["uri"])
    stoker(
        "resume",
        "run",
        "hooks.spy={fault='none', stop_after=2}",
        env=remote.environment,
        status=143,
    )
    assert remote.task(run)["status"] == "stopped"
    stoker("resume", "run", "hooks.spy=false", env=remote.environment)
    assert remote.task(run)["status"] == "completed"
    remote.assert_has_all_points(run)


def test_lost_replies_make_no_second_task_or_model(stoker, stand_in):
    stand_in.fail_once_each("lose the reply")
    run = stoker.train(LEARNING, TRACKED, EVERYTHING, env=stand_in.environment)
    stand_in.fault = lambda _request: None
    assert (len(stand_in.projects), len(stand_in.tasks), len(stand_in.models)) == (1, 1, 1)
    Remote(stand_in.environment).assert_has_all_points(run)


@pytest.mark.parametrize(
    "change",
    [{"status": "stopped", "status_message": "Stopped by me"}, {"status_message": "stopping"}],
)
def test_an_abort_saves_and_stops_the_run(stoker, stand_in, change):
    process, run = stoker.hold_at_step_7(TRACKED, env=stand_in.environment)
    task = running_task(stand_in)
    task.update(change)
    run.wait_until_stopping()
    stoker.open("gate-7")
    assert "clearml: the task was aborted" in stoker.finish(process, 143).stdout
    assert (run.saved_steps(), task["status"]) == ([4, 7], "stopped")
    stoker("resume", "run", env=stand_in.environment)
    assert task["status"] == "completed"


def test_the_servers_time_out_and_an_expired_token_are_overcome(stoker, stand_in):
    process, _ = stoker.hold_at_step_7(TRACKED, env=stand_in.environment)
    task = running_task(stand_in)
    stand_in.tokens.clear()
    task.update(status="stopped", status_message="Forced stop (non-responsive)")
    wait_until(lambda: task["status"] == "in_progress", "it is reopened")
    stoker.open("gate-7")
    assert not warnings_in(stoker.finish(process).stderr)


def test_a_published_task_is_left_alone(stoker, stand_in):
    stoker.train(LEARNING, TRACKED, env=stand_in.environment)
    (task,) = stand_in.tasks.values()
    task["status"] = "published"
    assert (
        "has been published"
        in stoker("resume", "run", "train.epochs=5", env=stand_in.environment).stderr
    )
    assert task["status"] == "published"


def test_a_point_that_always_gives_a_500_is_left_out(stoker, stand_in):
    stand_in.poisoned_metric = "loss", 7
    run = stoker.train(LEARNING, TRACKED, env=stand_in.environment)
    assert "'train/loss' of step 7" in run.stderr
    assert set(Remote(stand_in.environment).series(run, "loss", "train")) == set(range(1, 21)) - {7}


@pytest.mark.slow
def test_a_short_burst_of_500s_loses_nothing(stoker, stand_in):
    burst = iter([(500, {}, b'{"meta": {"result_subcode": 0}}')] * 20)
    stand_in.fault = lambda request: next(burst, None) if "add_batch" in request.path else None
    run = stoker.train(LEARNING, TRACKED, env=stand_in.environment)
    assert "stoker sync" not in run.stdout
    Remote(stand_in.environment).assert_has_all_points(run)


@pytest.mark.slow
def test_a_file_server_that_is_down_holds_up_nothing_else(stoker, stand_in):
    stand_in.fault = lambda request: request.path.startswith("/files") and (503, {}, b"")
    run = stoker.train(LEARNING, TRACKED, "hooks.logger.media=true", env=stand_in.environment)
    remote = Remote(stand_in.environment)
    remote.assert_has_all_points(run)
    assert (remote.task(run)["status"], "stoker sync" in run.stdout) == ("completed", True)
    stand_in.fault = lambda _request: None
    stoker("sync", "run", env=stand_in.environment)
    task = remote.task(run)
    assert (task["status"], len(task["models"]["output"]), len(stand_in.files)) == (
        "completed",
        1,
        3,
    )


def test_an_abort_from_before_a_resume_does_not_stop_it(stoker, stand_in):
    # The task is running on the server, and the first start's file is still to be delivered.
    stand_in.fault = lambda request: request.path.startswith("/files") and (401, {}, b"")
    first = [TRACKED, "hooks.logger.media=true", "hooks.spy.stop_after=4"]
    stoker.train(LEARNING, *first, env=stand_in.environment, status=143)
    (task,) = stand_in.tasks.values()
    task.update(status="stopped", status_message="Stopped by me")
    stand_in.fault, stand_in.pings = lambda _request: None, 0
    process = stoker.start(
        "resume", "run", "hooks.spy={stop_after=99, gate_steps=[9]}", env=stand_in.environment
    )
    running_task(stand_in)
    stoker.open("gate-9")
    stoker.finish(process, 0)


def test_credentials_come_from_clearml_conf_unless_a_variable_is_set(stoker, stand_in):
    config = stoker.write("c.toml", LEARNING)
    assert "no server is named" in stoker("check", config, TRACKED, status=2).stderr
    keys = f'files_server = "{stand_in.url}/files", '
    keys += f'credentials {{"access_key": "{ACCESS_KEY}", "secret_key": "{SECRET_KEY}"}}'
    stoker.write(
        "clearml.conf", f"\ufeffapi {{\r\n  api_server: {stand_in.url} # ours\r\n  {keys}\r\n}}"
    )
    assert "accepts the credentials" in stoker("check", config, TRACKED, "--online").stderr
    wrong = {"CLEARML_API_SECRET_KEY": "wrong"}
    assert (
        "does not accept the credentials"
        in stoker("check", config, TRACKED, "--online", env=wrong, status=2).stderr
    )
    assert stand_in.projects == {}
