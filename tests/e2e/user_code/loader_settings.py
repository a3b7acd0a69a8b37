"""A module whose variables the script sets after the import."""

import argparse
import threading

MISSING = object()
SCALE = 1
OPTIONS = argparse.Namespace(shift=0)
LOCK = threading.Lock()


class Scaled:
    power = 1

    def __len__(self):
        return 4

    def __getitem__(self, index, absent=MISSING):
        with LOCK:
            return index**self.power * SCALE + OPTIONS.shift + (absent is not MISSING)
