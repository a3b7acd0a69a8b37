"""Scripts on several nodes, in sweeps and in Slurm's jobs."""

import json
import os
import signal

import pytest

from harness import wait_until
from scripting import IMPATIENT, PYTHON, execute, finish, script, start
from slurm_stand_ins import directives, start_job, submit


def start_nodes(stoker, command, *overrides):
    places = [{"STOKER_NODES": "2", "STOKER_NODE": str(node)} for node in (1, 0)]
    return [start(stoker, command, "runtime.network=lo", *overrides, env=each) for each in places]


def test_nodes_share_the_ranks_and_one_port(stoker):
    echo = "echo $RANK $LOCAL_RANK $GROUP_RANK $WORLD_SIZE $MASTER_ADDR:$MASTER_PORT"
    for process in start_nodes(stoker, ["sh", "-c", echo], "runtime.ranks=3"):
        stoker.finish(process)
    rows = [stoker.lines(f"run/logs/rank-{rank}.log")[0].split() for rank in range(3)]
    assert [row[:4] for row in rows] == [[*"0003"], [*"1103"], [*"2013"]]
    assert len({row[4] for row in rows}) == 1


def test_a_node_that_waits_for_a_busy_one_is_left_alone(stoker):
    source = """
        if os.environ["RANK"] == "0":
            os.mkfifo("fifo"); open("fifo").read(); time.sleep(999)
        end = time.time() + 5
        while time.time() < end: sum(each for each in range(99))
        note("computed"); open("fifo", "w").close(); time.sleep(999)
    """
    other, first = start_nodes(stoker, script(stoker, source), IMPATIENT)
    run = finish(stoker, first, 1)
    stoker.finish(other, 1)
    assert stoker.lines("notes") == ["computed"]
    assert "rank 1 (pid" in run.reports()[0]


def test_a_sweep_varies_the_vars_in_the_command(stoker):
    _, file = script(stoker, "import stoker; stoker.log('error', abs(float(sys.argv[2]) - 0.01))")
    config = f"vars.lr = 1\nscript.command = ['{PYTHON}', '{file}', '--lr', '${{vars.lr}}']"
    words = ["vars.lr=1e-5,0.01,2", "sweep={metric='error', mode='min'}", "--json"]
    ranking = json.loads(stoker("sweep", stoker.write("c.toml", config), *words).stdout)["ranking"]
    assert [each["values"]["vars.lr"] for each in ranking] == [0.01, 1e-5, 2]


def test_exec_can_use_its_own_vars(stoker):
    assert execute(stoker, ["echo", "${vars.lr}"], "vars.lr=3e-4").stdout.startswith("3e-4\n")


@pytest.mark.parametrize("setting", ["true", "false", "'auto'"])
def test_only_a_script_that_resumes_is_requeued(stoker, setting):
    restart = setting == "true"
    stoker.write("helper.py", "WORD = 'submitted'")
    source = "import helper\nsignal.signal(15, lambda *_: sys.exit(note(helper.WORD)))\ngate()"
    command = json.dumps(script(stoker, source))
    submit(
        stoker,
        "--out",
        "run",
        config=f"[script]\ncommand = {command}\nrestart = {setting}",
    )
    given = directives((stoker.folder / "run/slurm/job.sh").read_text())
    assert ("--requeue" in given) == (setting != "false")
    stoker.write("helper.py", "WORD = 'edited'")
    job = start_job(stoker)
    stoker.reach("gate")
    keeper = wait_until(lambda: stoker.run().pids("keeper"), "it is listed")[0]
    os.kill(keeper, signal.SIGUSR1)
    stoker.finish(job, 128 + signal.SIGUSR1)
    assert stoker.lines("notes") == ["submitted"]
    assert stoker.lines("scontrol-calls") == ["requeue 77"] * restart
    stoker.open("gate")
    again = stoker.finish(start_job(stoker, SLURM_RESTART_COUNT="1"), 0 if restart else 2)
    assert ("starting the script over could overwrite" in again.stderr) != restart
