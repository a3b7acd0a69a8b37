"""The share of the time in which a job gets further while one of its ranks is killed every minute.

Both jobs train shared_code's convolutional net, with default settings.
"""

import os
import signal
import statistics
import sys
import time
from pathlib import Path

from measuring import STOKER, TORCHRUN, scratch

HERE = Path(__file__).resolve().parent
PERIOD_SECONDS = 60
CONFIG = f"""
python = {{ executable = "{sys.executable}", path = ["{HERE}"] }}
train.epochs = 1000
data.batch_size = 128
data.train = {{ plugin = "python", target = "shared_code:fashion" }}
hooks.clock = {{ plugin = "python", target = "killed_job:StepTimes" }}
[model]
plugin = "torch"
target = "shared_code:Convnet"
loss.target = "torch.nn:CrossEntropyLoss"
optimizer.target = "torch.optim:AdamW"
"""
JOB = HERE / "killed_job.py"
COMMANDS = {
    "Stoker, with a core to spare": [STOKER, "run", "c.toml", "runtime.threads=1"],
    "Stoker": [STOKER, "run", "c.toml"],
    "stoker exec": [STOKER, "exec", "--", sys.executable, JOB, "registers"],
    "torchrun, hardened": [*TORCHRUN, "--nproc-per-node=1", "--max-restarts=99", JOB, "saves"],
}


def _steps_of(shell):
    return [(float(x), int(y), int(z)) for x, y, z in map(str.split, shell.lines("step-times"))]


def _productive_share(shell, command, kills):
    """The undisturbed speed is that of the last twenty seconds before each kill, when all recovery
    is over. So slow steps beside a starting spare count as lost time too."""
    shell.write("c.toml", CONFIG)
    with open(shell.folder / "output", "w") as output:
        process = shell.start(*command[1:], program=command[0], stdout=output, stderr=output)
    start, marks = time.time(), []
    for number in range(1, kills + 2):
        time.sleep(start + number * PERIOD_SECONDS - time.time())
        if process.poll() is not None:
            return "it has failed"
        steps = _steps_of(shell)
        now, step, pid = steps[-1]
        then, earlier, _ = next(each for each in steps if each[0] > now - 20)
        marks.append((now, step, (now - then) / (step - earlier)))
        os.kill(pid, signal.SIGKILL)
    step_seconds = statistics.mean(each[2] for each in marks)
    share = (marks[-1][1] - marks[0][1]) * step_seconds / (marks[-1][0] - marks[0][0])
    return f"{100 * share:.1f}% over {kills} kills, with steps of {1000 * step_seconds:.1f} ms"


def measure(make_shell, kills=4):
    for name, command in COMMANDS.items():
        with scratch() as folder:
            shell = make_shell(Path(folder))
            shell.environment["PYTHONPATH"] = str(HERE)
            try:
                print(f"{name}: {_productive_share(shell, command, kills)}", flush=True)
            finally:
                while shell.end_survivors():
                    time.sleep(0.1)
