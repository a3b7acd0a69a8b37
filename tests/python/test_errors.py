"""Only some of PyTorch's errors get a fresh process."""

import pytest
import torch
import torch.distributed as dist

from harness import needs
from stoker import _abi
from stoker._errors import status_of


def cuda_error(code):
    error = getattr(torch, "AcceleratorError", RuntimeError)("CUDA error")
    error.error_code = code
    return error


def raised_from(cause):
    error = ValueError("the step has failed")
    error.__cause__ = cause
    return error


@needs("torch", "2.8")
@pytest.mark.parametrize(
    ("error", "is_retried"),
    [
        (cuda_error(214), True),
        (cuda_error(719), True),
        (raised_from(cuda_error(719)), True),
        (dist.DistBackendError("NCCL error\nncclUnhandledCudaError: Call to CUDA failed."), True),
        (raised_from(dist.DistNetworkError("Connection reset by peer")), True),
        (cuda_error(2), False),
        (cuda_error(710), False),
        (torch.cuda.OutOfMemoryError("CUDA out of memory"), False),
        (dist.DistBackendError("NCCL error\nncclInvalidUsage: This usually reflects"), False),
        (RuntimeError("CUDA error: these words prove nothing"), False),
    ],
)
def test_only_errors_that_a_fresh_process_may_cure_are_retried(error, is_retried):
    assert status_of(error) == (_abi.RETRY if is_retried else _abi.FAILED)
