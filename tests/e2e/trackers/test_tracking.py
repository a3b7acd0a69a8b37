"""What the core does for every tracker, and the webhook."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import LEARNING, SCRIPTED, wait_until
from servers import Server, unused_port

TRACKED = "trackers.file_tracker.path=points"
SECRET_PATH = "/services/T0/hunter2-secret"


def points(stoker):
    rows = (line.split() for line in stoker.lines("points"))
    return sorted(
        (int(step), name) for step, name in rows if not name.startswith(("system/", "speed/"))
    )


def wanted_points(run):
    return sorted((step, name) for step, name, _ in run.metrics())


@pytest.fixture
def receiver():
    with Server() as server:
        yield server


def webhook(server, **options):
    return [
        f"trackers.webhook.url={server.url}{SECRET_PATH}",
        *(f"trackers.webhook.{key}={value}" for key, value in options.items()),
    ]


def messages(server):
    return [json.loads(request.body) for request in server.requests]


def test_without_trackers_no_process_has_libcurl_or_a_network_socket(stoker):
    process, _ = stoker.hold_at_step_7()
    unix_sockets = Path("/proc/net/unix").read_text().split()
    for pid in stoker.survivors():
        assert "libcurl" not in Path(f"/proc/{pid}/maps").read_text()
        targets = [os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir()]
        assert all(each[8:-1] in unix_sockets for each in targets if each.startswith("socket:"))
    stoker.open("gate-7")
    stoker.finish(process)


def test_what_plugins_log_is_kept_without_any_tracker(stoker):
    run = stoker.train(LEARNING, "hooks.logger={names=['mine/x'], media=true}")
    assert run.series("mine/x") == {step: step for step in range(1, 21)}
    (image,), (file,) = run.events("image"), run.events("file")
    assert (run.path / image["file"]).read_bytes().startswith(b"\x89PNG")
    assert (run.path / file["file"]).read_text() == "a,b\n"


def test_the_core_logs_its_speed_and_use_of_the_machine(stoker):
    process = stoker.start_training(
        LEARNING, "train={epochs=1e9, log_every=1000}", "data.valid=false"
    )
    run = stoker.run()
    readings = wait_until(
        lambda: (run.path / "run.json").exists() and run.events("readings"), "they come"
    )
    stoker("stop", "run")
    stoker.finish(process, 143)
    values = readings[0]["values"]
    assert values.pop("speed/data_wait") >= 0
    assert sorted(name for name, value in values.items() if value > 0) == [
        "speed/samples_per_s",
        "system/cpu_cores",
        "system/memory_bytes",
        "system/open_files",
    ]


def test_a_tracker_follows_a_live_run_and_outlives_a_restart(stoker):
    process, run = stoker.hold_at_step_7(TRACKED)
    wait_until(lambda: (4, "train/loss") in points(stoker), "points arrive")
    tracker = run.pids("tracker")
    assert "tracker 0 (pid" in stoker("stacks", "run").stdout
    os.kill(run.pids("rank")[0], signal.SIGKILL)
    wait_until(lambda: run.status()["restarts"], "it has restarted")
    assert run.pids("tracker") == tracker
    stoker.open("gate-7")
    stoker.finish(process)
    assert points(stoker) == wanted_points(run)


@pytest.mark.parametrize("fault", ["crash", "hang", "retry", "exit"])
def test_a_tracker_that_breaks_down_loses_and_repeats_nothing(stoker, fault):
    faulty = f"trackers.file_tracker={{fault='{fault}', fault_at=9, once='struck'}}"
    run = stoker.train(LEARNING, faulty, "runtime.hang_timeout=2s")
    assert points(stoker) == wanted_points(run)
    assert (run.status()["restarts"], "stoker sync" in run.stdout) == (0, False)


def test_a_tracker_that_always_crashes_does_not_cost_the_run(stoker):
    run = stoker.train(
        LEARNING, "trackers.file_tracker={fault='crash', fault_at=9}", "runtime.max_restarts=1"
    )
    assert "stoker sync run" in run.stdout
    assert "write_to_nowhere" in run.stderr
    stoker("sync", "run", "trackers.file_tracker.fault=none")
    assert points(stoker) == wanted_points(run)


def test_a_refused_record_is_reported_and_blocks_nothing_else(stoker):
    run = stoker.train(LEARNING, "trackers.file_tracker={refuse_from=7, refuse_to=8}")
    assert points(stoker) == sorted(
        set(wanted_points(run)) - {(7, "train/loss"), (8, "train/loss")}
    )
    assert "no thanks; 'train/loss' of step 7" in run.stderr
    assert "stoker sync" not in run.stdout
    assert "has not taken 2 records" in stoker("sync", "run", status=1).stderr
    stoker("sync", "run", "trackers.file_tracker.refuse_to=0")
    assert points(stoker) == wanted_points(run)


def test_a_server_that_refuses_everything_costs_nothing(stoker):
    run = stoker.train(
        LEARNING, "train.epochs=20", "trackers.file_tracker={refuse_from=7, refuse_to=-1}"
    )
    assert "and so with everything else" in run.stderr
    stoker("sync", "run", "trackers.file_tracker={refuse_from=0, refuse_to=0}")
    assert points(stoker) == wanted_points(run)


def test_sync_needs_only_the_folder_and_delivers_once(stoker):
    run = stoker.train(SCRIPTED)
    assert "has no trackers" in stoker("sync", "run", status=2).stderr
    shutil.move(run.path, stoker.folder / "moved")
    config = stoker.folder / "moved/config.toml"
    config.write_text(config.read_text().replace("scripted_", "absent_"))
    for _ in range(2):
        assert "everything is delivered" in stoker("sync", "moved", TRACKED).stdout
    assert points(stoker) == wanted_points(stoker.run("moved"))


def test_a_damaged_cursor_is_said_and_starts_over(stoker):
    run = stoker.train(LEARNING, TRACKED)
    (cursor,) = run.path.glob("trackers/*.json")
    cursor.write_text(cursor.read_text()[:-9])
    (stoker.folder / "points").unlink()
    assert "is damaged" in stoker("sync", "run").stderr
    assert points(stoker) == wanted_points(run)


def test_the_webhook_tells_of_a_hang_and_of_the_end_in_plain_text(stoker, receiver):
    hang = ["hooks.spy={fault='hang', fault_at=2}", "runtime={hang_timeout='2s', max_restarts=0}"]
    stoker.train(LEARNING, "name='<!channel> & co'", *hang, *webhook(receiver), status=1)
    assert [each["stoker"]["event"] for each in messages(receiver)] == ["slow", "hang", "failed"]
    assert messages(receiver)[2]["text"].startswith(
        "&lt;!channel&gt; &amp; co failed at step 1: rank 0"
    )
    assert len({request.client_port for request in receiver.requests}) == 1


def test_the_webhook_has_the_shapes_of_discord_and_teams(stoker, receiver):
    name = "name=@everyone *a*" + "b" * 3000
    through = [
        "trackers.a={plugin='webhook', url='http://discord.com/api/webhooks/1/x'}",
        f"trackers.a.proxy={receiver.url}",
    ]
    stoker.train(LEARNING, name, *through)
    stoker("sync", "run", *webhook(receiver, format="teams"), "trackers.a=false")
    discord, teams = messages(receiver)
    assert discord["allowed_mentions"] == {"parse": []}
    assert (discord["content"][:16], len(discord["content"]) <= 2000) == (r"@everyone \*a\*b", True)
    (card,) = teams["attachments"]
    assert (teams["type"], card["contentType"]) == (
        "message",
        "application/vnd.microsoft.card.adaptive",
    )
    assert card["content"]["body"][0]["inlines"][0]["text"].startswith("@everyone *a*b")


def test_sync_tells_of_a_run_that_was_killed(stoker, receiver):
    process, run = stoker.hold_at_step_7(*webhook(receiver))
    os.kill(run.pids("supervisor")[0], signal.SIGKILL)
    stoker.finish(process, 1)
    for _ in range(2):
        stoker("sync", "run", *webhook(receiver))
    (message,) = messages(receiver)
    assert "failed at step" in message["text"]
    stoker("resume", "run", "hooks.spy=false", *webhook(receiver))
    assert messages(receiver)[1]["stoker"]["event"] == "completed"


def test_retry_after_is_honoured(stoker, receiver):
    receiver.fail_once_each((429, {"Retry-After": 2}, b""))
    stoker.train(LEARNING, *webhook(receiver))
    first, second = receiver.requests
    assert second.time - first.time >= 2


@pytest.mark.parametrize("fault", ["stall", "hang up", (503, {}, b""), "closed port"])
def test_a_silent_server_only_delays_the_exit_and_sync_delivers_the_rest(stoker, receiver, fault):
    receiver.fault = lambda _request: fault
    options = webhook(receiver, flush_timeout="1s")
    closed = [f"trackers.webhook.url=http://127.0.0.1:{unused_port()}"] * (fault == "closed port")
    run = stoker.train(LEARNING, *options, *closed)
    assert "deliver:    stoker sync run trackers.webhook.url=...\n" in run.stdout
    assert run.status()["state"] == "completed"
    receiver.fault, receiver.requests = lambda _request: None, []
    stoker("sync", "run", *options)
    assert [each["stoker"]["event"] for each in messages(receiver)] == ["completed"]


def test_ranks_exit_before_the_wait_which_a_signal_ends(stoker, receiver):
    receiver.fault = lambda _request: "stall"
    process = stoker.start_training(LEARNING, *webhook(receiver, flush_timeout="1h"))
    wait_until(lambda: receiver.requests, "it posts")
    assert len(stoker.survivors()) == 3
    process.terminate()
    assert "stoker sync run" in stoker.finish(process).stdout


def test_a_redirect_is_not_followed(stoker, receiver):
    with Server() as elsewhere:
        receiver.fault = lambda _request: (307, {"Location": elsewhere.url + SECRET_PATH}, b"")
        run = stoker.train(LEARNING, *webhook(receiver))
        assert f"a redirect to {elsewhere.url};" in run.stderr
        assert elsewhere.requests == []


def test_tls_is_verified_against_the_given_bundle(stoker):
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    making += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "ca.pem"]
    subprocess.run(making, cwd=stoker.folder, check=True, capture_output=True)
    both = stoker.write("both", "\n".join(stoker.lines("key") + stoker.lines("ca.pem")))
    with Server(stoker.folder / both) as server:
        config = stoker.write("c.toml", LEARNING)
        stoker("check", config, *webhook(server))
        assert (
            "set ca_bundle"
            in stoker("check", config, *webhook(server), "--online", status=2).stderr
        )
        assert server.requests == []
        stoker("check", config, *webhook(server, ca_bundle="ca.pem"), "--online")
        assert len(server.requests) == 1


def test_a_proxy_is_used(stoker, receiver):
    target = f"http://127.0.0.1:{unused_port()}/hook"
    stoker.train(LEARNING, f"trackers.webhook={{url='{target}', proxy='{receiver.url}'}}")
    assert [request.path for request in receiver.requests] == [target]


@pytest.mark.parametrize("address", ["me:hunter2@127.0.0.1:1", "http://me:hun/ter2@127.0.0.1:1"])
def test_a_password_in_any_address_is_left_out_of_the_config(stoker, address):
    given = [f"trackers.mlflow.{key}={address}" for key in ("uri", "proxy")]
    shown = stoker(
        "check", stoker.write("c.toml", LEARNING), *given, "trackers.mlflow.experiment=a:b@c"
    ).stdout
    assert ("ter2" in shown, shown.count("127.0.0.1:1"), "a:b@c" in shown) == (False, 2, True)


def test_secrets_reach_no_file_message_or_command_line(stoker, receiver):
    receiver.fault = lambda _request: (403, {}, b"")
    uri = f"trackers.mlflow.uri={receiver.url.replace('://', '://me:hunter2-password@')}"
    leak = "hooks.logger={print_variable='SOME_TOKEN'}"
    ordinary = "data.valid={plugin='scripted_data', features=6, anything=['?t=${SOME_TOKEN}']}"
    process, run = stoker.hold_at_step_7(
        *webhook(receiver), uri, leak, ordinary, env={"SOME_TOKEN": "hunter2-token"}
    )
    for pid in set(stoker.survivors()) - {process.pid}:
        assert b"hunter2" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    stoker.open("gate-7")
    ended = stoker.finish(process)
    stored = b"".join(each.read_bytes() for each in run.path.rglob("*") if each.is_file())
    assert b"hunter2" not in stored + ended.stdout.encode() + ended.stderr.encode()
    assert ended.stderr.count("[secret]") == 2
    assert "?t=${SOME_TOKEN}" in (run.path / "config.toml").read_text()
    assert any(request.headers["Authorization"] for request in receiver.requests)
