"""Stops, kills and damage at random instants change neither a script's weights nor its metrics."""

import contextlib
import os
import random
import signal

import pytest

from devices import Crew
from harness import IS_THOROUGH, ROOT, send, wait_until
from scripting import PYTHON, execute, only_loopback, start

pytestmark = pytest.mark.slow

FAULTS = ["loader", "stop all", "rank"]
FAULTS += ["stop", "damage", "stop group", "save", "rank", "loader", "stop"] * IS_THOROUGH
CASES = [("loop", "cpu", 1), pytest.param("loop", "cuda", 1, marks=pytest.mark.gpu)]
if IS_THOROUGH:
    CASES += [("loop", "cpu", 2)]
    CASES += [(way, "cpu", ranks) for way in ("lightning", "transformers") for ranks in (1, 2)]


def latest_step(run):
    return max((each["step"] for each in run.events("metrics") if "by_script" in each), default=0)


def strike(stoker, run, process, fault, rng):
    if fault in ("rank", "loader"):
        with contextlib.suppress(ProcessLookupError):
            os.kill(rng.choice(wait_until(lambda: run.pids(fault), "it is listed")), signal.SIGKILL)
    elif fault == "stop all":
        send(stoker.survivors(), signal.SIGTERM)
    elif fault == "stop group":
        os.killpg(process.pid, signal.SIGTERM)
    else:
        process.send_signal(signal.SIGUSR1 if fault == "save" else signal.SIGTERM)


@pytest.mark.parametrize(("way", "device", "ranks"), CASES)
def test_a_disturbed_script_ends_as_an_undisturbed_one(stoker, way, device, ranks):
    stoker.environment |= Crew("gpu" if device == "cuda" else "cpu", 1).environment()
    stoker.environment["GLOO_SOCKET_IFNAME"] = "lo"
    command = [PYTHON, ROOT / "tests/e2e/user_code/three_ways.py", way, device, 60]
    overrides = ["script.loader=stoker", "runtime.on_usr1=save", "checkpoint.every_steps=7"]
    overrides += ["runtime.ranks=2"] * (ranks > 1)
    options = {"prefix": only_loopback() if ranks > 1 else ()}
    expected = execute(stoker, command, *overrides, out="calm", **options)

    pace = stoker.write("slowly", "")
    process, run = start(stoker, command, *overrides, **options), stoker.run()
    wait_until((run.path / "events.jsonl").exists, "it has begun")
    rng, step = random.Random(0), 0
    for fault in FAULTS:
        step += rng.randrange(8, 16)
        wait_until(lambda step=step: latest_step(run) >= step, "it has gone on")
        reports = len(run.reports())
        strike(stoker, run, process, fault, rng)
        if fault in ("rank", "loader"):
            wait_until(lambda reports=reports: len(run.reports()) > reports, "it is reported")
        elif fault != "save":
            stoker.finish(process, 143)
            newest = max(run.path.glob("checkpoints/step-*"))
            assert (newest.name, len(run.reports())) == (f"step-{run.status()['step']:09}", reports)
            if fault == "damage":
                (newest / "model.safetensors").write_text("")
            process = stoker.start("resume", "run", **options)
        step = max(step, latest_step(run))
    (stoker.folder / pace).unlink()
    stoker.finish(process)

    assert (run.path / "final.json").read_text() == (expected.path / "final.json").read_text()
    assert run.status()["exact"]
    for name in ("train/loss", "eval/loss"):
        assert run.series(name) == expected.series(name) != {}
