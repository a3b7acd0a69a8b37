"""Scripts that use PyTorch, its DataLoader and its process groups, Lightning and ClearML's SDK."""

import re
import signal

import pytest
import torch

from harness import IS_THOROUGH, ROOT, section, send, wait_until
from scripting import EXAMPLE, FAULTY, PYTHON, execute, finish, hold, only_loopback, script, start

pytestmark = pytest.mark.slow

PATIENT = "runtime.hang_timeout=4s"


def weights_in(folder):
    return [each.tolist() for each in torch.load(folder / "own_loop.pt")[0].values()]


def test_the_example_has_torchruns_bits_through_a_kill_and_a_signal_to_every_process(stoker):
    command = [*EXAMPLE, "--epochs", "30"]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        *command[1:],
        "--out",
        "theirs",
    ]
    stoker(*torchrun, program=PYTHON, prefix=only_loopback(), env={"GLOO_SOCKET_IFNAME": "lo"})

    process = start(
        stoker, command, "runtime.ranks=2", "script.restart=true", prefix=only_loopback()
    )
    run = stoker.run()
    wait_until(lambda: (run.path / "own_loop.pt").exists(), "it has saved")
    send(run.pids("rank")[1:], signal.SIGKILL)
    wait_until(lambda: len(run.events("start")) == 2, "it restarts")
    reached = run.status()["step"]
    wait_until(lambda: run.status()["step"] > reached and run.pids("loader"), "it trains again")
    send(stoker.survivors(), signal.SIGTERM)
    finish(stoker, process, 143)
    (report,) = run.reports()
    assert re.match(r"rank 1 \(pid \d+\) was killed by SIGKILL while", report)

    stoker("resume", "run", prefix=only_loopback())
    assert weights_in(run.path) == weights_in(stoker.folder / "theirs")
    assert list(run.series("train/loss")) == list(range(1, 961))
    assert run.status()["step"] == 960


RECORDS = """
    import stoker, torch
    from torch.utils.tensorboard import SummaryWriter
    torch.distributed.init_process_group("gloo")
    one, other = (torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 0.5) for _ in range(2))
    schedule = torch.optim.lr_scheduler.StepLR(one, 4, 0.5)
    train, valid = SummaryWriter("board/train"), SummaryWriter("board/valid")
    class Slow(list):
        def __getitem__(self, index): return time.sleep(0.02) or index
    for batch in torch.utils.data.DataLoader(Slow(range(40))):
        one.step(); other.step(); schedule.step()
        stoker.log("own", batch)
        train.add_scalar("loss", batch, 10 * batch + 10)
    valid.add_scalar("loss", 0.5, 1, new_style=True)
    train.add_scalars("pair", {"a": 1, "b": 2}, 2)
    train.add_image("picture", torch.zeros(3, 4, 5), 3)
    train.add_text("sample", "some text", 4)
    train.add_histogram("weights", torch.ones(3), 5)
"""


def test_steps_rates_speeds_and_summaries_are_recorded(stoker):
    run = execute(
        stoker,
        script(stoker, RECORDS),
        "trackers.file_tracker.refuse_from=9",
        prefix=only_loopback(),
    )
    assert run.summary["step"] == 40
    assert run.series("own") == {step: step - 1 for step in range(1, 41)}
    assert run.series("loss") == {10 * step: step - 1 for step in range(1, 41)}
    assert list(run.series("train/lr").items())[:4] == [(1, 0.5), (4, 0.5), (5, 0.25), (8, 0.25)]
    assert {(1, "valid/loss", 0.5), (2, "pair/a", 1), (2, "pair/b", 2)} < set(run.metrics())
    assert run.metrics() == sorted(run.metrics())
    assert [(each["name"], each["width"]) for each in run.events("image")] == [("picture", 5)]
    assert [(each["name"], each["text"]) for each in run.events("text")] == [
        ("sample", "some text")
    ]
    readings = {
        name: value for each in run.events("readings") for name, value in each["values"].items()
    }
    assert readings["speed/steps_per_s"] <= 50
    assert {"speed/data_wait", "system/memory_bytes"} < set(readings)
    assert sum(each["spent"]["data"] for each in run.events("progress")) > 0.6
    assert {"400 loss", "1 valid/loss", "40 own"} < set(stoker.lines("points"))
    assert run.summary["versions"]["python"]["torch"] == torch.__version__
    assert list(stoker.folder.glob("board/train/events.*"))


def fail(stoker, *faults, ranks=2):
    overrides = [PATIENT] + [f"runtime.ranks={ranks}"] * (ranks > 1)
    environment = {"GLOO_SOCKET_IFNAME": "lo"}
    run = execute(
        stoker, [*FAULTY, *faults], *overrides, prefix=only_loopback(), env=environment, status=1
    )
    (report,) = run.reports()
    return run.summary["reason"], report


