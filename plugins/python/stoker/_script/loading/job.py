"""A job is all that a loader needs for a pass. It is made anew for each pass, since a script may
change its dataset between epochs, and a forked worker would see that."""

import pickle
import sys
import types
from typing import Any, NamedTuple

from stoker._errors import BadInput
from stoker._memfd import memfd_create
from stoker._script.loading import memory
from stoker._script.loading.pickling import Pickler
from stoker._script.loading.settings import Settings
from stoker._state import graph


class Work(NamedTuple):
    dataset: Any
    collate_fn: Any
    worker_init_fn: Any
    is_batched: bool
    batch_size: int | None
    drops_last: bool

    @classmethod
    def of(cls, loader: Any) -> "Work":
        is_batched = loader.batch_sampler is not None
        parts = loader.dataset, loader.collate_fn, loader.worker_init_fn
        return cls(*parts, is_batched, loader.batch_size, loader.drop_last)


def _refusal(work: Work, culprit: Any, error: Exception) -> BadInput:
    nodes = graph.walk(work._asdict())
    name = next((each.name for each in nodes if each.thing is culprit), None)
    kind = f"{type(culprit).__module__}.{type(culprit).__qualname__}".removeprefix("builtins.")
    what = f"`{name}` is a {kind}" if name else f"the dataset or its code uses a {kind}"
    return BadInput(
        f"{what}, which can't be passed to a loader process ({error}); make it on first use or in "
        "worker_init_fn, or give stoker.DataLoader a function that makes the dataset"
    )


class Job:
    def __init__(self, loader: Any) -> None:
        work, self._sharing = Work.of(loader), memory.Sharing()
        pickler = Pickler(self._sharing, loader.timeout.recipe)
        # The script's functions arrive with a dict of the globals that they use. A loader finds
        # that dict through this empty function.
        in_main = types.FunctionType((lambda: None).__code__, vars(sys.modules["__main__"]))
        try:
            # The list of classes is complete by the time that its turn comes.
            pickled = pickler.pickled((work, in_main, pickler.classes))
        except (pickle.PicklingError, TypeError, RuntimeError, ValueError, AttributeError) as error:
            raise _refusal(work, pickler.latest, error) from error
        self.classes = pickler.classes
        settings = Settings(self._sharing)
        self._file = memory.File(memfd_create("stoker-job"))
        with open(self._file.fd, "wb", closefd=False) as file:
            pickle.dump((settings, pickled, self._sharing.places), file)
        self.address = self._file.path, self._file.inode


def open_job(path: str, inode: int) -> tuple[Work, list[type]]:
    file = memory.Mapping(path, inode, is_shared=False)
    settings, pickled, places = pickle.loads(file.view(0, file.size))
    buffers = memory.open_places(places)
    settings.apply()
    work, in_main, classes = pickled.load(buffers)
    settings.set_variables(buffers)
    # The search for generators finds the script's own among its module's variables.
    vars(sys.modules["__main__"]).update(in_main.__globals__)
    return work, classes
