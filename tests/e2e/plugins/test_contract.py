"""`stoker plugins test` finds each defect, blames the right plugin, and passes sound ones."""

import signal

import pytest

from contract import assert_all_pass, checks_of, having
from harness import IS_THOROUGH, LEARNING, ROOT, file_fault
from idx_files import CONFIG, write_set
from recording import inline, step
from servers import Server

SLOPPY = """
[data]
batch_size = 4
workers = 1
[data.train]
plugin = "sloppy"
transforms = ["sloppy"]
[model]
plugin = "sloppy"
[train]
epochs = 1000
[hooks.first]
plugin = "sloppy"
[hooks.second]
plugin = "sloppy"
[trackers.sloppy]
[runtime]
threads = 1
"""
DATASET, TRANSFORM = "data.train", "data.train.transforms.sloppy"
MODEL, HOOK, TRACKER = "model", "hooks.first", "trackers.sloppy"
KINDS = [DATASET, TRANSFORM, MODEL, HOOK, TRACKER]
CODE = ROOT / "tests/e2e/user_code/sloppy_code.py"


def test_sound_plugins_of_every_kind_pass_every_check(stoker):
    checks = checks_of(stoker, SLOPPY, *(f"{table}.defect=caches" for table in KINDS))
    common = "runs files threads memory forks signals"
    wanted = {
        DATASET: "inside written order process",
        TRANSFORM: "inside written input order process",
        MODEL: "repeat resume",
        HOOK: "repeat resume",
        "hooks.second": "repeat resume",
        TRACKER: "rewind durable replay",
    }
    assert having("ok", checks) == set(checks) - {(MODEL, "repeat")}
    assert "as timings would, and are not compared" in checks[MODEL, "repeat"]["text"]
    assert set(checks) == {
        (table, check) for table, own in wanted.items() for check in f"{common} {own}".split()
    }
    assert sorted(each.name for each in stoker.folder.iterdir()) == ["c.toml", "scratch"]


def test_checkpoints_that_wait_for_a_slow_disk_are_no_leak_of_the_model(stoker):
    stoker.environment.update(file_fault("slow", 1))
    # Spaced so that each quarter of the run could begin with one more of them in memory.
    overrides = ["model.hidden=[4096]", "checkpoint.every_steps=14", "train.steps_per_epoch=40"]
    assert_all_pass(stoker, LEARNING, *overrides, table=MODEL)
    assert (stoker.folder / "fault.reached").exists()


def test_a_hooks_leak_is_not_blamed_on_a_model_with_large_checkpoints(stoker):
    overrides = ["model.hidden=[4096]", "hooks.sloppy.defect=leaks_memory"]
    checks = checks_of(stoker, LEARNING, *overrides, status=1)
    assert having("failed", checks) == {("hooks.sloppy", "memory")}


