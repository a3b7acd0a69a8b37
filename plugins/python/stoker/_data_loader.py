"""This is stoker.DataLoader. It is imported on first use, since it needs PyTorch."""

from typing import Any

import torch

from stoker._process import process
from stoker._script.loading import hooks
from stoker._script.loading.mark import Mark, Recipe
from stoker._script.resume import generators


def _is_function(dataset: Any) -> bool:
    is_dataset = hasattr(type(dataset), "__getitem__") or hasattr(type(dataset), "__iter__")
    return callable(dataset) and not is_dataset


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Takes the arguments of PyTorch's DataLoader, and gives its batches in its order. In a script
    under `stoker exec`, they come from loaders that are spawned, and replaced if they die or hang.

    `dataset` may also be a function that makes the dataset. Each loader then calls it too."""

    def __init__(self, dataset: Any, *args: Any, **kwargs: Any) -> None:
        recipe = None
        if _is_function(dataset):
            states = generators.states()
            recipe = Recipe(dataset(), dataset, states)
        super().__init__(recipe.dataset if recipe else dataset, *args, **kwargs)
        if process.script:
            hooks.mark(self)
            if recipe is not None:
                self.timeout = Mark(self.timeout, recipe)
