"""A script that registers its state is saved, and resumes to the weights of a plain run."""

import itertools
import json
import os
import re
import signal

import pytest
import safetensors.torch
import torch

from harness import BUILD, IS_THOROUGH, ROOT, file_fault, send, wait_until
from scripting import PYTHON, execute, finish, hold, only_loopback, script, start
from slurm_stand_ins import start_job, submit

pytestmark = pytest.mark.slow

SCRIPT = [PYTHON, ROOT / "tests/e2e/user_code/resumable_script.py"]


def as_lists(tensors):
    return {name: each.tolist() for name, each in tensors.items()}


def final_weights(folder):
    return as_lists(torch.load(folder / "final.pt"))


def plain_weights(stoker, *words, launcher=()):
    environment = {"PYTHONPATH": str(BUILD / "lib/stoker/python")}
    environment["GLOO_SOCKET_IFNAME"] = "lo"
    command = [*launcher, SCRIPT[1], *words]
    stoker(*command, program=PYTHON, env=environment, prefix=only_loopback())
    return final_weights(stoker.folder)


def killed(stoker, loop, steps, *words, every=1, overrides=(), **options):
    command = [*SCRIPT, loop, f"kill={steps}", f"every={every}", *words]
    return execute(stoker, command, f"checkpoint.every_steps={every}", *overrides, **options)


@pytest.mark.parametrize(
    ("loop", "words", "steps"),
    [
        ("by_epochs", [], "4,6,8"),
        ("by_steps", ["noisy"], "4,6,9"),
        ("in_phases", [], "8,11,13"),
        ("with_breaks", [], "5,9,12"),
    ],
)
def test_a_killed_script_is_restarted_to_the_weights_of_a_plain_run(stoker, loop, words, steps):
    run = killed(stoker, loop, steps, *words, overrides=["runtime.max_restarts=1"])
    expected = plain_weights(stoker, loop, *words)
    assert final_weights(run.path) == expected
    assert (run.summary["restarts"], run.summary["exact"], run.summary["step"]) == (3, True, 15)
    assert [each["exact"] for each in run.events("restart_check")] == [True] * 3
    last = run.path / "checkpoints" / run.summary["result"]["checkpoint"]
    assert as_lists(safetensors.torch.load_file(last / "model.safetensors")) == expected
    assert len(list(last.parent.iterdir())) == 3 + (loop in ("in_phases", "with_breaks"))
    assert stoker("metrics", "run").stdout.count("train/loss") == 15
    assert not re.search("variables|draw random|later state", run.messages())


def test_a_stream_goes_on_from_its_state_dict_if_that_loses_nothing(stoker):
    run = killed(stoker, "from_bookmarks", "12")
    assert stoker.lines("run/reads").count("None 0") == 1
    assert final_weights(run.path) == plain_weights(stoker, "from_bookmarks")


def test_two_ranks_stop_on_one_step_and_resume_without_reading_samples_again(stoker):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*SCRIPT, "by_epochs", "gate=12", "kill=7", "every=5"]
    overrides = "runtime.ranks=2", "checkpoint.every_steps=5"
    process, run = hold(stoker, command, *overrides, prefix=only_loopback())
    send(stoker.survivors(), signal.SIGTERM)
    wait_until(lambda: "SIGTERM" in run.messages(), "it has got the signal")
    stoker.open("gate")
    stopped = finish(stoker, process, 143)
    assert (stopped.summary["step"], len(run.reports())) == (13, 1)
    files = {each.name for each in (run.path / "checkpoints/step-000000013").iterdir()}
    assert "loop.rank-1.safetensors" in files
    assert "optimizer.rank-1.safetensors" not in files
    assert "continue:" in stopped.stderr

    assert "resume on as many" in stoker("resume", "run", "runtime.ranks=1", status=1).stderr
    (run.path / "reads").unlink()
    stoker("resume", "run", "runtime.ranks=2", prefix=only_loopback())
    assert len(stoker.lines("run/reads")) == 2 * 2 * 4
    assert final_weights(run.path) == plain_weights(stoker, "by_epochs", launcher=torchrun)


