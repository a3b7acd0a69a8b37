"""Several supervisors, here all on one machine, make one run."""

import json
import os
import re
import signal
import socket
import stat
import subprocess
import sys

import pytest

from devices import doubles
from harness import LEARNING, PATIENCE_SECONDS, SCRIPTED, in_own_mounts, section, wait_until
from python_configs import NUMPY, hook

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--host", "localhost:9", "-n"]
HELD = ["hooks.spy.gate_steps=[7]", "checkpoint.every_steps=4"]


def start_node(stoker, node, *overrides, nodes=2, config=LEARNING, env=None):
    if not (stoker.folder / "c.toml").exists():
        stoker.write("c.toml", config)
    place = {"STOKER_NODES": str(nodes), "STOKER_NODE": str(node), **(env or {})}
    process = stoker.start(
        "run", "c.toml", "runtime.network=lo", *overrides, "--out", "run", env=place
    )
    stoker.training = process if node == 0 else stoker.training
    return process


def start_nodes(stoker, *overrides, nodes=2, **options):
    return [start_node(stoker, node, *overrides, nodes=nodes, **options) for node in range(nodes)]


def finish_all(stoker, processes, status=0):
    return [stoker.finish(process, status) for process in processes]


def hold(stoker, *overrides, nodes=2):
    processes = start_nodes(stoker, *HELD, *overrides, nodes=nodes)
    stoker.reach("gate-7")
    run = stoker.run()
    wait_until(lambda: run.saved_steps() == [4] and len(run.pids("keeper")) == nodes, "all stand")
    return processes, run


def test_mpirun_makes_one_run_with_the_bits_of_one_node(stoker):
    tracked = ["runtime.ranks=3", "trackers.file_tracker={}", "data.valid.every=end"]
    stoker.write("c.toml", LEARNING)
    output = stoker("run", "c.toml", *tracked, prefix=[*MPIRUN, "2"])
    (folder,) = (stoker.folder / "runs").iterdir()
    run = stoker.run(f"runs/{folder.name}")
    assert "on 3 ranks across 2 nodes" in output.stderr
    assert output.stdout.count("completed at step 20") == 1
    assert (len(run.events("start")), run.leftovers()) == (1, [])
    points = [line for line in stoker.lines("points") if not re.search(" (speed|system)/", line)]
    assert sorted(points) == sorted(f"{s} {name}" for s, name, _ in run.metrics())
    assert run.outcome() == stoker.undisturbed(LEARNING, *tracked)


def test_torchrun_makes_one_run_with_a_gpu_for_each_process(stoker):
    # Its store listens on every interface, so it gets a network with nothing but loopback.
    alone = in_own_mounts("ip link set lo up", "--net")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    gpus = doubles(DOUBLE_GPUS=4, CUDA_VISIBLE_DEVICES="3,1,2")
    run = stoker.train(SCRIPTED, "hooks.teammate={}", prefix=[*alone, *torchrun], env=gpus)
    assert "across 2 nodes" in run.stderr
    assert sorted(line for line in stoker.lines("calls") if "GPU" in line) == ["GPU 1", "GPU 3"]
    assert set(run.series("sum_of_ranks").values()) == {3}


@pytest.mark.parametrize(
    "place",
    [
        "WORLD_SIZE=2 RANK={}",
        # Kubeflow, with eight GPUs in each pod.
        "WORLD_SIZE=16 RANK={0} PET_NNODES=2 PET_NODE_RANK={0}",
        "WORLD_SIZE=2 RANK={} TORCHELASTIC_RUN_ID=none SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0",
        # What an image or a job script has exported for other programs.
        "WORLD_SIZE=1 RANK=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID={}",
        "WORLD_SIZE=16 RANK=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID={}",
    ],
)
def test_the_innermost_launchers_variables_make_one_run(stoker, place):
    words = ["run", stoker.write("c.toml", LEARNING), "runtime.network=lo", "--out", "run"]
    nodes = [stoker.start(*words, prefix=["env", *place.format(node).split()]) for node in (0, 1)]
    assert "on 2 ranks across 2 nodes" in finish_all(stoker, nodes)[0].stderr


@pytest.mark.parametrize(
    "place",
    [
        "WORLD_SIZE=8",
        "WORLD_SIZE=8 RANK=0 PET_NNODES=1 PET_NODE_RANK=0",
        f"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=1 SLURM_TASK_PID={os.getpid()}",
    ],
    ids=["no rank", "one pod", "the shell of srun --pty"],
)
def test_a_copy_that_has_no_peers_waits_for_none(stoker, place):
    run = stoker.train(LEARNING, "runtime.setup_timeout=60s", prefix=["env", *place.split()])
    assert "nodes" not in run.stderr


