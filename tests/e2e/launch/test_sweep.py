import csv
import io
import json
import math
import os
import signal
import statistics
import tomllib

import pytest
from test_submit import AWKWARD, directives, with_commands

from devices import doubles
from harness import LEARNING, SCRIPTED, proc, send, wait_until
from python_configs import NUMPY

GRID = f"""{LEARNING}
[sweep]
metric = "valid/accuracy"
repeats = 2
[sweep.values]
model.lr = [0.001, 0.05]
"model.hidden" = [[12], [5, 5]]
"""
RANDOM = f"""{LEARNING}
[sweep]
trials = 300
[sweep.values]
model.lr = {{ log_uniform = [1e-4, 1e-2] }}
model.dropout = {{ uniform = [0.1, 0.5] }}
model.optimizer = {{ choices = ["sgd", "adamw"] }}
model.warmup_steps = {{ integers = [1, 3] }}
"""


def sweep(stoker, config, *words, out="s", **options):
    return stoker("sweep", stoker.write("c.toml", config), *words, "--out", out, **options)


def ranking(stoker, *words, out="s"):
    return json.loads(stoker("sweep", out, *words, "--json").stdout)["ranking"]


def states(stoker):
    trials = [trial for entry in ranking(stoker) for trial in entry["trials"]]
    return [trial["state"] for trial in sorted(trials, key=lambda trial: trial["folder"])]


def planned(stoker, config, *words):
    lines = sweep(stoker, config, *words, "--dry-run").stdout.splitlines()
    return [dict(word.split("=") for word in line.split()[1:]) for line in lines]


def test_a_grid_with_repeats_is_ranked_and_its_trials_are_ordinary_runs(stoker):
    shown = sweep(stoker, GRID).stdout
    entries = ranking(stoker)
    assert len(entries) == 4
    for number, entry in enumerate(entries):
        words = [f"{key}={value}" for key, value in entry["values"].items()]
        plain = [stoker.train(GRID, *words, f"seed={s}", out=f"plain{number}-{s}") for s in (3, 4)]
        trials = [stoker.run(trial["folder"]) for trial in entry["trials"]]
        assert [run.outcome() for run in trials] == [run.outcome() for run in plain]
        scores = [run.series("valid/accuracy")[20] for run in plain]
        assert entry["mean"] == pytest.approx(statistics.mean(scores))
        assert entry["sd"] == pytest.approx(statistics.stdev(scores))
    means = [entry["mean"] for entry in entries]
    assert means == sorted(means, reverse=True) != sorted(means)
    assert shown.splitlines()[1].split()[:2] == ["1", f"{means[0]:.5g}"]

    stoker("run", "s/best.toml", "--out", "best")
    assert stoker.run("best").outcome() == stoker.run(entries[0]["trials"][0]["folder"]).outcome()
    assert stoker("eval", "s").stdout.split()[1].startswith(entries[0]["trials"][0]["folder"])
    assert {run["group"] for run in json.loads(stoker("ls", "s", "--json").stdout)} == {"s"}
    by_loss = [entry["mean"] for entry in ranking(stoker, "sweep.metric=valid/loss")]
    assert by_loss == sorted(by_loss) != means
    last = ranking(stoker, "sweep.mode=max")[0]["trials"][0]["folder"]
    assert last in stoker("eval", "s").stdout
    assert last[2:] in stoker.lines("s/best.toml")[0]
    assert "is a sweep" in stoker("status", "s", status=2).stderr
    assert "`stoker sweep s --resume`" in stoker("resume", "s", status=2).stderr
    assert "for many runs" in stoker("run", "s/best.toml", "--out", "s", status=2).stderr
    misspelt = stoker("sweep", "s", "sweep.metric=vaild/loss", status=2).stderr
    assert "no trial has vaild/loss" in misspelt
    assert "valid/loss" in misspelt
    assert last in stoker("eval", "s").stdout


def test_random_draws_follow_their_distributions_and_their_seed(stoker):
    drawn = planned(stoker, RANDOM)
    assert not (stoker.folder / "s").exists()
    rates = [math.log10(float(each["model.lr"])) for each in drawn]
    dropouts = [float(each["model.dropout"]) for each in drawn]
    assert -4 <= min(rates) < max(rates) <= -2
    assert statistics.quantiles(rates) == pytest.approx([-3.5, -3, -2.5], abs=0.15)
    assert statistics.quantiles(dropouts) == pytest.approx([0.2, 0.3, 0.4], abs=0.03)
    assert abs(statistics.correlation(rates, dropouts)) < 0.15
    assert {each["model.warmup_steps"] for each in drawn} == {"1", "2", "3"}
    assert {each["model.optimizer"] for each in drawn} == {"sgd", "adamw"}

    # An override pins its key, and the others are drawn as before.
    pinned = planned(stoker, RANDOM, "sweep.trials=5", "model.dropout=0")
    assert pinned == [{k: v for k, v in each.items() if k != "model.dropout"} for each in drawn[:5]]
    assert planned(stoker, RANDOM, "sweep.trials=5", "sweep.seed=1") != drawn[:5]


