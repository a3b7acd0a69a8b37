"""Writes a few good files for each fuzz target, into FOLDER/TARGET/."""

import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

NUMBERS = np.arange(24).reshape(4, 3, 2)


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def archives():
    yield written(np.savez, x=NUMBERS, y=NUMBERS[:, 0, 0])
    yield written(np.savez_compressed, x=NUMBERS)
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 8
    yield written(np.savez, x=NUMBERS, y=NUMBERS[0])
    zipfile.ZIP64_LIMIT = limit


def tables():
    text = (
        'Title\n\n,a,"b, c",label\n0,1.5,"1,234",cat\n1,-2e3,12%,"d""og"\n2,NA,$3,cat\nTotal,,,\n'
    )
    yield from (text.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32"))
    yield "sep=;\r\nlänge;b;LABEL\r\n1.234,5;(3);1\r\n2,5;TRUE;0\r\n".encode("cp1252")
    yield b"# a b label\n1 2.000 -1\n3\t4 1\n"


def manifests():
    yield b"ID,duration,wav,start,stop,label,words\na,1.0,$data_root/a.wav,0,16000,x,hi\n"
    yield b"path;start;end;label\na.wav;0,5;1,5;1\nb.wav;;;0\n"
    nested = {"wav": {"file": "a.wav", "start": 0, "stop": 8000}, "label": "x", "words": "hi"}
    yield json.dumps({"a": nested, "b": {"wav": "b.wav", "length": 1, "label": "y"}}).encode()
    line = json.dumps({"audio_filepath": "a.flac", "offset": 1, "duration": 0.5, "label": 2})
    yield from (f"{line}\n{line}\n".encode(), f"[{line}]".encode())


def shard(file, form):
    with tarfile.open(fileobj=file, mode="w", format=form) as archive:
        for name in ("a.jpg", "a.cls", f"{'d' * 99}/b.seg.png"):
            member = tarfile.TarInfo(name)
            member.size = 3
            archive.addfile(member, io.BytesIO(b"123"))
        link = tarfile.TarInfo("c.cls")
        link.type, link.linkname = tarfile.LNKTYPE, "a.cls"
        archive.addfile(link)


def images():
    pixels = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif[0x0112] = 6
    yield exif.tobytes()[6:]
    for options in ({"exif": exif}, {"progressive": True}, {"subsampling": 1}):
        yield written(image.save, "JPEG", quality=30, **options)
    for mode in ("L", "CMYK"):
        yield written(image.convert(mode).save, "JPEG", quality=30)
    for mode in ("1", "P", "LA", "RGBA"):
        yield written(image.resize((9, 7)).convert(mode).save, "PNG", exif=exif)


def seeds():
    forms = (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)
    arrays = (NUMBERS, np.asfortranarray(NUMBERS.astype(">c8")), np.array(["a", "é"]), NUMBERS > 3)
    return {
        "idx": [bytes([0, 0, 0x0B, 2, 0, 0, 0, 2, 0, 0, 0, 1, 0, 1, 0, 2])],
        "npy": [written(np.save, array) for array in arrays],
        "zip": archives(),
        "safetensors": [safetensors.numpy.save({"x": NUMBERS, "y": NUMBERS > 3}, {"a": "b"})],
        "csv": tables(),
        "manifest": manifests(),
        "tar": [written(shard, form).rstrip(b"\0") + bytes(1024) for form in forms],
        "paths": [b"a-{08..11}.{tar,tgz}", b"$a/{b}/${a}"],
        "image": images(),
    }


if __name__ == "__main__":
    for target, files in seeds().items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(files):
            (folder / f"seed-{number}").write_bytes(content)
