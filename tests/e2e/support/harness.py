"""Drives the real program, in a test's own folder."""

import contextlib
import importlib.metadata
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"
PROGRAM = BUILD / "bin/stoker"
# It only ends a test that hangs, so it is far longer than any wait on a slow, busy machine.
PATIENCE_SECONDS = int(os.environ.get("STOKER_TEST_PATIENCE", 400))

# Before a release, the tests that take longest run at their full size.
IS_THOROUGH = bool(os.environ.get("STOKER_TEST_THOROUGH"))

# The oldest supported Python has no `process_group`.
OWN_GROUP = {"process_group": 0} if sys.version_info >= (3, 11) else {"preexec_fn": os.setpgrp}


def needs(package, version):
    """A mark for what `scripts/test --oldest` can't run."""
    is_older = Version(importlib.metadata.version(package)) < Version(version)
    return pytest.mark.skipif(is_older, reason=f"it needs {package} {version}")


# Ten samples in batches of four: three steps an epoch, then two batches of validation.
SCRIPTED = """
seed = 5
[data]
batch_size = 4
workers = 1
[data.train]
plugin = "scripted_data"
[data.valid]
plugin = "scripted_data"
samples = 7
[model]
plugin = "scripted_model"
[train]
epochs = 3
[runtime]
threads = 1
"""

# Five steps an epoch, with everything that has state or draws random numbers.
LEARNING = """
seed = 3
[data]
batch_size = 8
workers = 1
[data.train]
plugin = "synthetic"
samples = 36
features = 6
classes = 3
augment = 0.3
[data.valid]
plugin = "synthetic"
samples = 20
features = 6
classes = 3
[model]
plugin = "mlp"
hidden = [12]
lr = 0.05
dropout = 0.2
warmup_steps = 3
schedule = "cosine"
[train]
epochs = 4
[runtime]
threads = 1
"""


def with_training_data(plugin):
    """LEARNING, on the samples of a plugin that is a hook and a dataset in one."""
    start, end = LEARNING.index("[data.train]"), LEARNING.index("[data.valid]")
    return f'{LEARNING[:start]}[data.train]\nplugin = "{plugin}"\n{LEARNING[end:]}'


def isolated_environment():
    """Ours, without what would lead a tracker, or its own package, to a real server; or a run to
    look for other nodes."""
    foreign = (
        "AWS_",
        "FSSPEC_",
        "MLFLOW_",
        "CLEARML_",
        "TRAINS_",
        "WANDB_",
        "DATABRICKS_",
        "STOKER_WEBHOOK",
        "STOKER_NODE",
        "SLURM_",
        "OMPI_",
        "PMI_",
        "WORLD_SIZE",
        "RANK",
        "PET_",
        "TORCHELASTIC_",
        "STOKER_DEVICE",
        "NCCL_",
    )
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(foreign) and not name.lower().endswith("_proxy")
    }
    quiet = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_ERROR_REPORTING": "false",
        "DO_NOT_TRACK": "true",
        "CLEARML_SUPPRESS_UPDATE_MESSAGE": "1",
    }
    return kept | quiet


def wait_until(condition, what):
    start = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - start
        assert waited < PATIENCE_SECONDS, f"gave up waiting until {what}"
        # Ever less often, since many a condition starts a process, and takes the run's CPU.
        time.sleep(min(0.002 + waited / 10, 0.1))
    return found


def send(pids, number):
    for pid in pids:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            continue  # the first signal has ended the run already


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}")


def usage(pid):
    counts = {
        "fds": len(list(proc(pid, "fd").iterdir())),
        "threads": len(list(proc(pid, "task").iterdir())),
        "mappings": len(proc(pid, "maps").read_text().splitlines()),
    }
    return counts, 1024 * int(re.search(r"RssAnon:\s+(\d+)", proc(pid, "status").read_text())[1])


def section(report, name):
    return report.partition(f"== {name}")[2].partition("\n== ")[0]


