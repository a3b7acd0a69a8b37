"""A real Slurm, with one node, in a network namespace of its own. STOKER_TEST_SLURM=1 opts in."""

import os
import pty
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import LEARNING, PATIENCE_SECONDS, wait_until

pytestmark = pytest.mark.skipif(
    not os.environ.get("STOKER_TEST_SLURM"),
    reason="set STOKER_TEST_SLURM=1, as root, with slurm-wlm and munge installed",
)

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 State=UNKNOWN
PartitionName=all Nodes={host} Default=YES State=UP
"""
ENDLESS = ["train.epochs=1000000", "train.log_every=1000", "data.valid.every=end"]


class Slurm:
    def __init__(self, prefix):
        self.prefix = prefix

    def __call__(self, *words):
        command = [*self.prefix, *words]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        ).stdout

    def submit(self, stoker, *overrides, out="run"):
        words = ["submit", stoker.write("c.toml", LEARNING), *overrides, "--out", out]
        return re.search(r"as job (\d+)", stoker(*words, prefix=self.prefix).stdout)[1]

    def job(self, number):
        return dict(re.findall(r"(\w+)=(\S*)", self("scontrol", "show", "job", number)))

    def end_of(self, number):
        going = ("PENDING", "RUNNING", "COMPLETING", "REQUEUED")
        wait_until(lambda: self.job(number)["JobState"] not in going, f"job {number} has ended")
        return self.job(number)


@pytest.fixture(scope="module")
def slurm():
    # Not pytest's own folder: munged wants every folder above its socket open to all.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(
            CONFIG.format(host=socket.gethostname().partition(".")[0], folder=folder)
        )
        subprocess.run(["mungekey", "--create", f"--keyfile={folder}/munge.key"], check=True)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        munged = ["munged", "--foreground", f"--socket={folder}/munge.socket", *files]
        # Slurm's lookups fail where 127.0.0.1 is the only address.
        network = 'ip link set lo up; ip address add 127.0.0.2/8 dev lo; exec "$@"'
        isolated = ["unshare", "--net", "sh", "-ec", network, "sh"]
        daemons = [subprocess.Popen([*isolated, *munged])]
        try:
            wait_until((folder / "munge.socket").exists, "munged listens")
            inside = ["nsenter", "--net", "--target", str(daemons[0].pid)]
            cluster = Slurm([*inside, "env", f"SLURM_CONF={folder}/slurm.conf"])
            daemons += [
                subprocess.Popen([*cluster.prefix, d, "-D"]) for d in ("slurmctld", "slurmd")
            ]
            wait_until(lambda: "idle" in cluster("sinfo", "--noheader"), "the node is idle")
            yield cluster
            cluster("scancel", "--user=root", "--signal=KILL", "--full")
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(PATIENCE_SECONDS)


def wait_until_training(run):
    wait_until(lambda: (run.path / "run.json").exists() and run.status()["step"] > 0, "it trains")


def test_srun_makes_one_run_of_two_tasks(stoker, slurm):
    run = stoker.train(LEARNING, prefix=[*slurm.prefix, "srun", "--ntasks=2"])
    assert "on 2 ranks across 2 nodes" in run.stderr
    assert run.outcome() == stoker.undisturbed(LEARNING, "runtime.ranks=2")


@pytest.mark.parametrize(("shell", "nodes"), [("-ic", 1), ("-c", 2)])
def test_only_a_command_in_the_shell_of_srun_pty_runs_alone(stoker, slurm, shell, nodes):
    stoker.write("c.toml", LEARNING)
    typed = "stoker run c.toml runtime.setup_timeout=60s --out run 2>>log; exit"
    # The other task has no terminal, and its shell would have ended for want of input.
    command = f"[ -t 0 ] || exit 0; {typed}" if shell == "-ic" else typed
    near, far = pty.openpty()
    srun = [*slurm.prefix, "srun", "--ntasks=2", "--pty"]
    stoker(shell, command, program="bash", prefix=srun, stdin=far, stdout=far)
    os.close(near)
    os.close(far)
    assert stoker.run().outcome() == stoker.undisturbed(LEARNING, f"runtime.ranks={nodes}")


def test_a_job_may_be_submitted_from_another(stoker, slurm):
    outer = Slurm([*slurm.prefix, "srun", "--ntasks=1", "--cpus-per-task=3", "--mem-per-cpu=0"])
    number = outer.submit(stoker, "slurm.options=['--ntasks-per-node=2']")
    assert slurm.end_of(number)["JobState"] == "COMPLETED"
    assert stoker.run().outcome() == stoker.undisturbed(LEARNING, "runtime.ranks=2")


def test_the_time_limits_warning_saves_requeues_and_resumes(stoker, slurm):
    # The warning is due 61 s in, and Slurm sends it up to a minute early.
    limited = ["slurm={time='3m', warning='119s'}", "hooks.spy.gate_steps=[7]"]
    two_tasks = "slurm.options=['--ntasks-per-node=2']"
    out = 'it\'s a "run" #1'
    number, run = slurm.submit(stoker, *limited, two_tasks, out=out), stoker.run(out)
    wait_until((stoker.folder / "gate-7.reached").exists, "the job is at step 7")
    wait_until(lambda: "saving and stopping (SIGUSR1)" in run.messages(), "the warning has come")
    stoker.open("gate-7")
    job = slurm.end_of(number)
    assert (job["JobState"], job["Restarts"]) == ("COMPLETED", "1")
    assert [each["state"] for each in run.events("end")] == ["stopped", "completed"]
    assert "resuming from" in (run.path / f"slurm/{number}.log").read_text()
    assert run.outcome() == stoker.undisturbed(LEARNING, "runtime.ranks=2")


def test_a_permanent_failure_is_not_requeued(stoker, slurm):
    job = slurm.end_of(slurm.submit(stoker, "hooks.spy={fault='error', fault_at=3}"))
    assert (job["JobState"], job["Restarts"], job["ExitCode"]) == ("FAILED", "0", "1:0")


def test_a_cancelled_job_saves(stoker, slurm):
    number, run = slurm.submit(stoker, *ENDLESS), stoker.run()
    wait_until_training(run)
    slurm("scancel", number)
    assert slurm.end_of(number)["JobState"] == "CANCELLED"
    assert (run.status()["state"], run.saved_steps()) == ("stopped", [run.status()["step"]])


def test_a_sweep_runs_as_an_array(stoker, slurm):
    words = ["sweep", stoker.write("c.toml", LEARNING), "model.lr=0.1,0.2,0.05", "--out", "s"]
    stoker(*words, "--slurm", prefix=slurm.prefix)
    wait_until(lambda: not slurm("squeue", "--noheader"), "the array has ended")
    assert stoker("sweep", "s").stdout.count("completed") == 3
    assert stoker.run("s/trial-003").outcome() == stoker.undisturbed(LEARNING)
