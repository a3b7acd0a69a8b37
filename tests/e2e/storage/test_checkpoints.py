import itertools
import json
import shutil

import pytest
from safetensors.numpy import load_file

from harness import LEARNING, SCRIPTED, file_fault, in_own_mounts

SAVING_OFTEN = ["checkpoint.every_steps=7", "checkpoint.keep_last=1"]


def test_the_last_the_best_and_every_nth_are_kept(stoker):
    run = stoker.train(
        SCRIPTED,
        "train.steps=20",
        "data.valid.every=1 step",
        "model.losses=[9, 8, 1, 7, 3, 6, 2, 2, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9]",
        "checkpoint={every_steps=2, keep_last=2, keep_best=2, keep_every_steps=6}",
        "checkpoint.best.metric=valid/loss",
    )
    assert run.saved_steps() == [3, 6, 7, 12, 18, 20]
    assert run.status()["result"]["best"]["step"] == 3
    for step in run.saved_steps():
        assert load_file(run.checkpoint(step) / "model.safetensors") == {"weight": step}
    assert run.leftovers() == []


def test_checkpoints_are_saved_by_time(stoker):
    run = stoker.train(SCRIPTED, "checkpoint.every_time=0.001ms", "checkpoint.keep_last=9")
    assert run.saved_steps()[0] == 1


def test_steps_go_on_while_a_save_is_stuck(stoker):
    overrides = ["checkpoint.every_steps=4", "hooks.spy.gate_steps=[9]"]
    process = stoker.start_training(SCRIPTED, *overrides, env=file_fault("gate", 3))
    stoker.reach("fault")
    stoker.reach("gate-9")
    run = stoker.run()
    assert run.saved_steps() == []
    stoker.open("fault")
    stoker.open("gate-9")
    stoker.finish(process)
    assert load_file(run.checkpoint(4) / "model.safetensors") == {"weight": 4}


@pytest.mark.slow
def test_a_kill_at_each_file_operation_of_a_save(stoker):
    whole = stoker.train(LEARNING, *SAVING_OFTEN, out="whole")
    found_after_kills = set()
    for at in itertools.count(1):
        fault = file_fault("kill", at)
        run = stoker.train(LEARNING, *SAVING_OFTEN, out=f"r{at}", status=None, env=fault)
        if run.exit == 0:
            break
        assert run.status()["state"] == "failed"
        found_after_kills.add(tuple(run.saved_steps()))
        assert "damaged" not in stoker("resume", run.name).stderr
        assert run.weights() == whole.weights()
        assert run.metrics() == whole.metrics()
        assert run.leftovers() == []
    assert found_after_kills == {(), (7,), (7, 14), (14,), (14, 20), (20,)}


