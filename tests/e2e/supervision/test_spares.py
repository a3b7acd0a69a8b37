"""A spare has done a process's imports, and takes its place to the same result."""

import os
import re
import signal
from importlib.util import find_spec

import pytest

from harness import fake_cgroup, proc, send, usage, wait_until
from python_configs import NUMPY, TORCH
from scripting import PYTHON, finish, install, script, start

OWN = """
import os, time, points
{top}
print("imported")
class Points(points.Points):
    def __getitem__(self, index):
        time.sleep(0.005 * os.path.exists("slowly"))
        x, y = super().__getitem__(index)
        return x + OFFSET, y
"""
WORDS = ["data.train.target=own.py:Points", "data.valid=false", "train.epochs=400"]


@pytest.fixture(autouse=True)
def _with_spares(stoker):
    stoker.recovery = ["runtime.spares=2"]
    stoker.write("slowly", "")


def ready_spares(run, count):
    def find():
        processes = run.status()["processes"] if (run.path / "run.json").exists() else []
        pids = [x["pid"] for x in processes if (x["role"], x["phase"]) == ("spare", "idle")]
        return len(pids) == count and pids

    return wait_until(find, "the spares are ready")


def kill(run, role):
    """Returns the process that has taken its place."""
    (pid,) = run.pids(role)
    os.kill(pid, signal.SIGKILL)
    return wait_until(lambda: set(run.pids(role)) - {pid}, "it is replaced").pop()


def assert_same_as_undisturbed(stoker, process, config, *words):
    (stoker.folder / "slowly").unlink()
    stoker.finish(process)
    stoker.recovery = ["runtime.spares=0"]
    assert stoker.run().outcome() == stoker.undisturbed(config, *words)


@pytest.mark.slow
def test_spares_take_the_places_of_a_rank_and_its_loader(stoker):
    source = OWN.format(top="OFFSET = 0")
    stoker.write("own.py", source)
    process, run = stoker.start_training(TORCH, *WORDS), stoker.run()
    for_rank, for_loader = ready_spares(run, 2)
    stoker.write("own.py", "half written (")
    os.kill(for_loader, signal.SIGKILL)
    wait_until(lambda: for_loader not in run.pids("spare"), "its death is seen")
    for_rank_again, for_loader = ready_spares(run, 2)
    wait_until(lambda: run.status()["snapshot_step"], "it has a snapshot")
    assert (kill(run, "rank"), run.pids("loader")) == (for_rank, [for_loader])
    wait_until(lambda: run.events("restart_check"), "it has trained")
    assert (for_rank_again, len(run.reports()), run.status()["exact"]) == (for_rank, 1, True)
    assert "imported" not in (run.path / "logs/loader-0.log").read_text()
    stoker.write("own.py", source)
    assert_same_as_undisturbed(stoker, process, TORCH, *WORDS)


@pytest.mark.parametrize(
    "top",
    [
        "OFFSET = open('log', 'a').write('x')",
        "OFFSET = os.path.exists('cache')",
        "OFFSET = 0; os.environ['CUDA_VISIBLE_DEVICES'] = '1'",
        "import random; OFFSET = random.random()",
        "import numpy; OFFSET = numpy.random.default_rng().random()",
        "import stoker; OFFSET = stoker.ranks(); stoker.log('a', 1)",
        "import signal; OFFSET = 0; signal.signal(signal.SIGUSR2, print)",
    ],
)
def test_a_module_that_does_more_than_define_is_imported_in_its_turn(stoker, top):
    stoker.write("own.py", OWN.format(top=top))
    process, run = stoker.start_training(NUMPY, *WORDS), stoker.run()
    (spare,) = ready_spares(run, 1)
    assert len("".join(stoker.lines("log"))) in (0, 2)
    assert kill(run, "loader") == spare
    log = run.path / "logs/loader-0.log"
    wait_until(lambda: log.read_text().count("imported") == 2, "it has imported the module")
    process.terminate()
    stoker.finish(process, 143)


def test_a_loader_does_not_import_what_prepare_has_yet_to_write(stoker):
    top = "OFFSET = len(open('made').read()) if os.path.exists('made') else 0\n"
    top += "def prepare(): time.sleep(1); open('made', 'w').write('x')"
    stoker.write("own.py", OWN.format(top=top))
    (stoker.folder / "slowly").unlink()
    words = [*WORDS, "data.train.prepare=own.py:prepare", "train.epochs=1"]
    assert stoker.train(NUMPY, *words).outcome() == stoker.undisturbed(NUMPY, *words)


