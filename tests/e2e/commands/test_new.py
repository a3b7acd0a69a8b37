"""What `stoker new` writes, and the tutorial's code, run as they stand."""

import re

import pytest

from harness import warnings_in
from manual import follow, page

KINDS = ["dataset", "transform", "model", "hook", "tracker"]


@pytest.mark.slow
@pytest.mark.parametrize("language", ["cpp", "c", "python"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_printed_steps_build_it_train_with_it_and_pass_it(stoker, kind, language):
    printed = stoker("new", kind, "my-2nd", "--lang", language, "--out", "a ü b").stdout
    ended = stoker.shell("\n".join(re.findall(r"^  (.+)$", printed, re.M)))
    assert not warnings_in(ended.stderr)
    assert "untested" not in ended.stdout
    assert ended.stdout.endswith(" checks passed, 0 failed\n")

    (folder,) = stoker.folder.glob("a ü b/runs/*")
    run = stoker.run(folder)
    losses = list(run.series("train/loss").values())
    assert sum(losses[-10:]) < sum(losses[:10]) / 2
    if kind == "hook":
        assert min(run.series("lowest").values()) == min(run.series("valid/loss").values())
    if kind == "tracker":
        rows = [line.split() for line in stoker.lines(folder / "metrics.txt")]
        tracked = {int(step): float(value) for _, step, value, name in rows if name == "train/loss"}
        assert tracked == pytest.approx(run.series("train/loss"), rel=1e-5)


@pytest.mark.parametrize("kind", ["dataset", "tracker"])
def test_a_useful_one_in_cxx_is_under_30_lines(stoker, kind):
    stoker("new", kind, "short")
    assert 10 < len(stoker.lines("short/short.cpp")) < 30


@pytest.mark.parametrize(
    ("name", "language"), [("all", "c"), ("class", "python"), ("json", "python")]
)
def test_a_name_that_means_something_to_cmake_or_python_is_just_a_name(stoker, name, language):
    printed = stoker("new", "dataset", name, "--lang", language).stdout
    assert "completed" in stoker.shell("\n".join(re.findall(r"^  (.+)$", printed, re.M))).stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["dataset", "csv"], "taken by Stoker itself; choose another, as my_csv"),
        (["dataset", "../up"], "can't name a plugin"),
        (["dataset", "1st"], "with a letter first"),
        (["dataset", ""], "NAME is empty"),
        (["dataset", "mine"], "mine exists already"),
        (["experiment", "mine/notes"], "mine/notes.toml exists already"),
        (["experiment", "e", "--lang", "python"], "leave out --lang"),
        (["optimizer", "adam"], "transform"),
        (["hook", "h", "--lang", "rust"], "cpp"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(stoker, words, cause):
    stoker.write("mine/notes.toml", "kept")
    assert cause in stoker("new", *words, status=2).stderr
    assert [each.name for each in stoker.folder.rglob("*")] == ["mine", "notes.toml"]
    assert stoker.lines("mine/notes.toml") == ["kept"]


def test_an_experiment_runs_as_it_stands_and_with_its_suggestions_taken(stoker):
    assert "stoker run 'first try.toml'" in stoker("new", "experiment", "first try").stdout
    stoker("run", "first try.toml", "--out", "run")
    assert max(stoker.run().series("valid/accuracy").values()) > 0.7

    text = (stoker.folder / "first try.toml").read_text()
    stoker.write("base.toml", "")
    taken, suggestions = re.subn(r"^# (\w+ = |\[)", r"\1", text, flags=re.M)
    assert suggestions > 5
    assert list(stoker.train(taken, out="taken").path.glob("**/events.out.tfevents*"))


def test_an_example_is_named_from_anywhere_and_can_be_extended(stoker):
    run = stoker.train('extends = "example:synthetic"\n[train]\nsteps = 2\n')
    assert run.status()["step"] == 2
    assert "example:fashion_mlp," in stoker("check", "example:fashion", status=2).stderr


@pytest.mark.slow
def test_the_tutorials_files_and_commands_work_word_for_word(stoker):
    text = page("tutorial")
    assert len(re.findall(r"^STOKER_[A-Z]+\(", text, re.M)) == len(KINDS)
    assert "untested" not in follow(stoker, text)
    (folder,) = stoker.folder.glob("line/runs/all")
    assert stoker.run(folder).status()["reason"].endswith("the fit is good enough")
    assert "completed" in stoker.lines(folder / "diary.txt")[-1]
