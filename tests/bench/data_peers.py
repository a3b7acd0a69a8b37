"""What native_data.py compares Stoker with: `KIND WAY FOLDER` prints samples a second."""

import functools
import math
import random
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset


def rate(epoch, samples):
    """As `stoker bench`: one epoch to warm up, and then whole epochs for at least a second."""
    sum(1 for _ in epoch())
    done, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < 1:
        sum(1 for _ in epoch())
        done += samples
    return done / seconds


def loading(data, batch_size):
    loader = DataLoader(data, batch_size, True, num_workers=2, persistent_workers=True)
    return rate(lambda: loader, len(data))


def gathering(data, batch_size):
    """In the process, with one indexing for each batch."""
    batches = BatchSampler(RandomSampler(range(len(data))), batch_size, False)
    loader = DataLoader(data, None, sampler=batches, collate_fn=lambda batch: batch)
    return rate(lambda: loader, len(data))


def fashion(way, folder):
    x, y = (torch.from_numpy(np.load(folder / f"{name}.npy")) for name in "xy")
    if way == "sliced":

        def epoch():
            for rows in torch.randperm(len(x)).split(256):
                yield x.index_select(0, rows), y.index_select(0, rows)

        return rate(epoch, len(x))
    return {"workers": loading, "tuned": gathering}[way](TensorDataset(x, y), 256)


def slices(way, folder):
    return {"workers": loading, "tuned": gathering}[way](
        np.load(folder / "x.npy", mmap_mode="c"), 16
    )


def torchvision_photos(way, folder):
    from torchvision.datasets import ImageFolder
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    if way == "pillow":
        return loading(ImageFolder(folder, v2.Compose([*steps, v2.PILToTensor()])), 64)
    decode = functools.partial(decode_image, mode="RGB")
    return loading(ImageFolder(folder, v2.Compose(steps), loader=decode), 64)


def random_filter():
    """FFmpeg crops and scales the YUV planes, and converts only the result."""
    for _ in range(10):
        area, ratio = 500 * 375 * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if width <= 500 and height <= 375:
            break
    else:
        width, height = 500, 375
    crop = (
        f"crop={width}:{height}:{random.randint(0, 500 - width)}:{random.randint(0, 375 - height)}"
    )
    flip = "hflip," * random.randint(0, 1)
    return f"{crop},scale=224:224:flags=bilinear,{flip}format=pix_fmts=rgb24"


def spdl_photos(way, folder):
    import spdl.io
    from spdl.pipeline import PipelineBuilder

    paths = list(map(str, folder.glob("*/*")))

    def decode(path):
        return spdl.io.decode_packets(spdl.io.demux_image(path), filter_desc=random_filter())

    def collate(frames):
        return spdl.io.to_torch(spdl.io.convert_frames(frames))

    def epoch():
        builder = PipelineBuilder().add_source(random.sample(paths, len(paths)))
        if way == "spdl-batches":
            builder = builder.aggregate(64).pipe(
                lambda each: collate(list(map(decode, each))), concurrency=2
            )
        else:
            builder = builder.pipe(decode, concurrency=3).aggregate(64).pipe(collate)
        pipeline = builder.add_sink(4).build(num_threads=3)
        with pipeline.auto_stop():
            shapes = [batch.shape for batch in pipeline]
        # It logs a failure, and goes on without that image.
        assert shapes == [(64, 224, 224, 3)] * (len(paths) // 64)
        return shapes

    return rate(epoch, len(paths))


def photos(way, folder):
    return (spdl_photos if way.startswith("spdl") else torchvision_photos)(way, folder)


if __name__ == "__main__":
    kind, way, folder = sys.argv[1:]
    print({"fashion": fashion, "slices": slices, "photos": photos}[kind](way, Path(folder)))
