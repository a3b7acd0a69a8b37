"""The model's table of functions."""

import torch

from stoker import _abi, _boundary, _versions
from stoker._errors import BadInput
from stoker._host import Host

# With a PyTorch that is too old, the imports below would fail without saying why.
_versions.torch_release()

from stoker._model.learner import Learner  # noqa: E402
from stoker._model.recipe import Recipe  # noqa: E402

_CALLS = (
    *("train", "evaluate", "end_evaluation", "after_evaluation", "after_epoch"),
    *("save", "load", "numerics", "predict"),
)


def _check(host: Host) -> None:
    _versions.mention_newer_torch()
    Recipe(host)


def _check_device(kind: int) -> None:
    if kind == _abi.CUDA and not torch.cuda.is_available():
        raise BadInput(f"PyTorch {torch.__version__} can't use CUDA here; install a build that can")


PLUGIN = _boundary.plugin(
    Learner,
    _abi.ModelApi(
        check=_boundary.check(_check),
        check_device=_boundary.guarded(_check_device),
        spans_ranks=1,
        takes_packed=1,
        takes_weights=1,
        repeats_evaluations=lambda handle: _boundary.instance_of(handle).repeats_evaluations(),
        **{name: _boundary.method(getattr(Learner, name)) for name in _CALLS},
    ),
)
