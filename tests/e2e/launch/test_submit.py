"""The batch script, run for real by bash, with stand-ins for Slurm's three commands."""

import os
import re
import signal
import subprocess
import tomllib

import pytest

from devices import doubles
from harness import LEARNING, PROGRAM, SCRIPTED, wait_until
from slurm_stand_ins import directives, start_job, submit, with_commands

AWKWARD = 'it\'s a "run" #1 $HOME 100%'


def test_a_dry_run_prints_the_script_and_needs_no_gpu(stoker):
    wanted = (
        "{nodes=2, gpus_per_node=8, cpus_per_node=32, memory='64GiB', time='36h', account='a b'}"
    )
    more = ["slurm.options=['--qos=long', '--exclusive']", "slurm.setup=['module load cuda']"]
    gpus = ["runtime={device='cuda', ranks=16}", "trackers.file_tracker={}"]
    script = submit(stoker, f"slurm={wanted}", *more, *gpus, "--dry-run").stdout
    assert set(directives(script)) >= {
        *("--nodes=2", "--ntasks-per-node=1", "--gpus-per-node=8", "--cpus-per-task=32"),
        *("--mem=65536M", "--time=36:00:00", "--account=a b", "--qos=long", "--exclusive"),
        *("--requeue", "--signal=USR1@180"),
    }
    assert "\nmodule load cuda\n" in script
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert sorted(each.name for each in stoker.folder.iterdir()) == ["bin", "c.toml"]


@pytest.mark.parametrize(
    ("overrides", "cpus"),
    [
        ("slurm={nodes=2, gpus_per_node=8};runtime={ranks='auto', threads='auto'}", ["24"]),
        ("runtime={ranks=4, threads=3};data.workers=2", ["20"]),
        ("slurm={gpus_per_node=8, options=['--cpus-per-gpu=6']}", []),
        ("slurm={gpus_per_node=8, options=['--exclusive']}", []),
    ],
)
def test_a_job_asks_for_its_ranks_cpus(stoker, overrides, cpus):
    script = submit(stoker, *overrides.split(";"), "--dry-run").stdout
    assert re.findall(r"#SBATCH --cpus-per-task=(\d+)", script) == cpus


def test_gpus_whose_ranks_would_share_one_cpu_are_refused(stoker):
    words = ["slurm.options=['--gres=gpu:8']", "runtime.ranks=auto", "--dry-run"]
    assert "set slurm.gpus_per_node instead" in submit(stoker, *words, status=2).stderr
    assert "--cpus-per-task=16" in submit(stoker, *words, "slurm.cpus_per_node=16").stdout


@pytest.mark.parametrize(
    ("override", "variables"),
    [("slurm.gpus_per_node=1", {}), ("slurm.options=['--gres=gpu:1']", {"SLURM_JOB_GPUS": "0"})],
)
def test_a_job_with_gpus_never_falls_back_to_the_cpu(stoker, override, variables):
    submit(stoker, override, "--out", "run", config=SCRIPTED)
    message = stoker.finish(start_job(stoker, **variables), 2).stderr
    assert 'runtime.device is "cuda", since the job has GPUs' in message
    stoker.finish(start_job(stoker, **variables, **doubles()))
    assert "GPU 0" in stoker.lines("calls")


def test_a_job_with_gpus_may_ask_for_the_cpu(stoker):
    submit(stoker, "slurm.gpus_per_node=1", "runtime.device=cpu", "--out", "run")
    stoker.finish(start_job(stoker))
    assert stoker.run().status()["state"] == "completed"


def test_a_job_inherits_nothing_of_the_job_that_submits_it(stoker):
    outer = ["SLURM_CPU_BIND", "SLURM_MEM_PER_CPU", "SLURM_NTASKS", "SLURM_RESTART_COUNT"]
    outer += ["SRUN_CPUS_PER_TASK", "PMI_SIZE", "STOKER_NODES", "CUDA_VISIBLE_DEVICES"]
    own = ["SLURM_CONF", "SBATCH_QOS", "MY_DATA"]
    stoker.environment |= dict.fromkeys(outer + own, "1")
    submit(stoker, sbatch='env >"$HOME/inherited"; echo 77')
    inherited = {line.partition("=")[0] for line in stoker.lines("inherited")}
    assert inherited & {*outer, *own, "SLURM_JOB_ID"} == set(own)


