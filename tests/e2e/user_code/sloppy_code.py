"""Python plugins with one defect each."""

import multiprocessing
import os
import signal
import threading

import numpy as np

kept = []


class Points:
    def __init__(self, defect="none"):
        self.defect, self.reads = defect, 0
        if defect == "handles":
            signal.signal(signal.SIGTERM, lambda *_: None)
        if defect == "forks":
            child = multiprocessing.get_context("fork").Process(target=os.getpid)
            child.start()
            child.join()

    def __len__(self):
        return 64

    def __getitem__(self, index):
        if self.defect == "leaks_files":
            os.open(os.devnull, os.O_RDONLY)
        if self.defect == "leaks_threads":
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        if self.defect == "leaks_memory":
            kept.append(np.ones(5000))
        self.reads += self.defect == "counts_reads"
        noise = np.random.random(4) + self.reads
        return np.float32(noise + (os.getpid() if self.defect == "uses_pid" else 0)), index % 2


class Forgetful:
    """A hook whose state is in a global variable."""

    def after_batch(self, batch):
        import stoker

        kept.append(batch.step)
        stoker.log("batches", len(kept))
