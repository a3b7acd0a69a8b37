"""The mirror, in a folder and on a real S3 server behind a proxy that injects faults."""

import itertools
import json
import os
import shutil
import signal
import uuid

import pytest

from harness import IS_THOROUGH, LEARNING, PATIENCE_SECONDS, send, wait_until, warnings_in
from python_configs import hook
from servers import Proxy, s3_server

SECRET = "a-secret-that-no-file-may-hold"
KEEPING = "checkpoint={every_steps=4, keep_last=2, keep_every_steps=8}"
PATIENT = f"trackers.mirror.flush_timeout={PATIENCE_SECONDS // 2}s"


@pytest.fixture(scope="module")
def port():
    with s3_server() as found:
        yield found


class Bucket:
    def __init__(self, proxy):
        import s3fs

        self.proxy, self.name = proxy, f"runs-{uuid.uuid4()}"
        direct = {"endpoint_url": f"http://127.0.0.1:{proxy.port}", "use_listings_cache": False}
        self.files = s3fs.S3FileSystem(key="tester", secret=SECRET, **direct)
        self.files.mkdir(self.name)
        self.root = f"{self.name}/big run"
        self.mirror = f"mirror=s3://{self.root}"

    def steps(self):
        manifests = self.files.glob(f"{self.root}/checkpoints/*/manifest.json")
        return sorted(int(each.split("/")[-2][5:]) for each in manifests)

    def contents(self):
        names = self.files.find(self.root)
        return {name.removeprefix(f"{self.root}/"): self.files.cat_file(name) for name in names}


@pytest.fixture
def bucket(stoker, port):
    passed = ("ETag", "Content-Length", "Content-Type", "Content-Range", "Last-Modified")
    with Proxy(port, passed) as proxy:
        stoker.environment |= {
            "AWS_ENDPOINT_URL": proxy.url,
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
        }
        yield Bucket(proxy)


def lose_the_machine(stoker, process):
    send(stoker.survivors(), signal.SIGKILL)
    stoker.finish(process, None)
    wait_until(lambda: not stoker.survivors(), "all processes are gone")
    shutil.rmtree(stoker.folder / "run")


def files_of(folder):
    paths = [each for each in folder.rglob("*") if each.is_file()]
    return {str(each.relative_to(folder)): each.read_bytes() for each in paths}


def assert_mirrors(contents, run):
    local = files_of(run.path)
    own = [
        name for name in local if name.startswith((".lock", "trackers/")) and name not in contents
    ]
    assert contents == {name: each for name, each in local.items() if name not in own}


def test_another_machine_continues_from_the_newest_whole_checkpoint(stoker, bucket):
    whole = stoker.train(LEARNING, KEEPING, out="whole")

    def without_a_manifest(request):
        return (500, {}, b"") if "step-000000008/manifest" in request.path else None

    bucket.proxy.fault = without_a_manifest
    words = [KEEPING, bucket.mirror, PATIENT, "trackers.tensorboard={}"]
    process = stoker.start_training(LEARNING, *words, "hooks.spy.gate_steps=[7, 11]")
    wait_until(lambda: bucket.steps() == [4], "step 4 is mirrored")
    stoker.open("gate-7")
    wait_until(lambda: any(map(without_a_manifest, bucket.proxy.requests)), "step 8 is uploaded")
    first = json.loads((stoker.folder / "run/run.json").read_text())
    places = set(os.listdir(stoker.folder / "run/trackers"))
    lose_the_machine(stoker, process)
    where = {"Bucket": bucket.name}
    bucket.files.call_s3("create_multipart_upload", Key="big run/checkpoints/cut-short", **where)

    requests = itertools.count()
    bucket.proxy.fault = lambda _: "lose the reply" if next(requests) % 7 == 6 else None
    run = stoker.train(LEARNING, *words, "--resume")
    assert "resuming from" in run.stderr and "step-000000004" in run.stderr
    assert run.outcome() == whole.outcome()
    assert json.loads((run.path / "run.json").read_text())["id"] == first["id"]
    assert set(os.listdir(run.path / "trackers")) == places
    assert bucket.steps() == whole.saved_steps() == [8, 16, 20]
    assert_mirrors(bucket.contents(), run)
    assert not any(SECRET.encode() in each for each in files_of(run.path).values())
    assert not bucket.files.call_s3("list_multipart_uploads", **where).get("Uploads")
    assert f"mirror:     s3://{bucket.root}" in run.stdout


def test_an_outage_holds_up_nothing_and_sync_catches_up(stoker, bucket):
    bucket.proxy.fault = lambda _: "stall"
    run = stoker.train(LEARNING, KEEPING, bucket.mirror, "trackers.mirror.flush_timeout=1s")
    assert "doesn't answer. The run starts" in run.stderr
    assert "deliver:    stoker sync run" in run.stdout
    assert bucket.steps() == []

    bucket.proxy.fault = lambda request: (403, {}, b"") if "safetensors" in request.path else None
    stoker("sync", "run", status=1)
    assert json.loads(bucket.contents()["run.json"])["state"] == "running"

    bucket.proxy.fault = lambda _: None
    assert "everything is delivered" in stoker("sync", "run", PATIENT).stdout
    assert_mirrors(bucket.contents(), run)


