"""On a device, the update is queued before its gradient is known to be finite."""

import pytest

from devices import on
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