STARTER = """
import stoker, subprocess
class Starter:
    def __init__(self):
        if stoker.rank() == 1:
            subprocess.run(["stoker", "run", "inner.toml", "--out", "inner"], check=True)
"""


def test_a_run_that_a_rank_starts_is_a_run_of_its_own(stoker):
    stoker.write("inner.toml", LEARNING)
    stoker.write("mine.py", STARTER)
    finish_all(stoker, start_nodes(stoker, hook("starter", "mine.py:Starter")))
    assert stoker.run("inner").outcome() == stoker.undisturbed(LEARNING)


RELABELLING = """
import os, sys, torch
from points import Points
sys.version, torch.__version__ = os.environ["VERSIONS"].split()
"""


def test_nodes_with_different_packages_are_refused(stoker):
    stoker.write("mine.py", RELABELLING)
    places = [{"VERSIONS": "3.11.1 2.9.1"}, {"VERSIONS": "3.10.99 2.8.0"}]
    mine = "data.train.target=mine.py:Points"
    nodes = [start_node(stoker, node, mine, config=NUMPY, env=places[node]) for node in (0, 1)]
    first, _ = finish_all(stoker, nodes, 2)
    assert "Python's version is 3.10.99 there" in first.stderr
    assert "PyTorch's version is 2.8.0 there, and 2.9.1 here" in first.stderr


def test_under_mpirun_a_lost_node_ends_all_and_the_same_command_resumes(stoker):
    command = [LEARNING, *HELD, "--resume"]
    process = stoker.start_training(*command, prefix=[*MPIRUN, "3"])
    stoker.reach("gate-7")
    run = stoker.run()
    wait_until(lambda: run.saved_steps() == [4] and len(run.pids("keeper")) == 3, "all stand")
    os.kill(run.pids("supervisor")[2], signal.SIGKILL)
    assert stoker.finish(process, None).returncode != 0
    wait_until(lambda: not stoker.survivors(), "nothing is left")
    assert run.status()["state"] == "failed"
    stoker.open("gate-7")
    stoker.train(*command, prefix=[*MPIRUN, "3"])
    assert run.outcome() == stoker.undisturbed(LEARNING, "runtime.ranks=3")


def test_mpirun_passes_on_usr1_and_the_run_saves(stoker):
    process = stoker.start_training(LEARNING, "hooks.spy.gate_steps=[7]", prefix=[*MPIRUN, "2"])
    stoker.reach("gate-7")
    process.send_signal(signal.SIGUSR1)
    stoker.run().wait_until_stopping()
    stoker.open("gate-7")
    stoker.finish(process, 138)
    assert stoker.run().status()["state"] == "stopped"


@pytest.mark.parametrize("lost", [0, 2])
@pytest.mark.parametrize("role", ["keeper", "supervisor"])
def test_a_killed_node_ends_the_others(stoker, lost, role):
    processes, run = hold(stoker, nodes=3)
    os.kill(run.pids(role)[lost], signal.SIGKILL)
    ended = finish_all(stoker, processes, None)
    assert [each.returncode for node, each in enumerate(ended) if node != lost] == [1, 1]
    assert lost == 0 or re.search(r"error: node 2 \(.*\)(:| was lost)", ended[0].stderr)
    wait_until(lambda: not stoker.survivors(), "nothing is left")
    assert run.status()["state"] == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("lost", [0, 1])
def test_a_silent_node_is_given_up_at_the_deadline(stoker, lost):
    processes = start_nodes(stoker, "train.epochs=100000", "runtime.hang_timeout=2s")
    run = stoker.run()
    wait_until(lambda: (run.path / "run.json").exists() and run.status()["step"] > 0, "it trains")
    processes[lost].send_signal(signal.SIGTSTP)
    message = stoker.finish(processes[1 - lost], 1).stderr
    assert re.search(rf"node {lost} .*was lost: it has been silent for 5s", message)
    processes[lost].send_signal(signal.SIGCONT)
    stoker.finish(processes[lost], 1)


@pytest.mark.parametrize("fault", ["hang", "crash"])
def test_a_fault_on_another_node_is_reported_and_restarts_all(stoker, fault):
    faulty = f"hooks.spy={{fault='{fault}', fault_at=7, fault_rank=2, once='struck'}}"
    watched = ["runtime={ranks=4, hang_timeout='2s'}", "checkpoint.every_steps=2"]
    finish_all(stoker, start_nodes(stoker, faulty, *watched))
    run = stoker.run()
    (report,) = run.reports()
    assert report.startswith("rank 2 (pid")
    assert f" on {socket.gethostname()})" in report.splitlines()[0]
    assert "mischief::" in section(report, "Stacks")
    assert len(re.findall(r"^rank \d", section(report, "Processes"), re.MULTILINE)) == 4
    assert f"about to {fault}" in (run.path / "logs/rank-2.log").read_text()
    assert run.outcome() == stoker.undisturbed(LEARNING, "runtime.ranks=4")


