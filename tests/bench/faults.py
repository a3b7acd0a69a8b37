"""Puts Stoker's loop, and a script under `stoker exec` and torchrun, through the same faults.

Start it with scripts/faults.
"""

import argparse
import contextlib
import os
import re
import signal
import sys
import time
from pathlib import Path

import safetensors.torch
import torch

import productive_time
from faulty_code import BATCH_SIZE, EPOCHS, STEPS_PER_EPOCH
from measuring import IN_OWN_NETWORK, ROOT, STOKER, TORCHRUN, scratch

sys.path.append(str(ROOT / "tests/e2e/support"))
from harness import Stoker, isolated_environment, wait_until
from servers import Proxy, mlflow_server

HERE = Path(__file__).resolve().parent
TIMEOUT_SECONDS, WATCHED_SECONDS = 10, 60
STEPS, FAULTY_STEP = EPOCHS * STEPS_PER_EPOCH, 130
CONFIG = f"""
python = {{ executable = "{sys.executable}", path = ["{HERE}"] }}
runtime = {{ ranks = 2, hang_timeout = "{TIMEOUT_SECONDS}s" }}
train.epochs = {EPOCHS}
checkpoint.every_steps = {STEPS_PER_EPOCH}
[data]
batch_size = {BATCH_SIZE}
workers = 1
train = {{ plugin = "python", target = "faulty_code:Points" }}
[model]
plugin = "torch"
target = "faulty_code:Net"
loss.target = "torch.nn:CrossEntropyLoss"
optimizer.target = "torch.optim:AdamW"
"""
COMMANDS = {
    "Stoker": [STOKER, "run", "c.toml", "--out", "run", "--resume"],
    "stoker exec": [
        *(STOKER, "exec", "runtime.ranks=2", f"runtime.hang_timeout={TIMEOUT_SECONDS}s"),
        *("script.restart=true", "--out", "run", "--resume", sys.executable),
        *(HERE / "faulty_job.py", 0),
    ],
    "torchrun": [*TORCHRUN, HERE / "faulty_job.py", 0],
    "torchrun, hardened": [*TORCHRUN, "--max-restarts=3", HERE / "faulty_job.py", TIMEOUT_SECONDS],
}
FROM_INSIDE = ["blocked worker", "crashed worker", "blocked rank", "NaN"]
TO_THE_LAUNCHER = {"killed launcher": signal.SIGKILL, "SIGTERM": signal.SIGTERM}
FAULTS = [*FROM_INSIDE, "killed rank", *TO_THE_LAUNCHER, "tracker outage"]
PRODUCTIVE_TIME = "productive time"


class Job:
    def __init__(self, folder, contender):
        self.folder, self.shell = Path(folder), Stoker(Path(folder))
        self.contender, self.command = contender, list(COMMANDS[contender])
        self.shell.write("c.toml", CONFIG)

    def start(self):
        with open(self.folder / "output", "a") as output:
            program, *words = self.command
            self.process = self.shell.start(*words, program=program, stdout=output, stderr=output)

    def steps(self):
        return sum(map(len, self.shell.lines("steps")))

    def weights(self):
        """None unless it has finished."""
        if (ours := self.shell.run().checkpoint(STEPS)).exists():
            return safetensors.torch.load_file(ours / "model.safetensors")
        return torch.load(theirs) if (theirs := self.folder / "final.pt").exists() else None

    def watch(self):
        """Until the launcher has ended. Yields what is seen."""
        start, seen, complaint = time.monotonic(), len(self.shell.lines("output")), None
        has_ended = False
        while not has_ended and time.monotonic() - start < WATCHED_SECONDS:
            time.sleep(0.05)
            has_ended = self.process.poll() is not None
            said = "\n".join(self.shell.lines("output")[seen:])
            if not complaint and (
                complaint := re.search(r".*(warning|error|signal|fail|sigterm).*", said, re.I)
            ):
                yield f"says after {time.monotonic() - start:.1f} s: {complaint[0][:200]}"
        if not complaint:
            yield "says nothing"
        if not has_ended:
            yield f"has not ended after {WATCHED_SECONDS} s, and is at step {self.steps()}"
            return
        yield f"exits with {self.process.returncode} after {time.monotonic() - start:.1f} s"
        time.sleep(2)
        yield f"leaves {len(self.shell.survivors())} processes 2 s later"

    def end(self):
        wait_until(lambda: not self.shell.end_survivors(), "nothing is left")