def warnings_in(printed):
    """But for those that any run gets on a machine that is busy enough."""
    slowness = "has made no progress for|the supervisor has been stuck for"
    lines = [line for line in printed.splitlines() if "warning" in line]
    return [line for line in lines if not re.search(slowness, line)]


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def in_own_mounts(setup, *more_namespaces):
    """A prefix that runs a command in a mount namespace of its own, after a shell's `setup`."""
    unshare = ["unshare", "--user", "--map-root-user", "--mount", *more_namespaces]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        assert not os.environ.get("CI"), "CI needs user namespaces"
        pytest.skip("this system forbids user namespaces")
    return [*unshare, "sh", "-ec", f'{setup}\nexec "$@"', "sh"]


def fake_cgroup(files):
    """Shows these files at the root of either version's hierarchy."""
    lines = ["mount -t tmpfs none /sys/fs/cgroup", "mkdir /sys/fs/cgroup/cpu /sys/fs/cgroup/memory"]
    lines += [f"echo '{text}' >/sys/fs/cgroup/{name}" for name, text in files.items()]
    return in_own_mounts("\n".join(lines))


def file_fault(kind, at, path="checkpoints/"):
    return {
        # By name, since LD_PRELOAD takes no path with a space.
        "LD_PRELOAD": "file_faults.so",
        "LD_LIBRARY_PATH": f"{BUILD}/tests:{os.environ.get('LD_LIBRARY_PATH', BUILD)}",
        "FILE_FAULT": kind,
        "FILE_FAULT_AT": str(at),
        "FILE_FAULT_PATH": path,
    }


class Run:
    """A run's folder."""

    def __init__(self, stoker, name):
        self.stoker, self.name, self.path = stoker, name, stoker.folder / name

    def status(self):
        return json.loads(self.stoker("status", self.name, "--json").stdout)

    def pids(self, role):
        return [each["pid"] for each in self.status()["processes"] if each["role"] == role]

    def metrics(self):
        lines = self.stoker("metrics", self.name, "--format", "jsonl").stdout.splitlines()
        return [(row["step"], row["name"], row["value"]) for row in map(json.loads, lines)]

    def wait_until_stopping(self):
        wait_until(lambda: self.status()["processes"][1]["phase"] == "stopping", "it is stopping")

    def series(self, name):
        return {step: value for step, each, value in self.metrics() if each == name}

    def events(self, kind=None):
        # The last line of a live journal may be unfinished.
        records = map(json.loads, (self.path / "events.jsonl").read_text().split("\n")[:-1])
        return [record for record in records if kind in (None, record["type"])]

    def messages(self):
        return "\n".join(record["text"] for record in self.events("log"))

    def reports(self):
        return [each.read_text() for each in sorted(self.path.glob("incidents/*"))]

    def outcome(self):
        return self.weights(), self.metrics()

    def checkpoint(self, step):
        return self.path / f"checkpoints/step-{step:09}"

    def saved_steps(self):
        return sorted(int(each.name[5:]) for each in self.path.glob("checkpoints/step-*"))

    def weights(self, step=None):
        step = self.saved_steps()[-1] if step is None else step
        files = sorted(self.checkpoint(step).glob("model.*safetensors"))
        assert files, f"step {step} has no weights"
        return b"".join(each.read_bytes() for each in files)

    def leftovers(self):
        return [each.name for each in self.path.rglob(".*") if each.name != ".lock"]