def test_commas_in_overrides_make_a_grid(stoker):
    words = ["model.optimizer=sgd,adamw", "model.hidden=[3],[4]", "train.steps=2,3"]
    assert planned(stoker, LEARNING, *words)[-1] == {
        "model.optimizer": "adamw",
        "model.hidden": "[4]",
        "train.steps": "3",
    }


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "has nothing to sweep"),
        (["model.lr=0.1,-1"], "no trial was started, since the trial with model.lr=-1"),
        (["model.lrr=1,2"], "did you mean"),
        (["data.valid.features=6,7"], "use data of one shape"),
        (["model.outputs=3,2"], "out of range for the 2 classes"),
        (["model.lr=1,2", "sweep.metric=valid/los", "sweep.mode=min"], '"valid/loss"?'),
        (["sweep.values.model.lr={uniform=[0,1]}"], "set sweep.trials"),
        (["sweep.values.model.lr={loguniform=[1,2]}"], "did you mean `log_uniform`?"),
        (["sweep.values.model.lr={log_uniform=[0,1]}"], "must be above 0"),
        (["sweep.values.model.lr={uniform=[2,1]}"], "the lower first"),
        (["sweep.values.model.lr=0.1"], "must be a list of values"),
        (["sweep.repeat=2"], "did you mean"),
        (["seed=1,2", "sweep.repeats=2"], "both choose the seeds"),
        (["vars.typo=1,2"], "is no key of [vars]"),
        (["model.lr=1,2", "sweep.repeats=9999"], "more than 10000 trials"),
    ],
)
def test_every_trial_is_checked_before_any_starts(stoker, words, expected):
    assert expected in sweep(stoker, LEARNING, *words, status=2).stderr
    assert not (stoker.folder / "s").exists()


def test_a_failed_trial_does_not_end_the_rest(stoker):
    words = ["model.optimizer=sgd", "model.lr=1e30,0.1,0.01", "sweep.parallel=1"]
    ended = sweep(stoker, LEARNING, *words, status=1)
    assert "[1/3] trial-001 has failed" in ended.stderr
    assert "continue:" in ended.stdout
    assert states(stoker) == ["failed", "completed", "completed"]
    assert ranking(stoker)[-1]["mean"] is None
    sweep(stoker, LEARNING, *words, "model.lr=0.1,0.01,0.02", "--resume")
    assert states(stoker) == ["completed"] * 3


def held_sweep(stoker):
    """The first has completed, two wait at gates, and the last has not begun."""
    gates = "sweep.values.hooks.spy.gate_steps=[[], [7], [9], [99]]"
    words = ["sweep", stoker.write("c.toml", LEARNING), gates, "sweep.parallel=2", "--out", "s"]
    stoker.training = stoker.start(*words)
    stoker.reach("gate-7")
    stoker.reach("gate-9")
    return words, [stoker.run(f"s/trial-00{number}") for number in (1, 2, 3, 4)]


def test_ctrl_c_saves_all_and_resume_repeats_nothing(stoker):
    words, runs = held_sweep(stoker)
    assert states(stoker) == ["completed", "running", "running", "waiting"]
    assert "another sweep is running" in stoker(*words, "--resume", status=2).stderr
    journal = runs[0].events()
    os.killpg(stoker.training.pid, signal.SIGINT)
    for run in runs[1:3]:
        run.wait_until_stopping()
    stoker.open("gate-7")
    stoker.open("gate-9")
    assert "stoker sweep s --resume" in stoker.finish(stoker.training, 130).stdout
    assert [run.saved_steps() for run in runs] == [[20], [7], [9], []]

    assert "add --resume" in stoker(*words, status=2).stderr
    changed = stoker(*words, "model.lr=0.3", "--resume", status=2).stderr
    assert "ran with model.lr = 0.05, which is now 0.3" in changed
    assert "running 3 of 4 trials" in stoker("sweep", "s", "--resume").stderr
    assert runs[0].events() == journal
    assert [run.outcome() for run in runs] == [runs[0].outcome()] * 4


@pytest.mark.parametrize("victims", [["keeper"], ["supervisor"], ["keeper", "supervisor"]])
def test_a_killed_sweep_leaves_no_process_and_resumes(stoker, victims):
    words, runs = held_sweep(stoker)
    keeper = stoker.training.pid
    pids = {
        "keeper": keeper,
        "supervisor": int(proc(keeper, f"task/{keeper}/children").read_text()),
    }
    send([pids[each] for each in victims], signal.SIGKILL)
    stoker.finish(stoker.training, None)
    wait_until(lambda: not stoker.survivors(), "all have ended")
    stoker.open("gate-7")
    stoker.open("gate-9")
    stoker(*words, "--resume")
    assert [run.outcome() for run in runs] == [runs[0].outcome()] * 4


