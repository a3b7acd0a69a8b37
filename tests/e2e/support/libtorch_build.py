"""Builds plugins against the tests' PyTorch, with the compiler alone, as a GPU's machine can."""

import fcntl
import importlib.util
import subprocess
from pathlib import Path

from harness import BUILD

TORCH = Path(importlib.util.find_spec("torch").origin).parent


def build(source, library, *flags):
    """Several workers may ask for one library, which takes half a minute."""
    library.parent.mkdir(exist_ok=True)
    includes = [BUILD / "include", TORCH / "include", TORCH / "include/torch/csrc/api/include"]
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", *flags, source]
    command += [f"-I{each}" for each in includes]
    command += [f"-L{TORCH}/lib", f"-Wl,-rpath,{TORCH}/lib", "-ltorch_cpu", "-lc10", "-o", library]
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            subprocess.run(command, check=True)
    return library