@pytest.mark.slow
def test_a_kill_while_a_checkpoint_replaces_one_of_the_same_step(stoker):
    whole = stoker.train(LEARNING, "train.epochs=1", out="whole")
    stopped = stoker.train(LEARNING, "train.epochs=1", "hooks.spy.stop_after=6", status=143)
    assert stopped.saved_steps() == [5]
    for at in itertools.count(1):
        run = stoker.run(f"r{at}")
        shutil.copytree(stopped.path, run.path)
        if stoker("resume", run.name, status=None, env=file_fault("kill", at)).returncode == 0:
            break
        assert "resuming from" in stoker("resume", run.name).stderr
        assert run.metrics() == whole.metrics()
        assert run.leftovers() == []
    assert at > 10


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "manifest.json"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(stoker, name, damage):
    run = stoker.train(LEARNING, "checkpoint.every_steps=7")
    weights, metrics = run.weights(), run.metrics()
    file = run.checkpoint(20) / name
    content = bytearray(file.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    file.write_bytes(content[:-9] if damage == "cut" else content)
    if damage == "remove":
        file.unlink()
    message = stoker("resume", "run").stderr
    assert f"step-000000020 is damaged ({name}" in message
    assert "resuming from run/checkpoints/step-000000014" in message
    assert (run.weights(), run.metrics()) == (weights, metrics)
    assert (run.path / "checkpoints/damaged-step-000000020").is_dir()


def test_with_every_checkpoint_damaged_the_run_starts_over(stoker):
    run = stoker.train(LEARNING)
    weights, metrics = run.weights(), run.metrics()
    (run.checkpoint(20) / "model.safetensors").write_bytes(b"")
    assert "goes back to its start" in stoker("resume", "run").stderr
    assert (run.weights(), run.metrics()) == (weights, metrics)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_cut_journal_does_not_stop_a_resume(stoker, kept):
    whole = stoker.train(LEARNING, out="whole")
    run = stoker.train(LEARNING, "hooks.spy.stop_after=11", status=143)
    journal = run.path / "events.jsonl"
    content = journal.read_bytes()
    journal.write_bytes(content[: int(len(content) * kept)].rstrip(b"\n"))
    assert "warning: the journal" in stoker("resume", "run", "hooks.spy=false").stderr
    assert run.weights() == whole.weights()
    assert [row for row in whole.metrics() if row[0] > 8] == [r for r in run.metrics() if r[0] > 8]
    assert set(run.metrics()) <= set(whole.metrics())
    assert [record["seq"] for record in run.events()] == list(range(1, len(run.events()) + 1))


def test_a_damaged_summary_is_written_anew(stoker):
    run = stoker.train(LEARNING)
    stoker.write("run/run.json", "{broken")
    assert run.status()["state"] == "failed"
    assert "written anew" in stoker("resume", "run").stderr
    assert json.loads((run.path / "run.json").read_text())["state"] == "completed"


@pytest.mark.parametrize(("path", "at"), [("checkpoints/", 25), ("events.jsonl", 12)])
def test_a_disk_that_fills_fails_the_run_and_spares_the_last_checkpoint(stoker, path, at):
    overrides = ["checkpoint.every_steps=2", "checkpoint.keep_last=1"]
    whole = stoker.train(LEARNING, *overrides, out="whole")
    run = stoker.train(LEARNING, *overrides, status=1, env=file_fault("full", at, path))
    assert "No space left on device; free some space" in run.stderr
    assert (run.status()["state"], run.leftovers()) == ("failed", [])
    assert "resuming from" in stoker("resume", "run").stderr
    assert (run.weights(), run.metrics()) == (whole.weights(), whole.metrics())


def test_a_real_file_system_that_fills(stoker):
    prefix = in_own_mounts(
        "mkdir small; mount -t tmpfs -o size=300k none small\n"
        'status=0; "$@" || status=$?; cp -r small/run rescued; exit $status'
    )
    overrides = ["checkpoint.every_steps=1", "checkpoint.keep_last=99", "model.hidden=[500]"]
    full = stoker.train(LEARNING, *overrides, out="small/run", status=1, prefix=prefix)
    assert "No space left on device" in full.stderr
    assert "resuming from" in stoker("resume", "rescued").stderr
    assert stoker.run("rescued").weights() == stoker.train(LEARNING, *overrides).weights()


def test_an_unwritable_folder_fails_before_step_1(stoker):
    prefix = in_own_mounts("mkdir locked; mount -t tmpfs -o ro none locked")
    run = stoker.train(SCRIPTED, "hooks.spy.batches=seen", out="locked", status=2, prefix=prefix)
    assert "locked/.lock: Read-only file system" in run.stderr
    assert stoker.lines("seen") == []


def test_a_damaged_best_checkpoint_gives_up_its_place(stoker):
    best = ["checkpoint.best.metric=valid/loss", "model.losses=[0, 0, 1, 0, 0, 5, 0, 0, 4]"]
    run = stoker.train(SCRIPTED, *best)
    (run.checkpoint(3) / "model.safetensors").write_bytes(b"")
    assert "no longer the best" in stoker("resume", "run").stderr
    assert run.status()["result"]["best"]["step"] == 9
