"""The real clearml-agent runs clones, and the user's own code starts ClearML's real SDK."""

import json
import signal
import sys
import uuid

import pytest

from harness import LEARNING, ROOT, wait_until
from scripting import PRELUDE

pytestmark = pytest.mark.slow

CONFIG = f"""
name = "cloned"
{LEARNING.replace("lr = 0.05", 'lr = "${vars.lr}"')}
hang_timeout = "90s"
[vars]
lr = 0.05
[hooks.note]
plugin = "python"
target = "../note.py:Note"
args = {{ label = "7", sizes = {{ first = 1, second = 2 }}, token = "${{SOME_TOKEN}}" }}
[trackers.clearml]
"""
HOOK = """
class Note:
    def __init__(self, label, sizes, token): self.text = f"{label!r} {sizes} {len(token)}"
    def after_epoch(self, clock): print(f"committed {self.text} epoch {clock.epoch} in {__file__}")
"""


class Agent:
    def __init__(self, stoker, clearml):
        self.stoker, self.clearml = stoker, clearml
        settings = {"disable_agent_update_check": True, "package_manager": {"pip_version": ""}}
        stoker.write("clearml.conf", json.dumps({"agent": settings}))
        stoker.environment |= clearml.environment | {"SOME_TOKEN": "hunter2-token"}

    def run_original(self, *words):
        """Runs a command in the project, and returns its task."""
        self.stoker("-c", 'cd project && exec "$@"', "-", "stoker", *words, program="bash")
        return self.clearml.task(self.stoker.run("project/run"))

    def clone(self, task, **edits):
        """A value of None deletes the hyperparameter."""
        clone = self.clearml.call("tasks.clone", task=task["id"])["id"]
        sections = self.clearml.get(clone)["hyperparams"]
        for key, value in edits.items():
            section, _, name = key.partition(".")
            sections.setdefault(section, {})[name] = {
                "section": section,
                "name": name,
                "value": value,
            }
            if value is None:
                del sections[section][name]
        self.clearml.call("tasks.edit", task=clone, hyperparams=sections)
        return clone

    def start(self, clone):
        # The tests' own environment stands in for the one that the agent would install.
        reuse = {
            "CLEARML_AGENT_SKIP_PYTHON_ENV_INSTALL": "1",
            "CLEARML_AGENT_SKIP_PIP_VENV_INSTALL": sys.executable,
        }
        environment = reuse | {
            "CLEARML_WORKER_NAME": uuid.uuid4().hex,
            "TMPDIR": str(self.stoker.folder),
        }
        words = ["-m", "clearml_agent", "execute", "--full-monitoring", "--id", clone]
        self.stoker.training = self.stoker.start(*words, program=sys.executable, env=environment)
        return self.stoker.training

    def run_directly(self, clone, status=0):
        """Takes only the agent's last two steps, which is quicker. Returns the messages."""
        self.clearml.call("tasks.started", task=clone, force=True)
        return self.stoker("clone", "clearml", env={"CLEARML_TASK_ID": clone}, status=status).stderr

    def finish(self, process, clone, last_line):
        self.stoker.finish(process)
        return wait_until(
            lambda: last_line in (text := self.clearml.console(clone)) and text,
            "the console is there",
        )

    def run_of(self, clone):
        (folder,) = self.stoker.folder.glob(f"stoker-clones/{clone}-*")
        return self.stoker.run(folder.relative_to(self.stoker.folder))


@pytest.fixture
def agent(stoker, clearml):
    return Agent(stoker, clearml)


def values(task):
    sections = task["hyperparams"].items()
    return {f"{name}.{key}": each["value"] for name, all in sections for key, each in all.items()}


