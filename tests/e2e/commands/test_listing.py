"""stoker ls, compare and logs; and what a run records about its origins."""

import csv
import io
import json
import platform
import re
import shutil
import signal
import subprocess

import numpy
import pytest

from harness import LEARNING, SCRIPTED, send, wait_until
from python_configs import NUMPY

BEST = "checkpoint.best.metric=valid/accuracy"
HOSTILE = '=cmd|"x",\x1b[2J\n<b>'


def listed(stoker, *words):
    return json.loads(stoker("ls", "--json", *words).stdout)


def folders(stoker, *words):
    return [run["folder"] for run in listed(stoker, *words)]


def summary(run):
    return json.loads((run.path / "run.json").read_text())


@pytest.fixture
def three(stoker):
    """In the order in which they start."""
    return [
        stoker.train(LEARNING, BEST, "model.lr=0.002", out="runs/slow"),
        stoker.train(LEARNING, BEST, "model.lr=0.1", "model.hidden=[9, 9]", out="runs/deep/fast"),
        stoker.train(LEARNING, "model.lr=1e30", "model.optimizer=sgd", out="runs/a", status=1),
    ]


def test_ls_shows_each_runs_state_progress_best_and_age(stoker, three):
    header, *rows = [line.split() for line in stoker("ls").stdout.splitlines()]
    assert header == ["folder", "state", "step", "best", "age"]
    for row, run in zip(rows[:2], three[:2], strict=True):
        best = max(run.series("valid/accuracy").values())
        assert row[:5] == [run.name, "completed", "20/20", "valid/accuracy", f"{best:.5g}"]
        assert row[5].endswith("s")
    assert rows[2][:2] == ["runs/a", "failed"]

    slow = listed(stoker)[0]
    assert slow["metrics"]["train/loss"] == three[0].series("train/loss")[20]
    assert slow["settings"]["model.lr"] == 0.002
    assert three[0].series("valid/accuracy")[slow["best"]["step"]] == slow["best"]["value"]


def test_without_a_best_checkpoint_the_latest_loss_is_shown_and_sorted_by(stoker):
    slow, fast = (stoker.train(LEARNING, f"model.lr={lr}", out=f"runs/{lr}") for lr in (1e-4, 0.1))
    assert f"valid/loss {fast.series('valid/loss')[20]:.5g} (latest)" in stoker("ls").stdout
    assert folders(stoker, "--sort", "best") == [fast.name, slow.name]


def test_ls_sorts_and_filters_by_columns_metrics_and_settings(stoker, three):
    slow, fast, failed = (run.name for run in three)
    assert listed(stoker, slow)[0]["best"]["value"] < listed(stoker, fast)[0]["best"]["value"]
    for words, expected in {
        "--sort best": [fast, slow, failed],
        "--sort best --reverse": [slow, fast, failed],
        "--sort valid/loss": [fast, slow, failed],
        "--sort folder": [failed, fast, slow],
        "--reverse": [failed, fast, slow],
        "--where state=completed --where model.lr<=2e-3": [slow],
        "--where model.lr!=0.10": [slow, failed],
        "--where model.hidden=[9,9]": [fast],
        "--where folder~deep": [fast],
        "--where age<1h --where valid/accuracy>=0": [slow, fast],
        "--where age>2d": [],
    }.items():
        assert folders(stoker, *words.split()) == expected, words
    shown = stoker("ls", "--show", "seed,model.optimizer", "--sort", "model.lr").stdout
    assert shown.splitlines()[0].split()[-3:] == ["seed", "model.optimizer", "model.lr"]
    assert shown.splitlines()[1].split()[-3:] == ["3", "adamw", "0.002"]

    for words, message in {
        "--sort lr": "did you mean",
        "--show model.dropuot": "did you mean model.dropout?",
        "--where completed": "write KEY=VALUE",
        "--where model.lr>high": "give a number",
        "nowhere": "nowhere does not exist",
    }.items():
        assert message in stoker("ls", *words.split(), status=2).stderr


def test_ls_follows_a_live_run_and_then_a_killed_one(stoker):
    process = stoker.start_training(LEARNING, BEST, "hooks.spy.gate_steps=[7]")
    stoker.reach("gate-7")
    run = stoker.run()
    wait_until(lambda: run.saved_steps() == [5], "the best is saved")
    wait_until(lambda: listed(stoker)[0]["metrics"].get("valid/loss"), "its metrics are shown")
    (live,) = listed(stoker)
    assert (live["state"], live["total_steps"], live["best"]["step"]) == ("running", 20, 5)
    assert live["best"]["value"] == live["metrics"]["valid/accuracy"]
    send([*run.pids("supervisor"), process.pid], signal.SIGKILL)
    stoker.finish(process, None)
    wait_until(lambda: listed(stoker)[0]["state"] == "failed", "the kill is noticed")
    assert listed(stoker)[0]["best"] == live["best"]


