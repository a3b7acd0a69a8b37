"""A run continues after its project or its data has moved."""

import pytest

from python_configs import NUMPY, hook

FINISHING = """
import stoker
class Hook:
    def __init__(self, **_arguments):
        pass
    def after_batch(self, batch):
        if batch.step == 2:
            stoker.finish_early("enough")
"""


def test_a_run_that_a_hook_ended_stays_ended_in_another_folder(stoker):
    for folder in ("here", "there"):
        stoker.write(f"{folder}/mine.py", FINISHING)
    run = stoker.train(NUMPY, hook("mine", "here/mine.py:Hook", "{a=1, b=2}"))
    stoker.train(NUMPY, hook("mine", "there/mine.py:Hook", "{b=2, a=1}"), "--resume")
    assert (run.status()["state"], run.status()["step"]) == ("completed", 2)


@pytest.mark.slow
def test_a_python_datasets_arguments_may_change_only_if_its_data_has_moved(stoker):
    run = stoker.train(NUMPY, "data.train.args.reads=here", "train.epochs=2")
    moved = ["resume", "run", "data.train.args.reads=there", "train.epochs=4"]
    assert "add --data-moved" in stoker(*moved, status=2).stderr
    for other, cause in [
        ("data.train.args.samples=35", "had 36 samples"),
        ("seed=4", "seed was 3"),
        ("data.train.prepare=builtins:dict", "data.train.prepare was unset"),
    ]:
        assert cause in stoker(*moved, other, "--data-moved", status=2).stderr
    stoker(*moved, "--data-moved")
    stoker("resume", "run")
    assert run.weights() == stoker.undisturbed(NUMPY)[0]


SCALING = """
import points
def Points(**_arguments):
    return points.Points()
"""


def test_a_resume_may_reorder_arguments_but_no_dict_among_them(stoker):
    stoker.write("mine.py", SCALING)

    def train(arguments, **options):
        config = NUMPY.replace('"points:Points"', f'"mine.py:Points"\nargs = {arguments}', 1)
        return stoker.train(config, "--resume", **options)

    train("{n=1, scales={a=1, b=2}, made={target='builtins:dict', args={c=3, d=4}}}")
    train("{made={args={d=4, c=3}, target='builtins:dict'}, scales={a=1, b=2}, n=1}")
    run = train(
        "{n=1, scales={b=2, a=1}, made={target='builtins:dict', args={c=3, d=4}}}", status=2
    )
    assert "Python gets a table's keys in their order" in run.stderr
