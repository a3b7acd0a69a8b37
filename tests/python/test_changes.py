"""What has changed in objects is found, stored, and made again in other objects."""

import array
import collections
import queue
import threading

import numpy as np
import pytest
import torch

from harness import needs
from stoker._state import changes, encoding
from stoker._state.changes import Baseline


class Holder:
    def __init__(self, **members):
        vars(self).update(members)


def stored(baseline):
    return encoding.to_bytes(baseline.changes(), "the state")


def carried(build, change):
    """Gives an object that was changed, another that has its changes restored, and what is lost."""
    first, second = build(), build()
    baseline = Baseline({"it": first})
    change(first)
    assert stored(baseline) == stored(baseline)
    return first, second, Baseline({"it": second}).restore(encoding.from_bytes(stored(baseline)))


def test_arrays_and_tensors_come_back_as_they_were():
    def change(it):
        it.shuffled[:] = it.shuffled[::-1].copy()
        it.hidden.data.add_(1)
        it.resized.data = torch.ones(2, 2)
        it.raw.extend(b"c")
        it.numbers.append(3)
        it.things[0] = {"a": 1}
        it.transposed = torch.arange(6.0).view(2, 3).t()
        it.small = torch.ones(2).to(torch.float8_e4m3fn)
        it.sparse = torch.eye(2).to_sparse()
        it.graph = torch.ones(2, requires_grad=True) * 2
        it.greatest = torch.arange(3).max(0)
        it.dates = np.array(["2020-01-01"], "datetime64[D]")
        it.records = np.ones(2, [("a", "i4"), ("b", "f8")])
        it.kinds = (torch.float16, torch.device("cpu"), torch.Size([1]), np.dtype("f2"), torch.relu)
        it.scaler = torch.amp.GradScaler("cpu", init_scale=8.0)
        it.scaler.scale(torch.ones(()))

    first, second, lost = carried(
        lambda: Holder(
            shuffled=np.arange(5),
            hidden=torch.nn.Parameter(torch.zeros(2)),
            resized=torch.zeros(1),
            raw=bytearray(b"ab"),
            numbers=array.array("i", [1]),
            things=np.empty(2, object),
        ),
        change,
    )
    assert lost == []
    assert second.scaler.get_scale() == 8 and second.transposed.stride() == (1, 3)
    del first.scaler, second.scaler
    first.graph = first.graph.detach()
    assert repr(vars(second)) == repr(vars(first))


def test_an_optimizer_and_a_scheduler_that_are_made_on_first_use_go_on():
    def step(it):
        if not hasattr(it, "optimizer"):
            it.optimizer = torch.optim.Adam([it.weight])
            it.scheduler = torch.optim.lr_scheduler.LambdaLR(it.optimizer, lambda at: 0.5**at)
        # The gradients are never cleared, so they are state too.
        it.weight.square().sum().backward()
        it.optimizer.step()
        it.scheduler.step()
        return it.weight.tolist()

    first, second, lost = carried(lambda: Holder(weight=torch.ones(2, requires_grad=True)), step)
    assert lost == [] and step(first) == step(second)


@needs("transformers", "5")
def test_a_hugging_face_model_keeps_its_grown_rotary_table_and_the_hooks_that_it_adds():
    import transformers

    def build():
        sizes = {"vocab_size": 9, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
        rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}
        config = transformers.LlamaConfig(
            **sizes, num_attention_heads=2, max_position_embeddings=4, rope_parameters=rope
        )
        torch.manual_seed(0)
        return transformers.LlamaModel(config)

    def hidden(net, length=6):
        return torch.stack(net(torch.arange(length)[None], output_hidden_states=True).hidden_states)

    first, second, lost = carried(build, lambda net: hidden(net, 9))
    assert lost == []
    assert hidden(second).equal(hidden(first)) and not hidden(build()).equal(hidden(first))


def test_order_aliases_and_long_chains_are_kept():
    def change(it):
        it.recent.move_to_end("a")
        it.left, it.right = it.right, it.left
        it.chain = None
        for _ in range(5000):
            it.chain = Holder(rest=it.chain, top=it)

    _, it, lost = carried(
        lambda: Holder(recent=collections.OrderedDict(a=1, b=2), left=[1], right=[2]), change
    )
    assert (lost, list(it.recent), it.left, it.right) == ([], ["b", "a"], [2], [1])
    assert it.chain.rest.rest.top is it


def test_an_entry_that_cannot_be_stored_leaves_its_neighbours_saved():
    def change(it):
        it.notes.update(count=1, thread=threading.Thread())
        it.waiting.put(1)
        next(it.stream), next(it.batches)

    def build():
        batches = iter(torch.utils.data.DataLoader(range(9)))
        return Holder(notes={}, waiting=queue.Queue(), stream=(n for n in "ab"), batches=batches)

    _, it, lost = carried(build, change)
    assert lost == ["it.stream", "it.batches", "it.notes['thread']"]
    assert it.notes == {"count": 1} and it.waiting.empty()


def test_a_large_dataset_is_sampled_and_hides_no_other_state(monkeypatch):
    monkeypatch.setattr(changes, "_MOST_BYTES", 1 << 20)

    def build():
        data = Holder(rows=[{"seen": 0} for _ in range(150_000)], pixels=np.zeros((4000, 1000)))
        return Holder(data=data, deep=Holder(deeper=[Holder(count=np.zeros(1))]))

    it = build()
    baseline = Baseline({"it": it})
    assert sorted(baseline.sampled()) == ["it.data.pixels", "it.data.rows"]
    assert baseline.changes() == {}
    it.deep.deeper[0].count += 1
    assert 0 < len(stored(baseline)) < 1000

    it.data.pixels[:2] = 1
    del it.data.rows[3:]
    other = build()
    assert Baseline({"it": other}).restore(encoding.from_bytes(stored(baseline))) == []
    assert (other.data.pixels.sum(), len(other.data.rows)) == (2000, 3)


@pytest.mark.parametrize("is_registered", [True, False])
def test_a_buffer_that_is_only_replaced_needs_no_entry(is_registered):
    layer = torch.nn.Module()
    layer.register_buffer("mean", torch.zeros(2), persistent=is_registered)

    def weights():
        return set(map(id, layer.state_dict(keep_vars=True).values()))

    baseline = Baseline({"layer": layer}, weights=weights())
    layer.mean = layer.mean + 1
    assert (baseline.changes(weights()) == {}) == is_registered


@pytest.mark.parametrize(
    "stored_name",
    [
        *("stoker._records:Pair", "stoker._records:Batch", "stoker._loans:Copies"),
        *("stoker._model.lent:Trainer", "stoker._model.lent:_CountedOptimizer"),
        *("stoker._model.lent:_log", "stoker._model.terms:_Count"),
        *("stoker._model.batchnorm:SyncBatchNorm", "stoker._model.batchnorm:_activate"),
    ],
)
def test_the_names_of_stokers_own_classes_in_checkpoints_are_still_found(stored_name):
    it = Holder()
    edit = "attribute", ("it",), "found", ["name", stored_name]
    assert Baseline({"it": it}).restore({"edits": [edit], "objects": [], "lost": []}) == []
    assert it.found.__name__ == stored_name.partition(":")[2]
