"""stoker.DataLoader gives PyTorch's batches, from loaders that are replaced if they fail."""

import re

import pytest

from harness import BUILD, ROOT
from scripting import IMPATIENT, PYTHON, execute, script

pytestmark = pytest.mark.slow

CHECKS = ROOT / "tests/e2e/user_code/loader_checks.py"


def test_it_does_what_pytorchs_does(stoker):
    run = execute(stoker, [PYTHON, CHECKS])
    assert run.stdout.split() == re.findall(r"def (check_\w+)", CHECKS.read_text())
    assert [each["kind"] for each in run.events("incident")] == ["kill"]
    assert run.summary["replaced_loaders"] == 1


def test_outside_a_run_it_is_pytorchs(stoker):
    source = "import stoker; print(type(iter(stoker.DataLoader(lambda: range(3)))).__module__)"
    environment = {"PYTHONPATH": str(BUILD / "lib/stoker/python")}
    assert stoker("-c", source, program=PYTHON, env=environment).stdout.startswith("torch.")


FAULTY = """
    vars(os).pop("memfd_create", None)  # Conda's Python has none.
    import torch
    def once(name): return not os.path.exists(name) and not Path(name).touch()
    class Points(torch.utils.data.Dataset):
        def __len__(self): return 16
        def __getitem__(self, index):
            if index == 5 and once("hung"): threading.Event().wait()
            if index == 13: ctypes.string_at(0)
            return index
    for batch in torch.utils.data.DataLoader(Points(), 2, num_workers=1): note(batch.tolist())
"""


def test_a_loader_that_hangs_or_crashes_is_replaced_and_its_sample_named(stoker):
    run = execute(stoker, script(stoker, FAULTY), IMPATIENT, "script.loader=stoker", status=1)
    assert stoker.lines("notes") == [str([n, n + 1]) for n in range(0, 12, 2)]
    hang, *crashes, error = run.events("incident")
    assert re.search(r"loader 0 .* reading sample 5 at train.py:\d+", hang["verdict"])
    assert "in __getitem__" in run.reports()[0]
    assert ["reading sample 13" in each["verdict"] for each in crashes][:2] == [True] * 2
    assert "3 loaders in a row have died or hung on sample 13" in error["verdict"]
    assert run.summary["restarts"] == 0