def test_a_clone_runs_the_commit_and_the_diff_with_the_edited_values(stoker, clearml, agent):
    stoker.write("project/configs/c.toml", CONFIG)
    stoker.write("project/note.py", HOOK)
    stoker.commit_folder(".", folder="project")
    stoker.write("project/note.py", HOOK.replace("committed", "patched"))
    original = agent.run_original("run", "configs/c.toml", "train.epochs=2", "--out", "run")
    stoker.write("project/note.py", "raise RuntimeError('this is the original folder')")
    shown = values(original)
    wanted = {
        "vars.lr": "0.05",
        "model.lr": "0.05",
        "runtime.hang_timeout": "90s",
        "runtime.device": "auto",
        "hooks.note.args.label": '"7"',
        "hooks.note.args.sizes.first": "1",
        "hooks.note.args.token": "${SOME_TOKEN}",
    }
    assert {key: shown[key] for key in wanted} == wanted
    assert "torch==" in original["script"]["requirements"]["pip"]

    edits = {"vars.lr": "0.01", "hooks.note.args.sizes.first": "5", "model.dropout": None}
    clone = agent.clone(
        original, **edits, **{"train.log_every": "1", "checkpoint.every_steps": "3"}
    )
    console = agent.finish(agent.start(clone), clone, "Process completed")
    task, run = clearml.get(clone), agent.run_of(clone)
    assert (task["status"], clearml.task(run)["id"]) == ("completed", clone)
    assert [values(task)[key] for key in ("model.lr", "model.dropout")] == ["0.01", "0.0"]
    line = "patched '7' {'first': 5, 'second': 2} 13 epoch 2 in " + f"{stoker.folder}/.clearml/"
    assert (console.count(line), console.count("completed at step 10")) == (1, 1)
    assert "hunter2" not in str(task) + str(original)
    clearml.assert_has_all_points(run)
    direct = stoker.train(LEARNING, "train.epochs=2", "model={lr=0.01, dropout=0}", out="direct")
    assert run.weights() == direct.weights()


def test_an_aborted_clone_saves_and_continues_when_it_is_run_again(stoker, clearml, agent):
    stoker.write("project/c.toml", LEARNING + "[trackers.clearml]")
    stoker.commit_folder(".", folder="project")
    original = agent.run_original("run", "c.toml", "--out", "run")
    clone = agent.clone(original, **{"hooks.spy.gate_steps": "[7]"})
    process = agent.start(clone)
    (sign,) = wait_until(lambda: list(stoker.folder.glob(".clearml/**/gate-7.reached")), "it waits")
    clearml.call("tasks.stop", task=clone)
    run = agent.run_of(clone)
    run.wait_until_stopping()
    wait_until(lambda: "waiting for max" in clearml.console(clone), "the agent has seen the abort")
    sign.with_suffix(".open").touch()
    agent.finish(process, clone, "stopped at step 7")
    assert (clearml.get(clone)["status"], run.saved_steps()) == ("stopped", [7])

    agent.finish(agent.start(clone), clone, "completed at step 20")
    assert [each["step"] for each in run.events("rewind")] == [7]
    assert (clearml.get(clone)["status"], run.weights()) == (
        "completed",
        stoker.run("project/run").weights(),
    )


def test_a_scripts_clone_gets_its_edited_variable_and_can_fail(stoker, clearml, agent):
    source = (
        "print('width', sys.argv[1], 'CLEARML_TASK_ID' in os.environ); sys.exit(int(sys.argv[1]))"
    )
    stoker.write("project/train.py", PRELUDE + source)
    stoker.commit_folder(".", folder="project")
    command = ["python3", f"{stoker.folder}/project/train.py", "${vars.width}"]
    original = agent.run_original(
        "exec", "vars.width=0", "trackers.clearml={}", "--out", "run", "--", *command
    )
    (stoker.folder / "project/train.py").unlink()
    clone = agent.clone(original, **{"vars.width": "3"})
    console = agent.finish(agent.start(clone), clone, "Process failed")
    assert (console.count("width 3 False"), clearml.get(clone)["status"]) == (1, "failed")


