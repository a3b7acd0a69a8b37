"""Images, sounds and shards for the tests."""

import io
import tarfile

import numpy as np
import soundfile
from PIL import Image

from recording import saved


def picture(height=40, width=56, seed=0):
    """Smooth enough to survive JPEG, and unlike itself however it is turned."""
    coarse = np.random.default_rng(seed).integers(
        0, 256, (height // 5 + 2, width // 5 + 2, 3), "u1"
    )
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def encoded(image, form="PNG", **options):
    return saved(image.save, form, **options)


def planes(file, mode="RGB"):
    """As Pillow reads it."""
    pixels = np.asarray(Image.open(io.BytesIO(file)).convert(mode))
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def tone(samples, rate=8000, hertz=440):
    """Whole steps of 16 bits, so that it is stored exactly."""
    return np.round(8000 * np.sin(2 * np.pi * hertz * np.arange(samples) / rate)) / 32768


def sound(values, rate=8000, form="WAV", subtype="PCM_16"):
    return saved(soundfile.write, values, rate, format=form, subtype=subtype)


def shard(files, form=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=form) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()
