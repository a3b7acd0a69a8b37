"""Weights keep their names under wrappers, and their average is that of PyTorch."""

import pytest
import safetensors.torch
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from harness import needs
from stoker import BadInput
from stoker._model.checkpoint.frozen import _ChangeDetector
from stoker._model.checkpoint.keys import Keys
from stoker._model.checkpoint.weights import InitialWeights
from stoker._model.optim.ema import MovingAverage
from stoker._state.groups import Stored
from stoker._state.shards import slices_of
from stoker._torch_private import allocate_on


def test_only_the_names_that_wrappers_add_are_dropped():
    inner = torch.nn.ModuleDict({"module": torch.nn.Linear(1, 1, bias=False)})
    net = torch.nn.ModuleDict({"a": torch.nn.DataParallel(inner)})
    assert list(Keys(net).renamed(net.state_dict())) == ["a.module.weight"]
    assert Keys(net).plain("_orig_mod.b._orig_mod.weight") == "b.weight"


@pytest.mark.parametrize("warms_up", [False, True])
def test_the_moving_average_is_that_of_pytorch(warms_up):
    def decayed(averages, present, count):
        decay = min(0.4, (1 + int(count)) / (10 + int(count))) if warms_up else 0.4
        get_ema_multi_avg_fn(decay)(averages, present, count)

    net = torch.nn.Linear(3, 2)
    average = MovingAverage(net, {"ema_decay": 0.4, "ema_warmup": warms_up, "ema_evaluates": True})
    expected = AveragedModel(net, multi_avg_fn=decayed)
    for _ in range(9):
        net.reset_parameters()
        average.update()
        expected.update_parameters(net)
    for (_, values), wanted in zip(average.evaluated(), expected.parameters(), strict=True):
        assert values.equal(wanted) and not values.requires_grad


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_a_frozen_weight_whose_values_only_change_places_counts_as_changed(dtype):
    detector, generator = _ChangeDetector(), torch.Generator().manual_seed(0)
    mask = (torch.arange(1000) % 2).to(dtype)
    shuffled = [mask[torch.randperm(1000, generator=generator)] for _ in range(200)]
    sums = detector.sums_of([mask.clone(), mask, *shuffled])
    assert sums[0] == sums[1] and len(set(sums)) == 201


def test_giving_memory_to_meta_parameters_keeps_all_other_values():
    import torchmetrics

    net = torch.nn.ModuleList([torch.nn.Linear(2, 2, device="meta"), torchmetrics.MaxMetric()])
    net.register_buffer("mask", torch.arange(3))
    allocate_on("cpu", net)
    net[1].reset()
    assert net[0].weight.is_cpu
    assert (net.mask.tolist(), net[1].max_value.item()) == ([0, 1, 2], -torch.inf)


class Files:
    """This stands for the host's reader."""

    def __init__(self, folder):
        self.stored = safetensors.torch.load_file(folder / "model.safetensors")

    def tensors(self, _group):
        return {
            name: Stored("float32", each.shape, slices_of(each))
            for name, each in self.stored.items()
        }


@needs("transformers", "5")
def test_pretrained_weights_reach_a_model_with_lora_and_one_that_transformers_renames(tmp_path):
    import peft
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 9}
    config = transformers.MixtralConfig(num_attention_heads=2, num_key_value_heads=2, **sizes)
    pretrained, tokens = transformers.MixtralForCausalLM(config), torch.arange(4)[None]

    def adapted(**more):
        adapter = peft.LoraConfig(target_modules=["q_proj"], modules_to_save=["lm_head"], **more)
        net = peft.get_peft_model(transformers.MixtralForCausalLM(config), adapter)
        InitialWeights(net, Files(tmp_path), True).load()
        return net

    pretrained.save_pretrained(tmp_path)
    with pytest.raises(BadInput, match="save_original_format=False"):
        adapted()
    pretrained.save_pretrained(tmp_path, save_original_format=False)
    assert adapted()(tokens).logits.equal(pretrained(tokens).logits)
    with pytest.raises(BadInput, match="only to plain LoRA"):
        adapted(use_dora=True)