OF_WRITERS = [
    ("counts", "order process", "came out differently the second time"),
    ("uses_pid", "process", "in another process"),
    ("overruns", "inside", "4 bytes past the end of the field x"),
    ("underruns", "inside", "4 bytes before the start of the field x"),
    ("leaves_gap", "written", "byte 12 of 16 in the field x"),
    ("adds", "written", "depends on what its memory held"),
]
OF_LEARNERS = [
    ("unseeded", "repeat", "in a second run with the same seed"),
    ("forgets", "resume", "after a resume from step 27"),
    ("loads_another", "resume", "no tensor 'other'"),
    ("leaks_files_in_save", "files", "open file"),
]
OF_ALL = [
    ("leaks_files", "files", "open file"),
    ("leaks_threads", "threads", "thread"),
    ("leaks_memory", "memory", "iB more"),
    ("leaks_files_at_birth", "files", "with each instance"),
    ("leaks_threads_at_birth", "threads", "with each instance"),
    ("leaks_memory_at_birth", "memory", "with each instance"),
    ("forks", "forks", "it called fork"),
    ("handles", "signals", "a handler for SIGTERM"),
    ("handles_at_birth", "signals", "a handler for SIGTERM"),
    ("crashes", "runs", "SIGSEGV"),
]
DEFECTS = [
    *((table, *each) for table in (DATASET, TRANSFORM) for each in OF_WRITERS),
    *((table, *each) for table in (MODEL, HOOK, "hooks.second") for each in OF_LEARNERS),
    *((table, *each) for table in KINDS for each in OF_ALL),
    (DATASET, "fails_at_last", "runs", "at sample 63"),
    (TRANSFORM, "writes_input", "input", "wrote to its input"),
    (TRANSFORM, "reads_more", "input", "outside the box"),
    (TRACKER, "duplicates", "replay", "stored twice"),
    (TRACKER, "truncates", "replay", "is gone after a fresh instance"),
    (TRACKER, "starts_once", "replay", "that run exists already"),
    (TRACKER, "refuses_old_steps", "rewind", "steps must increase"),
    (TRACKER, "drops_old_steps", "rewind", "dropped the new value of step 45"),
    (TRACKER, "buffers", "durable", "only after the call"),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "defect", "failing", "words"), DEFECTS, ids=[f"{a}-{b}" for a, b, *_ in DEFECTS]
)
def test_a_defect_fails_its_own_check_of_its_own_table(stoker, table, defect, failing, words):
    checks = checks_of(stoker, SLOPPY, f"{table}.defect={defect}", status=1)
    assert having("failed", checks) == {(table, check) for check in failing.split()}
    result = checks[table, failing.split()[0]]
    assert words in result["text"]
    assert result["fix"]


@pytest.mark.slow
@pytest.mark.parametrize("table", [DATASET, MODEL])
def test_a_hang_is_a_failure_with_its_place(stoker, table):
    overrides = [f"{table}.defect=hangs", "runtime.hang_timeout=2s"]
    checks = checks_of(stoker, SLOPPY, *overrides, status=1)
    assert having("failed", checks) == {(table, "runs")}
    assert "2s" in checks[table, "runs"]["text"]


@pytest.mark.parametrize(
    ("defect", "failing"),
    [
        ("none", ""),
        ("counts_reads", "order process"),
        ("uses_pid", "process"),
        ("leaks_files", "files"),
        ("leaks_threads", "threads"),
        ("leaks_memory", "memory"),
        ("handles", "signals"),
        ("forks", "forks"),
    ],
)
def test_a_python_dataset_is_tested_without_a_model(stoker, defect, failing):
    config = f'[data.train]\nplugin = "python"\ntarget = "{CODE}:Points"\n'
    checks = checks_of(
        stoker, config, f"data.train.args.defect={defect}", status=int(bool(failing))
    )
    assert having("failed", checks) == {(DATASET, check) for check in failing.split()}
    assert (DATASET, "runs") in having("ok", checks)


def test_the_field_that_differs_in_another_process_is_the_one_named(stoker):
    stoker.write("mine.py", "import os\ndef pairs():\n    return [([0.5, 1.5], os.getpid())] * 9")
    config = '[data.train]\nplugin = "python"\ntarget = "mine.py:pairs"\n'
    cast = "data.train.transforms=[{plugin='cast', dtype='float32'}]"
    assert "in the field y" in checks_of(stoker, config, cast, status=1)[DATASET, "process"]["text"]


def test_a_python_hook_with_global_state_fails_the_resume(stoker):
    config = f'{LEARNING}[hooks.counter]\nplugin = "python"\ntarget = "{CODE}:Forgetful"\n'
    checks = checks_of(stoker, config, status=1)
    assert having("failed", checks) == {("hooks.counter", "resume")}
    assert "batches at step 28" in checks["hooks.counter", "resume"]["text"]


def test_the_report_says_what_failed_how_to_fix_it_and_what_was_left(stoker):
    words = ["plugins", "test", stoker.write("c.toml", SLOPPY), "data.train.defect=overruns"]
    report = stoker(*words, status=1).stdout
    assert report.startswith("data.train (dataset sloppy)\n  ok        runs, written, order")
    assert "\n  FAILED    inside: it wrote up to 4 bytes past the end of the field x" in report
    assert "\n  fix       Write no more elements" in report
    assert "model (model sloppy)\n  untested  runs: " in report
    assert report.endswith(" checks passed, 1 failed\n")


