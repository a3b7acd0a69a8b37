"""Schedulers and skipped batches, beside timm's own loop and Lightning's own Trainer."""

import lightning
import pytest
import torch
from timm.scheduler import CosineLRScheduler, PlateauLRScheduler
from torch.utils.data import DataLoader

import schedules
from plain_loops import weights_in
from python_configs import CODE, TORCH, stop_after
from stoker._errors import BadInput
from stoker._model.optim.schedule import takes_metric

# Five steps an epoch.
CONFIG = f"""
python.path = ["{CODE}"]
runtime.threads = 1
train.epochs = 6
model = {{ plugin = "torch", target = "schedules:Scheduled" }}
[data]
batch_size = 4
workers = 0
shuffle = false
train = {{ plugin = "python", target = "schedules:rows" }}
valid = {{ plugin = "python", target = "schedules:rows" }}
"""


def rates_in_timms_loop(scheduler, epochs):
    rates = []
    for epoch in range(1, epochs + 1):
        for _ in range(5):
            rates.append(scheduler.optimizer.param_groups[0]["lr"])
            scheduler.step_update(len(rates))
        scheduler.step(epoch, 0.5)
    return rates


@pytest.mark.slow
def test_timms_schedulers_move_as_in_its_own_loop_across_a_stop(stoker):
    # The stop comes while the plateau scheduler is waiting.
    run = stoker.train(CONFIG, "model.target=schedules:Timm", stop_after(17), status=143)
    stoker("resume", "run")
    _, (by_updates, by_epochs, plateau) = schedules.Timm().configure_optimizers()
    for name, scheduler in [
        ("lr", by_updates),
        ("lr_2", by_epochs),
        ("lr_3", plateau["scheduler"]),
    ]:
        rates = list(run.series(f"train/{name}").values())
        assert rates == rates_in_timms_loop(scheduler, 6)
        assert rates[-1] < 0.2 * max(rates)


@pytest.mark.slow
def test_timms_scheduler_in_a_config_counts_epochs_if_it_says_so(stoker):
    scheduler = "model.scheduler={target='timm.scheduler:CosineLRScheduler', args={t_initial=4}}"
    run = stoker.train(TORCH, scheduler, "data.workers=0")
    theirs = CosineLRScheduler(torch.optim.SGD([torch.zeros(1)], 0.02), 4)
    assert list(run.series("train/lr").values()) == rates_in_timms_loop(theirs, 4)


def test_a_type_or_an_annotation_says_what_a_step_takes_before_a_name_does():
    class Wrapped(torch.optim.lr_scheduler.ReduceLROnPlateau):
        def step(self, *args): ...

    class Annotated:
        def step(self, loss_updates_seen: int): ...

    class Vague:
        def step(self, val): ...

    kinds = [Wrapped, PlateauLRScheduler, CosineLRScheduler, Annotated]
    assert [takes_metric(kind, False) for kind in kinds] == [True, True, False, False]
    assert takes_metric(Vague, True)
    with pytest.raises(BadInput, match="name it as the monitor"):
        takes_metric(Vague, False)


@pytest.fixture(scope="module")
def lightnings_weights():
    net, loader = schedules.Scheduled(), DataLoader(schedules.rows(), 4)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=6, accelerator="cpu", **quiet).fit(net, loader, loader)
    return dict(net.state_dict())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_plateaus_and_skipped_batches_are_lightnings_across_a_stop(stoker, lightnings_weights):
    run = stoker.train(CONFIG, stop_after(12), status=143)
    stoker("resume", "run")
    torch.testing.assert_close(weights_in(run), lightnings_weights, rtol=0, atol=1e-6)
    assert 1 not in run.series("train/loss") and 2 in run.series("train/loss")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_ranks_may_skip_a_batch_together(stoker, lightnings_weights):
    run = stoker.train(CONFIG, "runtime.ranks=2", "train.micro_batches=2")
    torch.testing.assert_close(weights_in(run), lightnings_weights, rtol=0, atol=1e-5)
