"""This gives marked DataLoaders their iterators, and marks all under `script.loader = "stoker"`."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

from stoker import _torch_private
from stoker._errors import BadInput
from stoker._script.loading.mark import Mark


def mark(loader: Any) -> None:
    if importlib.util.find_spec("cloudpickle") is None:
        raise BadInput("Stoker's loaders need cloudpickle; run `pip install cloudpickle`")
    from stoker._script.loading import iterators

    if not isinstance(loader.timeout, Mark):
        loader.timeout = Mark(loader.timeout)
    iterators.prepare(loader)


def _marking(plain: Callable[..., None]) -> Any:
    @functools.wraps(plain)
    def construct(loader: Any, *args: Any, **kwargs: Any) -> None:
        plain(loader, *args, **kwargs)
        mark(loader)

    return construct


def _choosing(plain: Callable[[Any], Any]) -> Any:
    @functools.wraps(plain)
    def make_iterator(loader: Any) -> Any:
        if not isinstance(loader.timeout, Mark):
            return plain(loader)
        from stoker._script.loading import iterators

        iterator = iterators.iterator_for(loader)
        return plain(loader) if iterator is None else iterator

    return make_iterator


def install(marks_all: bool) -> None:
    _torch_private.wrap_data_loading(make_iterator=_choosing)
    if marks_all:
        _torch_private.wrap_data_loading(construct=_marking)