def test_ctrl_c_ends_it_and_leaves_nothing(stoker):
    config = stoker.write("c.toml", LEARNING)
    words = ["plugins", "test", config, "hooks.spy.gate_steps=[7]"]
    stoker.training = stoker.start(*words, env={"TMPDIR": str(stoker.folder)})
    stoker.reach("gate-7")
    stoker.training.send_signal(signal.SIGINT)
    stoker.open("gate-7")
    assert stoker.finish(stoker.training, 130).stdout == ""
    assert not list(stoker.folder.glob("stoker-plugins-test*"))


def test_a_tracker_reaches_its_server_only_when_asked(stoker):
    with Server() as server:
        webhook = f"trackers.webhook.url={server.url}"
        assert having("untested", checks_of(stoker, LEARNING, webhook)) == {
            ("trackers.webhook", "runs")
        }
        assert server.requests == []
        assert_all_pass(stoker, LEARNING, webhook, "--online", table="trackers.webhook")
        assert server.requests


@pytest.mark.parametrize("crew", ["runtime.device=simulated", *["runtime.ranks=2"] * IS_THOROUGH])
def test_the_shipped_plugins_pass_that_no_example_has(stoker, crew):
    """Those of the examples, MLflow and ClearML are held to it beside their other tests."""
    write_set(stoker)
    transforms = [
        step("flip"),
        step("crop", size=[3, 2]),
        step("transpose", axes=[1, 0]),
        step("cast", dtype="float32"),
        step("resize", size=[5, 5]),
        step("random_resized_crop", size=[4, 4]),
        step("normalise", mean=1, std=2),
    ]
    overrides = [
        f"data.train.transforms={inline(transforms)}",
        "data.valid={split_from='train', transforms='${data.train.transforms}'}",
        "hooks.early_stopping.metric=valid/loss",
        "trackers.tensorboard={}",
    ]
    assert_all_pass(stoker, CONFIG, *overrides, crew, table="trackers.tensorboard")


UNUSUAL = """
import sqlite3, numpy, stoker

class Cyclic:
    def __len__(self):
        return 64

    def __getitem__(self, index):
        held = {"bytes": numpy.ones(100_000)}
        held["itself"] = held
        return numpy.full(6, index, "float32"), index % 3

class Database:
    def open(self, run):
        self.base, self.itself = sqlite3.connect("metrics.db"), self
        self.base.execute("create table if not exists points (step)")

class Lines:
    def __init__(self, file):
        self.file = file

    def on_metric(self, event):
        with open(self.file, "a") as lines:
            print(event.seq, event.value, file=lines)

has_greeted = False

class Greeter:
    def after_batch(self, batch):
        global has_greeted
        if not has_greeted:
            stoker.log("greeting", 1)
        has_greeted = True
"""


@pytest.mark.slow
def test_garbage_is_no_leak_and_a_trackers_own_file_is_spared(stoker):
    stoker.write("unusual.py", UNUSUAL)
    stoker.write("mine.txt", "real")
    words = [
        "data.train={plugin='python', target='unusual:Cyclic'}",
        "model.outputs=3",
        "trackers.base={plugin='python', target='unusual:Database'}",
        "trackers.lines={plugin='python', target='unusual:Lines'}",
        f"trackers.lines.args.file={stoker.folder}/mine.txt",
    ]
    checks = checks_of(stoker, LEARNING, *words)
    assert ("trackers.lines", "replay") in having("ok", checks)
    assert ("trackers.base", "replay") in having("untested", checks)
    assert stoker.lines("mine.txt") == ["real"]


@pytest.mark.slow
def test_a_metric_that_only_a_resumed_run_logs_is_found(stoker):
    stoker.write("unusual.py", UNUSUAL)
    greeter = "hooks.greeter={plugin='python', target='unusual:Greeter'}"
    checks = checks_of(stoker, LEARNING, greeter, status=1)
    assert "greeting at step 28" in checks["hooks.greeter", "resume"]["text"]


def test_a_run_too_short_for_leaks_says_so(stoker):
    assert (MODEL, "files") in having("untested", checks_of(stoker, LEARNING, "train.steps=9"))
