"""A module whose initialization is put off gets the values that its constructor would have made."""

import copy
import pickle

import pytest
import torch
from torch import nn

import blocks
from stoker._model.sharding.deferred import DeferredInit


def reseeding():
    first = nn.Linear(4, 4)
    with torch.random.fork_rng():
        aside = nn.Linear(4, 4)
    again = nn.Linear(4, 4)
    torch.manual_seed(0)
    return nn.ModuleList([first, aside, again, nn.Linear(4, 4)])


def reading():
    net = nn.ModuleList([nn.Linear(4, 4) for _ in range(6)])
    nn.init.orthogonal_(net[0].weight)
    nn.init.normal_(net[1].weight, generator=torch.Generator().manual_seed(1))
    net[2].weight.data[1] = 0.5
    net[2].bias.data.mul_(net[3].weight.tolist()[0][0])
    net[4].weight.detach().numpy()[0] += 1
    net.register_buffer("first", net[5].weight.detach().clone())
    net.register_buffer("second", copy.deepcopy(net[5].bias.data))
    net[5].weight.data.normal_()
    net.append(pickle.loads(pickle.dumps(nn.Linear(2, 2))))
    return nn.ModuleList([net, nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))])


def transformer():
    return nn.TransformerEncoder(
        nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2
    ).bfloat16()


def language_model():
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "vocab_size": 9}
    config = transformers.LlamaConfig(num_hidden_layers=2, pad_token_id=0, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config)


@pytest.mark.parametrize(
    ("build", "least_deferred"),
    [
        (blocks.Tagger, 0.7),
        (reseeding, 1),
        (reading, 0.15),
        (transformer, 0.9),
        (language_model, 0.9),
    ],
)
def test_the_values_are_the_constructors(build, least_deferred):
    torch.manual_seed(0)
    wanted = build()
    torch.manual_seed(0)
    deferred = DeferredInit()
    with deferred.recording():
        net = build()
    parameters = list(net.parameters())
    deferred.write_all_but(parameters)

    # The order must not matter, since model.weights may make any of them unnecessary.
    for ours, theirs in reversed(list(zip(parameters, wanted.parameters(), strict=True))):
        assert deferred.values_of(ours).equal(theirs)
    torch.testing.assert_close(list(net.buffers()), list(wanted.buffers()), rtol=0, atol=0)
    sizes = [each.numel() for each in parameters]
    put_off = [
        size for size, each in zip(sizes, parameters, strict=True) if deferred.is_deferred(each)
    ]
    assert sum(put_off) >= least_deferred * sum(sizes)
