import struct

import numpy as np

CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}

CONFIG = """
[data]
batch_size = 10
shuffle = false
[data.train]
plugin = "idx"
images = "images"
labels = "labels"
[model]
plugin = "mlp"
hidden = [5]
[train]
epochs = 2
[runtime]
threads = 1
"""


def idx_bytes(array, kind="u1"):
    array = np.asarray(array)
    header = struct.pack(f">HBB{array.ndim}I", 0, CODES[kind], array.ndim, *array.shape)
    return header + array.astype(f">{kind}").tobytes()


def images(count=30, shape=(4, 3)):
    return np.random.default_rng(0).integers(0, 256, (count, *shape))


def labels(count=30):
    return np.arange(count) % 3


def write_set(stoker):
    stoker.write("images", idx_bytes(images()))
    stoker.write("labels", idx_bytes(labels()))