def test_damaged_folders_are_reported_and_the_rest_is_listed(stoker):
    good = stoker.train(SCRIPTED, out="runs/good").path
    whole = summary(stoker.run("runs/good"))
    damages = {
        "torn": (good / "run.json").read_text()[:200],
        "newer": json.dumps(whole | {"format": 99}),
        "mistyped": json.dumps(whole | {"started": [], "metrics": {"a": "b"}}),
        "lost": None,
    }
    for name, text in damages.items():
        file = shutil.copytree(good, good.with_name(name)) / "run.json"
        file.unlink() if text is None else file.write_text(text)
    (good.with_name("torn") / ".lock").unlink()
    stoker.write("runs/foreign/run.json", "{}")
    good.with_name("circle").symlink_to(good.parent)

    listing = stoker("ls")
    states = {row.split()[0]: row.split()[1] for row in listing.stdout.splitlines()[1:]}
    damaged = {f"runs/{name}": "damaged" for name in damages}
    assert states == damaged | {"runs/good": "completed", "runs/newer": "newer"}
    assert all(f"{run} is {states[run]}: " in listing.stderr for run in damaged)
    assert "use a newer Stoker" in listing.stderr
    assert len(stoker("compare", "runs", "--csv").stdout.splitlines()) == 6


def test_ls_without_runs_says_so(stoker):
    assert "there are no runs" in stoker("ls").stderr
    assert listed(stoker) == []
    assert "holds no run" in stoker("compare", ".", status=2).stderr


def test_names_stay_text_in_the_terminal_and_in_a_spreadsheet(stoker):
    stoker.train(SCRIPTED, f"name={json.dumps(HOSTILE)}", "group=@sum", out="runs/a")
    stoker.train(SCRIPTED, out="runs/+1\x1b[1m")
    for words in (["ls", "--show", "name,group"], ["compare", "runs"], ["logs", "runs/a"]):
        assert "\x1b" not in stoker(*words).stdout
    assert len(stoker("ls", "--show", "name").stdout.splitlines()) == 3
    first, _ = csv.DictReader(io.StringIO(stoker("ls", "--csv").stdout))
    assert first["name"] == "'" + HOSTILE.replace("\x1b", r"\x1b")
    assert (first["group"], first["step"]) == ("'@sum", "9")
    assert listed(stoker)[0]["name"] == HOSTILE


def test_compare_shows_what_differs_beside_the_results(stoker, three):
    slow, fast, _ = three
    shown = stoker("compare", slow.name, fast.name).stdout
    rows = {line.split("  ")[0]: line.split()[-2:] for line in shown.splitlines()}
    assert list(rows)[:4] == ["run", "model.hidden", "model.lr", "state"]
    assert rows["run"] == ["slow", "deep/fast"]
    assert rows["model.lr"] == ["0.002", "0.1"]
    assert rows["valid/loss"] == [f"{run.series('valid/loss')[20]:.5g}" for run in (slow, fast)]

    table = list(csv.DictReader(io.StringIO(stoker("compare", "runs", "--csv").stdout)))
    assert {row["run"]: row["checkpoint.best.mode"] for row in table} == {
        "runs/a": "",
        fast.name: "max",
        slow.name: "max",
    }

    other = stoker.train(LEARNING, BEST, "model.lr=0.002", "data.valid.samples=21", out="other")
    compared = json.loads(stoker("compare", slow.name, other.name, "--json").stdout)
    assert compared["settings"] == {"data.valid.samples": [20, 21]}
    assert compared["origins"] == {}
    assert (
        "the same"
        in stoker("compare", slow.name, shutil.copytree(slow.path, stoker.folder / "copy")).stderr
    )


def test_compare_notices_data_that_changed_under_the_same_name(stoker):
    table = "data.valid={plugin='csv', path='v.csv', label='y'}"
    for name, first in [("before", 1), ("after", 2)]:
        stoker.write("v.csv", f"a,b,c,d,e,f,y\n{first},2,3,4,5,6,0\n1,2,3,4,5,6,2\n")
        stoker.train(LEARNING, table, out=name)
    compared = json.loads(stoker("compare", "before", "after", "--json").stdout)
    assert (compared["settings"], list(compared["origins"])) == ({}, ["fingerprint of valid"])