def test_a_bad_sample_on_another_node_is_skipped_by_all(stoker):
    bad = ["data.train={fault='crash', fault_at=7}", "data.on_error=skip"]
    finish_all(stoker, start_nodes(stoker, *bad, "data.shuffle=false", config=SCRIPTED))
    assert stoker.run().status()["result"]["skipped"] == {"train": [7]}


def test_collectives_that_differ_between_nodes_are_named(stoker):
    straying = "hooks.teammate={lapse='stray', lapse_rank=1}"
    first, _ = finish_all(stoker, start_nodes(stoker, straying), 1)
    assert "rank 1 issued a broadcast" in first.stderr


def test_stacks_cover_all_nodes_and_a_signal_to_one_stops_all(stoker):
    processes, run = hold(stoker)
    stacks = stoker("stacks", "run").stdout
    assert re.search(r"== node 0 (.*\n)+== node 1 (.*\n)+rank 1 .*\n.*\"stoker-rank\"", stacks)
    processes[1].terminate()
    run.wait_until_stopping()
    stoker.open("gate-7")
    first, second = finish_all(stoker, processes, 143)
    assert ("stopped at step" in first.stdout, second.stdout, second.stderr) == (True, "", "")


@pytest.fixture
def two_machines():
    """Prefixes for two network namespaces, with a cable between them and none to the outside."""
    hold = ["sh", "-c", "echo ready; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def inside(holder):
        holder.stdout.readline()
        return ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

    with subprocess.Popen([*in_own_mounts("true", "--net"), *hold], **pipes) as first:
        prefixes = [inside(first)]
        with subprocess.Popen([*prefixes[0], "unshare", "--net", *hold], **pipes) as second:
            prefixes.append(inside(second))
            # The first address leads nowhere, as that of a container bridge does.
            first_only = [
                "link add name stray type veth peer name end",
                "address add 10.9.9.1/24 dev stray",
                "link set stray up",
                f"link add name cable type veth peer name cable netns {second.pid}",
            ]
            for node, prefix in enumerate(prefixes):
                lines = [*first_only * (node == 0), f"address add 10.1.1.{node + 1}/24 dev cable"]
                script = "\n".join([*lines, "link set cable up", "link set lo up"])
                subprocess.run([*prefix, "ip", "-batch", "-"], input=script, text=True, check=True)
            yield prefixes


@pytest.mark.slow
def test_two_machines_find_each_other_and_resume_after_their_cable_is_cut(stoker, two_machines):
    def start(*overrides):
        words = [
            "run",
            "c.toml",
            "runtime={ranks=3, hang_timeout='5s'}",
            *overrides,
            "--out",
            "run",
        ]
        places = [{"STOKER_NODES": "2", "STOKER_NODE": str(node)} for node in (0, 1)]
        return [stoker.start(*words, env=places[n], prefix=two_machines[n]) for n in (0, 1)]

    stoker.write("c.toml", LEARNING)
    processes, run = start(*HELD), stoker.run()
    wait_until(lambda: run.saved_steps() == [4], "step 4 is saved")
    subprocess.run([*two_machines[1], "ip", "link", "set", "cable", "down"], check=True)
    stoker.open("gate-7")
    assert all("was lost" in each.stderr for each in finish_all(stoker, processes, 1))
    subprocess.run([*two_machines[1], "ip", "link", "set", "cable", "up"], check=True)
    finish_all(stoker, start("--resume"))
    assert run.outcome() == stoker.undisturbed(LEARNING, "runtime.ranks=3")


def test_strangers_get_nothing_and_hold_nothing_up(stoker):
    first = start_node(stoker, 0)
    path = stoker.folder / "run/.invitation"
    wait_until(path.exists, "node 0 invites")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    endpoint = json.loads(path.read_text())["endpoints"][0]
    address = (endpoint["address"], endpoint["port"])
    assert address[0] == "127.0.0.1"
    silent = [socket.create_connection(address, PATIENCE_SECONDS) for _ in range(80)]
    with socket.create_connection(address, PATIENCE_SECONDS) as guessing:
        guessing.sendall(b"0" * 32)
        assert guessing.recv(1) == b""
    finish_all(stoker, [start_node(stoker, 1), first])
    for each in silent:
        each.close()
    assert stoker.run().leftovers() == []


def test_a_listener_that_cannot_prove_itself_is_not_obeyed(stoker):
    with socket.create_server(("127.0.0.1", 0)) as impostor:
        endpoint = {"address": "127.0.0.1", "port": impostor.getsockname()[1]}
        stale = {"launch": "", "nodes": 2, "knocks": ["1" * 32], "answers": ["2" * 32]}
        stoker.write("run/.invitation", json.dumps({**stale, "endpoints": [endpoint]}))
        second = start_node(stoker, 1)
        impostor.settimeout(PATIENCE_SECONDS)
        with impostor.accept()[0] as visit:
            visit.settimeout(PATIENCE_SECONDS)
            assert visit.recv(32) == b"1" * 32
            visit.sendall(b"3" * 32)
            assert visit.recv(1) == b""
    finish_all(stoker, [start_node(stoker, 0), second])


@pytest.mark.parametrize(("node", "awaited"), [(0, "nodes 1, 2"), (1, "node 0")])
def test_a_node_that_never_comes_is_named(stoker, node, awaited):
    alone = start_node(stoker, node, "runtime.setup_timeout=1s", nodes=3)
    assert f"has waited for {awaited} for 1s" in stoker.finish(alone, 2).stderr
    assert not (stoker.folder / "run").exists()


def wait_until_connected(stoker, count):
    path = stoker.folder / "run/.invitation"
    wait_until(path.exists, "node 0 invites")
    port = json.loads(path.read_text())["endpoints"][0]["port"]
    listing = ["ss", "--tcp", "-nHi", "state", "established", f"dport = :{port}"]
    wait_until(
        lambda: subprocess.check_output(listing, text=True).count("bytes_received:32 ") == count,
        f"{count} have been let in",
    )


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_node_that_leaves_the_meeting_can_be_replaced(stoker, number, status):
    first, second = (start_node(stoker, node, nodes=3) for node in (0, 1))
    wait_until_connected(stoker, 1)
    second.send_signal(number)
    stoker.finish(second, status)
    wait_until_connected(stoker, 0)
    finish_all(stoker, [*(start_node(stoker, node, nodes=3) for node in (1, 2)), first])


def test_stopping_node_0_calls_the_meeting_off(stoker):
    first, second = (start_node(stoker, node, nodes=3) for node in (0, 1))
    wait_until_connected(stoker, 1)
    first.terminate()
    stoker.finish(first, 143)
    assert "node 0 has not begun the run" in stoker.finish(second, 2).stderr


def test_the_next_run_clears_a_killed_meetings_invitation(stoker):
    stoker.write("run/.invitation", "{}")
    assert stoker.train(LEARNING).leftovers() == []


def test_nodes_that_would_run_different_things_are_refused(stoker):
    differing = ["model.lr=0.1", "data.train.noise=2", "data.workers=2"]
    first, _ = finish_all(stoker, [start_node(stoker, 0), start_node(stoker, 1, *differing)], 2)
    assert "model.lr is 0.1 there, and 0.05 here" in first.stderr
    assert "data.train.noise" in first.stderr
    assert "workers" not in first.stderr


def test_a_folder_that_is_refused_ends_all_nodes_at_once(stoker):
    stoker.train(LEARNING)
    first, _ = finish_all(stoker, start_nodes(stoker), 2)
    assert "holds a run already" in first.stderr
    assert stoker.run().leftovers() == []


def test_nodes_may_not_share_a_gpu(stoker):
    first, _ = finish_all(stoker, start_nodes(stoker, config=SCRIPTED, env=doubles()), 2)
    assert "nodes 0 and 1 would use the same GPU" in first.stderr
    apart = [doubles(DOUBLE_GPUS=4, CUDA_VISIBLE_DEVICES=cards) for cards in ("0,1", "2,3")]
    nodes = [start_node(stoker, node, "hooks.teammate={}", env=apart[node]) for node in (0, 1)]
    finish_all(stoker, nodes)
    assert set(stoker.run().series("sum_of_ranks").values()) == {10}


@pytest.mark.parametrize(
    ("overrides", "place", "message"),
    [
        ([], {"STOKER_NODE": "2"}, "STOKER_NODES is '2' and STOKER_NODE is '2'"),
        (["runtime.ranks=2"], {"STOKER_NODES": "3"}, "but there are 3 nodes"),
        ([], {"STOKER_NODES": None, "PET_NNODES": "1:3"}, "PET_NNODES is '1:3'"),
        (["runtime.network=none7"], {}, "node 0 cannot listen on none7"),
    ],
)
def test_a_place_that_makes_no_sense_is_refused(stoker, overrides, place, message):
    variables = {"STOKER_NODES": "2", "STOKER_NODE": "0", **place}
    assert message in stoker.refused(LEARNING, *overrides, env=variables)
