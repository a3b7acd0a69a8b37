"""Stops, kills and damage at random instants change neither the weights nor the metrics, with
snapshots and spares. STOKER_SOAK_FAULTS asks for that many more faults, in random order."""

import contextlib
import os
import random
import signal

import pytest

from devices import Crew
from harness import IS_THOROUGH, ROOT, send, wait_until
from python_configs import NUMPY, TORCH, hook
from scripting import PYTHON, only_loopback

pytestmark = pytest.mark.slow

KILLS = ["loader", "rank", "rank in a snapshot", "prepared rank", "spare"]
STOPS = ["stop", "stop all", "stop group", "damage"]
COUNT = int(os.environ.get("STOKER_SOAK_FAULTS", 0))
MORE = random.Random(0).choices([*KILLS * 3, *STOPS, "save"], k=COUNT)
FAULTS = ["loader", "prepared rank", "rank in a snapshot", "stop all"]
FAULTS += [*KILLS, *STOPS, "save"] * IS_THOROUGH + MORE
# The run must outlast its faults, also on a busy machine, where spares take long to start.
EPOCHS = 40 + 6 * (len(FAULTS) + COUNT)
CASES = [("loop", "cpu", 1), pytest.param("loop", "cuda", 1, marks=pytest.mark.gpu)]
CASES += [pytest.param("torch", "cuda", 1, marks=pytest.mark.gpu)]
if IS_THOROUGH:
    CASES += [("loop", "cpu", 2)]
    WAYS = "numpy", "torch", "lightning", "transformers"
    CASES += [(way, "cpu", ranks) for way in WAYS for ranks in (1, 2)]


def words_for(stoker, way, device, ranks, out):
    words = ["runtime={on_usr1='save', spares=4}", "checkpoint.every_steps=50", "--out", out]
    words = [f"runtime.ranks={ranks}"] * (ranks > 1) + words
    if way in ("numpy", "torch"):
        own = [f"train.epochs={EPOCHS}", f"runtime={{device='{device}', deterministic=true}}"]
        own.append(hook("pace", "pacing:Pace"))
        return ["run", stoker.write("c.toml", TORCH if way == "torch" else NUMPY), *own, *words]
    script = [PYTHON, ROOT / "tests/e2e/user_code/three_ways.py", way, device, EPOCHS]
    return ["exec", "script.loader=stoker", *words, "--", *script]


def latest_step(run):
    return run.status()["step"] if (run.path / "run.json").exists() else 0


def kill(run, role, rng):
    with contextlib.suppress(ProcessLookupError):
        os.kill(rng.choice(wait_until(lambda: run.pids(role), "it is listed")), signal.SIGKILL)


def is_prepared(run):
    status = run.status()
    phases = {each["phase"] for each in status["processes"] if each["role"] == "spare"}
    return status["snapshot_step"] and phases == {"idle"}


def strike(stoker, run, process, fault, rng):
    if fault == "rank in a snapshot":
        stoker.write("die-in-save", "")
    elif fault == "prepared rank":
        wait_until(lambda: is_prepared(run), "it has spares and a snapshot")
        kill(run, "rank", rng)
    elif fault in KILLS:
        kill(run, fault, rng)
    elif fault == "stop all":
        send(stoker.survivors(), signal.SIGTERM)
    elif fault == "stop group":
        os.killpg(process.pid, signal.SIGTERM)
    else:
        process.send_signal(signal.SIGUSR1 if fault == "save" else signal.SIGTERM)


def outcome_of(run):
    final = run.path / "final.json"
    losses = [each for each in run.metrics() if each[1].endswith("/loss")]
    return final.read_text() if final.exists() else run.weights(), losses


@pytest.mark.parametrize(("way", "device", "ranks"), CASES)
def test_a_disturbed_run_ends_as_an_undisturbed_one(stoker, way, device, ranks):
    stoker.environment |= Crew("gpu" if device == "cuda" else "cpu", 1).environment()
    stoker.environment["GLOO_SOCKET_IFNAME"] = "lo"
    options = {"prefix": only_loopback() if ranks > 1 else ()}
    stoker(*words_for(stoker, way, device, ranks, "calm"), **options)

    pace = stoker.write("slowly", "")
    with open(stoker.folder / "output", "w") as output:
        options |= {"stdout": output, "stderr": output}
        process = stoker.start(*words_for(stoker, way, device, ranks, "run"), **options)
        run, rng, step = stoker.run(), random.Random(0), 0
        for fault in FAULTS:
            step += rng.randrange(4, 12)
            wait_until(lambda step=step: latest_step(run) >= step, "it has gone on")
            # Four kills that each come before a new snapshot would rightly fail the run.
            if run.reports() and "(3 of at most 3)" in run.reports()[-1]:
                wait_until(lambda step=step: run.status()["snapshot_step"] > step, "it is further")
            reports = len(run.reports())
            strike(stoker, run, process, fault, rng)
            if fault in STOPS:
                stoker.finish(process, 143)
                newest = run.checkpoint(run.saved_steps()[-1])
                assert (run.saved_steps()[-1], len(run.reports())) == (latest_step(run), reports)
                if fault == "damage":
                    (newest / "model.safetensors").write_text("")
                process = stoker.start("resume", "run", **options)
            elif fault not in ("save", "spare"):
                wait_until(lambda reports=reports: len(run.reports()) > reports, "it is reported")
            step = max(step, latest_step(run))
        (stoker.folder / pace).unlink()
        stoker.finish(process)

    assert outcome_of(run) == outcome_of(stoker.run("calm"))
    assert (run.status()["exact"], run.leftovers()) == (True, [])
    assert run.series("train/loss") != {}
