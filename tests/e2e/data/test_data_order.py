import pytest

from harness import LEARNING, SCRIPTED, wait_until


def watched(stoker, *overrides, out="run"):
    stoker.train(SCRIPTED, f"hooks.spy.batches={out}.jsonl", *overrides, out=out)
    return stoker.batches(f"{out}.jsonl")


def rows_of(batches, name, **wanted):
    chosen = [each for each in batches if each["set"] == name and wanted.items() <= each.items()]
    return [row for batch in chosen for row in batch["rows"]]


def indices(rows):
    return [row["index"] for row in rows]


def test_each_epoch_has_every_sample_once_in_a_new_order(stoker):
    batches = watched(stoker)
    orders = [indices(rows_of(batches, "train", epoch=epoch)) for epoch in (1, 2, 3)]
    assert [sorted(order) for order in orders] == [list(range(10))] * 3
    assert len({tuple(order) for order in orders}) == 3
    assert all(row["x"][0] == row["index"] for batch in batches for row in batch["rows"])
    assert indices(rows_of(watched(stoker, "seed=6", out="other"), "train", epoch=1)) != orders[0]


def test_without_shuffling_and_with_drop_last(stoker):
    batches = watched(stoker, "data.shuffle=false", "data.drop_last=true")
    assert indices(rows_of(batches, "train")) == list(range(8)) * 3
    assert indices(rows_of(batches, "valid")) == list(range(7)) * 3


def test_sub_epochs_continue_one_shuffle(stoker):
    whole = watched(stoker, "train.steps=8", out="whole")
    cut = watched(stoker, "train.steps_per_epoch=2", "train.epochs=4", out="cut")
    assert rows_of(cut, "train") == rows_of(whole, "train")
    assert list(stoker.run("cut").series("valid/loss")) == [2, 4, 6, 8]


def test_random_draws_differ_by_sample_and_epoch_but_not_by_workers(stoker):
    batches = watched(stoker, "data.workers=0")
    draws = [row["x"][1] for row in rows_of(batches, "train")]
    assert len(set(draws)) == len(draws) == 30
    assert rows_of(batches, "valid", epoch=1) == rows_of(batches, "valid", epoch=3)
    for workers, prefetch in [(1, 1), (3, 2), (3, "auto")]:
        settings = [f"data.workers={workers}", f"data.prefetch={prefetch}"]
        assert watched(stoker, *settings, out=f"w{workers}-{prefetch}") == batches


@pytest.mark.parametrize("threads", [1, 3])
def test_0_1_and_3_workers_give_identical_weights(stoker, threads):
    # Wide enough for the model to use its threads.
    model = [f"runtime.threads={threads}", "model.hidden=[700, 700]", "model.lr=0.001"]
    runs = [stoker.train(LEARNING, *model, f"data.workers={n}", out=f"w{n}") for n in (0, 1, 3)]
    assert runs[0].weights() == runs[1].weights() == runs[2].weights()
    assert runs[0].metrics() == runs[1].metrics() == runs[2].metrics()


@pytest.mark.parametrize("workers", [0, 2])
def test_ragged_and_opaque_fields_arrive_whole_in_slots_that_grow(stoker, workers):
    rows = rows_of(watched(stoker, "data.train.ragged=true", f"data.workers={workers}"), "train")
    assert len(rows) == 30
    for row in rows:
        index = row["index"]
        assert (row["shape"], row["sum"]) == ([1000 * index, 2], 2000 * index * index)
        assert row["note"] == (f"sample {index}" if index else "")


def test_prefetching_crosses_the_evaluation_into_the_next_epoch(stoker):
    logs = ["data.train.reads=reads", "data.valid.reads=reads", "train.sanity_check=false"]
    process = stoker.start_training(SCRIPTED, *logs, "hooks.spy.gate_steps=[3]")
    # The model is held inside the first epoch's last step, and what follows is loaded all the same.
    stoker.reach("gate-3")
    wanted = {f"data.valid 0 {n}" for n in range(7)} | {f"data.train 1 {n}" for n in range(10)}
    wait_until(lambda: wanted <= set(stoker.lines("reads")), "the next epoch is loaded")
    stoker.open("gate-3")
    stoker.finish(process)
    assert len(stoker.lines("reads")) == 3 * (10 + 7)


def test_a_models_random_streams_do_not_depend_on_the_batch_size(stoker):
    batches = watched(stoker)
    rows = rows_of(batches, "train") + rows_of(batches, "valid", epoch=1)
    assert len({row["draw"] for row in rows}) == 30 + 7
    rebatched = watched(stoker, "data.valid.batch_size=3", out="rebatched")
    assert rows_of(rebatched, "valid") == rows_of(batches, "valid")
