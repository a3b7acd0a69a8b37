"""A module's own optimizers and schedulers, its own updates, and the moving average."""

import pytest
import safetensors.torch
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import research
from plain_loops import batches_of, started_from, weights_in
from python_configs import OWN_OPTIMIZERS, RECORDED, hook, stop_after

CONFIGURED = [
    "model={target='research:Configured', args={total='${clock.total_steps}'}}",
    "model.optimizer.args.rate=0.1",
    "data.workers=0",
]


@pytest.mark.slow
def test_optimizers_schedules_and_average_are_a_plain_loops_across_a_stop(stoker):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    net = research.Configured(20)
    words = [*CONFIGURED, started_from(stoker, net), "model.ema_decay=0.75", RECORDED]
    run = stoker.train(OWN_OPTIMIZERS, *words, stop_after(10), status=143)
    stoker("resume", "run")

    optimizers, (cycle, decay, plateau) = net.configure_optimizers(0.1)
    average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(0.75))
    evaluated, rates, biases = run.series("valid/val_loss"), [], {}
    for step, batch in enumerate(batches_of(stoker), 1):
        net.zero_grad()
        net.training_step(batch).backward()
        rates.append([each.param_groups[0]["lr"] for each in optimizers])
        for each in [*optimizers, cycle["scheduler"]]:
            each.step()
        average.update_parameters(net)
        if step % 5 == 0:
            plateau["scheduler"].step(evaluated[step])
            decay.step()
            biases[step] = average.module[4].bias[0].item()
    assert rates[-1][1] < 0.1 * 0.8**3 * 0.51
    logged = zip(run.series("train/lr").values(), run.series("train/lr_2").values(), strict=True)
    assert list(map(list, logged)) == rates
    assert run.series("valid/bias") == pytest.approx(biases)
    torch.testing.assert_close(weights_in(run), dict(net.state_dict()), rtol=0, atol=0)
    saved = safetensors.torch.load_file(run.checkpoint(20) / "ema.safetensors")
    torch.testing.assert_close(saved, dict(average.module.state_dict()), rtol=0, atol=0)

    # A longer run goes on where its own schedule would be.
    assert (
        "optimizer's lr changes from 0.1 to 0.2"
        in stoker("resume", "run", "train.epochs=6", "model.optimizer.args.rate=0.2").stderr
    )
    (body, _), (cycle, *_) = research.Configured(30).configure_optimizers(0.2)
    body.step()
    for step in range(1, 31):
        assert step <= 20 or run.series("train/lr")[step] == body.param_groups[0]["lr"]
        cycle["scheduler"].step()
    assert run.series("train/lr_2")[21] == pytest.approx(2 * optimizers[1].param_groups[0]["lr"])


MANUAL = ["model.target=research:Adversaries", "data={workers=0, valid=false, shuffle=false}"]


@pytest.mark.slow
def test_own_updates_on_three_ranks_are_those_of_one_and_survive_a_kill(stoker):
    # The last batch has two rows, and the checkpoint a gradient that is half summed.
    words = [*MANUAL, "data.train.args.samples=26", "train.epochs=2"]
    torch.manual_seed(0)
    net = research.Adversaries()
    words.append(started_from(stoker, net))
    crash = hook("lapse", "watchers:Lapse", "{lapse='crash', step=5, rank=1}")
    run = stoker.train(
        OWN_OPTIMIZERS, *words, "runtime.ranks=3", crash, RECORDED, "checkpoint.every_steps=3"
    )
    assert len(run.reports()) == 1

    (for_artist, for_critic), (schedule,) = net.configure_optimizers()
    losses = []
    for index, (real, _) in enumerate(batches_of(stoker)):
        made = net.artist(real.flip(1))
        (net.critic(real).square() + (net.critic(made.detach()) - 1).square()).mean().backward()
        if index % 2:
            torch.nn.utils.clip_grad_norm_(net.critic.parameters(), 0.5)
            for_critic.step()
            for_critic.zero_grad()
        for_artist.zero_grad()
        (loss := net.critic(made).square().mean()).backward(inputs=list(net.artist.parameters()))
        for_artist.step()
        schedule.step()
        losses.append(loss.item())
    torch.testing.assert_close(weights_in(run), dict(net.state_dict()))
    assert list(run.series("train/artist").values()) == pytest.approx(losses, rel=1e-4)
    assert "differ" not in run.stderr


@pytest.mark.slow
def test_own_updates_end_at_a_gradient_that_is_not_finite(stoker):
    words = [*MANUAL, "data.train.args.nan_at=9", "train={epochs=1, on_nonfinite='skip'}"]
    run = stoker.train(OWN_OPTIMIZERS, *words, "checkpoint={every_steps=1, keep_last=9}")
    assert [each["step"] for each in run.events("nonfinite")] == [2]
    assert run.weights(1) == run.weights(2) != run.weights(3)
    assert all(each.isfinite().all() for each in weights_in(run).values())


def test_own_updates_refuse_micro_batches(stoker):
    said = stoker.refused(OWN_OPTIMIZERS, *MANUAL, "train.micro_batches=2")
    assert "divide them there, and remove train.micro_batches" in said


SCHEDULED = """
import research, torch
from lapses import note
class Counting:
    def __init__(self, optimizer):
        self.optimizer = optimizer
    def step(self, global_step):
        note(global_step)
class Net(research.Configured):
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.1)
        epochs = self.trainer.max_epochs
        falling = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 - epoch / epochs)
        return [optimizer], [falling, {"scheduler": Counting(optimizer), "interval": "step"}]
"""


@pytest.mark.slow
def test_a_scheduler_may_take_the_step_or_hide_the_length_in_a_function(stoker):
    stoker.write("mine.py", SCHEDULED)
    words = ["model={target='mine.py:Net', args={total=0}}", "data.workers=0"]
    run = stoker.train(OWN_OPTIMIZERS, *words, stop_after(12), status=143)
    assert stoker.lines("calls") == [str(step) for step in range(1, 12)]
    stoker("resume", "run", "train.epochs=8")
    rates = run.series("train/lr")
    assert [rates[12], rates[13]] == pytest.approx([0.05, 0.075])
