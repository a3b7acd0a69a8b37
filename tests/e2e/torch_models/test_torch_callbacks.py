"""Callbacks, records, and state beside the weights."""

import re

import pytest

from harness import SCRIPTED
from python_configs import NUMPY, OWN_STEP, TORCH, hook, stop_after


@pytest.mark.slow
def test_callbacks_come_once_each_and_their_effects_survive_a_stop(stoker):
    words = ["model={target='research:Stateful', ddp={find_unused_parameters=true}}"]
    words += ["data={workers=0, train={args={samples=16}}}", "train.epochs=3", "runtime.ranks=2"]
    run = stoker.train(OWN_STEP, *words, stop_after(3), status=143)
    stoker("resume", "run")
    assert stoker.lines("calls") == [
        line
        for epoch, step in [(1, 1), (2, 3), (3, 5)]
        for line in [
            f"begin {step} {epoch} train {step - 1}",
            f"update-0 {step} {epoch} train {step}",
            f"update-1 {step + 1} {epoch} train {step + 1}",
            f"validated {step + 1} {epoch} valid {step + 1}",
            f"end {step + 1} {epoch} train {step + 1}",
        ]
    ]
    assert run.outcome() == stoker.undisturbed(OWN_STEP, *words)


STOPPING = """
import watchers
class Hook(watchers.Stopper):
    def after_batch(self, batch):
        if (batch.set, batch.step) == ("valid", 10) and 10 in batch.indices:
            super().after_batch(batch)
"""


@pytest.mark.slow
def test_records_come_in_order_and_once_each_and_decide_the_best_and_the_end(stoker):
    stoker.write("mine.py", STOPPING)
    words = ["model.target=research:Ranking", "data.workers=0", "train.epochs=5"]
    words += ["data.valid={batch_size=2, sampler='samplers:backwards'}", "runtime.ranks=2"]
    words += ["checkpoint.best={metric='valid/score', mode='max'}"]
    words += ["hooks.early_stopping={metric='valid/score', mode='max', patience=2}"]
    run = stoker.train(TORCH, *words, hook("stop", "mine.py:Hook"), status=143)
    assert run.series("valid/score") == {5: 1}
    stoker("resume", "run", "runtime.ranks=1")
    assert stoker.lines("calls") == [f"valid {list(range(11))} True"] * 5
    assert run.series("valid/score") == {5: 1, 10: 3, 15: 2, 20: 2}
    assert run.status()["result"]["best"]["step"] == 10


@pytest.mark.slow
def test_a_module_may_gather_and_log_as_under_lightning(stoker):
    words = ["model.target=research:Gathering", "data.workers=0", "runtime.ranks=2"]
    run = stoker.train(OWN_STEP, *words)
    wanted = {"rows": 11 / 4, "own": 11 / 2, "fit": 11, "length": 20, "samples": 11}
    assert run.status()["result"]["metrics"] == {
        f"valid/{key}": each for key, each in wanted.items()
    }


@pytest.mark.slow
def test_what_a_module_does_between_steps_survives_stops_in_an_epoch_and_an_evaluation(stoker):
    stoker.write("mine.py", STOPPING.replace("10 in", "4 in"))
    words = ["model={target='habits:Habitual', ddp={find_unused_parameters=true}}"]
    words += ["data={workers=0, valid={batch_size=1}}", "runtime.ranks=2"]
    stops = [stop_after(7), hook("stop", "mine.py:Hook")]
    run = stoker.train(OWN_STEP, *words, *stops, status=143)
    stoker("resume", "run", status=143)
    assert run.series("valid/judged") == {5: 11}
    stoker("resume", "run")
    assert run.series("valid/judged") == {5: 11, 10: 11, 15: 11}
    assert run.series("train/seen_epoch") == {5: 36, 10: 36, 15: 36}
    assert set(run.series("train/lr").values()) == {7}
    assert set(run.series("rank").values()) == {0.5}
    assert stoker.lines("calls") == ["[0.0, 0.0, 1.0] [2.0]"] * 3
    assert run.outcome() == stoker.undisturbed(OWN_STEP, *words)


@pytest.mark.slow
def test_an_evaluation_that_a_model_gathers_by_itself_starts_over(stoker):
    config = SCRIPTED + NUMPY[NUMPY.index("[python]") : NUMPY.index("[data]")]
    words = ["model.plugin=orderly", "train.epochs=1", "data.valid.batch_size=2"]
    run = stoker.train(config, *words, hook("stopper", "watchers:Stopper"), status=143)
    stops = 1
    while stoker("resume", "run", status=None).returncode == 143:
        stops += 1
        assert stops < 9
    assert stops >= 6
    assert run.metrics()[-2:] == [(3, "valid/median", 3), (3, "valid/samples", 7)]


REGISTERING = """
import collections, random, types
import numpy as np
import stoker
class Hook:
    def __init__(self, total):
        things = [random.Random(1), np.random.default_rng(1), np.zeros(2)]
        things += [collections.deque(maxlen=3)]
        things += [collections.Counter(), types.SimpleNamespace(sum=total)]
        self.things = [stoker.register_state(str(at), each) for at, each in enumerate(things)]
    def after_batch(self, batch):
        chance, generator, array, recent, counter, plain = self.things
        array += chance.random() + generator.random()
        recent.append(array[0])
        counter[batch.set] += 1
        plain.sum += sum(recent) * counter[batch.set]
        stoker.log("sum", plain.sum + stoker.clock().total_epochs)
class Faulty:
    def __init__(self, kind):
        stoker.register_state("mine", {"number": 3, "file": {"log": open(__file__)}}[kind])
"""


@pytest.mark.slow
def test_registered_state_of_each_kind_survives_a_stop(stoker):
    stoker.write("mine.py", REGISTERING)
    mine = hook("mine", "mine.py:Hook", "{total='${clock.total_steps}'}")
    run = stoker.train(NUMPY, mine, stop_after(7), status=143)
    stoker("resume", "run")
    assert run.outcome() == stoker.undisturbed(NUMPY, mine)
    assert 24 < run.series("sum")[1] < 26
    for kind, message in [("number", "keep it in a dict"), ("file", "'mine'['log'] is a TextIO")]:
        faulty = hook("mine", "mine.py:Faulty", f"{{kind='{kind}'}}")
        assert message in stoker.train(NUMPY, faulty, status=2, out=kind).stderr


UNDOING = """
import research, stoker, torch
class Net(research.Labelled):
    def on_train_batch_end(self):
        assert torch.are_deterministic_algorithms_enabled() and torch.backends.cudnn.deterministic
        assert self.training and stoker.device() == torch.device("cpu")
        torch.backends.cudnn.benchmark = stoker.clock().step > 2
"""


@pytest.mark.slow
def test_a_forward_pass_may_give_the_loss_and_undone_determinism_is_told_once(
    stoker, torch_outcome
):
    stoker.write("mine.py", UNDOING)
    words = [f"data.{name}.collate=research:named" for name in ("train", "valid")]
    run = stoker.train(
        OWN_STEP, *words, "model.target=mine.py:Net", "runtime.deterministic=true", "data.workers=0"
    )
    assert len(re.findall("deterministic is set, but .*cudnn.benchmark = True", run.stderr)) == 1
    assert run.outcome() == torch_outcome
