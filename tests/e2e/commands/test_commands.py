import csv
import io
import json
import os
import pty
import re
import subprocess

import pytest

from harness import LEARNING, SCRIPTED, wait_until

COMMANDS = ["run", "resume", "check", "status", "metrics", "plugins", "bench"]
PROGRESS = r"step \d+/20  epoch \d+  loss \S+  \S+ samples/s  data wait \d+%  \S+ left"


def test_version_and_help(stoker):
    assert re.fullmatch(r"stoker \d+\.\d+\.\d+\n", stoker("--version").stdout)
    overview = stoker("--help").stdout
    for command in COMMANDS:
        assert re.search(rf"^ +{command} +\w", overview, re.M)
        assert f"stoker {command}" in stoker(command, "--help").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Subcommands"),
        (["rnu", "c.toml"], "did you mean `stoker run`?"),
        (["run"], "CONFIG is required"),
        (["run", "c.toml", "--resume"], "requires --out"),
        (["run", "absent.toml"], "cannot read absent.toml"),
        (["run", "c.toml", "oops"], "write KEY=VALUE"),
        (["metrics", ".", "--format", "xml"], "xml"),
        (["status", "."], "holds no run"),
        (["resume", "absent"], "does not exist"),
        (["plugins", "mpl"], "did you mean 'mlp'?"),
    ],
)
def test_bad_usage_exits_with_2(stoker, words, message):
    stoker.write("c.toml", LEARNING)
    assert message.lower() in stoker(*words, status=2).stderr.lower()


def test_progress_is_plain_lines_when_not_on_a_terminal(stoker):
    run = stoker.train(LEARNING)
    assert len(re.findall(rf"^{PROGRESS}$", run.stderr, re.M)) >= 2
    assert "\x1b" not in run.stderr
    assert run.stdout.splitlines()[-1].split() == ["folder:", "run"]


def test_progress_is_redrawn_on_a_terminal(stoker):
    screen, terminal = pty.openpty()
    stoker.train(LEARNING, stderr=terminal, env={"TERM": "xterm"})
    os.write(terminal, b"END")
    shown = b""
    while not shown.endswith(b"END"):
        shown += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert re.search(PROGRESS + r"\r\x1b\[K", shown.decode())
    assert not re.search(PROGRESS + r"\r?\n", shown.decode())


def test_runs_started_together_get_folders_of_their_own(stoker):
    config = stoker.write("c.toml", LEARNING)
    for process in [stoker.start("run", config, "name=../a b") for _ in range(3)]:
        stoker.finish(process)
    assert len(list(stoker.folder.glob("runs/___a_b-*/run.json"))) == 3


def test_a_run_may_not_hide_other_runs(stoker):
    stoker.train(LEARNING, out="many/first")
    for folder in ("many", "runs", "./runs/", str(stoker.folder / "runs")):
        assert "for many runs" in stoker("run", "c.toml", "--out", folder, status=2).stderr
    assert [path.name for path in (stoker.folder / "many").iterdir()] == ["first"]
    assert not (stoker.folder / "runs").exists()

    stoker.write("mine/sweep.json", "{}")
    assert "is a sweep" not in stoker("resume", "mine", status=2).stderr
    stoker.train(LEARNING, out="mine")
    stoker.train(LEARNING, out="mine/inner")
    stoker("resume", "mine")


@pytest.mark.parametrize("command", ["run", "submit", "sweep"])
def test_an_empty_folder_name_does_not_pass_for_the_default(stoker, command):
    words = [command, stoker.write("c.toml", LEARNING), "--out", "", "--resume"]
    assert "--out: the path is empty" in stoker(*words, status=2).stderr
    assert not (stoker.folder / "runs").exists()


def test_a_folder_with_a_run_or_a_users_config_is_refused(stoker):
    run = stoker.train(LEARNING)
    journal = (run.path / "events.jsonl").read_bytes()
    assert "add --resume" in stoker.train(LEARNING, status=2).stderr
    assert (run.path / "events.jsonl").read_bytes() == journal
    stoker.write("mine/config.toml", "precious")
    stoker.write("mine/run.json", '{"format": 1}')
    assert "overwrite" in stoker.train(LEARNING, "--resume", out="mine", status=2).stderr
    assert stoker.lines("mine/config.toml") == ["precious"]


