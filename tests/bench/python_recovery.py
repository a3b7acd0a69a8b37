"""What a PyTorch user pays for a start, a kill and snapshots, and gains by `stoker tune`."""

import contextlib
import json
import os
import signal
import statistics
import time
from pathlib import Path

from hosted_python import PEERS, config_in
from measuring import (
    STOKER,
    records_of,
    running,
    scratch,
    spread,
    timed,
    verdict,
)

FIVE_EPOCHS = 5 * 469


def _beside_scripts(rounds, config, model, steps):
    """Returns our times, and those of the faster plain script. The first round warms the caches."""
    ours, theirs = [], {0: [], 1: []}
    for _ in range(rounds + 1):
        with scratch() as folder:
            ours.append(timed([STOKER, "run", config, "--out", folder])[0])
        for workers, seconds in theirs.items():
            seconds.append(timed([*PEERS, "train", model, str(workers), str(steps)])[0])
    return ours[1:], min((each[1:] for each in theirs.values()), key=statistics.median)


def _config_of_length(folder, model, steps):
    path = config_in(folder, model=model)
    path.write_text(path.read_text().replace("train.epochs = 10000", f"train.steps = {steps}"))
    return path


def python_start(rounds):
    """A run of one step, as a whole process."""
    with scratch() as folder:
        ours, theirs = _beside_scripts(
            rounds, _config_of_length(folder, "Convnet", 1), "Convnet", 1
        )
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    print(f"{spread(ours, 's')} against {spread(theirs, 's')}: {spread(ratios, 'x')}")
    print(verdict(statistics.median(ratios) <= 1.1, "1.1x"))


def tuned(rounds):
    """Five epochs of a perceptron, as whole processes."""
    with scratch() as folder:
        plain, fast = (
            _config_of_length(folder, "Perceptron", FIVE_EPOCHS),
            Path(folder, "fast.toml"),
        )
        seconds, table = timed([STOKER, "tune", plain, "--out", fast])
        print(f"{table}`stoker tune` took {seconds:.0f} s")
        ours, theirs = _beside_scripts(rounds, fast, "Perceptron", FIVE_EPOCHS)
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    print(f"{spread(ours, 's')} against {spread(theirs, 's')}: {spread(ratios, 'x')} its speed")
    print(verdict(statistics.median(ratios) >= 1.5, "1.5x"))


def _with_ready_spares(run, count):
    while True:
        time.sleep(0.5)
        with contextlib.suppress(SystemExit):
            processes = json.loads(timed([STOKER, "status", run, "--json"])[1])["processes"]
            if (
                sum(each["role"] == "spare" and each["phase"] == "idle" for each in processes)
                == count
            ):
                return processes


def python_restart(rounds):
    """A rank must get past its old step. With a ring of one, a loader's death stops the steps."""
    for role, limit in (("rank", 1), ("loader", 0.5)):
        with scratch() as folder:
            run, kills = Path(folder, "run"), []
            command = [STOKER, "run", config_in(folder, model="Convnet"), "--out", run]
            with running(command + ["data.prefetch=1"] * (role == "loader")):
                for _ in range(rounds):
                    (pid,) = (x["pid"] for x in _with_ready_spares(run, 2) if x["role"] == role)
                    kills.append(time.time())
                    os.kill(pid, signal.SIGKILL)
                    time.sleep(3)
            steps = [each for each in records_of(run) if each.get("set") == "train"]
        seconds = []
        for kill in kills:
            # The journal may lack the last steps before the kill.
            old = max(each["step"] for each in steps if each["time"] < kill) + 2
            seconds.append(min(each["time"] for each in steps if each["step"] > old) - kill)
        print(f"a killed {role}, to the third step after its old one: {spread(seconds, 's')}")
        print(verdict(statistics.median(seconds) < limit, f"under {limit} s"))


def snapshots(rounds):
    """The share of the training time for which they pause the run."""
    for model, seconds in (("Perceptron", 4), ("Convnet", 4), ("Wide", 20)):
        with scratch() as folder:
            run = Path(folder, "run")
            with running([STOKER, "run", config_in(folder, model=model), "--out", run]):
                time.sleep(rounds * seconds)
                spent = [each["spent"] for each in records_of(run) if "spent" in each]
        # Each snapshot counts with the time until the next one.
        taken = [at for at, each in enumerate(spent) if each["saving"]]
        spent = spent[taken[0] : taken[-1]]
        share = 100 * sum(each["saving"] for each in spent) / sum(each["all"] for each in spent)
        print(f"{model}: {share:.2f}% of the time; " + verdict(share < 1, "under 1%"))
