"""Kills, freezes and signals random processes of a run, and checks that nothing changes."""

import argparse
import collections
import contextlib
import json
import os
import random
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD, LEARNING, Stoker, isolated_environment, wait_until
from python_configs import CODE, dataset
from servers import mlflow_server

HANG_SECONDS = 1
# Otherwise nearly every fault would hit a run that is still recovering from the one before.
SHARE_AFTER_A_STEP = 0.7
SETTINGS = [
    "data={workers=2, on_error='skip'}",
    "model.outputs=3",
    "checkpoint={every_steps=200, best={metric='valid/loss'}}",
    f"runtime={{hang_timeout='{HANG_SECONDS}s', on_usr1='save', on_usr2='stacks'}}",
]
NATIVE = [
    "data.train={plugin='scripted_data', samples=36, features=6, fault='crash', also_at=[20]}",
    "train.epochs=3000",
]
IN_PYTHON = [
    f"python.path=['{CODE}']",
    dataset("train", "points:Points", "{lapse='crash', at=[20]}"),
    "train.epochs=1000",
]
WEIGHTS = {
    "SIGKILL": 40,
    "short freeze": 15,
    "long freeze": 5,
    "Ctrl-Z": 5,
    "SIGUSR1": 10,
    "SIGUSR2": 10,
    "SIGTERM": 7,
    "SIGINT": 4,
    "SIGHUP": 4,
}


def excusable_exits(struck):
    """What one start may end with, after these faults."""
    stops = {
        signal.Signals[fault] for fault, _ in struck if fault in ("SIGTERM", "SIGINT", "SIGHUP")
    }
    losses = [name for fault, name in struck if fault in ("SIGKILL", "long freeze")]
    exits = {0} | {128 + number for number in stops}
    # Before the keeper is ready, a signal does what it does to any program.
    keepers = [
        fault for fault, name in struck if name in ("env", "stoker") and fault.startswith("SIG")
    ]
    exits |= {-signal.Signals[fault] for fault in keepers}
    if {"stoker-probe", "exe", "python"} & set(losses):
        exits |= {1, 2}
    gives_up = len(losses) > 3 or (stops and "stoker-rank" in losses)
    if gives_up or ("SIGKILL", "stoker-super") in struck or keepers.count("SIGINT") > 1:
        exits.add(1)
    return exits


def name_of(pid, keeper):
    """A process that has just started still has its parent's."""
    head, _, rest = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
    name, parent = head.partition("(")[2], int(rest.split()[1])
    if pid == keeper or name not in ("stoker", "stoker-super"):
        return name
    is_supervisor = name == "stoker" or parent == keeper
    return "stoker-super" if is_supervisor else "exe"


def wait_for_a_step(process, journal):
    """Or for the process's end."""
    since = time.time()

    def has_stepped():
        process.send_signal(signal.SIGCONT)
        with contextlib.suppress(FileNotFoundError), journal.open("rb") as file:
            file.seek(max(0, journal.stat().st_size - 4096))
            lines = file.read().split(b"\n")[1:-1]
            return any(b'"metrics"' in line and json.loads(line)["time"] > since for line in lines)

    wait_until(lambda: process.poll() is not None or has_stepped(), "it trains on")


