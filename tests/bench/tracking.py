"""The trackers' speed targets. compare.py runs them."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measuring import FASHION, ROOT, STOKER, pss_bytes, records_of, scratch, spread, timed, verdict

sys.path.append(str(ROOT / "tests/e2e"))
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
    """Each run's median step on Fashion-MNIST, against those of untracked runs around it."""

    def step_seconds(uri):
        tracker = [f"trackers.mlflow={{uri='{uri}', flush_timeout='0s'}}"] if uri else []
        with scratch() as folder:
            timed([STOKER, "run", FASHION, *tracker, "--out", folder])
            times = [each["time"] for each in records_of(folder) if each.get("set") == "train"]
        # Over ten steps at a time, so that an occasional stall counts too.
        return statistics.median(b - a for a, b in zip(times[::10], times[10::10], strict=False))

    with Server() as silent:
        silent.fault = lambda _request: "stall"
        uris = {
            "no tracker": "",
            "a dead server": f"http://127.0.0.1:{unused_port()}",
            "a silent server": silent.url,
        }
        ratios = {name: [] for name in uris}
        for _ in range(2 * rounds):
            before = step_seconds("")
            for name, uri in uris.items():
                seconds, after = step_seconds(uri), step_seconds("")
                ratios[name].append(100 * (2 * seconds / (before + after) - 1))
                before = after
    for name, values in ratios.items():
        print(f"change in step time with {name}: {spread(values, '%')}")
    print(verdict(all(statistics.median(values) < 2 for values in ratios.values()), "under 2%"))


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