def test_a_scripts_spare_imports_only_libraries_as_the_script_did(stoker):
    install(stoker, "library", "COLOUR = os.environ.get('COLOUR'); print('library')")
    install(stoker, "lenient", "import warnings; warnings.filterwarnings('ignore', 'odd')")
    source = """
        note(f"begun with {os.environ.get('COLOUR')}")
        os.environ["COLOUR"] = "red"
        import library, torch
        note(library.COLOUR)
        sys.stdout.reconfigure(encoding="utf-8")
        optimizer = torch.optim.SGD([torch.ones(1)])
        import warnings; warnings.filterwarnings("error", "odd")
        import lenient, json.tool; warnings.warn("odd")
        while os.path.exists("slowly"): optimizer.step(); time.sleep(0.01)
    """
    process, run = start(stoker, script(stoker, source), "script.restart=true"), stoker.run()
    (spare,) = ready_spares(run, 1)
    assert stoker.lines("notes") == ["begun with None", "red"]
    assert kill(run, "rank") == spare
    (stoker.folder / "slowly").unlink()
    assert finish(stoker, process).stdout == "library\n"
    assert stoker.lines("notes") == ["begun with None", "red"] * 2


def test_pytorch_may_lie_outside_site_packages(stoker):
    (stoker.folder / "torch").symlink_to(find_spec("torch").submodule_search_locations[0])
    finish(stoker, start(stoker, script(stoker, "import torch\nnote(torch.__file__)")))
    assert stoker.lines("notes") == [f"{stoker.folder}/torch/__init__.py"]


def test_a_launcher_gets_no_spare(stoker):
    _, file = script(
        stoker,
        "import torch\noptimizer = torch.optim.SGD([torch.ones(1)])\n"
        "for _ in range(300): optimizer.step(); time.sleep(0.01)",
    )
    command = ["sh", "-c", f"echo launched >>notes; exec {PYTHON} {file}"]
    finish(stoker, start(stoker, command, "script.restart=true"))
    assert stoker.lines("notes") == ["launched"]


@pytest.mark.parametrize("roles", [["keeper"], ["supervisor"], ["supervisor", "keeper"]])
def test_no_spare_outlives_a_killed_run(stoker, roles):
    stoker.write("own.py", OWN.format(top="OFFSET = 0"))
    process, run = stoker.start_training(NUMPY, *WORDS), stoker.run()
    ready_spares(run, 1)
    pids = [run.pids(role)[0] for role in roles]
    send(pids, signal.SIGSTOP)
    send(pids, signal.SIGKILL)
    stoker.finish(process, None)
    wait_until(lambda: not stoker.survivors(), "nothing is left")
    assert run.status()["state"] == "failed"


def test_restarts_from_spares_and_snapshots_leak_nothing(stoker):
    stoker.write("own.py", OWN.format(top="OFFSET = 0"))
    process = stoker.start_training(NUMPY, *WORDS, prefix=["prlimit", "--nofile=128"])
    run = stoker.run()

    def counts_after_kills():
        for role in ("loader", "rank"):
            ready_spares(run, 1)
            step = run.status()["step"]
            wait_until(lambda step=step: run.status()["snapshot_step"] > step, "it is further")
            kill(run, role)
        ready_spares(run, 1)
        (supervisor,) = run.pids("supervisor")
        return lambda: usage(supervisor)[0]

    # The supervisor also opens files for a moment.
    counts = counts_after_kills()
    before = min((counts() for _ in range(20)), key=lambda each: each["fds"])
    counts_after_kills()
    wait_until(lambda: all(now <= before[name] for name, now in counts().items()), f"{before}")
    process.terminate()
    stoker.finish(process, 143)


def test_a_kill_for_lack_of_memory_is_named_and_ends_the_spares(stoker):
    counters = ["memory.events", "memory/memory.oom_control"]
    stoker.write("own.py", OWN.format(top="OFFSET = 0"))
    prefix = fake_cgroup(dict.fromkeys(counters, "oom_kill 4"))
    stoker.recovery, stoker.environment["STOKER_CPUS"] = [], "8"
    process, run = stoker.start_training(NUMPY, *WORDS, prefix=prefix), stoker.run()
    ready_spares(run, 1)
    for name in counters:
        proc(process.pid, f"root/sys/fs/cgroup/{name}").write_text("oom_kill 5\n")
    kill(run, "loader")
    step = run.status()["step"] + 30
    wait_until(lambda: run.status()["step"] > step, "another spare has had time to start")
    assert run.pids("spare") == []
    assert re.match(r"loader 0 \(pid \d+\) ran out of memory", run.reports()[0])
    assert_same_as_undisturbed(stoker, process, NUMPY, *WORDS)