class Soak:
    def __init__(self, stoker, seed, in_python=False, mlflow_uri=None):
        self.stoker, self.draw = stoker, random.Random(seed)
        self.faults, self.exits = collections.Counter(), collections.Counter()
        self.settings, self.mlflow_uri = SETTINGS + (IN_PYTHON if in_python else NATIVE), mlflow_uri
        self.mean_start_seconds = 0.3 if in_python else 0.03
        self.faults_after_a_step = 0
        stoker.recovery = []

    def tracking(self, name):
        table = f"trackers.mlflow={{uri='{self.mlflow_uri}', experiment='{name}'}}"
        return [table] if self.mlflow_uri else []

    def check_server(self, run):
        from mlflow import MlflowClient

        self.stoker("sync", run.name)
        client = MlflowClient(self.mlflow_uri)
        (remote,) = client.search_runs([client.get_experiment_by_name(run.name).experiment_id])
        assert remote.info.status == "FINISHED", f"{run.path} is {remote.info.status} in MLflow"
        for name in ("train/loss", "valid/loss"):
            history = client.get_metric_history(remote.info.run_id, name)
            points = sorted((each.step, each.value) for each in history)
            assert points == list(run.series(name).items()), (
                f"MLflow's {name} of {run.path} differs"
            )

    def strike(self, keeper):
        """False if its victim had gone already."""
        (fault,) = self.draw.choices(list(WEIGHTS), list(WEIGHTS.values()))
        pid = keeper if fault == "Ctrl-Z" else self.draw.choice(self.stoker.survivors() or [keeper])
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            # By descriptor, since a pid may be another process's by the time that it is used.
            victim = os.pidfd_open(pid)
            stack.callback(os.close, victim)
            name = name_of(pid, keeper)
            if pid not in self.stoker.survivors():
                return False
            if fault.startswith("SIG"):
                signal.pidfd_send_signal(victim, signal.Signals[fault])
            else:
                signal.pidfd_send_signal(
                    victim, signal.SIGTSTP if fault == "Ctrl-Z" else signal.SIGSTOP
                )
                seconds = 2 * HANG_SECONDS if fault == "long freeze" else self.draw.uniform(0, 0.05)
                select.select([victim], [], [], seconds)
                stack.callback(signal.pidfd_send_signal, victim, signal.SIGCONT)
            self.faults[fault, name] += 1
            return True
        return False

    def start_once(self, name, most_faults):
        process = self.stoker.start_training(
            LEARNING,
            *self.settings,
            *self.tracking(name),
            "--resume",
            out=name,
            prefix=["env", "--default-signal"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        before = self.faults.copy()
        while self.faults.total() < most_faults:
            if after_a_step := self.draw.random() < SHARE_AFTER_A_STEP:
                wait_for_a_step(process, self.stoker.run(name).path / "events.jsonl")
            mean_pause = 0.03 if after_a_step else self.mean_start_seconds
            time.sleep(self.draw.expovariate(1 / mean_pause))
            if process.poll() is not None:
                break
            self.faults_after_a_step += self.strike(process.pid) and after_a_step
        wait_until(
            lambda: process.poll() is not None or process.send_signal(signal.SIGCONT), "it ends"
        )
        wait_until(lambda: not self.stoker.survivors(), "nothing is left")
        struck = list((self.faults - before).elements())
        assert process.returncode in excusable_exits(struck), (
            f"{name}: {process.returncode} after {struck}"
        )
        self.exits[process.returncode] += 1
        return process.returncode

    def run(self, most_faults):
        """Returns the number of runs, each of which has ended as the undisturbed one."""
        whole = self.stoker.train(LEARNING, *self.settings, out="whole")
        wanted = whole.outcome(), whole.status()["result"]
        runs = 0
        while self.faults.total() < most_faults:
            runs += 1
            run = self.stoker.run(f"run-{runs}")
            while self.start_once(run.name, most_faults) != 0:
                assert not (run.path / "run.json").exists() or run.status()["state"] != "running"
            self.stoker("resume", run.name)  # in case the last start was killed after its end
            assert (run.outcome(), run.status()["result"]) == wanted, f"{run.path} differs"
            assert run.leftovers() == [], f"{run.path} has {run.leftovers()}"
            if self.mlflow_uri:
                self.check_server(run)
        return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--python", action="store_true", help="with a Python dataset")
    parser.add_argument("--mlflow", action="store_true", help="with a real server, on loopback")
    parser.add_argument("overrides", nargs="*", help="as runtime.ranks=2")
    arguments = parser.parse_args()
    stoker = Stoker(Path(tempfile.mkdtemp(dir=BUILD, prefix="soak-")))
    print(f"working in {stoker.folder}", flush=True)
    stoker.overrides = arguments.overrides
    with contextlib.ExitStack() as stack:
        uri = None
        if arguments.mlflow:
            os.environ.update(isolated_environment())
            uri = f"http://127.0.0.1:{stack.enter_context(mlflow_server(stoker.folder))}"
        stack.callback(stoker.end_survivors)
        soak = Soak(stoker, arguments.seed, arguments.python, uri)
        runs = soak.run(arguments.faults)
    shutil.rmtree(stoker.folder)
    for (fault, victim), count in sorted(soak.faults.items()):
        print(f"{count:5}  {fault} to {victim}")
    print(
        "exit statuses:", ", ".join(f"{code} ({n} times)" for code, n in sorted(soak.exits.items()))
    )
    print(f"{soak.faults_after_a_step} came only once the run was training again")
    print(f"{soak.faults.total()} faults in {runs} runs: the same outcome, and nothing left")


if __name__ == "__main__":
    main()