def test_a_completed_script_can_be_extended_past_a_damaged_checkpoint(stoker):
    run = execute(stoker, [*SCRIPT, "by_steps", "steps=7"], "checkpoint.every_steps=5")
    assert run.summary["result"]["checkpoint"] == "step-000000007"
    assert "is a script's run" in stoker("eval", "run", status=2).stderr

    def extend(steps):
        command = [*SCRIPT, "by_steps", f"steps={steps}"]
        return stoker("exec", "--out", "run", "--resume", "--", *command).stderr

    assert "resuming from step 7" in extend(9)
    (run.path / "checkpoints/step-000000009/optimizer.safetensors").write_text("")
    assert re.search("step-000000009 is damaged(.|\n)*resuming from step 7", extend(15))
    assert final_weights(run.path) == plain_weights(stoker, "by_steps")


COUNTING = """
    import itertools, torch, stoker
    optimizer = stoker.register_state("optimizer", torch.optim.SGD([torch.ones(1)]))
    loader = torch.utils.data.DataLoader(range(5), None)
    def forever():
        while True: yield from loader
"""


def test_an_extended_script_goes_on_from_its_last_index(stoker):
    source = """
    for index, batch in enumerate(forever()):
        optimizer.step(); note(f"{index}:{batch}")
        if index == int(sys.argv[1]): break
    """
    command = script(stoker, COUNTING + source)
    execute(stoker, [*command, "6"])
    stoker("exec", "--out", "run", "--resume", "--", *command, "11")
    assert stoker.lines("notes") == [f"{index}:{index % 5}" for index in range(12)]


@pytest.mark.parametrize(
    ("obstacle", "header"),
    [
        ("islice", "for batch in itertools.islice(loader, 3):"),
        ("for loop", "for batch in range(3):\n            next(stream)"),
    ],
    ids=["islice", "range"],
)
def test_a_loop_with_its_own_count_is_saved_only_between_its_epochs(stoker, obstacle, header):
    source = f"""
    stream = forever()
    for epoch in stoker.epochs(3):
        {header}
            optimizer.step(); note(f"{{epoch}}:{{batch}}")
            assert (epoch, batch) != (1, 2) or os.path.exists("fixed")
    """
    run = execute(stoker, script(stoker, COUNTING + source), "checkpoint.every_steps=1", status=1)
    assert f"can't restore the count of the {obstacle}" in run.messages()
    stoker.write("fixed", "")
    stoker("resume", "run")
    made = [f"{epoch}:{batch}" for epoch in (0, 1, 1, 2) for batch in range(3)]
    assert stoker.lines("notes") == made


# These take batches in many ways. The seeded order shows each loader's pass and place.
BESIDE_A_LOOP = """
    def new(length): return torch.utils.data.DataLoader(range(length), None, shuffle=True)
    def endless(loader):
        while True: yield from loader
    def numbered(loader):
        while True: yield from enumerate(loader)
    torch.manual_seed(0)
    outer, inner, seldom = enumerate(endless(new(2))), numbered(new(3)), enumerate(endless(new(6)))
    second, third, fourth, stream = new(4), new(7), new(9), endless(new(8))
    extras = iter(fourth)
    for epoch in stoker.epochs(4):
        replaced = enumerate(stream)
        for index, batch in enumerate(loader):
            try: renewed = next(pairs)
            except (NameError, StopIteration): renewed = next(pairs := enumerate(second))
            with torch.no_grad(): rare = next(seldom) if index == 3 else None
            if (extra := next(extras, None)) is None: extra = next(extras := iter(fourth))
            each_step = enumerate(third)
            numbers = [next(each) for each in (outer, inner, replaced, each_step)]
            train(index, numbers, renewed, rare, extra)
"""
AFTER_A_FIRST_LOOK = """
    torch.manual_seed(0)
    first, second = (torch.utils.data.DataLoader(range(n), None, shuffle=True) for n in (4, 6))
    total = sum(first)
    batches, others = iter(first), iter(second)
    next(others)
    for step in stoker.epochs(20):
        try: batch = next(batches)
        except StopIteration: batch = next(batches := iter(first))
        if step % 6 == 5: others = iter(second)
        train(total, batch, next(others))
"""
ZIPPED = """
    class Noisy(list):
        def __getitem__(self, index): return torch.rand(()).item()
    torch.manual_seed(0)
    longer = stoker.DataLoader(Noisy(range(7)), None, num_workers=1, persistent_workers=True)
    fixed = itertools.cycle(torch.utils.data.DataLoader(range(2), None))
    for epoch in stoker.epochs(4):
        for index, pair in enumerate(zip(loader, longer)):
            train(index, pair)
        with torch.no_grad(): next(fixed)
"""


