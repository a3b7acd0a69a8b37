"""The speed targets of the native datasets. compare.py runs them."""

import gzip
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from measuring import BENCH_BUILD, FASHION_FILES, STOKER, pss_bytes, scratch, spread, timed, verdict

PEERS = [sys.executable, Path(__file__).with_name("data_peers.py")]
GATHER = BENCH_BUILD / "gather"


def _bench(folder, batch_size, dataset):
    path = Path(folder, "config.toml")
    path.write_text(f"data.batch_size = {batch_size}\ndata.train = {dataset}")
    return [STOKER, "bench", path, "--json"]


def _compare(rounds, ours, peers, targets, sample_bytes=0):
    """In turns. `targets` has the least ratio to some of the peers."""
    rates = {name: [] for name in ("stoker", *peers)}
    for _ in range(rounds):
        rates["stoker"].append(json.loads(timed(ours)[1])["samples_per_s"])
        for name, command in peers.items():
            rates[name].append(float(timed(list(map(str, command)))[1]))
    for name, values in rates.items():
        rate = statistics.median(values)
        line = f"{name}: " + (
            f"{rate * sample_bytes / 1e9:.1f} GB/s" if sample_bytes else f"{rate:.0f}/s"
        )
        ratios = [a / b for a, b in zip(rates["stoker"], values, strict=True)]
        line += f", ours is {spread(ratios, 'x')}" if name in peers else ""
        if name in targets:
            line += "; " + verdict(statistics.median(ratios) >= targets[name], f"{targets[name]}x")
        print(line)


def small_rows(rounds):
    """Fashion-MNIST's bytes, in batches of 256."""
    with scratch() as folder:
        for name, file, header, shape in (
            ("x", "images-idx3", 16, (-1, 28, 28)),
            ("y", "labels-idx1", 8, -1),
        ):
            content = gzip.decompress(Path(FASHION_FILES, f"train-{file}-ubyte.gz").read_bytes())
            np.save(Path(folder, name), np.frombuffer(content, "u1", offset=header).reshape(shape))
        ours = _bench(folder, 256, "{ plugin = 'npy', fields = { x = 'x.npy', y = 'y.npy' } }")
        peers = {
            "DataLoader, two workers": [*PEERS, "fashion", "workers", folder],
            "DataLoader, tuned": [*PEERS, "fashion", "tuned", folder],
            "index_select, without a DataLoader": [*PEERS, "fashion", "sliced", folder],
            "memcpy, one thread": [GATHER, f"{folder}/x.npy", 60000, 784, 256, 1],
        }
        _compare(rounds, ours, peers, {"DataLoader, tuned": 2})


def large_rows(rounds):
    """362 by 362 floats from a gigabyte, in batches of 16."""
    rows, row_bytes = 2048, 362 * 362 * 4
    with scratch() as folder:
        np.save(Path(folder, "x"), np.random.default_rng(0).random((rows, 362, 362), "f4"))
        os.sync()
        ours = [*_bench(folder, 16, "{ plugin = 'npy', fields.x = 'x.npy' }"), "data.workers=2"]
        peers = {
            "DataLoader, two workers": [*PEERS, "slices", "workers", folder],
            "DataLoader, tuned": [*PEERS, "slices", "tuned", folder],
            "memcpy, two threads": [GATHER, f"{folder}/x.npy", rows, row_bytes, 16, 2],
        }
        _compare(rounds, ours, peers, {"memcpy, two threads": 0.85}, row_bytes)


def write_photos(folder, count=2048):
    """Parts of the two photographs that come with scikit-learn, which MLflow brings."""
    from sklearn.datasets import load_sample_images

    photos, random = load_sample_images().images, np.random.default_rng(0)
    for number in range(count):
        top, left = random.integers(427 - 375), random.integers(640 - 500)
        path = Path(folder, str(number % 2), f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photos[number % 2][top : top + 375, left : left + 500]).save(
            path, quality=95
        )
    return statistics.mean(each.stat().st_size for each in Path(folder).glob("*/*"))


def photos(rounds):
    """JPEGs of 500 by 375, by a random resized crop and a flip, in batches of 64."""
    with scratch() as folder:
        root = Path(folder, "photos")
        print(f"the mean file has {write_photos(root) / 1000:.0f} kB")
        steps = "[{ plugin = 'random_resized_crop', size = 224 }, 'flip']"
        ours = _bench(
            folder, 64, f"{{ plugin = 'image_folder', root = 'photos', transforms = {steps} }}"
        )
        ways = {
            "torchvision on Pillow": "pillow",
            "torchvision, tuned": "tuned",
            "SPDL, by image": "spdl-images",
            "SPDL, by batch": "spdl-batches",
        }
        peers = {name: [*PEERS, "photos", way, root] for name, way in ways.items()}
        targets = {"torchvision, tuned": 1.5, "SPDL, by image": 1, "SPDL, by batch": 1}
        _compare(rounds, [*ours, "data.workers=2"], peers, targets)


def _write_rows(folder, count):
    rows = np.random.default_rng(0).normal(size=(10_000, 8))
    block = "".join(
        ",".join(f"{each:.4f}" for each in row) + f",{'ab'[int(row[0] > 0)]}\n" for row in rows
    )
    Path(folder, "t.csv").write_text("a,b,c,d,e,f,g,h,label\n" + block * (count // len(rows)))
    return "{ plugin = 'csv', path = 't.csv', label = 'label' }"


def _small_image():
    file = io.BytesIO()
    Image.new("RGB", (4, 4)).save(file, "PNG")
    return file.getvalue()


def _write_files(folder, count):
    """As hard links, to spare the disk."""
    for number in range(count):
        path = Path(folder, f"images/{number // 1000:04}/{number:08}.png")
        if number % 1000 == 0:
            path.parent.mkdir(parents=True)
            (first := path).write_bytes(_small_image())
        else:
            path.hardlink_to(first)
    return "{ plugin = 'image_folder', root = 'images' }"


def _write_shards(folder, count):
    with tarfile.open(Path(folder, "0.tar"), "w", format=tarfile.USTAR_FORMAT) as shard:
        for number in range(10_000):
            for ending, content in (("png", _small_image()), ("cls", b"%d" % (number % 2))):
                member = tarfile.TarInfo(f"{number:08}.{ending}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))
    for number in range(1, count // 10_000):
        Path(folder, f"{number}.tar").hardlink_to(Path(folder, "0.tar"))
    return "{ plugin = 'tar', shards = '*.tar' }"


def scale(_rounds):
    """Runs with eight loaders, on cached files, and on ten times as many."""
    for write, most in ((_write_rows, 10**7), (_write_files, 10**6), (_write_shards, 10**6)):
        for count in (most // 10, most):
            with scratch() as folder:
                config = _bench(folder, 32, write(folder, count))[2]
                command = [
                    STOKER,
                    "run",
                    config,
                    "model.plugin=mlp",
                    "train.steps=500",
                    "data.workers=8",
                ]
                command += ["data.valid={split_from='train', split_size=100}"]
                os.sync()
                seconds, _ = timed([*command, "train.steps=1", "--out", f"{folder}/first"])
                run = subprocess.Popen(
                    [*command, "--out", f"{folder}/run"],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                peak = 0
                while run.poll() is None:
                    peak = max(peak, pss_bytes(run.pid))
                    time.sleep(0.01)
                name = write.__name__.removeprefix("_write_")
                print(f"{count:,} in {name}: step 1 in {seconds:.2f} s, PSS {peak / 1e6:.0f} MB")
