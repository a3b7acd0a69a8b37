"""The tests that take `clearml` can run against a real server too."""

import hashlib
import json
import re
import shutil
import subprocess
import uuid

import pytest

from clearml_remote import Remote
from clearml_stand_in import ACCESS_KEY, SECRET_KEY
from contract import assert_all_pass
from harness import LEARNING, PATIENCE_SECONDS, wait_until, warnings_in
from servers import Server, s3_server

TRACKED = (
    "trackers.clearml="
    f"{{project='Stoker tests/c++ (x)/a', flush_timeout='{PATIENCE_SECONDS // 2}s'}}"
)
EVERYTHING = "hooks.logger={media=true, extremes=true, names=['c/a-b', 'b-c/a', '2025-01-02']}"


def running_task(stand_in):
    wait_until(lambda: stand_in.pings, "it has pinged")
    (task,) = stand_in.tasks.values()
    assert task["status"] == "in_progress"
    return task


@pytest.mark.slow
def test_it_keeps_the_contract(stoker, stand_in):
    stoker.environment |= stand_in.environment
    assert_all_pass(stoker, LEARNING, TRACKED, "--online", table="trackers.clearml")


def test_everything_arrives(stoker, clearml):
    talk = [
        "data.valid={plugin='scripted_data', features=6, say='12:30:00'}",
        "trackers.clearml.tags=['t']",
        "group=tuning",
    ]
    commit = stoker.commit_folder()
    run = stoker.train(LEARNING, TRACKED, EVERYTHING, *talk, env=clearml.environment)
    task = clearml.task(run)
    assert f"/projects/{task['project']}/experiments/{task['id']}" in run.stdout
    assert (task["status"], task["name"], "t" in task["tags"]) == ("completed", "c__", True)
    assert task["script"]["version_num"] == commit
    assert "tuning" in task["tags"]
    assert task["hyperparams"]["model"]["lr"]["value"] == "0.05"
    assert task["configuration"]["config.toml"]["value"] == (run.path / "config.toml").read_text()
    clearml.assert_has_all_points(run)
    assert len(clearml.series(run, "a-b", "c")) == len(clearml.series(run, "a", "b\u2011c")) == 20
    assert re.search(r"12:30:00\n", clearml.log(run))
    assert "extreme is nan at step 1" in clearml.log(run)

    (image,) = clearml.events(run, "training_debug_image")
    assert clearml.fetch(image["url"]).startswith(b"\x89PNG")
    (artifact,) = task["execution"]["artifacts"]
    assert (clearml.fetch(artifact["uri"]), artifact["hash"]) == (
        b"a,b\n",
        hashlib.sha256(b"a,b\n").hexdigest(),
    )
    (model,) = clearml.call("models.get_all", task=[task["id"]])["models"]
    assert (task["models"]["output"][0]["model"], clearml.fetch(model["uri"])) == (
        model["id"],
        run.weights(),
    )
    assert (model["name"], model["ready"]) == ("c__ (last, step 20)", False)
    assert task["active_duration"] is not None
    assert task["runtime"]["command"].startswith("stoker run c.toml")
    assert task["runtime"]["cores"] >= 1
    assert not warnings_in(run.stderr)


def test_the_console_has_whole_lines_in_order_with_evaluations_and_the_result(stoker, clearml):
    stoker.write(
        "talker.py",
        "import os, time\n"
        "class Talker:\n"
        "    def after_epoch(self, clock):\n"
        "        for piece in ('10%\\r', 'epoch ', f'{clock.epoch}\\n'):\n"
        "            os.write(1, piece.encode()); time.sleep(0.1)\n"
        "        for number in range(9): __import__('stoker').info(f'line {number}')\n",
    )
    hook = "hooks.talker={plugin='python', target='talker.py:Talker'}"
    run = stoker.train(LEARNING, TRACKED, hook, env=clearml.environment)
    log = wait_until(lambda: "completed" in (text := clearml.log(run)) and text, "it is there")
    assert re.findall(r"(?m)^epoch (\d)$", log) == list("1234")
    assert re.findall(r"line (\d)", log) == list("012345678" * 4)
    assert re.search(r"(?m)^step \d+/20 .* samples/s", log)
    assert re.search(r"(?m)^step 5  epoch 1  .*valid/loss", log)
    assert re.search(r"completed at step 20\nresult: .*valid/loss", log)


