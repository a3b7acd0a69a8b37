"""Secrets reach the user's code, and no file, tracker or message. All of them are made up."""

import json
import os
import tomllib

import pytest
from test_releases import resealed

from harness import LEARNING, SCRIPTED
from python_configs import NUMPY, dataset, hook

CODE = """
import json, os, signal
import stoker
from points import Points

class Remote(Points):
    @staticmethod
    def prepare(token):
        return {"header": f"Bearer {token}", "drawn": os.getpid()}

    def __init__(self, token, **more):
        super().__init__()
        self.url = more.get("url", "")
        with open("received", "a") as file:
            print(json.dumps({"token": token, "prepared": stoker.prepared(), **more}), file=file)
        print("opening", token, more)

    def fingerprint(self):
        return self.url

    def __getitem__(self, index):
        if index == 5 and os.environ.get("FAULT") == "error":
            raise ConnectionError(f"cannot reach {self.url}")
        if index == 5 and os.environ.get("FAULT") == "kill" and not os.path.exists("struck"):
            open("struck", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().__getitem__(index)

class Uploader:
    def __init__(self, token):
        self.header = f"Bearer {token}"

    def state_dict(self):
        return {"header": self.header}

    def load_state_dict(self, state):
        with open("restored", "a") as file:
            print(state["header"], file=file)

class Stream:
    def __init__(self, token):
        self.token, self.opened = token, None

    def __iter__(self):
        if self.opened:
            with open("restored", "a") as file:
                print(self.opened, file=file)
        self.opened = f"shard?{self.token}"
        return map(Points().__getitem__, range(36))
"""
URL = "https://me:HUSH-pw-{0}@example.invalid/d?X-Amz-Date={0}&X-Amz-Signature=HUSH-sig-{0}"
PLACEHOLDER = "STOKER_SECRET_DATA_TRAIN_ARGS_TOKEN"


@pytest.fixture
def remote(stoker):
    stoker.write("remote.py", CODE)
    return lambda args: NUMPY.replace('"points:Points"', f'"remote.py:Remote"\nargs = {args}', 1)


def received(stoker):
    """What each construction of the dataset was given since the last call."""
    given = stoker.batches("received")
    (stoker.folder / "received").unlink()
    assert all(each == given[0] for each in given)
    return given[0]


def assert_hidden(folder, *ended):
    files = [each for each in folder.rglob("*") if each.is_file()]
    assert files
    assert [each for each in files if b"HUSH" in each.read_bytes()] == []
    assert [each for each in ended if "HUSH" in each.stdout + each.stderr] == []


def test_secrets_reach_the_code_after_a_restart_and_nothing_else(stoker, remote):
    variables = {"VENDOR_KEY": "HUSH-1", "WANDB_API_KEY": "HUSH-2", "PLAIN": "HUSH-3"}
    given = {
        "url": URL.format(1),
        "key": "${VENDOR_KEY}",
        "pasted": "HUSH-2",
        "password": "${PLAIN}",
        "through": "${vars.hub_token}",
        "fallback": "${UNSET_TOKEN:-HUSH-5}",
        "repeated": "a/HUSH-token",
        "headers.Authorization": "Bearer HUSH-6",
        "auth": ["me", "HUSH-7"],
        "words": ["--api-key", "HUSH-8"],
        "shards": ["pipe:curl -H 'X-Api-Key: HUSH-9' https://example.invalid/a"],
    }
    overrides = [f"data.train.args.{key}={json.dumps(value)}" for key, value in given.items()]
    overrides += ["vars.hub_token=HUSH-4", "data.train.args.by={'ftp://a:HUSH-10@b'=1}"]
    overrides += ["trackers.tensorboard={}", "name=run-${VENDOR_KEY}"]
    config = remote('{ token = "HUSH-token" }')
    run = stoker.train(config, *overrides, env=variables | {"FAULT": "kill"})
    assert run.reports()
    got = received(stoker)
    assert got.pop("prepared")["header"] == "Bearer HUSH-token"
    del given["headers.Authorization"]
    assert got == given | {
        **{"token": "HUSH-token", "key": "HUSH-1", "password": "HUSH-3", "through": "HUSH-4"},
        **{"fallback": "HUSH-5", "headers": {"Authorization": "Bearer HUSH-6"}},
        "by": {"ftp://a:HUSH-10@b": 1},
    }
    assert_hidden(run.path, run, stoker("report", "run"), stoker("logs", "run"))
    stored = tomllib.loads((run.path / "config.toml").read_text())["data"]["train"]["args"]
    assert [stored[key] for key in ("key", "pasted", "password")] == [
        "${" + name + "}" for name in variables
    ]