def test_a_sweep_is_widened_but_not_narrowed(stoker):
    sweep(stoker, LEARNING, "model.lr=0.1,0.2")
    more = sweep(stoker, LEARNING, "model.lr=0.05,0.1,0.2", "runtime.stop_grace=1m", "--resume")
    assert "trial-003 starts, with model.lr=0.05" in more.stderr
    assert more.stderr.count(" starts, ") == 1
    narrow = sweep(stoker, LEARNING, "model.lr=0.1,0.2", "--resume", status=2)
    assert "which the sweep no longer has" in narrow.stderr
    wider = ["model.lr=0.05,0.1,0.2", "model.dropout=0.2,0", "sweep.repeats=2", "--resume"]
    assert "running 9 of 12 trials" in sweep(stoker, LEARNING, *wider).stderr
    other_start = sweep(stoker, LEARNING, *wider, "model.weights=s", status=2)
    assert "ran with model.weights = null" in other_start.stderr


def test_a_sweep_is_not_widened_on_other_data(stoker):
    table = "data.valid={plugin='csv', path='v.csv', label='y'}"
    stoker.write("v.csv", "a,b,c,d,e,f,y\n1,2,3,4,5,6,0\n1,2,3,4,5,6,2\n")
    sweep(stoker, LEARNING, table, "model.lr=0.1,0.2")
    stoker.write("v.csv", "a,b,c,d,e,f,y\n9,2,3,4,5,6,0\n1,2,3,4,5,6,2\n")
    refusal = sweep(stoker, LEARNING, table, "model.lr=0.1,0.2,0.3", "--resume", status=2)
    assert "the fingerprint of data.valid" in refusal.stderr


def test_trials_share_the_cores_and_get_a_gpu_each(stoker):
    unpinned = LEARNING.replace("threads = 1", "")
    sweep(stoker, unpinned, "model.lr=0.1,0.2,0.3", env={"STOKER_CPUS": "2"})
    settled = tomllib.loads((stoker.folder / "s/trial-001/config.toml").read_text())
    assert settled["runtime"]["threads"] == 1

    stoker.write(
        "seer.py", "import os\nclass Seer:\n  print('sees', os.environ['CUDA_VISIBLE_DEVICES'])"
    )
    seer = "hooks.seer={plugin='python', target='seer.py:Seer'}"
    env = doubles(DOUBLE_GPUS=6) | {"CUDA_VISIBLE_DEVICES": "5,3"}
    ended = sweep(
        stoker, LEARNING, "seed=1,2", "runtime.ranks=auto", seer, out="g", env=env, status=None
    )
    assert "2 at a time" in ended.stderr
    for number, card in [(1, 5), (2, 3)]:
        assert f"sees {card}\n" in (stoker.folder / f"g/logs/trial-00{number}.log").read_text()


def test_python_trials_are_checked_in_one_interpreter(stoker):
    stoker.write("counted.py", "import points\nprint('imported')\nPoints = points.Points")
    words = ["data.train.target=counted.py:Points", "data.train.args.samples=20,30", "seed=1,2"]
    assert sweep(stoker, NUMPY, *words).stderr.count("imported") == 1
    assert [stoker.run(f"s/trial-00{n}").saved_steps() for n in (1, 4)] == [[12], [16]]


def test_values_stay_text(stoker):
    hostile = ["=1+1\x1b[2J", "$(touch pwned)\n'"]
    words = [f"sweep.values.model.extra={json.dumps(hostile)}", "name='<b>${x}'".replace("$", "$$")]
    ended = sweep(stoker, SCRIPTED, *words)
    assert "\x1b" not in ended.stdout + ended.stderr
    rows = list(csv.DictReader(io.StringIO(stoker("sweep", "s", "--csv").stdout)))
    assert [row["model.extra"] for row in rows] == ["'=1+1\\x1b[2J", hostile[1]]
    assert stoker.run("s/trial-002").status()["name"] == "<b>${x}-trial-002"


def test_a_slurm_array_runs_each_trial_and_is_resubmitted_for_the_rest(stoker):
    env = with_commands(stoker)
    words = ["model.lr=0.1,0.2,0.3,0.4", "sweep.parallel=2", "name='a\"b $(x)'", "--slurm"]
    assert (
        "4 trials as the array job 77"
        in sweep(stoker, LEARNING, *words, out=AWKWARD, env=env).stdout
    )
    script = stoker.folder / AWKWARD / "slurm/job.sh"
    assert "--array=1-4%2" in directives(script.read_text())
    stoker(prefix=["bash", script], env=env | {"SLURM_ARRAY_TASK_ID": "2"})
    assert ranking(stoker, out=AWKWARD)[0]["values"] == {"model.lr": 0.2}
    again = stoker("sweep", AWKWARD, "--resume", "--slurm", "--dry-run").stdout
    assert "--array=1,3-4%2" in directives(again)


def test_each_trials_evaluation_set_conforms_to_its_own_training_set(stoker):
    stoker.write("rows.csv", "a,b,c,y\n1,2,3,0\n4,5,6,1\n")
    sets = [
        f"data.{name}={{plugin='csv', path='rows.csv', label='y'}}" for name in ("train", "valid")
    ]
    values = "sweep.values.data.train.ignore=[['a'], ['a', 'b']]"
    listed = stoker("sweep", stoker.write("two.toml", LEARNING), *sets, values, "--dry-run").stdout
    assert listed.count("trial-") == 2
