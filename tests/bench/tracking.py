"""The trackers' speed targets. compare.py runs them."""

import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measuring import (
    FASHION,
    ROOT,
    STOKER,
    endless_run,
    mean_steps,
    percent_change,
    pss_bytes,
    scratch,
    spread,
    step_times,
    take_turns,
    timed,
    verdict,
)

sys.path.append(str(ROOT / "tests/e2e/support"))
from harness import isolated_environment
from servers import Server, mlflow_server, unused_port

SYNTHETIC = ROOT / "configs/synthetic.toml"
LOGGER = f"plugin_path={ROOT}/build/tests/working_plugins"


def scalar(rounds):
    """The time inside log_scalar, for a hook that logs 100 at each step of Fashion-MNIST."""
    nanoseconds = []
    for _ in range(rounds):
        with scratch() as folder:
            timed([STOKER, "run", FASHION, LOGGER, "hooks.logger.count=100", "--out", folder])
            output = Path(folder, "logs/rank-0.log").read_text()
            nanoseconds.append(float(re.search(r"(\S+) ns a scalar", output)[1]))
    print(f"logging a scalar: {spread(nanoseconds, 'ns')}")
    print(verdict(statistics.median(nanoseconds) < 200, "under 200 ns"))


def outage(rounds):
    """Runs on Fashion-MNIST take short turns."""
    with Server() as silent, contextlib.ExitStack() as stack:
        silent.fault = lambda _request: "stall"
        dead = f"http://127.0.0.1:{unused_port()}"
        os.environ.update(
            WANDB_BASE_URL=dead, WANDB_API_KEY="0" * 40, WANDB_ERROR_REPORTING="false"
        )
        cases = {
            "the baseline": [],
            "no tracker": [],
            "a dead server": [f"trackers.mlflow={{uri='{dead}', flush_timeout='0s'}}"],
            "a silent server": [f"trackers.mlflow={{uri='{silent.url}', flush_timeout='0s'}}"],
            "a dead W&B": [
                "trackers.wandb.flush_timeout=0s",
                f"python.executable={sys.executable}",
            ],
        }
        runs, folders = {}, {}
        for name, tracker in cases.items():
            folders[name] = stack.enter_context(scratch())
            runs[name] = stack.enter_context(endless_run(folders[name], *tracker))
            runs[name].send_signal(signal.SIGTSTP)
        turns = take_turns(runs, 20 * rounds, 0.2)
        step_seconds = {name: mean_steps(step_times(folders[name]), turns[name]) for name in cases}
    baseline = step_seconds.pop("the baseline")
    changes = {}
    for name, seconds in step_seconds.items():
        changes[name], error = percent_change(seconds, baseline)
        print(
            f"change in step time with {name}: {changes[name]:+.1f}% (standard error {error:.1f})"
        )
    print(verdict(max(changes[name] for name in changes if cases[name]) < 2, "under 2%"))


def backlog(_rounds):
    """A million points to a real MLflow server, beside a loop of mlflow.log_metric."""
    os.environ.update(isolated_environment())
    import mlflow

    with scratch() as folder, mlflow_server(folder) as port:
        uri, run = f"http://127.0.0.1:{port}", f"{folder}/run"
        timed(
            [
                STOKER,
                "run",
                SYNTHETIC,
                LOGGER,
                "hooks.logger.count=7",
                "data.valid=false",
                "train.steps=100000",
                "--out",
                run,
            ]
        )
        points = len(timed([STOKER, "metrics", run])[1].splitlines()) - 1
        mlflow.set_tracking_uri(uri)
        with mlflow.start_run():
            start = time.perf_counter()
            for step in range(1000):
                mlflow.log_metric("loss", step / 7, step)
            peer = (time.perf_counter() - start) / 1000

        start, sizes = time.perf_counter(), []
        sync = subprocess.Popen(
            [STOKER, "sync", run, f"trackers.mlflow.uri={uri}"], stdout=subprocess.DEVNULL
        )
        while sync.poll() is None:
            sizes.append(pss_bytes(sync.pid) / 1e6)
            time.sleep(1)
        ours = (time.perf_counter() - start) / points
        if sync.returncode != 0:
            sys.exit("the sync failed")
        run_id = json.loads(next(Path(run).glob("trackers/*.json")).read_text())["notes"]["run_id"]
        if len(mlflow.MlflowClient().get_metric_history(run_id, "train/loss")) != 100_000:
            sys.exit("points are missing")
    early, late = max(sizes[: len(sizes) // 10]), max(sizes)
    print(f"{points} points: {1e6 * ours:.0f} us each")
    print(f"mlflow.log_metric: {1e6 * peer:.0f} us, {peer / ours:.1f}x ours")
    print(f"PSS of stoker sync: {early:.1f} MB in its first tenth, {late:.1f} MB at most")
    print(verdict(peer >= 20 * ours and late < 1.2 * early, "20x, in flat memory"))