class Stoker:
    def __init__(self, folder):
        self.folder = folder
        self.program = PROGRAM
        self.mark = f"STOKER_TEST={uuid.uuid4()}"
        self.started = []
        self.training = None
        # What every command, and every training run, gets first. A value of None unsets.
        self.environment = {"CUDA_VISIBLE_DEVICES": ""}
        self.overrides = []
        # Both come by the clock, and would make the step of a restart depend on the machine's load.
        self.recovery = ["checkpoint.snapshot_share=0", "runtime.spares=0"]

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    def commit_folder(self, *files, folder="."):
        """Makes the folder a git repository with these files, and returns its one commit."""
        git = [
            "git",
            "-C",
            self.folder / folder,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@localhost",
        ]
        for words in (
            ["init"],
            ["add", "--", *files],
            ["commit", "--allow-empty", "--no-gpg-sign", "-m", "Start"],
        ):
            subprocess.run([*git, *words], check=True, capture_output=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    def environment_with(self, env):
        environment = {
            **isolated_environment(),
            "HOME": str(self.folder),
            "PATH": f"{self.program.parent}:{os.environ['PATH']}",
            "VIRTUAL_ENV": sys.prefix,
            "STOKER_PLUGIN_PATH": str(BUILD / "tests/working_plugins"),
            **dict([self.mark.split("=")]),
            **self.environment,
            **(env or {}),
        }
        return {name: value for name, value in environment.items() if value is not None}

    def start(self, *words, env=None, prefix=(), program=None, **streams):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if streams.pop("has_own_group", True):
            streams |= OWN_GROUP
        process = subprocess.Popen(
            [*prefix, program or self.program, *map(str, words)],
            cwd=self.folder,
            env=self.environment_with(env),
            text=True,
            **pipes | streams,
        )
        self.started.append(process)
        return process

    def finish(self, process, status=0):
        """Waits for the end; a `status` of None accepts any."""
        stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
        said = f"exit {process.returncode}:\n{stderr}\n{stdout}"
        assert status in (None, process.returncode), said
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def __call__(self, *words, status=0, **options):
        return self.finish(self.start(*words, **options), status)

    def shell(self, script, **options):
        """Runs commands as a user would, with the program in PATH."""
        return self("-ec", script, program="bash", **options)

    def start_training(self, config, *overrides, out="run", **options):
        words = ["run", self.write("c.toml", config), *self.recovery, *self.overrides, *overrides]
        words += ["--out", out]
        self.training = self.start(*words, **options)
        return self.training

    def train(self, config, *overrides, out="run", status=0, **options):
        ended = self.finish(self.start_training(config, *overrides, out=out, **options), status)
        run = self.run(out)
        run.stdout, run.stderr, run.exit = ended.stdout, ended.stderr, ended.returncode
        return run

    def undisturbed(self, config, *overrides):
        return self.train(config, *overrides, out="whole").outcome()

    def hold_at_step_7(self, *overrides, config=LEARNING, **options):
        """A run that has saved step 4, and waits for the gate gate-7."""
        held = ["hooks.spy.gate_steps=[7]", "checkpoint.every_steps=4"]
        process = self.start_training(config, *held, *overrides, **options)
        self.reach("gate-7")
        run = self.run()
        wait_until(lambda: run.saved_steps() == [4] and run.pids("rank"), "step 4 is saved")
        return process, run

    def refused(self, config, *overrides, **options):
        """The message of a run that must not start, nor leave a folder."""
        run = self.train(config, *overrides, out="refused", status=2, **options)
        assert not run.path.exists()
        assert run.stdout == ""
        return run.stderr

    def run(self, name="run"):
        return Run(self, name)

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def batches(self, name):
        return [json.loads(line) for line in self.lines(name)]

    def reach(self, gate):
        sign, process = self.folder / f"{gate}.reached", self.training
        wait_until(lambda: sign.exists() or process.poll() is not None, f"{gate} is reached")
        assert sign.exists(), f"the run ended before {gate}:\n{process.communicate()[1]}"

    def open(self, gate):
        (self.folder / f"{gate}.open").touch()

    def survivors(self):
        """The live processes that this test started, however indirectly."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.mark.encode() in (entry / "environ").read_bytes():
                    found.append(int(entry.name))
        return found

    def end_survivors(self):
        survivors = self.survivors()
        for pid in survivors:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.started:
            process.wait(PATIENCE_SECONDS)
        return survivors


class Terminal:
    def __init__(self, stoker, config, *words):
        self.near, far = pty.openpty()
        streams = {"stdin": far, "stdout": far, "stderr": far, "has_own_group": False}
        self.process = stoker.start_training(config, *words, prefix=["setsid", "--ctty"], **streams)
        os.close(far)
        self.unread = ""

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.near], [], [], PATIENCE_SECONDS)[0], self.unread
            self.unread += os.read(self.near, 4096).decode()
        self.unread = self.unread.partition(text)[2]

    def type(self, text):
        os.write(self.near, text.encode())
