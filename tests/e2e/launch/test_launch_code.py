"""Whatever Stoker starts by itself runs the code of the launch."""

import json
import os
import py_compile
import shutil
import signal
import stat
import subprocess
import tarfile

import pytest
from test_nodes import finish_all, start_node
from test_submit import start_job, submit

from harness import BUILD, LEARNING, wait_until

CONFIG = """
[data]
batch_size = 4
workers = 1
prefetch = 1
shuffle = false
train = { plugin = "python", target = "rows.py:Rows" }
[model]
plugin = "mlp"
hidden = [4]
outputs = 2
[train]
steps = 20
[runtime]
threads = 1
"""

# The later samples call late(), which a test defines. No sample before step 7 imports anything.
ROWS = """
import importlib, importlib.util, sys
import numpy as np

SCALE = 1.0

class Rows:
    def __len__(self):
        return 80

    def __getitem__(self, index):
        extra = late(index) if 60 <= index < 70 else 0
        return np.float32([index / 80 * SCALE, extra]), index % 2
"""
NOTHING_LATE = "def late(index):\n    return 0\n"


def project(stoker, late=NOTHING_LATE, **modules):
    stoker.write("rows.py", ROWS + late)
    for name, text in modules.items():
        stoker.write(name.replace("__", "/").replace("INIT", "__init__") + ".py", text)


def edit(stoker, name="rows.py"):
    path = stoker.folder / name
    path.write_text(path.read_text().replace("1.0", "5.0"))


def kept_files(stoker, out="run"):
    with tarfile.open(stoker.folder / out / "code.tar") as archive:
        return {os.path.relpath("/" + name, stoker.folder) for name in archive.getnames()}


def kill_rank_at_gate(stoker, run):
    os.kill(run.pids("rank")[0], signal.SIGKILL)
    stoker.open("gate-7")


EVERY_KIND = """
def late(index):
    import half_written, removed, replaced, editable.inner, removed_package.inner
    from spaces.without.init import deep
    modules = [half_written, removed, replaced, editable.inner, removed_package.inner, deep]
    modules.append(importlib.import_module("by_" + "name"))
    spec = importlib.util.spec_from_file_location("anything", "tools/by_path.py")
    modules.append(importlib.util.module_from_spec(spec))
    spec.loader.exec_module(modules[-1])
    sys.path.append("third-party")
    import vendored
    return sum(each.VALUE for each in [*modules, vendored]) / 9
"""
# This is how setuptools and pip leave an editable install, whose folder is on no path.
EDITABLE_FINDER = """
import importlib.util, sys

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "editable":
            return importlib.util.spec_from_file_location(name, {init!r})

sys.meta_path.append(Finder)
"""


@pytest.mark.slow
def test_a_restart_ignores_whatever_happens_to_the_files(stoker, tmp_path_factory):
    names = "half_written removed replaced removed_package__INIT removed_package__inner by_name"
    names += f" spaces__without__init__deep tools__by_path third-party__vendored {'long' * 30}"
    project(stoker, EVERY_KIND, **dict.fromkeys(names.split(), "VALUE = 1.0\n"))
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    init = str(elsewhere / "checkout/src/editable/__init__.py")
    stoker.write(init, "")
    inner = stoker.write(f"{elsewhere}/checkout/src/editable/inner.py", "VALUE = 1.0\n")
    site = elsewhere / "site-packages"
    stoker.write(f"{site}/sitecustomize.py", EDITABLE_FINDER.format(init=init))
    origin = {"url": (elsewhere / "checkout").as_uri(), "dir_info": {"editable": True}}
    stoker.write(f"{site}/editable-1.dist-info/direct_url.json", json.dumps(origin))
    stoker.environment["PYTHONPATH"] = str(site)
    expected = stoker.undisturbed(CONFIG)

    process, run = stoker.hold_at_step_7(config=CONFIG)
    for name in ("rows.py", "by_name.py", "tools/by_path.py", "third-party/vendored.py", inner):
        edit(stoker, name)
    stoker.write("half_written.py", "VALUE = (")
    (stoker.folder / "removed.py").unlink()
    (stoker.folder / "replaced.py").unlink()
    stoker.write("replaced/__init__.py", "VALUE = 5.0\n")
    shutil.rmtree(stoker.folder / "removed_package")
    shutil.rmtree(stoker.folder / "spaces")
    stoker.write("numpy.py", "raise SystemExit('a new file has hidden a library')")
    kill_rank_at_gate(stoker, run)
    stoker.finish(process)
    assert (run.outcome(), run.status()["restarts"]) == (expected, 1)
    assert stat.S_IMODE((run.path / "code.tar").stat().st_mode) == 0o600
    listed = subprocess.check_output(["tar", "tf", run.path / "code.tar"], text=True)
    assert f"{'long' * 30}.py\n" in listed
    assert "site-packages" not in listed


