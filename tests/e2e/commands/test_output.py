"""What plugins print is stored once, in logs/."""

from python_configs import NUMPY, hook

TALKER = """
class Talker:
    def after_epoch(self, clock):
        print("printed" + f" in epoch {clock.epoch}")
"""


def test_output_is_stored_once_and_shown_by_logs(stoker):
    stoker.write("talker.py", TALKER)
    run = stoker.train(NUMPY, hook("talker", "talker.py:Talker"), "train.epochs=1")
    stoker("resume", "run", "train.epochs=2")
    files = [each for each in run.path.rglob("*") if each.is_file()]
    assert [each.name for each in files if b"printed in" in each.read_bytes()] == ["rank-0.log"]
    shown = [line[20:] for line in stoker("logs", "run").stdout.splitlines() if "printed" in line]
    assert shown == ["[rank-0] printed in epoch 1", "[rank-0] printed in epoch 2"]

    # A log that was removed and begun anew must not lend its text to the older records.
    (run.path / "logs/rank-0.log").unlink()
    stoker("resume", "run", "train.epochs=3")
    shown = [line[20:] for line in stoker("logs", "run").stdout.splitlines() if "printed" in line]
    assert shown == ["[rank-0] printed in epoch 3"]