def test_a_blocked_worker_is_told_from_its_rank_and_the_other_rank(stoker):
    reason, report = fail(stoker, "blocked-worker@1")
    assert re.match(r"loader 1 of rank 1 \(pid \d+\) .* while reading at faulty_script.py:", reason)
    assert "rank 1 waits for its batch; rank 1 is behind" in reason
    stacks = section(report, "Stacks")
    assert stacks.index("in block_forever") < stacks.index("loader 0 of rank")
    assert len(re.findall(r"^\S.*\(pid \d+\)\n  Python", stacks, re.M)) == 6


def test_a_blocked_rank_below_a_launcher_is_the_one_behind(stoker):
    reason, _ = fail(stoker, "spawn", "blocked@1", ranks=1)
    assert re.match(
        r"rank 1 \(pid \d+\) .* after step 2 at faulty_script.py:\d+ in block_for", reason
    )
    assert "rank 1 is behind" in reason


def test_different_collectives_are_named(stoker):
    reason, _ = fail(stoker, "broadcast@0", "barrier@1")
    assert "rank 0 issued broadcast, but rank 1 issued barrier" in reason


@pytest.mark.parametrize("launcher", [None, "spawn"])
def test_an_exception_is_told_from_its_victims(stoker, launcher):
    reason, _ = fail(stoker, "raises@1", *[launcher] * bool(launcher), ranks=1 if launcher else 2)
    assert re.match(r"rank 1 \(pid \d+\) failed after step 2 .* ValueError: the third", reason)


def test_a_crashed_worker_is_told_from_its_victims(stoker):
    reason, report = fail(stoker, "crashed-worker@1")
    assert re.match(r"loader 1 of rank 1 \(pid \d+\) crashed with SIGSEGV while reading", reason)
    assert "in __getitem__" in report


def test_status_and_stacks_have_the_workers_and_a_killed_one_is_named(stoker):
    process, run = hold(stoker, [*FAULTY, "gate@0"])
    wait_until(lambda: len(run.pids("loader")) == 2 and run.status()["step"] == 2, "all are listed")
    assert stoker("stacks", "run").stdout.count("in _worker_loop") == 2
    worker = run.pids("loader")[0]
    send([worker], signal.SIGKILL)
    assert f"(pid {worker}) was killed" in finish(stoker, process, 1).summary["reason"]


LIGHTNING = """
    import lightning, torch
    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
        def training_step(self, x):
            if self.global_step == 3: reach()
            return self.layer(x).sum()
        def configure_optimizers(self): return torch.optim.Adam(self.parameters())
    class Saver(lightning.Callback):
        def on_exception(self, trainer, module, error): note(type(error).__name__)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=-1, callbacks=Saver())
    trainer.fit(Net(), torch.utils.data.DataLoader(torch.ones(10**6, 1)))
"""


def test_lightnings_own_launcher_is_supervised_as_a_tree(stoker):
    environment = {"GLOO_SOCKET_IFNAME": "lo"}
    process, run = hold(stoker, script(stoker, LIGHTNING), prefix=only_loopback(), env=environment)
    ranks = lambda: [each["rank"] for each in run.status()["processes"] if each["role"] == "rank"]  # noqa: E731
    wait_until(lambda: ranks() == [0, 1] and run.status()["step"] >= 3, "both ranks are listed")
    stoker("stop", "run")
    assert finish(stoker, process, 143).reports() == []
    assert stoker.lines("notes") == ["SIGTERMException"] * 2
    assert run.events("checkpoint")


CLEARML = f"""
    sys.path.append("{ROOT}/tests/e2e/user_code")
    import torch
    from intruders import start_clearml
    class Points(list):
        def __getitem__(self, index): return threading.Event().wait() if index == 9 else index
    if "before" in sys.argv: start_clearml()
    batches = iter(torch.utils.data.DataLoader(Points(range(99)), num_workers=2))
    start_clearml()
    list(batches)
"""


@pytest.mark.parametrize("when", ["after", *["before"] * IS_THOROUGH])
def test_clearmls_sdk_cannot_hide_a_hang(stoker, when):
    command = [*script(stoker, CLEARML), when]
    run = execute(
        stoker, command, "runtime.hang_timeout=8s", env={"CLEARML_OFFLINE_MODE": "1"}, status=1
    )
    assert re.match(r"loader \d \(pid \d+\) has made no progress", run.summary["reason"])
    assert "clearml installed a handler for SIGTERM" in run.messages()
    assert re.search("at every fork: .*clearml", run.messages())
