import collections
import os
import signal
import threading

import numpy as np

import stoker


class Counter:
    @staticmethod
    def prepare():
        return {"scale": np.arange(3)}

    def __init__(self):
        things = {
            "rows": collections.Counter(),
            "recent": collections.deque(maxlen=2),
            "pair": (b"a", {1}),
        }
        self.state = stoker.register_state("things", things)

    def after_batch(self, batch):
        self.state["rows"][batch.set] += len(batch.indices) * int(stoker.prepared()["scale"][2])
        self.state["recent"].append(batch.step)
        stoker.log("count", self.state["rows"].total() + sum(self.state["recent"]))


class Stopper:
    def __init__(self):
        self.stopping = threading.Event()

    def on_stop_request(self, _signal):
        self.stopping.set()

    def after_batch(self, batch):
        if (batch.set, batch.step) == ("train", 7):
            os.kill(os.getpid(), signal.SIGTERM)
            self.stopping.wait()


class Ledger:
    def __init__(self):
        self.lines = []

    def on_metric(self, event):
        if event.name == "train/loss":
            self.lines.append(f"{event.step}\n")

    def flush(self):
        with open("ledger.txt", "a") as ledger:
            ledger.writelines(self.lines)
        self.lines = []
