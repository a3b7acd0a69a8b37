import tomllib

import pytest

from harness import LEARNING, SCRIPTED


def resolved(stoker, config, *overrides, **options):
    return tomllib.loads(stoker("check", config, *overrides, **options).stdout)


def test_all_problems_come_at_once_with_file_line_and_suggestion(stoker):
    message = stoker.refused(
        """sede = 1
        [data]
        batch_size = "32"
        [data.train]
        plugin = "synthetic"
        smaples = 5
        [data.valid]
        plugin = "sinthetic"
        every = "often"
        [model]
        plugin = "mlp"
        learning_rate = 0.1
        optimizer = "adam"
        hidden = [8, 0]
        [train]
        epochs = 1
        dropout = 0.5
        [runtime]
        hang_timeout = 600
        [chekpoint]
        """,
        "model.epochs=3",
    )
    expected = {
        "c.toml:1:": "did you mean seed?",
        "c.toml:3:": "remove the quotes",
        "c.toml:6:": "did you mean data.train.samples?",
        "c.toml:8:": "did you mean 'synthetic'?",
        "c.toml:9:": '"2000 steps"',
        "c.toml:12:": "did you mean model.lr?",
        "c.toml:13:": 'did you mean "adamw"?',
        "c.toml:14:": "from 1 to",
        "c.toml:17:": "it belongs in [model]",
        "c.toml:19:": '"10m"',
        "c.toml:20:": "did you mean checkpoint?",
        "command line:": "did you mean train.epochs?",
    }
    assert f"found {len(expected)} problems" in message
    for place, advice in expected.items():
        (line,) = [line for line in message.splitlines() if line.strip().startswith(place)]
        assert advice in line


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["train.steps=5", "train.epochs=5"], "keep one"),
        (["checkpoint.best.metric=valid/acuracy", "checkpoint.best.mode=max"], '"valid/accuracy"?'),
        (["hooks.early_stopping.metric=vaild/loss"], 'did you mean "valid/loss"?'),
        (["hooks.early_stopping.metric=valid/samples"], "say which valid/samples is best"),
        (["data.valid=false", "hooks.early_stopping.patience=1"], "add an evaluation set"),
        (["model.plugin=idx"], "is a dataset, not a model"),
        (["data.drop_last=true", "data.batch_size=37"], "leaves nothing of 36"),
        (["data.shufle=false"], "did you mean data.shuffle?"),
        (["data.vaild.limit=3"], "did you mean data.valid?"),
        (["data.train.path=x"], "the keys in [data.train] are "),
        (["data.valid=true"], "data.valid must be a table"),
        (["model.lr=nan"], "model.lr must be a number"),
        (["model.hidden=8,4"], "write it as [1, 2]"),
        (["model=3"], "model must be a table"),
        (["name=${NO_SUCH_VARIABLE}"], "neither a key"),
        (["vars.typo=1"], "changes nothing"),
        (["checkpoint={every_steps=3, keep_every_steps=4}"], "a divisor of it"),
        (["data.train.subset=1.5"], "a whole number of samples"),
        (["data.stoker.plugin=synthetic"], "kept for Stoker's own keys"),
        (["checkpoint.keep_every_steps=2"], "every_steps"),
        (["trackers.mlfow.uri=x"], "mlflow"),
    ],
)
def test_a_config_that_cannot_work_is_refused(stoker, overrides, message):
    assert message in stoker.refused(LEARNING, *overrides)


def test_a_syntax_error_has_its_place(stoker):
    assert "c.toml:2:" in stoker.refused('seed = 1\nname = "unfinished\n')