def test_a_traceback_holds_no_secret(stoker, remote):
    config = remote(f'{{ token = "HUSH-token", url = "{URL.format(1)}" }}')
    run = stoker.train(config, "data.on_error=skip", env={"FAULT": "error"})
    assert "cannot reach https://me:[secret]@" in (run.path / "events.jsonl").read_text()
    assert_hidden(run.path, run)


def test_a_resume_asks_for_a_written_secret_and_takes_a_rotated_one(stoker, remote):
    config = remote(f'{{ token = "HUSH-old", key = "${{VENDOR_KEY}}", url = "{URL.format(1)}" }}')
    run = stoker.train(config, "train.epochs=2", env={"VENDOR_KEY": "HUSH-1"})
    drawn = received(stoker)["prepared"]["drawn"]
    stoker.environment["VENDOR_KEY"] = "HUSH-2"
    asked = stoker("resume", "run", status=2).stderr
    assert "data.train.args.token=VALUE" in asked
    assert "data.train.args.url=VALUE" in asked
    assert PLACEHOLDER in asked

    stoker.environment[PLACEHOLDER] = "HUSH-new"
    url = f"data.train.args.url={URL.format(2)}"
    elsewhere = stoker("resume", "run", url.replace("/d?", "/other?"), status=2)
    assert "/other?" in elsewhere.stderr
    received(stoker)
    resumed = stoker("resume", "run", url, "train.epochs=4")
    prepared = {"header": "Bearer HUSH-new", "drawn": drawn}
    expected = {"token": "HUSH-new", "key": "HUSH-2", "url": URL.format(2), "prepared": prepared}
    assert received(stoker) == expected
    evaluated = stoker("eval", "run", url)
    assert "has changed" not in evaluated.stderr
    assert_hidden(run.path, elsewhere, resumed, evaluated)
    assert run.saved_steps()[-1] == 20


def test_state_is_stored_without_secrets_and_comes_back_with_the_present_ones(stoker, remote):
    args = "{token='${HF_TOKEN}'}"
    code = [hook("up", "remote.py:Uploader", args), dataset("train", "remote.py:Stream", args)]
    run = stoker.train(remote("{}"), *code, "train.steps=7", env={"HF_TOKEN": "HUSH-old"})
    rotated = "HUSH-much-longer"
    (stoker.folder / "restored").unlink(missing_ok=True)
    resumed = stoker("resume", "run", "train.steps=9", env={"HF_TOKEN": rotated})
    assert set(stoker.lines("restored")) == {f"shard?{rotated}", f"Bearer {rotated}"}
    assert_hidden(run.path, run, resumed)


def test_a_run_that_has_stored_its_secrets_resumes_with_others(stoker, remote):
    """As release 1.0.0 stored them."""
    run = stoker.train(remote(f'{{ token = "HUSH-1", url = "{URL.format(1)}" }}'), "train.epochs=2")
    manifest = run.checkpoint(10) / "manifest.json"
    manifest.write_text(resealed(manifest.read_text().replace("[secret]", "HUSH-1")))
    assert "HUSH-1" in manifest.read_text()
    words = [
        "resume",
        "run",
        "data.train.args.token=HUSH-2",
        f"data.train.args.url={URL.format(2)}",
    ]
    refused = stoker(*words, "data.train.args.other=1", status=2)
    assert_hidden(run.checkpoint(15), refused, stoker(*words, "train.epochs=3"))


@pytest.mark.parametrize(
    "secret",
    ['"12345678"', "12345678", '"true-ish \\"x\\" $${y}"', '"[1, 2]"', "'a$Bearer HUSH-made-up'"],
)
def test_a_secret_keeps_its_type_on_its_way_to_a_trial(stoker, remote, secret):
    config = stoker.write("c.toml", remote(f'{{ token = "HUSH-token", password = {secret} }}'))
    ended = stoker("sweep", config, "seed=1,2", "train.epochs=1", "--out", "sweep")
    expected = tomllib.loads(f"x = {secret}".replace("$$", "$"))["x"]
    assert {repr(each["password"]) for each in stoker.batches("received")} == {repr(expected)}
    assert_hidden(stoker.folder / "sweep", ended)
    assert "12345678" not in (stoker.folder / "sweep/best.toml").read_text()


