"""Writes small datasets for the examples npy, csv, image_folder, audio and tar into a folder.

All but the sounds are made of Fashion-MNIST's test set. The sounds stand in for spoken digits:
each is a glide between two pitches that its digit decides.
"""

import csv
import gzip
import io
import os
import sys
import tarfile
import wave
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

FASHION = Path(os.environ.get("FASHION_MNIST") or "/usr/share/datasets/fashion-mnist")
CLASSES = [
    "top",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]
SAMPLES = 2000
RATE = 8000


def fashion(name: str, header_bytes: int) -> Any:
    return np.frombuffer(
        gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header_bytes
    )


def write_table(path: Path, images: Any, labels: Any) -> None:
    patches = images.reshape(-1, 7, 4, 7, 4).mean((2, 4)).reshape(-1, 49) / 255
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow([*(f"patch {number}" for number in range(49)), "kind"])
        table.writerows(
            [*row.round(4), CLASSES[label]] for row, label in zip(patches, labels, strict=True)
        )


def write_images(folder: Path, images: Any, labels: Any) -> None:
    for number, (pixels, label) in enumerate(zip(images, labels, strict=True)):
        path = folder / CLASSES[label] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((32 + number % 32,) * 2).save(path)


def write_shard(path: Path, images: Any, labels: Any) -> None:
    with tarfile.open(path, "w") as shard:
        for number, (pixels, label) in enumerate(zip(images, labels, strict=True)):
            image = io.BytesIO()
            Image.fromarray(pixels).save(image, "PNG")
            for ending, content in (("png", image.getvalue()), ("cls", b"%d" % label)):
                member = tarfile.TarInfo(f"{path.stem}/{number}.{ending}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


def write_sounds(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    for name, count in (("train", 300), ("test", 100)):
        rows = ["wav,digit"]
        for number in range(count):
            digit, length = number % 10, random.integers(3000, 6000)
            pitch = np.linspace(300 + 200 * digit, 2500 - 200 * digit, length) * random.normal(
                1, 0.02
            )
            sound = np.sin(2 * np.pi * np.cumsum(pitch) / RATE) + random.normal(0, 0.3, length)
            with wave.open(str(folder / f"{name}-{number}.wav"), "wb") as file:
                file.setparams((1, 2, RATE, 0, "NONE", ""))
                file.writeframes((8000 * sound).astype("<i2").tobytes())
            rows.append(f"{name}-{number}.wav,{digit}")
        (folder / f"{name}.csv").write_text("\n".join(rows) + "\n")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    images = fashion("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)[:SAMPLES]
    labels = fashion("t10k-labels-idx1-ubyte.gz", 8)[:SAMPLES]
    np.save(folder / "images.npy", images)
    np.save(folder / "labels.npy", labels)
    write_table(folder / "patches.csv", images, labels)
    write_images(folder / "images", images, labels)
    for number in range(4):
        write_shard(folder / f"shard-{number:03}.tar", images[number::4], labels[number::4])
    write_sounds(folder / "digits")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