@pytest.mark.parametrize(
    ("key", "in_file", "as_override", "expected"),
    [
        ("model.lr", "1", "1", 1.0),
        ("model.lr", "1e-3", "1e-3", 0.001),
        ("model.hidden", "[4, 2]", "[4,2]", [4, 2]),
        ("name", '"007"', "007", "007"),
        ("name", '"1.10"', "1.10", "1.10"),
        ("name", '"true"', "true", "true"),
        ("name", '"a b=c # d"', "a b=c # d", "a b=c # d"),
        ("name", '"x"', '"x"', "x"),
        ("name", '"2024-01-02"', "2024-01-02", "2024-01-02"),
        ("train.steps", "1e1", "1e1", 10),
        ("data.shuffle", "false", "false", False),
        ("data.prefetch", '"auto"', "auto", "auto"),
        ("data.prefetch_memory", '"0.5 GiB"', "0.5GiB", "512MiB"),
        ("runtime.stop_grace", '"1m30s"', "1m30s", "90s"),
        ("data.valid.every", '"2 steps"', "2 steps", "2 steps"),
    ],
)
def test_a_value_is_the_same_in_a_file_an_override_and_a_variable(
    stoker, key, in_file, as_override, expected
):
    base = stoker.write("base.toml", 'name = "base"\n' + LEARNING)
    written = stoker.write("c.toml", f'extends = "base.toml"\n{key} = {in_file}')
    from_file = stoker("check", written).stdout
    assert stoker("check", base, f"{key}={as_override}").stdout == from_file
    variable = {"VALUE": as_override.strip('"')}
    assert stoker("check", base, key + "=${VALUE}", env=variable).stdout == from_file
    value = tomllib.loads(from_file)
    for part in key.split("."):
        value = value[part]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.strip().encode(),
    ],
    ids=["bom", "crlf", "utf-16", "no final newline"],
)
def test_files_as_editors_save_them(stoker, saved):
    text = 'name = "größe"\n' + LEARNING
    plain = resolved(stoker, stoker.write("plain.toml", text))
    assert resolved(stoker, stoker.write("saved.toml", saved(text))) == plain


def test_paths_are_relative_to_the_file_that_holds_them(stoker):
    stoker.write("far/base.toml", SCRIPTED + '[data.train.files]\nbase = "b"\n[vars]\nroot = "r"')
    config = stoker.write(
        "near/c.toml",
        """extends = "../far/base.toml"
        [data.train.files]
        own = "./o"
        home = "~/h"
        joined = "${vars.root}/j"
        variable = "${PLACE}/v"
        """,
    )
    env = {"HOME": "/home/someone", "PLACE": "/mnt"}
    files = resolved(stoker, config, "data.train.files.typed=t", env=env)["data"]["train"]["files"]
    assert files == {
        "base": f"{stoker.folder}/far/b",
        "own": f"{stoker.folder}/near/o",
        "home": "/home/someone/h",
        "joined": f"{stoker.folder}/far/r/j",
        "variable": "/mnt/v",
        "typed": f"{stoker.folder}/t",
    }


def test_running_a_runs_config_again_repeats_it(stoker):
    first = stoker.train(LEARNING, "runtime.threads=auto", "name=$${kept} ${seed}", "model.lr=0.1")
    stored = (first.path / "config.toml").read_text()
    second = stoker.train(stored, out="again")
    assert second.status()["name"] == "${kept} 3"
    assert (second.path / "config.toml").read_text() == stored
    assert second.weights() == first.weights()


def test_secrets_are_neither_stored_nor_shown(stoker):
    run = stoker.train(
        SCRIPTED, "data.train.token=hunter2", "data.valid.token=${TOKEN}", env={"TOKEN": "hunter3"}
    )
    stored = b"".join(each.read_bytes() for each in run.path.rglob("*") if each.is_file())
    assert b"hunter" not in stored + run.stdout.encode() + run.stderr.encode()
    assert 'token = "${TOKEN}"' in (run.path / "config.toml").read_text()
    assert "12345" not in stoker.refused(SCRIPTED.replace("samples = 7", "token = 12345"))


def test_another_best_metric_does_not_inherit_the_mode(stoker):
    config = stoker.write("c.toml", LEARNING + '[checkpoint.best]\nmetric="valid/loss"\nmode="min"')
    changed = resolved(stoker, config, "checkpoint.best.metric=valid/accuracy")
    assert changed["checkpoint"]["best"]["mode"] == "max"
    hook = ["hooks.early_stopping={metric='valid/accuracy', mode='min'}"]
    assert "a worse valid/accuracy" in stoker("check", config, *hook).stderr


def test_a_stored_value_cannot_refer_to_a_secret(stoker):
    message = stoker.refused(SCRIPTED, "data.train.token=hunter2", "name=a${data.train.token}")
    assert "is a secret" in message
    assert "hunter2" not in message
