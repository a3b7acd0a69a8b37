"""stoker eval, stoker predict, and starting from another run's weights. scripts/gpu-check takes
these along."""

import csv
import io
import json
import shutil
import signal

import numpy as np
import pytest

from devices import on
from harness import IS_THOROUGH, LEARNING, SCRIPTED, send, warnings_in
from python_configs import NUMPY, OWN_STEP, TORCH, dataset

BEST = ["checkpoint.best.metric=valid/loss", "checkpoint.every_steps=5", "checkpoint.keep_last=9"]
# It overfits, so that the best checkpoint is not the last.
OVERFITTING = [*BEST, "train.epochs=8", "data.train.noise=3", "data.valid.noise=3"]
PLAIN_POINTS = dataset("valid", "points:RarelyRandom", "{samples=11}")


def evaluated(stoker, *words):
    return json.loads(stoker("eval", *words, "--json", *stoker.overrides).stdout)


def predicted(stoker, *words):
    text = stoker("predict", *words, *stoker.overrides).stdout
    return list(csv.DictReader(io.StringIO(text)))


def logged_at(run, step):
    return {name: value for at, name, value in run.metrics() if at == step and "valid/" in name}


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_eval_repeats_what_the_run_logged_at_each_checkpoint(stoker):
    run = stoker.train(
        LEARNING, *OVERFITTING, "hooks.early_stopping={metric='valid/loss', patience=9}"
    )
    losses, before = run.series("valid/loss"), contents(run.path)
    best = min(losses, key=losses.get)
    assert best < 40
    for words, step in [
        (["run"], best),
        (["run", "--checkpoint", "last"], 40),
        (["run", "--checkpoint", "10"], 10),
        (["run/checkpoints/step-000000015/"], 15),
    ]:
        result = evaluated(stoker, *words)
        assert (result["step"], result["metrics"]) == (step, logged_at(run, step))
    assert f"valid/loss      {losses[best]:.5g}" in stoker("eval", "run").stdout
    assert contents(run.path) == before


def test_eval_takes_other_data_and_only_that(stoker):
    stoker.train(LEARNING)
    test = "data.test={plugin='synthetic', samples=50, features=6, classes=3}"
    expected = stoker.train(LEARNING, test, out="other").series("test/loss")[20]
    metrics = evaluated(stoker, "run", test)["metrics"]
    assert (metrics["test/loss"], metrics["test/samples"]) == (expected, 50)
    assert "valid/loss" not in metrics
    assert "test/loss" not in evaluated(stoker, "other", "--set", "valid")["metrics"]
    assert len(evaluated(stoker, "other")["metrics"]) == 6
    assert "--set valid or --set test" in stoker("predict", "other", status=2).stderr


def test_eval_works_beside_a_live_run(stoker):
    process, run = stoker.hold_at_step_7()
    assert evaluated(stoker, "run")["step"] == 4
    stoker.open("gate-7")
    stoker.finish(process)
    assert run.outcome() == stoker.undisturbed(LEARNING)


def test_mistakes_name_their_cure(stoker):
    run = stoker.train(LEARNING)
    (stoker.folder / "taken.class.npy").touch()
    for words, expected in [
        ("eval run --checkpoint best", "its config has no checkpoint.best"),
        ("eval run --checkpoint 7", "one of the steps 20"),
        ("eval run --checkpoint other/step-000000020", "has no checkpoint"),
        ("eval run --set train", "choose from valid"),
        ("eval run data.valid=false", "add one as overrides"),
        ("eval run model.hidden=[5]", "in the checkpoint, but [5, 6] now"),
        ("eval run data.valid.features=7", "use data of one shape"),
        ("predict run --out p.txt", "must end in .csv or .npy"),
        ("predict run --out taken.npy", "taken.class.npy exists"),
    ]:
        assert expected in stoker(*words.split(), status=2).stderr
    (run.checkpoint(20) / "model.safetensors").write_bytes(b"torn")
    assert "is damaged (model.safetensors has 4 bytes" in stoker("eval", "run", status=2).stderr
    assert "is damaged" in stoker.refused(LEARNING, "model.weights=run")
    assert run.saved_steps() == [20]

    stoker.train(SCRIPTED, out="plain")
    assert "it has no `predict`" in stoker("predict", "plain", status=2).stderr
    assert "lacks `takes_weights`" in stoker.refused(SCRIPTED, "model.weights=plain")