def test_status_follows_a_run(stoker):
    process = stoker.start_training(SCRIPTED, "data.workers=2", "hooks.spy.gate_steps=[4]")
    stoker.reach("gate-4")
    run = stoker.run()
    wait_until(lambda: run.status()["step"] == 4, "the status shows step 4")
    status = run.status()
    assert (status["state"], status["epoch"], status["restarts"]) == ("running", 2, 0)
    roles = [each["role"] for each in status["processes"]]
    assert roles == ["keeper", "supervisor", "rank", "loader", "loader"]
    assert {each["pid"] for each in status["processes"]} == set(stoker.survivors())
    assert status["processes"][0]["pid"] == process.pid
    assert status["processes"][2]["phase"] == "training"
    assert "running at step 4 of 9" in stoker("status", "run").stdout
    stoker.open("gate-4")
    stoker.finish(process)
    status = run.status()
    assert (status["state"], status["step"], status["processes"]) == ("completed", 9, [])


def test_metrics_are_the_journals_at_full_precision(stoker):
    run = stoker.train(LEARNING)
    rows = list(csv.DictReader(io.StringIO(stoker("metrics", "run").stdout)))
    from_csv = [(int(row["step"]), row["name"], float(row["value"])) for row in rows]
    recorded = [
        (record["step"], name, value)
        for record in run.events("metrics")
        for name, value in record["values"].items()
    ]
    assert from_csv == run.metrics() == sorted(recorded)
    assert [record["seq"] for record in run.events()] == list(range(1, len(run.events()) + 1))
    assert all(record["time"] > 0 for record in run.events())


def test_users_text_stays_text(stoker):
    config = SCRIPTED.replace("[data.valid]", '[data."=cmd()"]')
    run = stoker.train(config, r'model.extra="a,\"b\"\u001b[2J"', r'name="x\u001b]0;y"')
    assert "\x1b" not in run.stdout + run.stderr + stoker("status", "run").stdout
    names = {row["name"] for row in csv.DictReader(io.StringIO(stoker("metrics", "run").stdout))}
    assert '\'=cmd()/a,"b"\\x1b[2J' in names
    assert run.series('=cmd()/a,"b"\x1b[2J')


def test_what_a_plugin_prints_reaches_stderr_and_its_log(stoker):
    run = stoker.train(SCRIPTED, "data.valid.say=hello", "train={epochs=1, sanity_check=false}")
    assert stoker.lines("run/logs/loader-0.log") == ["hello"] * 7
    assert "hello" in run.stderr
    assert "hello" not in run.stdout


def test_bench_needs_no_model_and_stores_nothing(stoker):
    config = stoker.write("c.toml", '[data.train]\nplugin = "synthetic"\nfeatures = 10')
    result = json.loads(stoker("bench", config, "--json").stdout)
    assert result["samples"] == 1024 * result["epochs"] > 0
    assert result["samples_per_s"] == pytest.approx(result["samples"] / result["seconds"])
    assert result["bytes_per_s"] == pytest.approx(result["samples_per_s"] * (10 * 4 + 8))
    assert [each.name for each in stoker.folder.iterdir()] == ["c.toml"]


def test_bench_gives_the_size_that_batches_had(stoker):
    config = stoker.write("c.toml", '[data.train]\nplugin = "synthetic"\nsamples = 10')
    assert "in batches of up to 10," in stoker("bench", config, "data.batch_size=64").stdout


def test_a_run_without_a_folder_prints_stacks_for_a_hang_but_not_for_its_warning(stoker):
    words = ["data.train.fault=hang", "runtime.hang_timeout=4s"]
    printed = stoker("bench", stoker.write("c.toml", SCRIPTED), *words, status=1).stderr
    assert "mischief::wait_for_ever" in printed
    assert not re.search(r"^== [\d :-]+: loader 0", printed, re.M)


def test_a_full_or_closed_stderr_does_not_hold_up_the_run(stoker):
    reader, writer = os.pipe()
    chatty = ["data.train.say=" + "x" * 5000, "train.epochs=40"]
    assert "completed" in stoker.train(SCRIPTED, *chatty, stderr=writer).stdout
    os.close(reader)
    assert "completed" in stoker.train(SCRIPTED, *chatty, out="closed", stderr=writer).stdout
    os.close(writer)


def test_output_that_cannot_be_written_is_an_error(stoker):
    stoker.train(LEARNING, stdout=subprocess.DEVNULL)
    with open("/dev/full", "w") as full:
        assert "No space left" in stoker("metrics", "run", stdout=full, status=2).stderr


def test_a_newer_format_is_refused(stoker):
    run = stoker.train(LEARNING)
    summary = json.loads((run.path / "run.json").read_text())
    stoker.write("run/run.json", json.dumps({**summary, "format": 2}))
    for words in (["status", "run"], ["metrics", "run"], ["resume", "run"]):
        assert "use a newer Stoker" in stoker(*words, status=2).stderr
    assert "use a newer Stoker" in stoker.train(LEARNING, "--resume", status=2).stderr
