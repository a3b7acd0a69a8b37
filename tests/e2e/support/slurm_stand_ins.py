"""Stand-ins for Slurm's three commands, with which bash runs a batch script for real."""

import os
import shlex

from harness import LEARNING

STAND_INS = {
    "sbatch": 'echo "$@" >>"$HOME/sbatch-calls"; echo "77;cluster"',
    "srun": 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"',
    "scontrol": 'echo "$@" >>"$HOME/scontrol-calls"',
}


def with_commands(stoker, **replaced):
    for name, body in (STAND_INS | replaced).items():
        (stoker.folder / stoker.write(f"bin/{name}", f"#!/bin/sh\n{body}\n")).chmod(0o755)
    return {"PATH": f"{stoker.folder}/bin:{os.environ['PATH']}", "SLURM_JOB_ID": "77"}


def submit(stoker, *words, config=LEARNING, status=0, **commands):
    path = stoker.write("c.toml", config)
    return stoker("submit", path, *words, env=with_commands(stoker, **commands), status=status)


def start_job(stoker, out="run", **variables):
    script = stoker.folder / out / "slurm/job.sh"
    # The harness appends the program, which the script ignores.
    stoker.training = stoker.start(prefix=["bash", script], env=with_commands(stoker) | variables)
    return stoker.training


def directives(script):
    return [shlex.split(line)[1] for line in script.splitlines() if line.startswith("#SBATCH")]
