"""A module whose variables the script sets after the import."""

import argparse
import threading

MISSING = object()
SCALE = 1
OPTIONS = argparse.Namespace(shift=0)
SHARED = {"lock": threading.Lock(), "offset": 0}


class Scaled:
    power = 1

    def __init__(self):
        self.mark = MISSING

    def __len__(self):
        return 4

    def __getitem__(self, index, absent=MISSING):
        with SHARED["lock"]:
            shift = OPTIONS.shift + SHARED["offset"]
            return index**self.power * SCALE + shift, absent is MISSING is self.mark, hash("text")