def likeness(weights, undisturbed):
    if weights is None:
        return "no final weights"
    if not all(each.isfinite().all() for each in weights.values()):
        return "NaN weights"
    is_same = all(weights[name].equal(each) for name, each in undisturbed.items())
    return "the same weights" if is_same else "other weights"


@contextlib.contextmanager
def tracked(job):
    """Yields the proxy before a real server, and a function that counts the job's points there."""
    from mlflow import MlflowClient

    with scratch() as folder, mlflow_server(folder) as port, Proxy(port) as proxy:
        job.shell.environment["MLFLOW_TRACKING_URI"] = proxy.url
        job.command += [f"trackers.mlflow.uri={proxy.url}"] * (job.contender == "Stoker")

        def count_points():
            client = MlflowClient(f"http://127.0.0.1:{port}")
            (run,) = client.search_runs(
                [each.experiment_id for each in client.search_experiments()]
            )
            return len(client.get_metric_history(run.info.run_id, "train/loss"))

        yield proxy, count_points


def put_through(job, fault, undisturbed, tracker):
    job.start()
    wait_until(lambda: job.steps() >= FAULTY_STEP, "it is under way")
    if fault in FROM_INSIDE:
        job.shell.write(f"due-{fault}", "")
    elif fault in TO_THE_LAUNCHER:
        job.process.send_signal(TO_THE_LAUNCHER[fault])
    elif fault == "killed rank":
        os.kill(int(job.shell.lines("pid-1")[0]), signal.SIGKILL)
    else:
        proxy, count_points = tracker
        proxy.fault = lambda _request: (503, {}, b"")
    yield from job.watch()
    job.end()
    assert fault not in FROM_INSIDE or (job.folder / "struck").exists()
    if fault in TO_THE_LAUNCHER:
        job.start()
        yield f"started again, it exits with {job.process.wait()}"
    if tracker:
        proxy.fault = lambda _request: None
        if job.contender == "Stoker":
            job.shell("sync", "run")
        yield f"the server ends with {count_points()} of {STEPS} points"
    yield likeness(job.weights(), undisturbed)
    if job.steps() >= STEPS:
        yield f"{job.steps() - STEPS} steps were made twice"


def main():
    known = [*FAULTS, PRODUCTIVE_TIME]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", help=f"of: {', '.join(known)}; by default all")
    parser.add_argument("--only", choices=COMMANDS, help="by default each contender in turn")
    arguments = parser.parse_args()
    chosen = arguments.faults or known
    if unknown := set(chosen) - set(known):
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    if "STOKER_HAS_OWN_NETWORK" not in os.environ:
        environment = isolated_environment() | {"STOKER_HAS_OWN_NETWORK": "1"}
        os.execvpe(IN_OWN_NETWORK[0], [*IN_OWN_NETWORK, sys.executable, *sys.argv], environment)
    if PRODUCTIVE_TIME in chosen:
        print(f"\n== {PRODUCTIVE_TIME}", flush=True)
        productive_time.measure(Stoker)
    faults = [each for each in chosen if each in FAULTS]
    for contender in ([arguments.only] if arguments.only else COMMANDS) if faults else ():
        with scratch() as folder:
            job = Job(folder, contender)
            job.start()
            assert job.process.wait() == 0, "\n".join(job.shell.lines("output"))
            undisturbed = job.weights()
        for fault in faults:
            print(f"\n== {contender}: {fault}", flush=True)
            with contextlib.ExitStack() as stack:
                job = Job(stack.enter_context(scratch()), contender)
                tracker = stack.enter_context(tracked(job)) if fault == "tracker outage" else None
                stack.callback(job.end)
                for seen in put_through(job, fault, undisturbed, tracker):
                    print(seen, flush=True)


if __name__ == "__main__":
    main()