@on("cpu-1", "cpu-3", "simulated-2", "gpu-1")
def test_the_mlps_predictions_are_its_forward_pass_in_order(stoker, crew):
    x = np.random.default_rng(1).normal(size=(17, 6)).astype(np.float32)
    np.save(stoker.folder / "x.npy", x)
    run = stoker.train(LEARNING)
    stored = run.weights()
    start = 8 + int.from_bytes(stored[:8], "little")
    w = {
        name: np.frombuffer(stored[start:][slice(*each["data_offsets"])], "f4").reshape(
            each["shape"]
        )
        for name, each in json.loads(stored[8:start]).items()
    }
    hidden = np.maximum(x @ w["layers.0.weight"].T + w["layers.0.bias"], 0)
    expected = hidden @ w["layers.1.weight"].T + w["layers.1.bias"]

    new = "data.new={plugin='npy', fields={x='x.npy'}}"
    stoker("predict", "run", new, "--out", "out/p.npy", *stoker.overrides)
    assert sorted(each.name for each in (stoker.folder / "out").iterdir()) == [
        "p.class.npy",
        "p.npy",
    ]
    outputs = np.load(stoker.folder / "out/p.npy")
    assert outputs == pytest.approx(expected, abs=1e-4)
    assert np.load(stoker.folder / "out/p.class.npy").tolist() == expected.argmax(1).tolist()

    rows = predicted(stoker, "run", new)
    assert list(rows[0]) == ["index", "class", "output_0", "output_1", "output_2"]
    assert [int(row["index"]) for row in rows] == list(range(17))
    assert [np.float32(row["output_2"]) for row in rows] == outputs[:, 2].tolist()
    assert evaluated(stoker, "run")["metrics"] == pytest.approx(logged_at(run, 20))


def test_a_split_sets_predictions_say_which_samples_they_are(stoker):
    stoker.train(LEARNING, "data.valid={split_from='train', split_size=9}")
    stoker("predict", "run", "--out", "p.npy")
    indices = np.load(stoker.folder / "p.index.npy").tolist()
    assert len(indices) == 9
    assert indices == sorted(indices) != list(range(9))
    other = "data.valid={plugin='synthetic', features=6, classes=3}"
    assert not warnings_in(stoker("predict", "run", other, "--out", "p.npy", "--force").stderr)
    assert not (stoker.folder / "p.index.npy").exists()


@pytest.mark.parametrize("table", ["id;b;a\n7;1;9\n8;9;1\n", "a,b,kind\n9,1,\n1,9,\n"])
def test_a_table_without_labels_gets_class_names_that_stay_text(stoker, table):
    stoker.write("train.csv", "a,b,kind\n" + "9,1,=up()\n1,9,dôwn\n" * 20)
    stoker.write("new.csv", table)
    source = "{plugin='csv', path='train.csv', label='kind'}"
    stoker.train(LEARNING, f"data.train={source}", f"data.valid={source}")
    rows = predicted(stoker, "run", "data.valid.path=new.csv")
    assert [row["class_name"] for row in rows] == ["'=up()", "dôwn"]
    stoker("predict", "run", "data.valid.path=new.csv", "--out", "p.npy")
    assert np.load(stoker.folder / "p.class_name.npy").tolist() == ["=up()", "dôwn"]
    assert "kind" in stoker("eval", "run", "data.valid.path=new.csv", status=2).stderr

    stoker.write("train.csv", "a,b,kind\n" + "9,1,a\n1,9,b\n" * 20)
    assert "data.train has changed since" in stoker("eval", "run").stderr


def test_other_data_is_read_whole_and_as_the_source_of_a_split_is(stoker):
    stoker.write("train.csv", "a,b,kind\n" + "9,1,-1\n1,9,+1\n" * 20)
    stoker.write("new.csv", "a,b\n" + "9,1\n" * 7)
    source = "data.train={plugin='csv', path='train.csv', label='kind', label_kind='names'}"
    stoker.train(LEARNING, source, "data.valid={split_from='train', split_size=9, limit=3}")
    assert "keeps it to its first 3 samples" in stoker("eval", "run").stderr
    rows = predicted(stoker, "run", "data.valid.path=new.csv")
    assert [row["class_name"] for row in rows] == ["-1"] * 7


def test_a_damaged_best_checkpoint_is_not_passed_over(stoker):
    run = stoker.train(LEARNING, *OVERFITTING)
    (run.checkpoint(evaluated(stoker, "run")["step"]) / "manifest.json").write_text("x")
    assert "is damaged" in stoker("eval", "run", status=2).stderr


HALVES = """
import points, torch
def Half():
    yield from map(points.point, range(torch.utils.data.get_worker_info().id, 10, 2))
"""