@pytest.mark.parametrize(
    "loop", [BESIDE_A_LOOP, AFTER_A_FIRST_LOOK, ZIPPED], ids=["beside", "looked_at", "zipped"]
)
def test_each_of_several_loaders_goes_on_with_its_indices(stoker, loop):
    source = """
    counts = stoker.register_state("counts", {"step": 0})
    def train(*taken):
        optimizer.step(); counts["step"] += 1; note(f"{counts['step']} {taken}")
        if os.path.exists(mark := f"fail-{counts['step']}"): os.remove(mark); sys.exit(1)
    """
    command = script(stoker, COUNTING + source + loop)
    execute(stoker, command, out="whole")
    expected = stoker.lines("notes")
    (stoker.folder / "notes").unlink()
    # The checkpoints lie at a pass's end, just after its renewal, and in its middle.
    for step in (5, 6, 11):
        stoker.write(f"fail-{step}", "")
    execute(stoker, command, "checkpoint.every_steps=1", status=1)
    for status in (1, 1, 0):
        stoker("resume", "run", status=status)
    assert stoker.lines("notes") == expected[:5] + expected[4:6] + expected[5:11] + expected[10:]


def test_a_cycle_holds_saves_back_and_must_not_outlive_an_epoch(stoker):
    source = """
    second = torch.utils.data.DataLoader(range(2), None)
    for epoch in stoker.epochs(3):
        cycled = itertools.cycle(second) if epoch < 2 else lasting
        lasting = itertools.cycle(second)
        for batch in loader:
            note(f"{epoch}:{batch}:{next(cycled)}"); optimizer.step()
            assert (epoch, batch) != (1, 3) or os.path.exists("fixed")
    """
    run = execute(stoker, script(stoker, COUNTING + source), "checkpoint.every_steps=1", status=1)
    assert "can't restore the count of the cycle" in run.messages()
    stoker.write("fixed", "")
    assert "while True: yield from loader" in stoker("resume", "run", status=1).stderr
    assert stoker.lines("notes")[9:] == [f"1:{batch}:{batch % 2}" for batch in range(5)]


def test_forgotten_state_and_workers_that_draw_are_pointed_out(stoker):
    run = killed(stoker, "by_epochs", "4", "forget", "noisy", every=2)
    assert (run.summary["exact"], run.summary["inexact_step"]) == (False, 3)
    assert "register it with stoker.register_state" in run.messages()
    assert re.search("workers draw random numbers.*script.loader", run.messages())


def test_a_forgotten_scheduler_is_refused_at_once(stoker):
    source = """
        import torch, stoker
        net = stoker.register_state("model", torch.nn.Linear(1, 1))
        optimizer = stoker.register_state("optimizer", torch.optim.SGD(net.parameters()))
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
        for step in stoker.epochs(1, 9):
            optimizer.step(); note(step)
    """
    run = execute(stoker, script(stoker, source), status=1)
    assert "has not registered its StepLR, so a resume" in run.summary["reason"]
    assert stoker.lines("notes") == ["1"]


def test_epochs_may_start_at_a_restored_count(stoker):
    source = """
        import torch, stoker
        optimizer = torch.optim.SGD([torch.ones(1)])
        counts = stoker.register_state("counts", {"epoch": 1})
        for epoch in stoker.epochs(counts["epoch"], 6):
            optimizer.step(); note(epoch)
            counts["epoch"] = epoch + 1
            assert epoch != 3 or os.path.exists("fixed")
    """
    execute(stoker, script(stoker, source), "checkpoint.every_steps=2", status=1)
    stoker.write("fixed", "")
    stoker("resume", "run")
    assert stoker.lines("notes") == list("123345")


def test_an_error_status_after_stokers_own_save_raises_no_doubt(stoker):
    source = """
        import torch, stoker
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        optimizer = stoker.register_state("optimizer", torch.optim.SGD([torch.ones(1)]))
        for _ in stoker.epochs(10**6):
            optimizer.step(); time.sleep(0.01)
    """
    process, run = start(stoker, script(stoker, source), "checkpoint.every_steps=5"), stoker.run()
    wait_until(lambda: (run.path / "checkpoints").exists() and run.saved_steps(), "it has saved")
    process.terminate()
    assert "check that the script has saved" not in finish(stoker, process, 143).stderr


def test_a_counter_that_is_not_registered_is_named_and_an_exception_is_not_retried(stoker):
    source = """
import os, torch, stoker
weight = stoker.register_state("weight", torch.ones(1, requires_grad=True))
optimizer, step = torch.optim.SGD([weight]), 0
for batch in torch.utils.data.DataLoader(range(9)):
    weight.sum().backward(); optimizer.step(); step += 1
    assert step < 4
"""
    command = [PYTHON, stoker.write("train.py", source)]
    run = execute(stoker, command, "checkpoint.every_steps=3", status=1)
    assert run.summary["restarts"] == 0
    assert "step was 3 and is 0" in stoker("resume", "run", status=1).stderr


