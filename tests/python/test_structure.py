"""The package has no import cycle and no global state, and imports only what it needs."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "plugins/python"
SOURCES = {
    ".".join(path.relative_to(FOLDER).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path.read_text()
    for path in FOLDER.glob("stoker/**/*.py")
}


def imported_by(source):
    """Imports inside functions count too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            for each in node.names:
                member = f"{node.module}.{each.name}"
                yield member if member in SOURCES else node.module


def printed_by(script):
    return subprocess.check_output([sys.executable, "-Bc", script], cwd=FOLDER, text=True)


def test_the_imports_have_no_cycle():
    graph = {name: set(imported_by(source)) for name, source in SOURCES.items()}
    assert "stoker._runtime.devices" in graph["stoker._api"]
    graphlib.TopologicalSorter(graph).prepare()


def test_no_module_has_a_global_statement_or_an_empty_container_to_fill():
    pattern = r"(?m)^ +global \w+|^\w+(?:: .+)? = (?:\[\]|\{\}|set\(\)|None)$"
    assert [found for source in SOURCES.values() for found in re.findall(pattern, source)] == []


def test_pytorchs_private_names_stay_in_one_module():
    pattern = r"\b(?:torch|dist)(?:\.\w+)*\._[a-zA-Z]|from torch\S* import _"
    users = [name for name, source in SOURCES.items() if re.search(pattern, source)]
    assert users == ["stoker._torch_private"]


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("stoker._runtime.launch", {"numpy", "torch", "stoker._state"}),
        ("stoker._data.plugin, stoker._plugins.transform", {"torch", "stoker._model"}),
        ("stoker._plugins.hook, stoker._plugins.tracker", {"torch", "stoker._model"}),
    ],
)
def test_a_process_imports_only_what_it_needs(modules, unwanted):
    assert not unwanted & set(printed_by(f"import sys, {modules}; print(*sys.modules)").split())


def test_the_package_does_nothing_outside_a_run():
    script = "import stoker as s; s.log('a', 1); s.progress(); print(s.rank(), s.ranks(), s.role())"
    assert printed_by(script) == "0 1 None\n"