def test_a_clone_that_would_ignore_an_edit_is_refused(stoker, clearml, agent):
    run = stoker.train(LEARNING, "trackers.clearml={}")
    original = clearml.task(run)

    def refusal(clone):
        return agent.run_directly(clone, status=2)

    assert "did you mean" in refusal(agent.clone(original, **{"model.dropot": "0.1"}))
    clearml.call(
        "tasks.edit",
        task=(clone := agent.clone(original)),
        hyperparams={"model": original["hyperparams"]["model"]},
    )
    assert "use `update_parameters`" in refusal(clone)
    edited = original["configuration"]
    edited["config.toml"]["value"] += "seed = 9"
    clearml.call("tasks.edit", task=(clone := agent.clone(original)), configuration=edited)
    assert "edit its hyperparameters" in refusal(clone)
    masked = {"diff": "diff --git a/a.py b/a.py\n+++ b/a.py\n+KEY = '[secret]'\n"}
    clearml.call("tasks.edit", task=(clone := agent.clone(original)), script=masked)
    assert "a.py had a secret" in refusal(clone)


def test_a_clone_that_no_agent_has_started_is_refused(stoker, clearml, agent):
    clone = agent.clone(clearml.task(stoker.train(LEARNING, "trackers.clearml={}")))
    refused = stoker("clone", "clearml", env={"CLEARML_TASK_ID": clone}, status=2)
    assert f"clearml-agent execute --id {clone}" in refused.stderr
    assert not (stoker.folder / "stoker-clones").exists()


def test_a_clone_repeats_a_resumed_run_with_its_variables_and_keeps_a_new_targets_args(
    stoker, clearml, agent
):
    stoker.write("note.py", HOOK + "class Other(Note): pass")
    hook = "hooks.note={plugin='python', target='note.py:Note', "
    hook += "args={label='${LABEL}', sizes=1, token=''}}"
    run = stoker.train(LEARNING, "trackers.clearml={}", hook, env={"LABEL": "mine"})
    stored = run.path / "config.toml"
    stored.write_text(stored.read_text().replace("log_every = 1", "log_every = 5"))
    stoker("resume", "run", "train.epochs=5")
    clone = agent.clone(
        clearml.task(run), **{"hooks.note.target": "note.py:Other", "data.shuffle": "False"}
    )
    assert "committed 'mine' 1 0 epoch 5" in agent.run_directly(clone)
    assert values(clearml.get(clone))["train.log_every"] == "5"


def test_a_clone_has_a_mirror_of_its_own(stoker, clearml, agent):
    run = stoker.train(LEARNING, "trackers.clearml={}", f"mirror=file://{stoker.folder}/mirror/")
    clone = agent.clone(clearml.task(run), **{"General.seed": "4"})
    agent.run_directly(clone)
    assert agent.run_of(clone).weights() != run.weights()
    assert len(list(stoker.folder.glob("mirror*/run.json"))) == 2


SDK_HOOK = f"""
import sys
sys.path.append("{ROOT}/tests/e2e/user_code")
class Own:
    def after_epoch(self, clock):
        from intruders import clearml_task_class
        Task = clearml_task_class()
        options = dict(auto_connect_frameworks=dict(detect_repository=False))
        options["auto_resource_monitoring"] = False
        task = Task.current_task() or Task.init("Stoker tests", "own", **options)
        print(task.id, file=open("tasks", "a"))
"""


def test_the_sdks_own_task_shows_a_stop_and_is_not_wiped_by_the_resume(stoker, clearml, agent):
    stoker.write("own.py", SDK_HOOK)
    hook = "hooks.own={plugin='python', target='own.py:Own'}"
    process = stoker.start_training(
        LEARNING, hook, "runtime.on_usr1=stop", "hooks.spy.gate_steps=[6]"
    )
    stoker.reach("gate-6")
    process.send_signal(signal.SIGUSR1)
    stoker.run().wait_until_stopping()
    stoker.open("gate-6")
    assert (
        "remove Task.init and add [trackers.clearml]"
        in stoker.finish(process, 128 + signal.SIGUSR1).stderr
    )
    stoker("resume", "run", "hooks.spy=false")
    states = [clearml.get(each)["status"] for each in dict.fromkeys(stoker.lines("tasks"))]
    assert states == ["stopped", "completed"]
