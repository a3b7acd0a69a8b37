"""The JSON Schema and the shells' completion, which both come from the declarations."""

import json
import os
import pty
import select
import subprocess
import tomllib

import jsonschema
import pytest

from harness import BUILD, LEARNING, PATIENCE_SECONDS, ROOT
from python_configs import TORCH


@pytest.fixture(scope="module")
def validator():
    schema = json.loads((BUILD / "share/stoker/config.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_accepts_the_examples_and_what_stoker_writes(stoker, validator):
    texts = [path.read_text() for path in ROOT.glob("configs/*.toml")]
    for kind in ("dataset", "transform", "model", "hook", "tracker"):
        for language in ("cpp", "python"):
            stoker("new", kind, "mine", "--lang", language, "--out", f"{kind}/{language}")
    stoker("new", "experiment", "mine")
    texts += [path.read_text() for path in stoker.folder.rglob("mine.toml")]
    more = ["trackers.tensorboard={}", "data.train.transforms=[{plugin='cast', dtype='float32'}]"]
    texts += [TORCH, stoker("check", stoker.write("c.toml", LEARNING), *more, "slurm={}").stdout]
    assert len(texts) > 25
    for text in texts:
        validator.validate(tomllib.loads(text))


@pytest.mark.parametrize(
    ("line", "is_valid"),
    [
        ("sed = 1", False),
        ("seed = -1", False),
        ('seed = "${SEED:-1}"', True),
        ("train.steps = 1e6", True),
        ("train.steps = 1.5", False),
        ("train.max_time = 60", False),
        ('runtime.device = "gpu"', False),
        ('data.workers = "auto"', True),
        ('data.workers = "many"', False),
        ("data.valid = false", True),
        ("data.batchsize = 3", False),
        ('model = { plugin = "mlp", hidden = 8 }', True),
        ('model = { plugin = "mlp", hidden = [0] }', False),
        ('model = { plugin = "mlp", hiden = [8] }', False),
        ('model = { plugin = "mine", anything = [8] }', True),
        ('data.valid = { plugin = "synthetic", every = "end", noise = "loud" }', False),
        ('data.train.transforms = ["flip", { plugin = "flip", sideways = 1 }]', False),
        ("hooks.early_stopping.patience = true", False),
        ('hooks.early_stopping = { plugin = "mine", patience = true }', True),
        ('trackers.second = { plugin = "mlflow", url = "x" }', False),
    ],
)
def test_the_schema_tells_mistakes_from_what_is_allowed(validator, line, is_valid):
    assert validator.is_valid(tomllib.loads(line)) == is_valid


def test_a_schema_can_include_ones_own_plugins(stoker):
    words = ["schema", "--path", BUILD / "tests/veterans/1"]
    validator = jsonschema.Draft7Validator(json.loads(stoker(*words).stdout))
    assert validator.is_valid({"model": {"plugin": "veteran", "start": 1}})
    assert not validator.is_valid({"model": {"plugin": "veteran", "start": "one"}})


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("st", "stacks status stop"),
        ("run --de", "--debug --debugger"),
        ("run ", ""),
        ("run --out ", ""),
        ("run example:fashion_m", "example:fashion_mlp example:fashion_mlp_tuned"),
        ("run c.toml ch", "checkpoint."),
        ("run --out x c.toml --debug model.l", "model.loss= model.lr="),
        ("run c.toml model.plugin=torch model.loss", "model.loss="),
        ("run c.toml model.optimizer=", "model.optimizer=adamw model.optimizer=sgd"),
        ("run c.toml model.plugin=", "model.plugin=mlp model.plugin=torch"),
        ("run c.toml data.shuffle=f", "data.shuffle=false"),
        ("run c.toml data.v", "data.valid."),
        ("run c.toml trackers.t", "trackers.tensorboard."),
        ("run c.toml trackers.mlflow.ur", "trackers.mlflow.uri="),
        ("run c.toml vars.", "vars.plain="),
        ("run missing.toml train.ep", "train.epochs="),
        ("resume run data.train.noi", "data.train.noise="),
        ("metrics run --format ", "csv jsonl"),
        ("new t", "tracker transform"),
        ("plugins te", "tensorboard test"),
        ("plugins test c.toml se", "seed="),
        ("run 'c.toml' model.hid", "model.hidden="),
        ("run ~/c.toml model.hid", "model.hidden="),
        ("new hook mine --lang=p", "--lang=python"),
    ],
)
def test_the_last_word_is_completed(stoker, line, wanted):
    for name in ("c.toml", "run/config.toml"):
        stoker.write(name, f'{LEARNING}[vars]\nplain = 1\n"$(touch x)" = 2\n')
    ended = stoker("complete", *line.split(" "), env={"STOKER_PLUGIN_PATH": None})
    assert ended.stdout.split() == wanted.split()


def test_a_name_that_begins_with_lib_is_completed_whole(stoker):
    stoker.shell(
        "stoker new dataset librispeech --lang c; cd librispeech\n"
        'cc -shared -fPIC -I"$(stoker paths include)" librispeech.c -o librispeech.so'
    )
    environment = {"STOKER_PLUGIN_PATH": str(stoker.folder / "librispeech")}
    assert stoker("complete", "plugins", "li", env=environment).stdout == "librispeech\n"


SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(stoker completion bash)"'),
    "zsh": (["zsh", "-fi"], 'autoload compinit; compinit -uD; eval "$(stoker completion zsh)"'),
    "fish": (["fish", "--no-config", "-i"], "stoker completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes_commands_files_keys_and_values(stoker, shell):
    stoker.write("my config.toml", LEARNING)
    command, setup = SHELLS[shell]
    near, far = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", *command],
        cwd=stoker.folder,
        env=stoker.environment_with({"TERM": "dumb"}),
        **dict.fromkeys(("stdin", "stdout", "stderr"), far),
    )
    stoker.started.append(process)
    shown = b""

    def type_until(keys, wanted):
        nonlocal shown
        os.write(near, keys.encode())
        while wanted not in shown:
            assert select.select([near], [], [], PATIENCE_SECONDS)[0], shown
            shown += os.read(near, 4096)

    type_until(f"{setup}; printf 'is%s' ready\n", b"isready")
    type_until("stoker che\tmy\tmodel.opt\ts\t>checked; printf 'is%s' done\n", b"isdone")
    assert 'optimizer = "sgd"' in stoker.lines("checked"), shown
    os.write(near, b"exit\n")
    process.wait(PATIENCE_SECONDS)
    os.close(near)
    os.close(far)