def test_logs_tell_the_whole_story(stoker):
    stoker.write(
        "talker.py",
        "class Talker:\n"
        "    def after_epoch(self, clock):\n"
        "        print('10%\\r90%\\rdone', clock.epoch, '\\x1b[31m', flush=True)\n"
        "    def on_shutdown(self):\n"
        "        print('no newline', end='', flush=True)\n",
    )
    talker = "hooks.talker={plugin='python', target='talker:Talker'}"
    stoker.train(LEARNING, talker, "train.epochs=2")
    stoker("resume", "run", "train.epochs=3")
    lines = [line[20:] for line in stoker("logs", "run").stdout.splitlines()]
    assert [line for line in lines if line.startswith("[rank-0]")] == [
        r"[rank-0] done 1 \x1b[31m",
        r"[rank-0] done 2 \x1b[31m",
        "[rank-0] no newline",
        r"[rank-0] done 3 \x1b[31m",
        "[rank-0] no newline",
    ]
    assert sum("valid/loss" in line for line in lines) == 3
    assert "stoker: completed at step 10" in lines
    assert lines[-1] == "stoker: completed at step 15"


def test_logs_follow_a_run_to_its_end_or_until_nobody_reads(stoker):
    process, _ = stoker.hold_at_step_7()
    assert "completed" not in stoker("logs", "run").stdout
    follower = stoker.start("logs", "run", "-f")
    assert "saved step 4" in stoker.shell("stoker logs run -f | grep -m1 'saved step'").stdout
    assert follower.poll() is None
    stoker.open("gate-7")
    stoker.finish(process)
    assert stoker.finish(follower).stdout.endswith("stoker: completed at step 20\n")


def test_a_run_records_what_it_takes_to_repeat_it(stoker):
    stoker.recovery = []
    stoker.write("notes.txt", "a")
    commit = stoker.commit_folder()
    run = stoker.train(NUMPY, "train.epochs=1")
    recorded = summary(run)
    assert (recorded["git_commit"], recorded["git_dirty"]) == (commit, False)
    (command,) = recorded["commands"]
    assert command["words"] == ["stoker", "run", "c.toml", "train.epochs=1", "--out", "run"]
    assert command["directory"] == str(stoker.folder)
    versions = recorded["versions"]
    assert versions["python"]["numpy"] == numpy.__version__
    assert versions["python"]["python"] == platform.python_version()
    assert versions["plugins"]["mlp"]["version"] == "1"
    assert re.search(r"\d", versions["libraries"]["libopenblas"])
    assert recorded["data"]["valid"]["contents"]["samples"] == 11

    subprocess.run(["git", "-C", stoker.folder, "add", "notes.txt"], check=True)
    stoker("resume", "run", "train.epochs=2")
    assert [each["git_dirty"] for each in summary(run)["commands"]] == [False, True]
    assert summary(stoker.train(SCRIPTED, out="dirty"))["git_dirty"] is True


def test_the_recorded_diff_has_the_code_that_ran_and_leaves_the_repository_alone(stoker):
    source = """import pathlib, new
class Hook:
    def after_epoch(self, clock): pathlib.Path("hook.py").write_text("edited = True")
"""
    stoker.write("hook.py", source)
    stoker.commit_folder("hook.py")
    stoker.write("new.py", "untracked = True\n")
    before = sorted(stoker.folder.glob(".git/**/*"))
    hook = "hooks.own={plugin='python', target='hook.py:Hook'}"
    sweep = LEARNING + '[sweep]\nparallel = 1\nmetric = "valid/loss"\nvalues = { seed = [1, 2] }'
    stoker("sweep", stoker.write("c.toml", sweep), hook, "--out", "sweep")
    first, second = (each.read_text() for each in stoker.folder.glob("sweep/trial-*/git.diff"))
    assert (first, "+untracked = True" in second, "hook.py" in second) == (second, True, False)
    assert sorted(stoker.folder.glob(".git/**/*")) == before


def test_the_recorded_command_holds_no_secret(stoker):
    stoker.recovery = []
    hook = ["trackers.webhook.on=[]", "trackers.webhook.url=http://127.0.0.1:1/s3"]
    run = stoker.train(SCRIPTED, *hook)
    assert summary(run)["commands"][0]["words"][3:5] == [hook[0], "trackers.webhook.url=***"]