@pytest.mark.slow
def test_a_mirror_that_cannot_be_used_is_refused_before_step_1(stoker, bucket):
    assert "create its bucket" in stoker.refused(LEARNING, "mirror=s3://no-such-bucket/run")
    bucket.proxy.fault = lambda _: (403, {}, b"")
    assert "check the credentials" in stoker.refused(LEARNING, bucket.mirror)
    if IS_THOROUGH:
        bucket.proxy.fault = lambda _: (503, {}, b"")
        assert "try again when it answers" in stoker.refused(LEARNING, bucket.mirror, "--resume")


def test_a_relative_folder_starts_at_its_config_wherever_a_later_command_is_typed(stoker):
    config = stoker.write("sub/c.toml", 'mirror = "copy"\n' + LEARNING)
    stoker("run", config, "train.epochs=1", "--out", "run")
    shutil.rmtree(stoker.folder / "sub/copy")
    stoker.shell("cd run && stoker sync .")
    assert list(stoker.folder.glob("**/copy")) == [stoker.folder / "sub/copy"]
    assert (stoker.folder / "sub/copy/config.toml").exists()


def test_only_one_folder_writes_to_a_mirror(stoker):
    mirror = stoker.folder / "mirror"
    first = stoker.train(LEARNING, "train.epochs=1", "mirror=mirror", out="first")
    before = files_of(mirror)
    assert "belongs to another run" in stoker.refused(LEARNING, "mirror=mirror")
    other = stoker.train(LEARNING, "mirror=mirror", "seed=4", "--resume", out="other", status=2)
    assert "seed was 3, and is now 4" in other.stderr
    assert files_of(mirror) == before

    stoker("resume", first.name, "train.epochs=2")
    assert "belongs to another run" in stoker("resume", other.name, status=2).stderr

    second = stoker.train(LEARNING, "mirror=mirror", "--resume", out="second")
    assert (second.saved_steps(), second.leftovers()) == ([5, 10, 20], [])
    for command in ("resume", "sync"):
        refusal = stoker(command, first.name, status=None)
        assert refusal.returncode and "another folder has continued this run" in refusal.stderr
    assert_mirrors(files_of(mirror), second)
    assert warnings_in(stoker("resume", first.name, "mirror=").stderr) == []

    stoker.write("photos/cat.png", "")
    assert "has other files in it" in stoker.refused(LEARNING, "mirror=photos")
    assert "is the run's own folder" in stoker.refused(LEARNING, "mirror=refused", "--resume")
    refusal = stoker.refused(LEARNING, f"mirror=zip://a::sftp://me:{SECRET}@localhost/run")
    assert "has a password in its URL" in refusal and SECRET not in refusal
    assert "Protocol not known" in stoker.refused(LEARNING, "mirror=s4://bucket/run")


def test_a_long_journal_is_mirrored_in_parts_and_a_damaged_checkpoint_is_passed_over(stoker):
    stoker.write("mine.py", "class Hook:\n    def after_batch(self, _): print('x' * 150_000)")
    words = [KEEPING, "mirror=mirror", hook("chatty", "mine.py:Hook")]
    first = stoker.train(LEARNING, *words, out="first")
    assert (stoker.folder / "mirror/logs/rank-0.log.part-1").exists()
    (stoker.folder / "mirror/checkpoints/step-000000020/model.safetensors").write_bytes(b"")

    run = stoker.train(LEARNING, *words, "--resume")
    assert "step-000000020 is damaged" in run.stderr
    assert run.outcome() == first.outcome()
    assert (
        (run.path / "logs/rank-0.log")
        .read_text()
        .startswith((first.path / "logs/rank-0.log").read_text())
    )
    assert (
        stoker.folder / "mirror/checkpoints/step-000000020/model.safetensors"
    ).read_bytes() == run.weights()


def test_each_trial_of_a_sweep_has_a_mirror_of_its_own(stoker):
    stoker(
        "sweep", stoker.write("c.toml", LEARNING), "model.lr=0.1,0.2", "mirror=mirror", "--out", "s"
    )
    for trial in ("trial-001", "trial-002"):
        assert_mirrors(files_of(stoker.folder / "mirror" / trial), stoker.run(f"s/{trial}"))
    stoker("run", "s/best.toml", "--out", "best")
    assert not (stoker.folder / "best/mirror.json").exists()


def test_a_url_for_a_native_datasets_path_points_to_prepare(stoker):
    refusal = stoker.refused(LEARNING, "data.train={plugin='csv', path='s3://bucket/a.csv'}")
    assert "data.train.path is a URL" in refusal and "`prepare`" in refusal
