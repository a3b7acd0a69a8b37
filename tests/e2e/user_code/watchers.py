"""Hooks and trackers."""

import json
import os
import signal
import threading
from pathlib import Path

import numpy as np

import stoker
from lapses import note, strike


class Recorder:
    def after_batch(self, batch):
        x = [row for part in batch.parts for row in part["x"].tolist()]
        record = {name: getattr(batch, name) for name in ("set", "step", "epoch", "indices")}
        note(json.dumps(record | {"x": x}), f"recorded-{stoker.rank()}")


class Stopper:
    """Has the run stopped after these training steps, or after every batch of any set."""

    def __init__(self, steps=None):
        self.steps, self.stopping = steps, threading.Event()

    def on_stop_request(self, _signal):
        self.stopping.set()

    def after_batch(self, batch):
        if self.steps is None or (batch.set == "train" and batch.step in self.steps):
            os.kill(os.getpid(), signal.SIGTERM)
            self.stopping.wait()


class Lapse:
    def __init__(self, lapse, step, rank=0, once=True):
        self.lapse, self.when, self.once = lapse, (step, rank), once

    def after_batch(self, batch):
        if (batch.step, stoker.rank()) == self.when:
            strike(self.lapse, self.once)


class Counter:
    def __init__(self):
        self.state = {"rows": 0, "seen": {3: (np.arange(2), b"\0")}}
        stoker.on_shutdown(lambda: note("shutdown"))

    def after_batch(self, batch):
        self.state["rows"] += len(batch.indices)

    def after_evaluation(self, evaluation):
        stoker.log("rows", self.state["rows"])
        stoker.log("twice", 2 * np.float64(evaluation.metrics["valid/loss"]))

    def after_epoch(self, clock):
        assert repr(self.state["seen"]) == repr({3: (np.arange(2), b"\0")})
        if clock.epoch == 3:
            stoker.finish_early("it has seen enough")

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class Reporter:
    def after_epoch(self, _clock):
        stoker.info("100% {sure}\0")
        stoker.log_text("remark", "naïve")
        stoker.log_image("picture", np.linspace(0, 1, 30).reshape(2, 5, 3))
        Path("table.csv").write_text("a,b")
        stoker.log_file("table", "table.csv")

    def after_step(self):
        raise AssertionError("there is no such call")


class Ledger:
    """A tracker, whose server is down while the file `down` is there."""

    def open(self, run):
        self.run, self.pending = run, []
        run.remember("opened", run.recall("opened") + "x")

    def on_start(self, event):
        self.pending.append(["start", event.settings["data.batch_size"]])

    def on_metric(self, event):
        self.pending.append([event.step, event.name, event.value])

    def on_end(self, event):
        self.pending.append(["end", event.name])

    def flush(self):
        pending, self.pending = self.pending, []
        if Path("down").exists():
            raise ConnectionRefusedError("it is down")
        for entry in pending:
            note(json.dumps(entry), "ledger")