def test_a_warned_job_is_requeued_and_ends_as_an_undisturbed_run(stoker):
    held = ["hooks.spy.gate_steps=[7]", "runtime.on_usr1=save"]
    assert "submitted as job 77" in submit(stoker, *held, "--out", AWKWARD).stdout
    run = stoker.run(AWKWARD)
    assert f"--chdir={run.path}/slurm" in directives((run.path / "slurm/job.sh").read_text())
    stoker.write("c.toml", "edited while the job waits")
    job = start_job(stoker, AWKWARD)
    stoker.reach("gate-7")
    wait_until(lambda: run.pids("keeper"), "it shows its processes")
    os.kill(run.pids("keeper")[0], signal.SIGUSR1)
    run.wait_until_stopping()
    stoker.open("gate-7")
    stoker.finish(job, 138)
    assert stoker.lines("scontrol-calls") == ["requeue 77"]
    stoker.finish(start_job(stoker, AWKWARD, SLURM_RESTART_COUNT="1"))
    assert stoker.lines("scontrol-calls") == ["requeue 77"]
    assert run.outcome() == stoker.undisturbed(LEARNING)


@pytest.mark.parametrize(
    ("override", "status"),
    [("hooks.spy={fault='error', fault_at=3}", 1), ("hooks.spy.stop_after=3", 143)],
)
def test_a_failed_or_stopped_run_is_not_requeued(stoker, override, status):
    submit(stoker, override, "--out", "run")
    stoker.finish(start_job(stoker), status)
    assert stoker.lines("scontrol-calls") == []


@pytest.mark.parametrize(("restarts", "calls"), [(1, 1), (2, 0)])
def test_requeueing_has_a_limit(stoker, restarts, calls):
    submit(stoker, "slurm.max_requeues=2", "--out", "run")
    variables = with_commands(stoker, srun="exit 138") | {"SLURM_RESTART_COUNT": str(restarts)}
    stoker(prefix=["bash", "run/slurm/job.sh"], env=variables, status=138)
    assert len(stoker.lines("scontrol-calls")) == calls


def test_auto_is_left_for_the_jobs_own_machine(stoker):
    submit(stoker, "runtime={threads='auto', ranks='auto'}")
    (path,) = stoker.folder.glob("runs/*/slurm/config-*.toml")
    runtime = tomllib.loads(path.read_text())["runtime"]
    assert [runtime[key] for key in ("device", "ranks", "threads")] == ["auto"] * 3
    assert str(PROGRAM) in path.with_name("job.sh").read_text()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("slurm.time=3m", "may leave no time to train"),
        ("slurm.partiton=gpu", "did you mean .*partition"),
        ('slurm.account="a\\ntouch planted"', "can't hold the line break"),
        ("slurm.options=['qos=long']", "is one of sbatch's"),
        ("model.hidden=[0]", "model.hidden"),
        ("slurm.nodes=4;runtime.ranks=2", "but there are 4 nodes"),
        ("slurm.gpus_per_node=8;runtime.ranks=16", "it has only 8 .slurm.gpus_per_node"),
        ("data.valid={plugin='scripted_data', features=6, token='hunter2hunter2'}", "a secret"),
    ],
)
def test_what_would_not_run_is_not_submitted(stoker, override, message):
    assert re.search(message, submit(stoker, *override.split(";"), "--out", "run", status=2).stderr)
    assert not (stoker.folder / "run").exists()
    assert stoker.lines("sbatch-calls") == []


def test_a_job_that_sbatch_refuses_leaves_nothing(stoker):
    refusal = submit(stoker, "--out", "run", sbatch="echo no such partition >&2; exit 1", status=2)
    assert re.search(r"no such partition\n.*sbatch has refused the job", refusal.stderr)
    assert not (stoker.folder / "run").exists()


def test_a_later_submission_leaves_a_queued_jobs_config_alone(stoker):
    submit(stoker, "--out", "run")
    before = {path: path.read_text() for path in stoker.folder.glob("run/slurm/*")}
    changed = ["model.lr=0.9", "--out", "run", "--resume"]
    submit(stoker, *changed, sbatch="exit 1", status=2)
    assert {path: path.read_text() for path in stoker.folder.glob("run/slurm/*")} == before
    submit(stoker, *changed)
    assert [path.name for path, text in before.items() if path.read_text() != text] == ["job.sh"]


def test_a_job_that_could_not_continue_its_run_is_not_submitted(stoker):
    stoker.train(LEARNING)
    refusal = submit(stoker, "model.hidden=[5]", "--out", "run", "--resume", status=2)
    assert "model.hidden was [12]" in refusal.stderr


def test_a_second_job_for_one_folder_needs_resume(stoker):
    submit(stoker, "--out", "run")
    assert "add --resume" in submit(stoker, "--out", "run", status=2).stderr
    submit(stoker, "--out", "run", "--resume")
    assert len(stoker.lines("sbatch-calls")) == 2
