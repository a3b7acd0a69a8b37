"""The manual's examples work word for word, and its links lead somewhere."""

import re
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from manual import blocks, follow, opening, page
from python_configs import NUMPY

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def reader(stoker):
    """This is a user whose Python has PyTorch, and is active."""
    path = stoker.environment_with({})["PATH"]
    stoker.environment["PATH"] = f"{Path(sys.executable).parent}:{path}"
    return stoker


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["start", "scripts", "lightning-trainer", "hugging-face", "own-loop", "python"]
)
def test_a_guide_opens_with_an_example_that_prints_what_it_shows(reader, name):
    assert blocks(opening(name), "text")
    follow(reader, opening(name))
    if name == "hugging-face":
        # Its only checkpoint is that of the stop, which must not pass for the final weights.
        assert "checkpoint" not in reader.run("runs/count").status()["result"]
        assert "is older than" in reader("export", "runs/count", "--out", "x", status=2).stderr


def test_the_python_api_works_as_shown(reader):
    follow(reader, opening("python-api"), env={"PYTHONPATH": str(BUILD / "lib/stoker/python")})


def test_the_hook_and_the_tracker_work_as_shown(stoker):
    text = opening("python-hooks")
    stoker.write("watching.py", *blocks(text, "python"))
    run = stoker.train(NUMPY + "".join(blocks(text, "toml")))
    assert run.status()["reason"].endswith("it is good enough")
    assert re.search(r"^\d+ best [\d.]+$", run.stdout + run.stderr, re.M)


def test_the_readme_shows_the_guides_examples():
    readme = PAGES[0].read_text()
    (hang,), (config,) = blocks(readme, "text"), blocks(readme, "toml")
    assert set(hang.splitlines()) <= set(page("start").splitlines())
    assert config in blocks(page("python"), "toml")


def prose_of(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.S)


def test_every_link_leads_to_a_page_and_a_heading_and_the_index_has_every_page():
    broken = []
    for path in PAGES:
        for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(path)):
            found = path.parent / target if target else path
            titles = re.findall(r"^#+ (.*)", prose_of(found), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles]
            if not found.exists() or (anchor and anchor not in anchors):
                broken.append(f"{path.name}: {target}#{anchor}")
    assert broken == []
    assert [each.name for each in PAGES if f"({each.name})" not in page("README")] == 2 * [
        "README.md"
    ]