def test_a_sweep_may_vary_values_that_hold_secrets(stoker, remote):
    config = stoker.write("c.toml", remote('{ token = "HUSH-token" }'))
    urls = [f"https://me:HUSH-{host}@{host}.invalid" for host in "ab"]
    words = ["sweep", config, f"data.train.args.url={','.join(urls)}", "--out", "sweep"]
    ended = stoker(*words)
    assert {each["url"] for each in stoker.batches("received")} == set(urls)
    assert_hidden(stoker.folder / "sweep", ended, stoker(*words, "--resume"))
    assert len(list(stoker.folder.glob("sweep/trial-*"))) == 2
    alike = stoker("sweep", config, "data.train.args.token=HUSH-a,HUSH-b", status=2)
    assert "differ only in secrets" in alike.stderr


def test_a_submitted_job_gets_its_secrets_from_the_environment(stoker, remote):
    commands = {
        "sbatch": 'bash "$2" >&2; echo 77',
        "srun": 'while [ "${1#--}" != "$1" ]; do shift; done; exec "$@"',
    }
    for name, body in commands.items():
        (stoker.folder / stoker.write(f"bin/{name}", f"#!/bin/sh\n{body}\n")).chmod(0o755)
    stoker.environment["PATH"] = f"{stoker.folder}/bin:{os.environ['PATH']}"
    words = ["submit", stoker.write("c.toml", remote('{ token = "HUSH-token" }')), "--out", "run"]
    refused = stoker(*words, "slurm.setup=['export HF_TOKEN=HUSH-1']", status=2)
    assert "slurm.setup holds a secret" in refused.stderr
    ended = stoker(*words, "slurm.setup=['export HF_TOKEN=$(cat /dev/null)']")
    assert {each["token"] for each in stoker.batches("received")} == {"HUSH-token"}
    assert stoker.run().saved_steps() == [20]
    assert_hidden(stoker.folder / "run", refused, ended)


def test_ordinary_values_are_stored_as_they_are(stoker):
    ordinary = {
        **{"pad_token": "<pad>", "eos_token": "</s>", "tokens": "train.bin", "key": "image"},
        **{"max_tokens": 100000, "tokenizer": "bert-base", "use_auth_token": True, "n": 123456},
        **{"url": "postgres://host/db", "repository": "ssh://git@host/a.git"},
    }
    overrides = [f"data.train.anything.{key}={json.dumps(each)}" for key, each in ordinary.items()]
    variables = {"DB_PASSWORD": "postgres", "PIN_SECRET": "123456", "PAD_TOKEN": "<|pad|>"}
    overrides += ["data.train.anything.home=${HOME}", "data.train.anything.pad=${PAD_TOKEN}"]
    shown = stoker("check", stoker.write("c.toml", SCRIPTED), *overrides, env=variables).stdout
    expected = ordinary | {"home": str(stoker.folder), "pad": "<|pad|>"}
    assert tomllib.loads(shown)["data"]["train"]["anything"] == expected


def test_a_refusal_holds_no_secret(stoker):
    url = URL.format(1)
    for words in (
        [f"model.lr={url}"],
        [url],
        [f"data.valid={{plugin='csv', label='y', path='{url}'}}"],
    ):
        said = stoker.refused(LEARNING, *words)
        assert "example.invalid" in said
        assert "HUSH" not in said


SIGNING = """
from urllib.parse import quote_plus
import numpy as np
class Stream:
    def __init__(self, token):
        self.token = token
    def __iter__(self):
        self.request = "Bearer " + self.token, quote_plus(self.token)
        for index in range(16):
            yield np.zeros(6, "f4"), index % 2
"""


def test_what_a_stream_makes_of_a_secret_is_not_stored(stoker):
    stoker.write("signing.py", SIGNING)
    stream = dataset("train", "signing.py:Stream", "{token='${HF_TOKEN}'}")
    stoker.environment["HF_TOKEN"] = "HUSH/1+2"
    run = stoker.train(NUMPY, stream, "train.steps=5")
    assert_hidden(run.path, run, stoker("resume", "run", "train.steps=7"))