def test_a_script_that_is_killed_at_regular_intervals_completes_without_a_cadence(stoker):
    source = """
        import torch, stoker
        optimizer = stoker.register_state("optimizer", torch.optim.SGD([torch.ones(1)]))
        for made, step in enumerate(stoker.epochs(12), 1):
            optimizer.step()
            if made == 9:
                while Path("notes").exists() and not any(Path("run/checkpoints").glob("step-*")):
                    time.sleep(0.01)
                note(step)
                os.kill(os.getpid(), signal.SIGKILL)
    """
    run = execute(stoker, script(stoker, source), "runtime.max_restarts=1")
    assert [each["step"] for each in run.events("checkpoint")] == [4, 6, 9, 12]


def test_a_second_stage_does_not_take_the_first_ones_checkpoint(stoker):
    stages = ["sh", "-c", '"$@" by_steps steps=3 && "$@" by_steps steps=2', "-", *SCRIPT]
    run = execute(stoker, stages)
    assert "this process is not saved or resumed" in run.messages()
    assert run.saved_steps()[-1] == 3
    assert final_weights(run.path) == plain_weights(stoker, "by_steps", "steps=2")


def test_a_loop_that_gives_no_chance_to_save_is_told_so(stoker):
    source = """
import torch, stoker
optimizer = stoker.register_state("optimizer", torch.optim.SGD([torch.ones(1)]))
for _ in range(30): optimizer.step()
"""
    run = execute(stoker, [PYTHON, stoker.write("train.py", source)])
    assert "the script is not saved" in run.messages()


def test_a_requeued_script_goes_on_from_its_stop(stoker):
    command = json.dumps([*map(str, SCRIPT), "by_steps", "gate=7"])
    submit(stoker, "--out", "run", config=f"script.command = {command}")
    job, run = start_job(stoker), stoker.run()
    stoker.reach("gate")
    wait_until(lambda: run.status()["step"] == 7, "the supervisor knows that it trains")
    os.kill(run.pids("keeper")[0], signal.SIGUSR1)
    wait_until(lambda: "SIGUSR1" in run.messages(), "it has got the signal")
    stoker.open("gate")
    stoker.finish(job, 128 + signal.SIGUSR1)
    assert stoker.lines("scontrol-calls") == ["requeue 77"]
    assert "resuming from step" in stoker.finish(start_job(stoker, SLURM_RESTART_COUNT="1")).stderr
    assert final_weights(run.path) == plain_weights(stoker, "by_steps")


if IS_THOROUGH:

    def test_a_script_resumes_from_each_of_its_steps(stoker):
        run = killed(stoker, "by_epochs", ",".join(map(str, range(2, 16))))
        assert (run.summary["restarts"], run.summary["exact"]) == (14, True)
        assert final_weights(run.path) == plain_weights(stoker, "by_epochs")

    def test_a_kill_at_each_file_operation_of_a_scripts_save(stoker):
        expected = plain_weights(stoker, "by_steps", "steps=4")
        for at in itertools.count(1):
            run = stoker.run(f"r{at}")
            words = ["exec", "checkpoint.every_steps=3", "--out", run.name, "--resume", "--"]
            words += [*SCRIPT, "by_steps", "steps=4"]
            first = stoker(*words, status=None, env=file_fault("kill", at))
            assert "damaged" not in stoker(*words).stderr
            assert (final_weights(run.path), run.leftovers()) == (expected, [])
            if first.returncode == 0 and not run.reports():
                break
        assert at > 10

    def test_a_script_on_two_nodes_is_restarted_exactly(stoker):
        both = [*only_loopback(), "sh", "-ec", 'STOKER_NODE=1 "$@" & STOKER_NODE=0 "$@"; wait $!']
        options = {"env": {"STOKER_NODES": "2"}, "prefix": [*both, "-"]}
        words = ["runtime={ranks=2, network='lo'}"]
        run = killed(stoker, "by_epochs", "7", every=5, overrides=words, **options)
        calm = execute(stoker, [*SCRIPT, "by_epochs"], *words, out="calm", prefix=only_loopback())
        assert (run.summary["restarts"], run.summary["exact"]) == (1, True)
        assert final_weights(run.path) == final_weights(calm.path)
