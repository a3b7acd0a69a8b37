"""A batch that leaves a single row to a batch normalisation."""

import pytest
import torch

from plain_loops import weights_in
from python_configs import CODE

MINE = """
import torch
from torch import nn
def rows(samples):
    x = torch.randn(samples, 4, generator=torch.Generator().manual_seed(1))
    return torch.utils.data.TensorDataset(x, x[:, :3].argmax(1))
def net():
    torch.manual_seed(0)
    untracked = nn.BatchNorm1d(5, track_running_stats=False)
    return nn.Sequential(nn.Linear(4, 5), untracked, nn.BatchNorm1d(5), nn.Linear(5, 3))
"""

CONFIG = f"""
python.path = ["{CODE}"]
runtime.threads = 1
train.epochs = 2
[data]
batch_size = 8
workers = 0
shuffle = false
train = {{ plugin = "python", target = "mine.py:rows", args = [9] }}
[model]
plugin = "torch"
target = "mine.py:net"
loss = {{ target = "torch.nn:CrossEntropyLoss" }}
optimizer = {{ target = "torch.optim:SGD", args = {{ lr = 0.1 }} }}
"""


@pytest.mark.slow
def test_a_last_row_trains_with_the_running_statistics(stoker):
    stoker.write("mine.py", MINE)
    run = stoker.train(CONFIG)
    exec(MINE, mine := {})
    net, (x, y) = mine["net"](), mine["rows"](9).tensors
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    for _ in range(2):
        for rows, output_of in [
            (slice(8), net.train()),
            (slice(8, 9), lambda _: net[3](net[2].eval()(net[1].bias[None]))),
        ]:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(output_of(x[rows]), y[rows]).backward()
            optimizer.step()
    torch.testing.assert_close(weights_in(run), dict(net.state_dict()), rtol=0, atol=1e-4)


@pytest.mark.slow
def test_single_rows_and_their_stand_ins_train_on_ranks_and_in_micro_batches(stoker):
    stoker.write("mine.py", MINE)
    words = ["runtime.ranks=2", "train.micro_batches=2", "data.train.args=[11]"]
    run = stoker.train(CONFIG, *words)
    assert list(run.series("train/loss")) == [1, 2, 3, 4]
    assert weights_in(run)["2.num_batches_tracked"] == 4


@pytest.mark.slow
def test_full_batches_that_leave_single_rows_are_refused_before_any_update(stoker):
    stoker.write("mine.py", MINE)
    run = stoker.train(CONFIG, "train.micro_batches=5", status=2)
    assert "raise data.batch_size to 10" in run.stderr
    assert not run.series("train/loss")


SUBCLASSES = """
def activated():
    from timm.layers import BatchNormAct2d
    torch.manual_seed(0)
    as_image = nn.Unflatten(1, (4, 1, 1))
    return nn.Sequential(as_image, BatchNormAct2d(4), nn.Flatten(), nn.Linear(4, 3))
class Doubling(nn.BatchNorm1d):
    def forward(self, x):
        return 2 * super().forward(x)
def doubling():
    return nn.Sequential(Doubling(4), nn.Linear(4, 3))
"""


@pytest.mark.slow
def test_synchronising_keeps_timms_activation_and_refuses_another_forward(stoker):
    stoker.write("mine.py", MINE + SUBCLASSES)
    words = ["model.target=mine.py:activated", "data.train.args=[16]"]
    shared = ["runtime.ranks=2", "model.sync_batchnorm=true"]
    alone, together = stoker.train(CONFIG, *words), stoker.train(CONFIG, *words, *shared, out="two")
    torch.testing.assert_close(weights_in(together), weights_in(alone), rtol=0, atol=1e-5)
    refused = stoker.train(CONFIG, "model.target=mine.py:doubling", *shared, out="no", status=2)
    assert "0 is a Doubling, whose own `forward` would be lost" in refused.stderr
