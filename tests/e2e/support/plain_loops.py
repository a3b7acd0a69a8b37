"""For comparing a run with a loop that is written out."""

import safetensors.torch
import torch

import nets
from python_configs import RECORDED, TORCH, recorded


def weights_in(run):
    return safetensors.torch.load(run.weights())


def started_from(stoker, net):
    safetensors.torch.save_model(net, stoker.folder / "start.safetensors")
    return "model.weights=start.safetensors"


def batches_of(stoker):
    for rows in recorded(stoker).values():
        x = torch.tensor(rows)
        yield x, (100 * x[:, 0]).round().long() % 3


def assert_equal_to_a_plain_loop(stoker, precision, device):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    net = nets.Net(dropout=0)
    words = ["model.args.dropout=0", "model.clip_norm=0.5", f"model.precision={precision}"]
    run = stoker.train(TORCH, started_from(stoker, net), *words, RECORDED)

    optimizer = torch.optim.AdamW(net.to(device).parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    scaler = torch.amp.GradScaler(device, enabled=precision == "16-mixed")
    dtype = torch.float16 if precision == "16-mixed" else torch.bfloat16
    losses, rates = [], []
    for x, y in batches_of(stoker):
        optimizer.zero_grad()
        with torch.autocast(device, dtype, enabled=precision != "32-true"):
            loss = torch.nn.CrossEntropyLoss()(net(x.to(device)), y.to(device))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(net.parameters(), 0.5)
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
        rates.append(schedule.get_last_lr()[0])
        schedule.step()
    assert list(run.series("train/loss").values()) == losses
    assert list(run.series("train/lr").values()) == rates
    torch.testing.assert_close(weights_in(run), dict(net.cpu().state_dict()), rtol=0, atol=0)
    assert run.series("valid/accuracy")[20] > 0.6