def test_code_that_the_run_generates_is_found(stoker):
    late = """
def late(index):
    open("generated.py", "w").write("VALUE = 0")
    importlib.invalidate_caches()
    import generated
    return generated.VALUE
"""
    project(stoker, late)
    stoker.train(CONFIG)
    assert "generated.py" in kept_files(stoker)


def test_code_that_a_constructor_generates_replaces_what_an_earlier_run_has_left(stoker):
    generating = """
class Generating(Rows):
    def __init__(self):
        with open("generated.py", "w") as file:
            file.write("VALUE = 2")
        import generated
        assert generated.VALUE == 2
"""
    project(stoker, NOTHING_LATE + generating, generated="VALUE = 1")
    model = "hooks.generating={plugin='python', target='rows.py:Generating'}"
    assert stoker.train(CONFIG, model).status()["state"] == "completed"


def test_eval_names_the_code_that_has_changed(stoker):
    project(stoker)
    stoker.train(CONFIG, "data.valid.split_from=train")
    assert "code has changed" not in stoker("eval", "run").stderr
    edit(stoker)
    assert "the code has changed since the run: rows.py" in stoker("eval", "run").stderr


def test_a_traceback_shows_the_lines_that_ran(stoker):
    project(stoker, "def late(index):\n    raise ValueError('of' + ' the launch')\n")
    process, run = stoker.hold_at_step_7(config=CONFIG)
    stoker.write("rows.py", "# a line of today\n" * 40)
    kill_rank_at_gate(stoker, run)
    said = stoker.finish(process, 1).stderr
    assert f'File "{stoker.folder}/rows.py"' in said
    assert "raise ValueError('of' + ' the launch')" in said
    assert "a line of today" not in said


def test_a_process_that_the_code_spawns_gets_the_launchs_code_too(stoker):
    late = """
def late(index):
    import multiprocessing, helper
    if index > 60:
        return 0
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(helper.value) == 1
    return 0
"""
    project(stoker, late, helper="def value():\n    return 1.0\n")
    process, _ = stoker.hold_at_step_7(config=CONFIG)
    edit(stoker, "helper.py")
    stoker.open("gate-7")
    stoker.finish(process)


@pytest.mark.slow
def test_a_resume_by_hand_takes_todays_code_and_names_what_differs(stoker):
    late = "def late(index):\n    import helper\n    return helper.VALUE\n"
    project(stoker, late, helper="VALUE = 1.0\n", untouched="", gone="")
    helper = stoker.folder / "helper.py"
    py_compile.compile(str(helper))
    run = stoker.train(CONFIG, "train.steps=4")
    assert "changed" not in stoker("resume", "run").stderr

    # Python itself would take the old .pyc file, since the size and the time are the same.
    before = helper.stat()
    edit(stoker, "helper.py")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    (stoker.folder / "gone.py").unlink()
    said = stoker("resume", "run", "train.steps=20").stderr
    assert "the code has changed since the last start: gone.py, helper.py\n" in said
    assert "helper.py" in run.messages()
    (change,) = json.loads((run.path / "run.json").read_text())["code_changes"]
    assert change["files"] == ["gone.py", "helper.py"]
    stoker.write("helper.py", "VALUE = 5.00\n")
    assert run.weights() == stoker.train(CONFIG, out="today").weights()


def test_a_huge_project_is_searched_within_bounds(stoker):
    late = "def late(index):\n    from zoo import zebra\n    return zebra.VALUE\n"
    project(stoker, late, zoo__zebra="VALUE = 1.0\n", env__lib__module="")
    stoker.write("env/pyvenv.cfg", "")
    for number in range(2500):
        stoker.write(f"scripts/{number % 10}/s{number}.py", "")
    (stoker.folder / "circle").symlink_to(stoker.folder)
    stoker.train(CONFIG, "train.steps=1")
    kept = kept_files(stoker)
    assert {"rows.py", "zoo/zebra.py"} <= kept
    assert "env/lib/module.py" not in kept
    assert len(kept) < 2010


