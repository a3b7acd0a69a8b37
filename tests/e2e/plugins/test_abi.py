"""What was built against a release's headers, by any compiler, keeps working."""

import json
import re
import shutil
import subprocess

import pytest

from harness import BUILD, LEARNING, ROOT

INCLUDE = ROOT / "core/include"
RELEASES = sorted(ROOT.glob("tests/abi/[0-9]*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def declarations(include):
    dump = ["clang", "-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", f"-I{include}"]
    return json.loads(subprocess.check_output([*dump, include / "stoker/plugin.h"]))["inner"]


def layout(include, scratch):
    """Each member's offset, size and type, and each constant's value, by name."""
    types, lines = {}, []
    for node in declarations(include):
        name, parts = node.get("name", ""), node.get("inner", [])
        if node["kind"] == "TypedefDecl" and name.startswith("stoker_"):
            types[name] = node["type"]["qualType"]
        if node["kind"] == "RecordDecl" and name.startswith("stoker_") and parts:
            lines.append(f'printf("sizeof({name}) %zu\\n", sizeof({name}));')
        for part in parts:
            if part["kind"] == "FieldDecl" and name.startswith("stoker_"):
                member = f"{name}.{part['name']}"
                types[member] = part["type"]["qualType"]
                place = f"offsetof({name}, {part['name']}), sizeof((({name}*)0)->{part['name']})"
                lines.append(f'printf("{member} at %zu, of %zu\\n", {place});')
            if part["kind"] == "EnumConstantDecl" and part["name"].startswith("STOKER_"):
                lines.append(f'printf("{part["name"]} %d\\n", {part["name"]});')
    lines.append('printf("random %llu", (unsigned long long)stoker_random_derive(1, 2));')
    source = (
        "#include <stdio.h>\n#include <stoker/plugin.h>\nint main(void) {" + "".join(lines) + "}"
    )
    compiler = ["cc", "-xc", "-", f"-I{include}", "-o", scratch / "layout"]
    subprocess.run(compiler, input=source, text=True, check=True)
    printed = subprocess.check_output([scratch / "layout"], text=True)
    places = dict(line.split(" ", 1) for line in printed.splitlines())
    headers = "".join(path.read_text() for path in include.glob("stoker/abi/*.h"))
    macros = dict(re.findall(r"^#define (STOKER_\w+) (.+)$", headers, re.M))
    return macros | {name: (places.get(name), types.get(name)) for name in places | types}


def lies_in_padding(member, now, then):
    """An older plugin's `size` would then claim to have it."""
    size = then.get(f"sizeof({member.partition('.')[0]})")
    return size is not None and int(re.search(r"\d+", now[member][0])[0]) < int(size[0])


def broken_by(include, release, scratch):
    then, now = layout(release, scratch), layout(include, scratch)
    assert len(then) > 400
    moved = {name for name in then if now.get(name) != then[name] and "sizeof" not in name}
    return moved | {name for name in now.keys() - then.keys() if lies_in_padding(name, now, then)}


@each_release
def test_nothing_of_a_release_has_moved_or_changed(release, tmp_path):
    assert broken_by(INCLUDE, release, tmp_path) == set()


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("  uint64_t epoch;", "  uint64_t epoch;\n  uint64_t more;", set()),
        (
            "  uint64_t epoch;",
            "  uint64_t more;\n  uint64_t epoch;",
            {"stoker_clock.epoch", "stoker_clock.more"},
        ),
        ("  uint64_t epoch;", "  double epoch;", {"stoker_clock.epoch"}),
        ("STOKER_PADDED = 4", "STOKER_PADDED = 5", {"STOKER_PADDED"}),
    ],
)
def test_that_comparison_allows_only_growth_at_the_end(tmp_path, old, new, broken):
    header = shutil.copytree(RELEASES[0], tmp_path / "changed") / "stoker/abi/run.h"
    assert old in header.read_text()
    header.write_text(header.read_text().replace(old, new))
    assert broken_by(tmp_path / "changed", RELEASES[0], tmp_path) == broken


