"""The real SDK writes offline, and its files are read back. Online, the server only fails."""

import json
import os
import signal
import struct
import zlib

import pytest

from harness import LEARNING, PATIENCE_SECONDS, wait_until, warnings_in
from servers import Server

OFFLINE = f"trackers.wandb={{mode='offline', flush_timeout='{PATIENCE_SECONDS // 2}s'}}"
FAILING_FINISH = """
import sys
if "tracker" in sys.orig_argv:
    import wandb
    def fail(*_): raise wandb.Error("no")
    wandb.Run.finish = fail
"""


def records_in(path):
    """The file is a LevelDB log, after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, whole = path.read_bytes(), 7, b""
    while at < len(content):
        if (left := -at % 32768) in range(1, 7):
            at += left
            continue
        checksum, size, kind = struct.unpack_from("<IHB", content, at)
        piece = content[at + 7 : (at := at + 7 + size)]
        assert zlib.crc32(bytes([kind]) + piece) == checksum
        whole += piece
        if kind in (1, 4):
            yield Record.FromString(whole)
            whole = b""


def values_of(items):
    return {"/".join(each.nested_key) or each.key: json.loads(each.value_json) for each in items}


class Sessions:
    def __init__(self, run):
        files = sorted(run.path.glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime)
        self.records = [record for file in files for record in records_in(file)]

    def all(self, kind):
        return [getattr(each, kind) for each in self.records if each.HasField(kind)]

    def rows(self):
        return [values_of(each.item) for each in self.all("history")]

    def series(self, name):
        return [(row["step"], row[name]) for row in self.rows() if name in row]

    def assert_has_each_point_once(self, run):
        for name in ("train/loss", "valid/accuracy"):
            assert self.series(name) == list(run.series(name).items())
        steps = [row["_step"] for row in self.rows()]
        assert steps == sorted(set(steps))
        assert {each.run_id for each in self.all("run")} == {
            json.loads((run.path / "run.json").read_text())["id"]
        }


def test_everything_arrives(stoker):
    (temporary := stoker.folder / "tmp").mkdir()
    given = ["trackers.wandb={project='p', entity='e', tags=['t']}", "group=tuning"]
    logged = [
        "hooks.logger={media=true, names=['step']}",
        "checkpoint.best={metric='valid/loss', mode='max'}",
    ]
    run = stoker.train(
        LEARNING, OFFLINE, *given, *logged, env={"TMPDIR": str(temporary), "WANDB_RUN_ID": "other"}
    )
    found = Sessions(run)
    found.assert_has_each_point_once(run)
    begun = found.all("run")[0]
    assert (begun.project, begun.entity, begun.run_group, begun.display_name, begun.tags) == (
        "p",
        "e",
        "tuning",
        "c",
        ["t"],
    )
    assert any(values_of(each.update).get("model.lr") == 0.05 for each in found.all("config"))
    assert any((each.glob_name, each.step_metric) == ("*", "step") for each in found.all("metric"))
    assert len(found.series("logged/step")) == 20
    kinds = {value for row in found.rows() for key, value in row.items() if key.endswith("_type")}
    assert kinds == {"image-file", "html-file"}
    assert (
        "&lt;b&gt;" in next(run.path.glob("wandb/offline-*/files/media/html/**/*.html")).read_text()
    )
    assert "completed at step 20" in "".join(each.line for each in found.all("output_logger"))
    file, model = found.all("artifact")
    assert (file.type, model.type, "best" in model.aliases) == ("file", "model", True)
    assert model.manifest.contents[0].local_path == str(run.checkpoint(5) / "model.safetensors")
    assert [each.exit_code for each in found.all("exit")] == [0]
    assert "trackers.wandb.mode=online` sends it" in run.stdout
    assert (warnings_in(run.stderr), list(temporary.iterdir())) == ([], [])


@pytest.mark.slow
def test_kills_a_crash_and_a_stop_leave_one_run_with_each_point_once(stoker):
    process, run = stoker.hold_at_step_7(
        OFFLINE, "hooks.spy={fault='crash', fault_at=10}", "runtime.max_restarts=0"
    )
    wait_until(lambda: list(run.path.glob("wandb/offline-*/files/config.toml")), "it has begun")
    os.kill(run.pids("tracker")[0], signal.SIGKILL)
    stoker.open("gate-7")
    stoker.finish(process, 1)
    untracked = "trackers.wandb=false"
    stoker("resume", "run", untracked, "hooks.spy={fault='none', stop_after=5}", status=143)
    stoker("resume", "run", "hooks.spy=false")
    stoker("sync", "run", OFFLINE)
    found = Sessions(run)
    found.assert_has_each_point_once(run)
    assert [each.exit_code for each in found.all("exit")] == [1, 255, 0]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["stall", (503, {}, b""), (401, {}, b"")])
def test_a_failing_server_holds_up_neither_training_nor_the_exit(stoker, fault):
    with Server() as server:
        server.fault = lambda _request: fault
        account = {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": "hunter2".ljust(40, "0")}
        process, run = stoker.hold_at_step_7("trackers.wandb.flush_timeout=1s", env=account)
        wait_until(lambda: server.requests, "it asks the server")
        stoker.open("gate-7")
        assert "stoker sync run" in stoker.finish(process).stdout
    stored = b"".join(each.read_bytes() for each in run.path.rglob("*") if each.is_file())
    assert b"hunter2" not in stored
    if fault == "stall":
        stoker("sync", "run", env={"WANDB_MODE": "offline"})
        Sessions(run).assert_has_each_point_once(run)


@pytest.mark.slow
def test_sync_gives_up_on_a_session_that_always_fails_at_its_end(stoker):
    stoker.train(LEARNING)
    stoker.write("site/sitecustomize.py", FAILING_FINISH)
    brief = "trackers.wandb={mode='offline', flush_timeout='1s'}"
    assert (
        "SDK says: no" in stoker("sync", "run", brief, env={"PYTHONPATH": "site"}, status=1).stderr
    )


def test_what_the_sdk_would_refuse_is_refused_before_the_run(stoker):
    assert "none of / " in stoker.refused(LEARNING, "trackers.wandb.project=a/b")
    stoker.write("old/wandb-0.19.0.dist-info/METADATA", "Name: wandb\nVersion: 0.19.0")
    assert "not 0.19.0; upgrade it" in stoker.refused(LEARNING, OFFLINE, env={"PYTHONPATH": "old"})
