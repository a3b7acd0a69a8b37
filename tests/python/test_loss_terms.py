"""Each term of a loss weighs by its own count, however a batch or a set is divided."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import default_collate

import losses
from harness import PATIENCE_SECONDS
from stoker._batches.views import shares
from stoker._errors import BadInput
from stoker._model.loss.terms import TermRecorder, hide_compiled_layers
from stoker._model.loss.weighting import SetLoss
from stoker._model.training.gradient import Gradient

ROWS = losses.rows()
WATCHED = []  # It says of each pass whether a recorder has watched it.

EXACT = [
    *("one_term", "three_counts", "scaled", "stacked", "in_place", "learnt_balance"),
    *("regularised", "divergences", "sum_and_mean", "divided_sums", "masked_by_hand", "shifted"),
    *("checkpointed", "shared_count", "zero_if_unlabelled", "selected"),
    *("counted_otherwise", "counted_in_python", "heads"),
]
# The first micro-batch doesn't show the counts of the later ones.
EXACT_ON_RANKS = ["guarded", "unforeseeable"]
BY_ROWS = [
    "root",
    "autoencoder",
    "row_by_row",
    "mean_by_a_factor",
    "changed_through_a_view",
    "either",
]


def gradient_of(net):
    return torch.cat(
        [(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in net.parameters()]
    )


def plain(name, *parts):
    """The loss and the gradient of parts that weigh by their rows."""
    net, rows = losses.Heads(name), sum(map(len, parts))
    loss = sum(net.training_step(default_collate(part)) * len(part) / rows for part in parts)
    loss.backward()
    return loss.item(), gradient_of(net)


def divided(name, ranks, micro_batches, rows=ROWS, earlier=()):
    """The same from Stoker's step, with a thread for each rank. The `earlier` losses are those of
    steps that come long before it."""
    barrier, said = threading.Barrier(ranks, timeout=PATIENCE_SECONDS), [None] * ranks

    def on_rank(rank, net):
        def gather(numbers):
            said[rank] = numbers
            barrier.wait()
            heard = list(said)
            barrier.wait()
            return heard

        def train(data, count, _, recorder=None):
            WATCHED.append(recorder and recorder.watches)
            with recorder or contextlib.nullcontext():
                loss = net.training_step(data)
            if recorder:
                recorder.finish(loss)
            return {} if loss is None else {"loss": (loss, count)}

        group = SimpleNamespace(
            gather=gather,
            forward=lambda step: step(),
            accumulating=contextlib.nullcontext,
            check_gradients=lambda: None,
        )
        updater = SimpleNamespace(
            clear=net.zero_grad,
            own_gradients_dropped=contextlib.nullcontext,
            backward=torch.Tensor.backward,
            gradients=lambda: [each.grad for each in net.parameters() if each.grad is not None],
        )
        own = rows[shares(len(rows), ranks)[rank]]
        parts = [(len(own[at]), default_collate(own[at])) for at in shares(len(own), micro_batches)]
        on_cpu = SimpleNamespace(device=SimpleNamespace(device_type=1))
        host = SimpleNamespace(rank=rank, ranks=ranks, run=on_cpu)
        gradient = Gradient(
            SimpleNamespace(train=train), updater, group if ranks > 1 else None, host
        )
        try:
            for step, net.loss in enumerate([*earlier, name]):
                clock = [SimpleNamespace(step=1000 * step)]
                batch = SimpleNamespace(global_rows=len(rows), fewest_rows=9, clock=clock)
                outcome = gradient.make(parts, batch)
        except BadInput:
            raise
        except Exception:
            barrier.abort()
            raise
        assert outcome.updates
        return outcome.loss, gradient_of(net)

    with ThreadPoolExecutor(ranks) as pool:
        outcomes = list(pool.map(on_rank, range(ranks), [losses.Heads(name) for _ in range(ranks)]))
    return outcomes[0][0], sum(gradient for _, gradient in outcomes) / ranks


def evaluated(name, batch_size):
    net, whole, means = losses.Heads(name), SetLoss(1), []
    for start in range(0, len(ROWS), batch_size):
        rows = ROWS[start : start + batch_size]
        batch = default_collate(rows)
        with torch.no_grad():
            with TermRecorder(len(rows), len(rows)) as recorder:
                loss = net.training_step(batch)
            recorder.finish(loss)
            part = recorder.loss.measure()
        means.append(part.as_mean())
        whole.add(part)
    mean = sum(value * weight for value, weight in means) / sum(weight for _, weight in means)
    return whole.metrics().get("loss", mean)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", EXACT + EXACT_ON_RANKS)
def test_a_divided_batch_has_the_loss_and_the_gradient_of_the_whole(name):
    whole = plain(name, ROWS)
    for split in [(3, 1), (2, 1), *[(1, 3), (2, 2), (3, 3)] * (name in EXACT)]:
        assert_close(divided(name, *split), whole)
    # A sum stays a batch's sum in an evaluation.
    if name != "sum_and_mean":
        assert evaluated(name, 4) == pytest.approx(whole[0], rel=1e-5)


@pytest.mark.slow
def test_a_loop_over_the_rows_weighs_each_row_alike_in_parts_of_one_row_too():
    whole = plain("tags_row_by_row", ROWS)
    for micro_batches in (3, len(ROWS)):
        assert_close(divided("tags_row_by_row", 1, micro_batches), whole)
    assert evaluated("tags_row_by_row", 1) == pytest.approx(whole[0], rel=1e-5)


@pytest.mark.parametrize("name", BY_ROWS)
def test_a_loss_whose_counts_are_unknown_weighs_by_rows(name):
    by_rows = plain(name, ROWS[:4], ROWS[4:8], ROWS[8:])
    assert_close(divided(name, 3, 1), by_rows)
    assert_close(divided(name, 1, 3), by_rows)
    if name != "autoencoder":
        assert evaluated(name, 4) == pytest.approx(by_rows[0], rel=1e-5)


@pytest.mark.parametrize("name", EXACT)
def test_only_a_loss_with_one_saved_count_is_no_longer_watched_later(name):
    assert_close(divided(name, 2, 2, earlier=[name]), plain(name, ROWS))
    assert WATCHED[-1] == (name not in ("one_term", "selected", "zero_if_unlabelled"))


def test_a_loss_that_changes_its_form_weighs_by_rows_once_and_is_watched_again():
    changed = divided("three_counts", 2, 1, earlier=["one_term"])
    assert_close(changed, plain("three_counts", ROWS[:6], ROWS[6:]))
    later = divided("three_counts", 2, 1, earlier=["one_term", "three_counts"])
    assert_close(later, plain("three_counts", ROWS))


def test_a_count_that_cannot_be_foreseen_gives_way_to_rows_and_not_to_another_count():
    assert_close(divided("unforeseeable", 1, 2), plain("unforeseeable", ROWS[:6], ROWS[6:]))


def test_a_micro_batch_may_be_skipped_but_a_rank_cannot_skip_alone():
    assert_close(divided("none_if_unlabelled", 1, 3), plain("none_if_unlabelled", ROWS))
    with pytest.raises(BadInput, match=r"returned None on only some ranks \(1\)"):
        divided("none_if_unlabelled", 3, 1)


def test_a_term_without_any_label_leaves_the_others_their_gradient():
    whole, halves = (divided("learnt_balance", ranks, 1, ROWS[4:8]) for ranks in (1, 2))
    assert_close(whole[1][1:], halves[1][1:])
    assert whole[1].isfinite().all() and whole[1].any()


def test_a_layer_that_the_user_has_compiled_stays_one_graph():
    class Layer(torch.nn.Module):
        def forward(self, x):
            return x.unflatten(1, (2, 2)).sum(2)

    whole = {"backend": "eager", "fullgraph": True}
    net = torch.nn.ModuleList([torch.compile(Layer(), **whole), Layer()])
    net[1].compile(**whole)
    hide_compiled_layers(net)
    with TermRecorder(3, 6) as recorder:
        loss = torch.nn.functional.mse_loss(*(layer(torch.ones(3, 4)) for layer in net))
    recorder.finish(loss)
    assert [term.size for term in recorder.loss.measure().terms.values()] == [6]
