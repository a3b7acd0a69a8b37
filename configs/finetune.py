"""Fine-tunes a language model from the Hugging Face hub on a text; by default, Python's manual."""

from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import stoker


class Passages:
    def __init__(self, name: str, file: str, context: int, held_out: bool) -> None:
        tokens = torch.tensor(stoker.prepared())
        passages = tokens[: len(tokens) // context * context].view(-1, context)
        self.passages = passages[(torch.arange(len(passages)) % 10 == 9) == held_out]

    @staticmethod
    def prepare(name: str, file: str) -> list[int]:
        text = Path(file).read_text("utf-8") if file else "\n".join(dict.fromkeys(topics.values()))
        tokens: list[int] = AutoTokenizer.from_pretrained(name)(text, verbose=False).input_ids
        return tokens

    def __len__(self) -> int:
        return len(self.passages)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        # The model shifts the labels itself.
        return {"input_ids": self.passages[index], "labels": self.passages[index]}


def pretrained(name: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def with_lora(name: str, rank: int) -> Any:
    import peft

    adapter = peft.LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank)
    return peft.get_peft_model(pretrained(name), adapter)
