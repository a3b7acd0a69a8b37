"""The devices and numbers of ranks that tests run on."""

import array
import ctypes
import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

from harness import BUILD, PATIENCE_SECONDS


@functools.cache
def gpu_count():
    """As the driver itself says, in a process apart, so that a fault of Stoker's skips nothing."""
    asked = subprocess.run(
        [sys.executable, __file__], capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    return int(asked.stdout or 0)


def doubles(**variables):
    """The environment in which libcuda.so.1 and libnccl.so.2 are the test doubles."""
    if not (BUILD / "tests/doubles/libnccl.so.2").exists():
        pytest.skip("this build has no CUDA Toolkit or no NCCL")
    return {
        "LD_LIBRARY_PATH": str(BUILD / "tests/doubles"),
        "CUDA_VISIBLE_DEVICES": None,
        "DOUBLE_CALLS": "calls",
        **{name: str(value) for name, value in variables.items()},
    }


@dataclass(frozen=True)
class Crew:
    kind: str  # cpu, simulated, double or gpu
    ranks: int

    def __str__(self):
        return f"{self.kind}-{self.ranks}"

    def environment(self):
        if self.kind == "double":
            return doubles(DOUBLE_GPUS=self.ranks)
        if self.kind != "gpu":
            return {}
        if gpu_count() < self.ranks:
            pytest.skip(f"it needs {self.ranks} NVIDIA GPU(s), and there are {gpu_count()}")
        return {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES")}

    def overrides(self):
        device = "cuda" if self.kind in ("double", "gpu") else self.kind
        return [f"runtime.device={device}", f"runtime.ranks={self.ranks}"]


def on(*names):
    """Runs a test, whose `stoker` then trains there, on each of "cpu-2", "gpu-1" and so on."""
    crews = [Crew(name.partition("-")[0], int(name.partition("-")[2])) for name in names]
    marked = [pytest.param(each, marks=[pytest.mark.gpu] * (each.kind == "gpu")) for each in crews]
    return pytest.mark.parametrize("crew", marked, ids=str, indirect=True)


def weights_of(run):
    """All of them, in one list. It needs no package, since a GPU's machine may have none."""
    stored = run.weights()
    start = 8 + int.from_bytes(stored[:8], "little")
    assert {each["dtype"] for each in json.loads(stored[8:start]).values()} == {"F32"}
    return list(array.array("f", stored[start:]))


def assert_close(run, other):
    """The same run, but for rounding."""
    assert weights_of(run) == pytest.approx(weights_of(other), abs=2e-4)
    ours, theirs = run.metrics(), other.metrics()
    assert [row[:2] for row in ours] == [row[:2] for row in theirs]
    assert [row[2] for row in ours] == pytest.approx([row[2] for row in theirs], abs=2e-4)


if __name__ == "__main__":
    driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    driver.cuInit(0)
    driver.cuDeviceGetCount(ctypes.byref(count))
    print(count.value)
