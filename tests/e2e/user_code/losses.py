"""Losses as people write them, and a module that trains on any of them."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


def rows(samples=11):
    """The tags of a row are few or many. Rows 4 to 7 have no tag at all, and no row's mark counts
    from the ninth on."""
    draws = torch.Generator().manual_seed(1)
    x, place = torch.randn(samples, 4, generator=draws), torch.arange(samples)
    tags = torch.randint(3, (samples, 6), generator=draws)
    tags[torch.arange(6) > (place * 5 % 6)[:, None]] = -100
    tags[4:8] = -100
    marks = torch.where((place % 3 == 1) | (place > 7), -100, place % 3)
    return [{"x": x[at], "tags": tags[at], "marks": marks[at]} for at in place]


class Heads(nn.Module):
    def __init__(self, loss):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.head = nn.Linear(4, 5), nn.Linear(5, 25)
        self.scale, self.loss = nn.Parameter(torch.tensor(0.3)), loss

    def training_step(self, batch):
        return globals()[self.loss](Outputs(self, batch))


class Outputs:
    def __init__(self, net, batch):
        self.net, self.x, self.tags, self.marks = net, batch["x"], batch["tags"], batch["marks"]
        tags, self.mark_logits, self.y = net.head(net.body(self.x).tanh()).split([18, 3, 4], 1)
        self.tag_logits = tags.reshape(-1, 3, 6)

    def tagging(self, **options):
        return F.cross_entropy(self.tag_logits, self.tags, **options)

    def marking(self, **options):
        return nn.CrossEntropyLoss(**options)(self.mark_logits, self.marks)

    def decay(self):
        return sum(each.square().sum() for each in self.net.parameters())


def one_term(out):
    return out.tagging(label_smoothing=0.2, weight=torch.tensor([1.0, 2.0, 5.0]))


def three_counts(out):
    return out.tagging(label_smoothing=0.1) + out.marking() + F.mse_loss(out.y, out.x)


def scaled(out):
    return 1 - (-2 * out.tagging() - out.marking() / 3 - F.l1_loss(out.y, out.x) * 0.5) / 4


def stacked(out):
    terms = torch.stack([out.tagging(), out.marking()]) * torch.tensor([0.3, 2.0])
    return terms.mean() + sum([out.marking().float(), F.huber_loss(out.y, out.x)])


def in_place(out):
    loss, gains = out.tagging(), torch.zeros(2)
    loss += out.marking()
    gains[0] += out.tagging(label_smoothing=0.5)
    gains[1] = F.smooth_l1_loss(out.y, out.x)
    gains[0] *= 3
    loss /= 2
    return loss + gains.sum()


def learnt_balance(out):
    scale = out.net.scale
    return (-scale).exp() * out.tagging() + scale * out.marking() + scale.square()


def regularised(out):
    return out.tagging() + 0.01 * out.decay() + out.y.abs().mean()


def divergences(out):
    chosen = out.marks >= 0
    ours, theirs = out.y.log_softmax(1), out.x.softmax(1)
    return F.kl_div(ours, theirs, reduction="batchmean") + F.l1_loss(out.y[chosen], out.x[chosen])


def sum_and_mean(out):
    return out.tagging() + 0.03 * F.mse_loss(out.y, out.x, reduction="sum")


def divided_sums(out):
    error = F.mse_loss(out.y, out.x, reduction="sum")
    return (error + out.y.square().sum()) / 4 / len(out.x)


def masked_by_hand(out):
    mask = (out.tags != -100).float()
    tagging = (out.tagging(reduction="none") * mask).sum() / mask.sum().clamp(min=1)
    return tagging + out.marking(reduction="sum") / ((out.marks >= 0).sum() + 1e-9)


def shifted(out):
    labels = F.pad(out.tags, (0, 1), value=-100)[..., 1:].contiguous()
    labels[labels == 2] = -100
    flat = out.tag_logits.transpose(1, 2).reshape(-1, 3)
    return F.cross_entropy(flat, labels.view(-1)) + out.y.square().mean()


def checkpointed(out):
    return checkpoint(lambda: out.tagging() * out.net.scale + out.marking(), use_reentrant=False)


def shared_count(out):
    labels = out.tags.clamp(max=1)
    return sum(F.cross_entropy(out.tag_logits * each, labels) for each in (1, 2))


def zero_if_unlabelled(out):
    return out.tagging() if (out.tags >= 0).any() else 0 * out.y.sum()


def selected(out):
    return (out.y - out.x)[out.x > 0].square().mean()


def counted_otherwise(out):
    labelled = out.tags != -100
    total, count = out.tagging(reduction="none").sum(), labelled.sum()
    marks = out.marking(reduction="sum") / torch.count_nonzero(out.marks >= 0).clamp(min=1)
    return total / count.maximum(torch.ones_like(count)) + marks


def counted_in_python(out):
    return out.tagging(reduction="none").sum() / max((out.tags != -100).sum().item(), 1)


def heads(out):
    """It has as many heads as a part has rows, and flattens their labels."""
    logits, tags = out.tag_logits.reshape(-1, 3, 2, 3), out.tags.reshape(-1, 2, 3)
    flat = logits.permute(3, 0, 2, 1).flatten(1, 2)
    return sum(F.cross_entropy(flat[k], tags[:, :, k].flatten()) for k in range(3))


def tags_row_by_row(out):
    tags = out.tags.clone()
    tags[:, 0] = 0
    return sum(map(F.cross_entropy, out.tag_logits.transpose(1, 2), tags)) / len(tags)


def guarded(out):
    loss = out.marking()
    return loss + out.tagging() if (out.tags >= 0).any() else loss


def unforeseeable(out):
    return F.cross_entropy(out.tag_logits, out.tags.clamp(max=1)) + F.mse_loss(out.y, out.x)


def root(out):
    return F.mse_loss(out.y[out.x > 0], out.x[out.x > 0]).sqrt()


def autoencoder(out):
    return F.mse_loss(out.y, out.x, reduction="sum") + out.mark_logits.square().sum()


def row_by_row(out):
    each_row = zip(out.y, out.x, (out.x[:, 0] > 0) + 2, strict=True)
    return sum(F.mse_loss(y[:length], x[:length]) for y, x, length in each_row) / len(out.x)


def mean_by_a_factor(out):
    return F.mse_loss(out.y, out.x, reduction="sum") * (1 / len(out.x))


def changed_through_a_view(out):
    terms = torch.stack([F.mse_loss(out.y[out.x > 0], out.x[out.x > 0]), F.l1_loss(out.y, out.x)])
    terms[0].mul_(5)
    return terms.sum()


def either(out):
    return F.mse_loss(out.y, out.x) if len(out.x) % 2 else F.l1_loss(out.y, out.x)


def none_if_unlabelled(out):
    return out.tagging() if (out.tags >= 0).any() else None


def everything(out):
    return sum(each(out) for each in (three_counts, stacked, learnt_balance, masked_by_hand))


def texts(samples=11):
    return [
        {"input_ids": row["tags"].clamp(min=0) + at % 5, "labels": row["tags"]}
        for at, row in enumerate(rows(samples))
    ]


def language_model():
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=8, num_hidden_layers=1, **sizes))