def test_a_stream_that_shards_itself_gets_one_index_for_each_sample(stoker):
    stoker.write("halves.py", HALVES)
    stoker.train(NUMPY)
    halves = dataset("valid", "halves.py:Half", more="shards='by_worker'")
    rows = predicted(stoker, "run", halves, "data.valid.args={}", "data.workers=2")
    assert [int(row["index"]) for row in rows] == list(range(10))


def test_a_crash_repeats_nothing_and_a_stop_leaves_nothing(stoker):
    stoker.train(NUMPY)
    whole = predicted(stoker, "run")
    crashing = "data.valid.args={lapse='crash', at=[9], once=true}"
    assert predicted(stoker, "run", crashing, "data.workers=0") == whole

    before = contents(stoker.folder)
    process = stoker.start("predict", "run", "data.valid.args.samples=100000000", "--out", "p.csv")
    while "predicting" not in process.stderr.readline():
        assert process.poll() is None
    send([process.pid], signal.SIGINT)
    stoker.finish(process, 130)
    assert contents(stoker.folder) == before


@pytest.mark.slow
@on("cpu-2" if IS_THOROUGH else "cpu-1", "gpu-1")
def test_a_module_is_evaluated_and_predicts_with_its_average(stoker, crew):
    run = stoker.train(TORCH, PLAIN_POINTS, "model.ema_decay=0.9")
    assert evaluated(stoker, "run")["metrics"] == logged_at(run, 20)
    rows = predicted(stoker, "run")
    scores = np.array([[float(row[f"output_{at}"]) for at in range(3)] for row in rows])
    losses = np.log(np.exp(scores).sum(1)) - scores[range(11), np.arange(11) % 3]
    assert losses.mean() == pytest.approx(run.series("valid/loss")[20], rel=1e-5)
    assert [int(row["class"]) for row in rows] == scores.argmax(1).tolist()


SPEAKER = """
import nets

class Speaker(nets.Net):
    def __init__(self, mistake=False):
        super().__init__()
        self.mistake = mistake

    def training_step(self, batch):
        return self(batch[0]).square().mean()

    def predict_step(self, batch, batch_idx):
        x, _ = batch
        numbers = [round(float(row[0]) * 100) for row in x]
        return {
            "wide": x[:, : batch_idx + 1].bfloat16(),
            "said": [f"no. {number}," for number in numbers],
            "number": numbers[: -1 if self.mistake else None],
            "found": [{"boxes": row[:1] * 0} for row in x],
        }
"""


@pytest.mark.slow
def test_a_modules_own_predict_step_gives_texts_and_varying_shapes(stoker):
    stoker.write("speaker.py", SPEAKER)
    stoker.train(OWN_STEP, "model.target=speaker.py:Speaker", "train.steps=1")
    rows = predicted(stoker, "run", "runtime.ranks=2")
    assert [(row["said"], row["number"]) for row in rows] == [
        (f"no. {n},", str(n)) for n in range(11)
    ]
    assert [len(json.loads(row["wide"])) for row in rows] == [1] * 8 + [2] * 3
    assert json.loads(rows[0]["found"]) == {"boxes": [0]}

    stoker("predict", "run", "--out", "p.npy")
    assert np.load(stoker.folder / "p.npy").shape == (14,)
    assert np.load(stoker.folder / "p.shapes.npy").tolist() == [[1]] * 8 + [[2]] * 3
    wrong = stoker("predict", "run", "model.args.mistake=true", status=2).stderr
    assert "'number' has 7 rows, but the batch has 8" in wrong


@on("cpu-1", "simulated-2", "gpu-1")
def test_a_run_starts_from_anothers_best_weights_and_then_needs_them_no_more(stoker, crew):
    first = stoker.train(LEARNING, *OVERFITTING, out="first")
    losses = first.series("valid/loss")
    best = min(losses, key=losses.get)
    frozen = ["model.weights=first", "model.lr=0"]
    run = stoker.train(LEARNING, *frozen)
    assert run.weights() == first.weights(best)

    head = ["data.train.classes=4", "data.valid.classes=4"]
    assert "set model.strict_weights = false" in stoker.refused(LEARNING, *frozen, *head)
    loose = stoker.train(LEARNING, *frozen, *head, "model.strict_weights=false", out="loose")
    assert loose.messages().count("1 of 2 layers are loaded") == 1

    shutil.rmtree(first.path)
    stoker(
        "run", "c.toml", *stoker.overrides, *frozen, "train.epochs=5", "--out", "run", "--resume"
    )
    assert f"step-{best:09}/model.safetensors" in (run.path / "config.toml").read_text()
    assert "first does not exist" in stoker.refused(LEARNING, *frozen)
