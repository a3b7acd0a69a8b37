"""Each term of a loss weighs by its own count, however a batch or a set is divided."""

import pytest
import torch
from torch.utils.data import default_collate

import losses
from plain_loops import weights_in
from python_configs import CODE, hook

CONFIG = f"""
python.path = ["{CODE}"]
runtime.threads = 1
train.epochs = 2
[data]
batch_size = 9
workers = 0
shuffle = false
train = {{ plugin = "python", target = "losses:rows" }}
valid = {{ plugin = "python", target = "losses:rows", batch_size = 3 }}
[model]
plugin = "torch"
target = "losses:Heads"
args = {{ loss = "everything" }}
optimizer = {{ target = "torch.optim:SGD", args = {{ lr = 0.1 }} }}
"""


def assert_like_a_plain_loop(run, net, rows, loss_of, batch_size):
    optimizer, expected = torch.optim.SGD(net.parameters(), 0.1), []
    for start in [*range(0, len(rows), batch_size)] * 2:
        optimizer.zero_grad()
        loss = loss_of(default_collate(rows[start : start + batch_size]))
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    assert list(run.series("train/loss").values()) == pytest.approx(expected, rel=1e-5)
    at_the_end = loss_of(default_collate(rows)).item()
    assert run.series("valid/loss")[len(expected)] == pytest.approx(at_the_end, rel=1e-5)
    torch.testing.assert_close(weights_in(run), dict(net.state_dict()))


STOPPER = """
import os, signal, watchers
class Hook(watchers.Stopper):
    def after_batch(self, batch):
        if (batch.set, batch.step, list(batch.indices[:1])) == ("valid", 4, [0]):
            os.kill(os.getpid(), signal.SIGTERM)
            self.stopping.wait()
"""


@pytest.mark.slow
def test_ranks_and_micro_batches_train_and_evaluate_as_one_batch_across_a_stop(stoker):
    # The last batch leaves a rank no second micro-batch, and the stop comes within an evaluation.
    stoker.write("mine.py", STOPPER)
    words = ["runtime.ranks=2", "train.micro_batches=2", "data.batch_size=6"]
    words += ["data.train.args.samples=9", "data.valid.args.samples=9", "data.valid.batch_size=2"]
    run = stoker.train(CONFIG, *words, hook("stop", "mine.py:Hook"), status=143)
    assert 4 not in run.series("valid/loss")
    stoker("resume", "run")
    net = losses.Heads("everything")
    assert_like_a_plain_loop(run, net, losses.rows(9), net.training_step, 6)


@pytest.mark.slow
def test_a_hugging_face_models_own_loss_weighs_by_its_shifted_labels(stoker):
    words = [f"data.{name}.target=losses:texts" for name in ("train", "valid")]
    words += ["model.target=losses:language_model", "train.micro_batches=3"]
    run = stoker.train(CONFIG, *words)
    net = losses.language_model()
    assert_like_a_plain_loop(run, net, losses.texts(), lambda batch: net(**batch).loss, 9)
