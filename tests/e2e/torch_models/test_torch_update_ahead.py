"""On a device, the backward pass and the update are queued before their numbers are known."""

import pytest

from devices import assert_close, on
from python_configs import OWN_STEP

SPIKE = """
import nets, stoker, torch
from lapses import note
class Net(nets.Net):
    def training_step(self, batch):
        out = self(batch[0])
        return out.square().mean() + (out * 0 + (stoker.clock().step != 3)).sqrt().mean()
class Optimizer(torch.optim.SGD):
    def step(self):
        note(stoker.clock().step)
        super().step()
"""


@on("simulated-1", "gpu-1")
@pytest.mark.parametrize(("choice", "updates"), [("fail", "123"), ("skip", "1245")])
def test_a_bad_gradient_reaches_the_optimizer_only_where_the_run_ends(
    stoker, crew, choice, updates
):
    stoker.write("spike.py", SPIKE)
    words = [
        "model={target='spike.py:Net', clip_norm=1}",
        "model.optimizer.target=spike.py:Optimizer",
    ]
    words += ["data={valid=false, workers=0}", "checkpoint={every_steps=1, keep_last=9}"]
    words += [f"train={{epochs=1, on_nonfinite='{choice}'}}"]
    run = stoker.train(OWN_STEP, *words, status=int(choice == "fail"))
    assert "".join(stoker.lines("calls")) == updates
    if choice == "fail":
        assert run.saved_steps() == [1, 2]
    else:
        assert run.weights(2) == run.weights(3) != run.weights(4)


MASKED = """
import nets, stoker, torch
class Net(nets.Net):
    def __init__(self):
        super().__init__(dropout=0, norm=False)
    def training_step(self, batch):
        x, y = batch
        step, rank = stoker.clock().step, stoker.rank()
        # In some steps one rank has no label, and in some none has.
        is_ignored = (y == 1) | (step % 3 == rank) | (step % 7 == 0)
        loss = torch.nn.functional.cross_entropy(self(x), y.masked_fill(is_ignored, -100))
        with open(f"sums-{rank}", "a") as file: print(len(sums), file=file)
        return loss
# Only weighing on the device sums such a pair in the default group.
sums, all_reduce = [], torch.distributed.all_reduce
def counted(tensor, *more, **options):
    sums.extend([None] * (tensor.shape == (2,) and tensor.dtype == torch.float64 and not options))
    return all_reduce(tensor, *more, **options)
torch.distributed.all_reduce = counted
"""


@pytest.mark.slow
@on("simulated-2", "gpu-2")
def test_ranks_weigh_a_steady_loss_on_the_device_as_they_do_on_the_cpu(stoker, crew):
    stoker.write("masked.py", MASKED)
    words = ["model.target=masked.py:Net", "model.scheduler.args.gamma=0.99", "train.epochs=25"]
    words += ["data={valid=false, workers=0}"]
    run = stoker.train(OWN_STEP, *words)
    assert int(stoker.lines("sums-0")[-1]) > 10
    assert_close(run, stoker.train(OWN_STEP, *words, "runtime.device=cpu", out="cpu"))
    assert stoker.lines("sums-0")[-1] == "0"
