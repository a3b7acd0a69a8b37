"""What a release has stored is read, delivered and resumed; what a later one has is refused."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from harness import ROOT, in_own_mounts, warnings_in
from python_configs import NUMPY, dataset, hook

RELEASES = sorted(ROOT.glob("tests/releases/[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def expected(request, stoker):
    shutil.copytree(request.param, stoker.folder, dirs_exist_ok=True)
    return json.loads((request.param / "expected.json").read_text())


def where_it_ran(stoker):
    lines = ["mount -t tmpfs none /mnt"]
    for name, folder in {"env": sys.prefix, "project": stoker.folder}.items():
        lines += [f"mkdir /mnt/{name}", f"mount --bind {shlex.quote(str(folder))} /mnt/{name}"]
    return {"prefix": in_own_mounts("\n".join([*lines, "cd /mnt/project"]))}


def resealed(text):
    """As docs/formats.md says."""
    head, key, rest = text.rpartition('"checksum":"')
    if not key:
        return text
    summed = subprocess.check_output(["xxhsum", "-H3"], input=head, text=True)
    return head + key + re.search("[0-9a-f]{16}", summed)[0] + rest[16:]


def test_its_folders_are_read(stoker, expected):
    for name, metrics in expected.items():
        assert stoker.run(name).metrics() == list(map(tuple, metrics["stored"]))
    listed = stoker("ls", ".", "--json")
    assert listed.stderr == ""
    runs = {each["folder"]: each for each in json.loads(listed.stdout)}
    states = {name: runs[name]["state"] for name in expected}
    assert states == dict.fromkeys(expected, "stopped") | {"finished": "completed"}
    assert runs["native"]["settings"]["model.hidden"] == [5]
    assert "stopped at step 7" in stoker("logs", "native").stdout
    assert "model.lr" in stoker("compare", "sweep").stdout
    assert not warnings_in(stoker("report", ".").stderr)
    evaluated = json.loads(stoker("eval", "finished", "--json").stdout)
    assert evaluated["metrics"]["valid/loss"] == pytest.approx(
        runs["finished"]["best"]["value"], rel=1e-4
    )


@pytest.mark.parametrize(
    ("expected", "name"),
    [
        pytest.param(
            release,
            name,
            id=f"{release.name}-{name}",
            marks=[pytest.mark.slow] * (name not in ("native", "finished")),
        )
        for release in RELEASES
        for name in json.loads((release / "expected.json").read_text())
    ],
    indirect=["expected"],
)
def test_its_runs_resume_as_they_did_under_it(stoker, expected, name):
    """Within rounding, since the machine and its libraries may differ."""
    resumed = stoker("resume", name, **where_it_ran(stoker))
    assert not re.search("warning: (?!the checkpoint was made with numerics)", resumed.stderr)
    wanted = {
        (step, key): value
        for step, key, value in expected[name]["resumed"]
        if not key.endswith(("_runtime", "_per_second"))
    }
    metrics = {(step, key): value for step, key, value in stoker.run(name).metrics()}
    assert {each: metrics.get(each) for each in wanted} == pytest.approx(wanted, rel=1e-3)
    assert max(metrics)[0] == max(wanted)[0]
    if name == "python":
        assert stoker.lines("ledger.txt") == [str(step) for step in range(1, max(wanted)[0] + 1)]


@pytest.mark.parametrize("expected", RELEASES[1:], ids=lambda path: path.name, indirect=True)
def test_its_mirror_is_restored(stoker, expected):
    shutil.rmtree(stoker.folder / "finished")
    words = ["native.toml", "--out", "finished", "--resume", "mirror=/mnt/project/mirror"]
    assert "resuming from" in stoker("run", *words, **where_it_ran(stoker)).stderr
    assert stoker.run("finished").metrics() == list(map(tuple, expected["finished"]["stored"]))


@pytest.mark.parametrize("is_old", [True, False])
def test_a_run_whose_text_was_dropped_keeps_its_batches(stoker, is_old):
    """The model of such a run may unpack `x, y = batch`, which a third field would break."""
    cast = "transforms=[{plugin='cast', dtype='float32'}]"
    sets = [dataset(name, "texts:Items", "['named']", cast) for name in ("train", "valid")]
    stoker.train(NUMPY, *sets, hook("writer", "texts:Hook"), "train.epochs=1")
    for file in stoker.folder.glob("run/checkpoints/*/manifest.json") if is_old else ():
        file.write_text(resealed(file.read_text().replace("keeps_text", "unknown")))
    for file in stoker.folder.glob("hook-*"):
        file.unlink()
    stoker("eval", "run")
    for epochs in (2, 3):
        assert not warnings_in(stoker("resume", "run", f"train.epochs={epochs}").stderr)
    batches = stoker.batches("hook-train") + stoker.batches("hook-valid")
    assert {(type(batch), len(batch)) for batch in batches} == {(list, 2) if is_old else (dict, 3)}


def test_its_trackers_keep_their_place_and_a_new_one_gets_everything(stoker, expected):
    stoker("sync", "python", "trackers.tensorboard={}", **where_it_ran(stoker))
    assert stoker.lines("ledger.txt") == [str(step) for step in range(1, 8)]
    events = EventAccumulator(str(stoker.folder / "python/tensorboard")).Reload()
    steps = [step for step, name, _ in expected["python"]["stored"] if name == "train/loss"]
    assert [each.step for each in events.Tensors("train/loss")] == steps


@pytest.mark.usefixtures("expected")
def test_its_sweep_is_widened_without_running_a_trial_again(stoker):
    journal = stoker.folder / "sweep/trial-001/events.jsonl"
    before = journal.read_bytes()
    words = ["native.toml", "--out", "sweep", "--resume", "trackers.tensorboard=false"]
    stoker("sweep", *words, "model.lr=0.01,0.1,0.2", **where_it_ran(stoker))
    assert journal.read_bytes() == before
    assert stoker.run("sweep/trial-003").status()["state"] == "completed"


@pytest.mark.usefixtures("expected")
@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ("finished/run.json", ["status", "metrics", "logs", "sync", "resume", "eval"]),
        ("finished/checkpoints/*/manifest.json", ["resume", "eval"]),
        ("finished/trackers/*.json", ["sync"]),
        ("sweep/sweep.json", ["sweep"]),
    ],
)
def test_a_newer_format_is_refused_plainly_and_left_alone(stoker, files, commands):
    for file in stoker.folder.glob(files):
        file.write_text(resealed(re.sub(r'("format": ?)\d+', r"\g<1>999", file.read_text())))
    newer = {file: file.read_bytes() for file in stoker.folder.glob(files)}
    for command in commands:
        words = [command, files.partition("/")[0], *["--resume"] * (command == "sweep")]
        refused = stoker(*words, status=None, **where_it_ran(stoker))
        assert refused.returncode in (1, 2)
        assert re.search("has format 999, but .* use a newer Stoker", refused.stderr)
    assert {file: file.read_bytes() for file in stoker.folder.glob(files)} == newer


@pytest.mark.usefixtures("expected")
def test_a_later_releases_run_is_not_called_damaged(stoker):
    summary = stoker.folder / "finished/run.json"
    stored = json.loads(summary.read_text())
    summary.write_text(json.dumps(stored | {"versions": {"stoker": "999.0.0"}}))
    resumed = stoker("resume", "finished", **where_it_ran(stoker))
    assert "is from Stoker 999.0.0, and this is only" in resumed.stderr
    summary.write_text(json.dumps(stored | {"format": 999}))
    assert json.loads(stoker("ls", "finished", "--json").stdout)[0]["state"] == "newer"
