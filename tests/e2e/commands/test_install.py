"""Each package works on its own: read-only, for an ordinary user, with the checkout hidden."""

import fcntl
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from harness import BUILD, IS_THOROUGH, PATIENCE_SECONDS, ROOT, in_own_mounts


def call(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_cmake(prefix):
    call("cmake", "--install", BUILD, "--prefix", prefix.with_name("first place"))
    prefix.with_name("first place").rename(prefix)


def new_environment(prefix):
    call(sys.executable, "-m", "venv", "--without-pip", prefix)
    return [sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install"]


def portable_package(pattern, folder):
    """It takes minutes, so only the thorough tests build it."""
    with open(BUILD / "package.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        call(ROOT / "scripts/package")
        (package,) = (BUILD / "packages").glob(pattern)
        return shutil.copy(package, folder)


def from_archive(prefix):
    prefix.mkdir()
    archive = portable_package("*.tar.gz", prefix.parent)
    call("tar", "-xf", archive, "-C", prefix, "--strip-components=1")
    for binary in [prefix / "bin/stoker", *prefix.rglob("*.so*")]:
        assert not re.search(r"path: \[(.*:)?/", call("readelf", "--dynamic", binary)), binary


def from_wheel(prefix):
    call(*new_environment(prefix), portable_package("*manylinux_2_28*.whl", prefix.parent))
    beside_openssl = "import ctypes, ssl, sys; ctypes.CDLL(sys.argv[1])"
    call(prefix / "bin/python", "-c", beside_openssl, prefix / "lib/stoker/http.so")


def with_pip(prefix):
    """With the checkout's compiler and flags, so that its objects come from the cache."""
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
    strictness = f"cmake.define.STOKER_WARNINGS_AS_ERRORS={cache['STOKER_WARNINGS_AS_ERRORS']}"
    pip = new_environment(prefix)
    environment = {**os.environ, "CXX": cache["CMAKE_CXX_COMPILER"]}
    call(*pip, "--config-settings", strictness, ".", cwd=ROOT, env=environment)


def as_a_newcomer(prefix, hidden=()):
    """A prefix for a command. The system's DLPack header is gone too."""
    place = shlex.quote(str(prefix))
    mounts = [
        *(
            f"mount -t tmpfs none {shlex.quote(str(each))}"
            for each in (ROOT, "/usr/include/dlpack")
        ),
        f"mount --bind {place} {place}",
        f"mount -o remount,bind,ro {place}",
        *(f"mount --bind /dev/null {each}" for each in hidden),
    ]
    ordinary_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    return [*in_own_mounts("\n".join(mounts)), *ordinary_user]


def systems_copies_of(carried):
    known = dict(re.findall(r"^\s*(\S+) .*=> (.+)$", call("/sbin/ldconfig", "-p"), re.M))
    return [
        Path(known[each.name]).resolve() for each in carried.glob("*.so*") if each.name in known
    ]


SCAFFOLDING = """
[ "$(id -u)" != 0 ]
if touch "$(stoker paths prefix)/written" 2>/dev/null; then exit 1; fi
stoker new dataset rings
cd rings
cmake -B build && cmake --build build
stoker run rings.toml --out ../rings-run
stoker plugins test rings.toml

cd .. && stoker new hook lowest --lang c && cd lowest && mkdir build
eval "cc -shared -fPIC $(PKG_CONFIG_PATH=$(stoker paths pkgconfig) pkg-config --cflags stoker) \\
  lowest.c -o build/lowest.so"
stoker run lowest.toml runtime.ranks=2 --out ../lowest-run
"""

IN_PYTHON = """
"$(stoker paths prefix)/bin/python" -c 'import stoker; assert stoker.ranks() == 1'
cd .. && stoker new transform holes --lang python
stoker run holes/holes.toml --out holes-run
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "install", [with_pip, with_cmake, *[from_wheel, from_archive] * IS_THOROUGH]
)
def test_an_install_trains_the_example_and_builds_and_runs_a_plugin(stoker, tmp_path, install):
    prefix = tmp_path / "für alle 安装"
    install(prefix)
    stoker.folder = tmp_path / "meine Übungen"
    stoker.folder.mkdir()
    stoker.program = prefix / "bin/stoker"
    stoker.environment |= {
        "STOKER_PLUGIN_PATH": None,
        "VIRTUAL_ENV": None,
        "CONDA_PREFIX": None,
        "LD_LIBRARY_PATH": None,
        "PATH": f"{prefix}/bin:/usr/bin:/bin",
    }

    hidden = systems_copies_of(prefix / "lib/stoker/libraries")
    licences = list(prefix.glob("lib/stoker/libraries/licences/*"))
    assert (len(hidden) > 20) == (len(licences) > 20) == (install is not with_cmake)
    bare = as_a_newcomer(prefix, hidden)
    stoker("run", "example:fashion_mlp", "trackers.tensorboard={}", "--out", "run", prefix=bare)
    assert stoker.run().series("valid/accuracy")[2345] >= 0.87
    schema = stoker("schema", prefix=bare)
    assert (schema.stdout, schema.stderr) == (
        (prefix / "share/stoker/config.schema.json").read_text(),
        "",
    )
    stoker("doctor", "--device", "cpu", prefix=bare)
    paths = [line.split(None, 1)[1] for line in stoker("paths").stdout.splitlines()]
    assert all(Path(each).exists() and Path(each).is_relative_to(prefix) for each in paths)

    has_python = install in (with_pip, from_wheel)
    stoker.shell(SCAFFOLDING + IN_PYTHON * has_python, prefix=as_a_newcomer(prefix))
    assert max(stoker.run("rings-run").series("valid/accuracy").values()) > 0.95
    assert len(stoker.run("lowest-run").series("lowest")) == 3
    if has_python:
        assert f"{prefix}/bin/python" in (stoker.folder / "holes-run/config.toml").read_text()


@pytest.mark.slow
def test_pip_reads_the_package_from_a_git_url(tmp_path):
    """The build that would follow is the one above, but no cache serves a clone."""
    files = call("git", "-C", ROOT, "ls-files", "-z").split("\0")[:-1]
    present = [name for name in files if (ROOT / name).exists()]
    call("cp", "--parents", *present, tmp_path, cwd=ROOT)
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
        call(*git, *words)
    pip = [sys.executable, "-m", "pip", "install", "--dry-run", "--no-deps", "-q", "--report=-"]
    report = call(*pip, f"git+{tmp_path.as_uri()}", timeout=5 * PATIENCE_SECONDS)
    (package,) = json.loads(report)["install"]
    version = call(BUILD / "bin/stoker", "--version").split()
    assert [package["metadata"][key] for key in ("name", "version")] == version


def test_a_build_that_fails_under_pip_names_every_package_that_it_needs():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]
    listed = call("bash", "-c", "source scripts/lib/packages.sh; packages_for build", cwd=ROOT)
    packages = " ".join(line.split()[0] for line in listed.splitlines())
    assert f"apt-get install {packages}\n" in settings["messages"]["after-failure"]