def test_nor_in_the_padding_there(tmp_path):
    header = shutil.copytree(RELEASES[0], tmp_path / "changed") / "stoker/abi/model.h"
    header.write_text(header.read_text().replace("takes_weights;", "takes_weights; int32_t more;"))
    assert broken_by(tmp_path / "changed", RELEASES[0], tmp_path) == {"stoker_model_api.more"}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_header_is_strict_c_on_its_own(compiler, tmp_path):
    for header in [INCLUDE / "stoker/plugin.h", *INCLUDE.glob("stoker/abi/*.h")]:
        line = f"#include <{header.relative_to(INCLUDE)}>\n"
        (tmp_path / f"{header.stem}.c").write_text(f"{line}{line}int used;\n")
    flags = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Werror"]
    sources = list(tmp_path.iterdir())
    assert len(sources) > 20
    subprocess.run([compiler, *flags, "-fsyntax-only", f"-I{INCLUDE}", *sources], check=True)


VETERAN = """
[data]
batch_size = 8
[data.train]
plugin = "veteran"
transforms = ["veteran"]
[model]
plugin = "veteran"
start = 100
[train]
epochs = 2
[hooks.veteran]
[trackers.veteran]
"""


@each_release
def test_a_plugin_of_every_kind_built_on_a_releases_headers_runs_and_resumes(stoker, release):
    path = f"plugin_path={BUILD}/tests/veterans/{release.name}"
    run = stoker.train(VETERAN, path)
    resumed = stoker("resume", "run", "train.epochs=3")
    assert run.series("train/loss") == {1: 156, 2: 212, 3: 268}
    assert run.series("epochs") == {1: 1, 2: 3, 3: 6}
    assert "tracked train/loss 268\n" in resumed.stderr
    assert "it can't start there" in stoker.refused(VETERAN, path, "data.train.start=-1")


def test_plugins_of_another_compiler_and_cxx_library_run_and_their_errors_arrive(stoker):
    for kind in ("model", "tracker"):
        source = (ROOT / f"plugins/templates/{kind}.cpp").read_text()
        stoker.write(f"{kind}.cpp", source.replace("my_plugin", kind))
        compiler = ["clang++", "-std=c++20", "-stdlib=libc++", "-shared", "-fPIC", f"-I{INCLUDE}"]
        subprocess.run(
            [*compiler, f"{kind}.cpp", "-o", f"{kind}.so"], cwd=stoker.folder, check=True
        )
        assert b"libc++.so" in (stoker.folder / f"{kind}.so").read_bytes()
    overrides = ["plugin_path=.", "model.plugin=model", "trackers.tracker={}", "data.valid=false"]
    run = stoker.train(LEARNING, *overrides, "data.train.classes=0")
    tracked = [line for line in stoker.lines("run/metrics.txt") if line.endswith("train/loss")]
    assert len(tracked) == len(run.metrics()) == 20
    failed = stoker.train(LEARNING, *overrides, out="failed", status=2)
    assert "the field 'y' has another element type" in failed.stderr


TWIN = """
#include <stoker/plugin.hpp>
struct Hook {
  stoker::Host host;
  explicit Hook(const stoker::Context& context) : host(context.host) {}
  void after_batch(stoker::Batch) { host.log_scalar("NAME", 1); }
};
STOKER_HOOK("NAME", Hook)
"""


@pytest.mark.slow
def test_two_plugins_whose_classes_have_one_name_stay_apart(stoker):
    for name in ("one", "other"):
        stoker.write(f"{name}.cpp", TWIN.replace("NAME", name))
        stoker.shell(f"g++ -std=c++20 -shared -fPIC -I'{INCLUDE}' {name}.cpp -o {name}.so")
    run = stoker.train(LEARNING, "plugin_path=.", "hooks={one={}, other={}}")
    assert len(run.series("one")) == len(run.series("other")) == 20