def test_a_file_that_the_search_missed_is_kept_from_its_first_import(stoker):
    late = (
        "def late(index):\n    sys.path.append('.hidden')\n    import far\n    return far.VALUE\n"
    )
    project(stoker, late)
    stoker.write(".hidden/far.py", "VALUE = 1.0\n")
    expected = stoker.undisturbed(CONFIG)
    process = stoker.start_training(CONFIG, "hooks.spy.gate_steps=[19]")
    stoker.reach("gate-19")
    edit(stoker, ".hidden/far.py")
    run = stoker.run()
    os.kill(wait_until(lambda: run.pids("rank"), "it shows its rank")[0], signal.SIGKILL)
    stoker.open("gate-19")
    stoker.finish(process)
    assert run.outcome() == expected
    assert ".hidden/far.py" in kept_files(stoker)


@pytest.mark.slow
def test_a_queued_and_a_requeued_job_run_the_submitted_code(stoker):
    project(stoker)
    expected = stoker.undisturbed(CONFIG)
    submit(stoker, "hooks.spy.stop_after=12", "--out", "run", config=CONFIG)
    edit(stoker)
    stoker.finish(start_job(stoker), 143)
    (stoker.folder / "rows.py").unlink()
    said = stoker.finish(start_job(stoker, SLURM_RESTART_COUNT="1")).stderr
    assert (stoker.run().outcome(), "code has changed" in said) == (expected, False)


@pytest.mark.slow
def test_a_requeued_script_of_ones_own_runs_the_code_of_its_first_start(stoker):
    project(stoker)
    expected = stoker.undisturbed(CONFIG)
    command = [CONFIG, "hooks.spy.stop_after=12", "--resume"]
    stoker.train(*command, env={"SLURM_JOB_ID": "5"}, status=143)
    edit(stoker)
    run = stoker.train(*command, env={"SLURM_JOB_ID": "5", "SLURM_RESTART_COUNT": "1"})
    assert run.outcome() == expected
    another_job = {"SLURM_JOB_ID": "6", "SLURM_RESTART_COUNT": "1"}
    assert "code has changed" in stoker.train(*command, env=another_job).stderr


def test_a_sweeps_later_trials_run_the_code_of_its_launch(stoker):
    project(stoker)
    expected = stoker.train(CONFIG, "model.lr=0.2", out="whole").weights()
    stoker.write("c.toml", CONFIG + "[hooks.spy]\ngate_steps = [7]\n")
    stoker.training = stoker.start(
        "sweep", "c.toml", "model.lr=0.1,0.2", "sweep.parallel=1", "--out", "sweep"
    )
    stoker.reach("gate-7")
    edit(stoker)
    stoker.open("gate-7")
    stoker.finish(stoker.training)
    assert stoker.run("sweep/trial-002").weights() == expected
    widened = stoker("sweep", "c.toml", "model.lr=0.1,0.2,0.3", "--out", "sweep", "--resume")
    assert "the code has changed since trial-001 ran: rows.py" in widened.stderr


def test_all_nodes_run_the_first_nodes_code(stoker):
    project(stoker, "def late(index):\n    import helper\n    return helper.VALUE\n")
    stoker.write("helper.py", "VALUE = 1.0\n")
    expected = stoker.undisturbed(CONFIG, "runtime.ranks=2")
    first = start_node(stoker, 0, config=CONFIG)
    wait_until((stoker.folder / "run/.invitation").exists, "node 0 waits for the other")
    edit(stoker, "helper.py")
    finish_all(stoker, [first, start_node(stoker, 1)])
    assert stoker.run().outcome() == expected


def test_a_native_plugin_may_be_rebuilt_meanwhile(stoker):
    expected = stoker.undisturbed(LEARNING)
    library = stoker.folder / "plugins/spy.so"
    stoker.write(library, (BUILD / "tests/working_plugins/spy.so").read_bytes())
    stoker.environment["STOKER_PLUGIN_PATH"] = str(library.parent)
    process, run = stoker.hold_at_step_7()
    library.unlink()
    library.write_bytes(b"\x7fELF, and the linker has got no further")
    kill_rank_at_gate(stoker, run)
    stoker.finish(process)
    assert (run.outcome(), run.status()["restarts"]) == (expected, 1)


def test_damaged_kept_code_is_refused(stoker):
    stoker.write("code.tar", "x" * 1024)
    assert "code.tar is missing, unreadable or damaged" in stoker.refused(
        LEARNING, "--code=code.tar"
    )