def test_the_repository_and_its_diff_are_recorded_without_secrets(stoker, clearml):
    stoker.write("net.py", "WIDTH = 1\n")
    commit = stoker.commit_folder("net.py")
    remote = "https://me:hunter2-password@git.invalid/team/net.git"
    subprocess.run(["git", "-C", stoker.folder, "remote", "add", "origin", remote], check=True)
    lines = [
        "WIDTH = 2",
        "pad(token=tokens[0])",
        'API_KEY = "hunter2-literal"',
        "# hunter2-variable",
    ]
    stoker.write("net.py", "\n".join(lines) + "\n")
    environment = clearml.environment | {"SOME_TOKEN": "hunter2-variable"}
    task = clearml.task(stoker.train(LEARNING, TRACKED, env=environment))
    code = task["script"]
    assert (code["repository"], code["version_num"]) == ("https://git.invalid/team/net.git", commit)
    assert code["branch"] in ("main", "master")
    assert '+WIDTH = 2\n+pad(token=tokens[0])\n+API_KEY = "[secret]"\n+# [secret]\n' in code["diff"]
    assert "hunter2" not in str(task)


@pytest.mark.parametrize("project", ["2025-q1 models", "2025-01-02", "12:30:00/2025-01-02/end"])
def test_a_project_named_like_a_date_takes_several_runs(stoker, clearml, project):
    named = [TRACKED, f"trackers.clearml.project={project}"]
    runs = [stoker.train(LEARNING, *named, out=out, env=clearml.environment) for out in "ab"]
    assert len({clearml.task(run)["project"] for run in runs}) == 1


def test_an_extended_run_has_one_model_which_is_its_best(stoker, clearml):
    best = "checkpoint.best={metric='valid/loss', mode='max'}"
    run = stoker.train(LEARNING, TRACKED, "hooks.spy={}", env=clearml.environment)
    stoker("resume", "run", "train.epochs=8", best, "hooks.spy=false", env=clearml.environment)
    step = int(json.loads((run.path / "run.json").read_text())["result"]["best"]["checkpoint"][5:])
    task = clearml.task(run)
    (model,) = clearml.call("models.get_all", task=[task["id"]])["models"]
    assert step < 40
    assert (model["name"], clearml.fetch(model["uri"])) == (
        f"c__ (best, step {step})",
        run.weights(step),
    )
    assert (task["hyperparams"]["train"]["epochs"]["value"], "hooks" in task["hyperparams"]) == (
        "8",
        False,
    )


def test_sync_leaves_a_clone_alone(stoker, clearml):
    run = stoker.train(LEARNING, TRACKED, env=clearml.environment)
    original = clearml.task(run)["id"]
    clone = clearml.call("tasks.clone", task=original)["id"]
    clearml.call("tasks.delete", task=original, force=True)
    shutil.rmtree(run.path / "trackers")
    assert clone not in stoker("sync", "run", env=clearml.environment).stdout
    assert clearml.get(clone)["status"] == "created"


@pytest.mark.parametrize("status", [403, 404])
def test_files_that_come_after_the_end_leave_the_task_as_it_was(stoker, clearml, status):
    with Server() as files:
        files.fault = lambda _request: (status, {}, b"")
        broken = clearml.environment | {"CLEARML_FILES_HOST": files.url}
        check = ["check", stoker.write("c.toml", LEARNING), TRACKED, "--online"]
        assert f"an upload with {status}" in stoker(*check, env=broken, status=2).stderr
        run = stoker.train(LEARNING, TRACKED, "hooks.logger.media=true", env=broken)
    clearml.assert_has_all_points(run)
    before = clearml.task(run)
    assert before["status"] == "completed"
    assert "correct what the warning names, and then run stoker sync run" in run.stdout
    stoker(*check, env=clearml.environment)
    stoker("sync", "run", env=clearml.environment)
    task = clearml.task(run)
    assert (len(task["execution"]["artifacts"]), len(task["models"]["output"])) == (1, 1)
    assert all(task[key] == before[key] for key in ("status", "started", "active_duration"))


