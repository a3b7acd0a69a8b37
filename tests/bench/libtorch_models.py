"""A libtorch plugin, beside the same nets in a plain Python script with fused AdamW."""

import itertools
import json
import statistics
import sys
import time
from pathlib import Path

from measuring import (
    FASHION,
    FASHION_FILES,
    ROOT,
    STOKER,
    scratch,
    spread,
    step_times,
    timed,
    verdict,
)

sys.path.append(str(ROOT / "tests/e2e/support"))
from libtorch_build import build

HERE = Path(__file__).parent
STEPS = {"perceptron": 460, "convnet": 200}


def _figures(start, times):
    """Returns the seconds to the end of step 1, and the milliseconds of a later step."""
    return times[0] - start, 1e3 * statistics.median(
        b - a for a, b in itertools.pairwise(times[20:])
    )


def _ours(net, plugins):
    with scratch() as folder:
        given = [
            f"plugin_path={plugins}",
            f"model={{plugin='libtorch_nets', net='{net}'}}",
            f"train.steps={STEPS[net]}",
        ]
        given += ["data.valid=false", "checkpoint.best=false", "runtime.device=cpu"]
        start = time.time()
        timed([STOKER, "run", FASHION, *given, "--out", folder])
        return _figures(start, step_times(folder))


def _theirs(net):
    start = time.time()
    printed = timed(
        [sys.executable, HERE / "libtorch_script.py", net, FASHION_FILES, str(STEPS[net])]
    )[1]
    return _figures(start, json.loads(printed))


def libtorch(rounds):
    with scratch() as plugins:
        build(HERE / "libtorch_nets.cpp", Path(plugins, "libtorch_nets.so"), "-O2")
        for net in STEPS:
            pairs = [(_ours(net, plugins), _theirs(net)) for _ in range(rounds)]
            for at, (name, unit, most) in enumerate([("step 1", "s", 0.2), ("a step", "ms", 1)]):
                ours, theirs = ([pair[side][at] for pair in pairs] for side in (0, 1))
                ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
                print(f"{net}, {name}: {spread(ours, unit)} against {spread(theirs, unit)}")
                print(
                    f"{spread(ratios, 'x')};",
                    verdict(statistics.median(ratios) <= most, f"{most}x"),
                )