def test_an_upload_that_stalls_holds_up_no_point_abort_or_final_state(stoker, stand_in):
    stand_in.fault = lambda request: request.path.startswith("/files") and "stall"
    brief = "trackers.clearml.flush_timeout=6s"
    process, run = stoker.hold_at_step_7(
        TRACKED, brief, "hooks.logger.media=true", env=stand_in.environment
    )
    wait_until(lambda: any(each.path == "/files/" for each in stand_in.requests), "it uploads")
    task = running_task(stand_in)
    task.update(status_message="stopping")
    run.wait_until_stopping()
    stoker.open("gate-7")
    assert "deliver:    stoker sync run" in stoker.finish(process, 143).stdout
    assert task["status"] == "stopped"
    Remote(stand_in.environment).assert_has_all_points(run)


@pytest.mark.slow
def test_a_files_server_may_be_a_bucket(stoker, stand_in):
    import s3fs

    with s3_server() as port:
        keys = {"key": "test", "secret": "test-secret"}
        storage = s3fs.S3FileSystem(**keys, endpoint_url=f"http://127.0.0.1:{port}")
        storage.mkdir(bucket := uuid.uuid4().hex)
        entry = keys | {"host": f"127.0.0.1:{port}", "secure": False, "multipart": False}
        stoker.write("clearml.conf", json.dumps({"sdk": {"aws": {"s3": {"credentials": [entry]}}}}))
        environment = stand_in.environment | {
            "CLEARML_FILES_HOST": f"s3://127.0.0.1:{port}/{bucket}"
        }
        run = stoker.train(LEARNING, TRACKED, env=environment)
        (model,) = stand_in.models.values()
        assert storage.cat(model["uri"].partition(f"{port}/")[2]) == run.weights()


@pytest.mark.slow
def test_a_crash_a_stop_and_their_resumes_are_one_task(stoker, clearml):
    crash = [
        "hooks.spy={fault='crash', fault_at=12}",
        "runtime.max_restarts=0",
        "checkpoint.every_steps=10",
    ]
    run = stoker.train(LEARNING, TRACKED, *crash, env=clearml.environment, status=1)
    task = clearml.task(run)
    assert task["status"] == "failed"
    assert b"write_to_nowhere" in clearml.fetch(task["execution"]["artifacts"][0]["uri"])
    stoker(
        "resume",
        "run",
        "hooks.spy={fault='none', stop_after=2}",
        env=clearml.environment,
        status=143,
    )
    assert clearml.task(run)["status"] == "stopped"
    stoker("resume", "run", "hooks.spy=false", env=clearml.environment)
    assert clearml.task(run)["status"] == "completed"
    clearml.assert_has_all_points(run)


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
    clearml = Remote(stand_in.environment)
    clearml.assert_has_all_points(run)
    assert (clearml.task(run)["status"], "stoker sync" in run.stdout) == ("completed", True)
    stand_in.fault = lambda _request: None
    stoker("sync", "run", env=stand_in.environment)
    task = clearml.task(run)
    assert (task["status"], len(task["models"]["output"]), len(stand_in.files)) == (
        "completed",
        1,
        3,
    )


def test_an_abort_from_before_a_resume_does_not_stop_it(stoker, stand_in):
    # The task is running on the server, and the first start's points are still to be delivered.
    stand_in.fault = lambda request: request.path.endswith("add_batch") and (401, {}, b"")
    first = [TRACKED, "hooks.logger.media=true", "hooks.spy.stop_after=4"]
    stoker.train(LEARNING, *first, env=stand_in.environment, status=143)
    (task,) = stand_in.tasks.values()
    task.update(status="stopped", status_message="Stopped by me")
    stand_in.fault, stand_in.pings = lambda _request: None, 0
    process = stoker.start(
        "resume", "run", "hooks.spy={stop_after=99, gate_steps=[9]}", env=stand_in.environment
    )
    wait_until(lambda: stand_in.pings >= 2, "it has pinged for the old end, and in a poll")
    assert task["status"] == "in_progress"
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
