import io
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness import BUILD, LEARNING, isolated_environment
from media_files import encoded, picture, planes
from recording import (
    CONFIG,
    assert_same,
    failure,
    record,
    refusal,
    samples,
    step,
    table,
    take_batches,
)

FOLDER = table("image_folder", root="images")
JPEG = encoded(picture(), "JPEG")


def write_images(stoker, files, root="images"):
    for number, content in enumerate(files):
        stoker.write(f"{root}/class/{number:03}.jpg", content)


def png(width, height, depth, kind, rows, interlace=0):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, depth, kind, 0, 0, interlace))
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows if row.size))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def interlaced(image):
    pixels = np.asarray(image)
    passes = zip(
        (0, 0, 4, 0, 2, 0, 1),
        (8, 8, 8, 4, 4, 2, 2),
        (0, 4, 0, 2, 0, 1, 0),
        (8, 8, 4, 4, 2, 2, 1),
        strict=True,
    )
    rows = [row for top, down, left, across in passes for row in pixels[top::down, left::across]]
    return png(*image.size, 8, 2, rows, 1)


def every_form():
    image = picture(37, 53)
    clear = image.convert("RGBA")
    clear.putalpha(picture(37, 53, 1).convert("L"))
    return [
        *(encoded(image, "JPEG", subsampling=each) for each in range(3)),
        encoded(image, "JPEG", progressive=True),
        encoded(image, "JPEG", restart_marker_rows=1),
        *(encoded(image.convert(mode), "JPEG") for mode in ("L", "CMYK")),
        encoded(image, "JPEG") + b"a video after its end",
        *(encoded(image.convert(mode)) for mode in ("RGB", "1", "L", "P")),
        *(encoded(clear.convert(mode)) for mode in ("RGBA", "LA")),
        encoded(clear.quantize(16)),
        interlaced(image),
    ]


def turned(form):
    exif = Image.Exif()
    for code in range(1, 9):
        exif[0x0112] = code
        yield encoded(picture(37, 53), form, exif=exif)


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize(("colour", "mode"), [("rgb", "RGB"), ("grey", "L"), ("rgba", "RGBA")])
def test_every_form_arrives_as_pillow_reads_it(stoker, colour, mode):
    files = every_form()
    write_images(stoker, files)
    got = samples(stoker, FOLDER, f"data.train.colour={colour}")["x"]
    assert_same(got, [planes(each, mode) for each in files], 1)


def test_sixteen_bits_are_kept_or_scaled_down(stoker):
    deep = np.random.default_rng(0).integers(0, 65536, (5, 7, 3)).astype(">u2")
    write_images(
        stoker,
        [png(7, 5, 16, 2, deep), png(7, 5, 16, 0, deep[..., 0]), encoded(picture(5, 7), "JPEG")],
    )
    expected = [
        deep.transpose(2, 0, 1),
        [deep[..., 0]] * 3,
        planes(encoded(picture(5, 7), "JPEG")).astype(int) * 257,
    ]
    assert_same(samples(stoker, FOLDER, "data.train.pixels=uint16")["x"], expected)
    assert_same(samples(stoker, FOLDER)["x"], np.array(expected) >> 8)


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_exif_turns_an_image_upright(stoker, form):
    files = list(turned(form))
    write_images(stoker, files)
    upright = [encoded(ImageOps.exif_transpose(Image.open(io.BytesIO(each)))) for each in files]
    assert_same(samples(stoker, FOLDER)["x"], list(map(planes, upright)))
    assert_same(samples(stoker, FOLDER, "data.train.upright=false")["x"], list(map(planes, files)))


@pytest.mark.parametrize(
    "crop",
    [
        step("random_resized_crop", size=16),
        step("crop", size=[9, 20], position="random", padding=3),
    ],
)
def test_decoding_only_a_crops_part_changes_no_pixel(stoker, crop):
    write_images(stoker, [*every_form(), *turned("JPEG"), encoded(picture(150, 200), "JPEG")])
    partly, wholly = (
        samples(stoker, table("image_folder", root="images", transforms=each), "train.epochs=8")[
            "x"
        ]
        for each in ([crop], ["recorder", crop])
    )
    assert_same(partly, wholly)


def test_the_order_is_torchvisions_and_strays_are_left_out(stoker):
    from torchvision.datasets import ImageFolder

    names = [
        "b/2.png",
        "b/10.PNG",
        "b/a/1.png",
        "b/a-b/1.png",
        "b/a/c/1.png",
        "B/x.jpeg",
        "10/x.png",
        "2/x.jpg",
        "é/x.png",
        "a b/x.png",
    ]
    for seed, name in enumerate(names):
        stoker.write(f"images/{name}", encoded(picture(4, 4, seed)))
    theirs = list(ImageFolder(stoker.folder / "images"))
    strays = [
        "README.md",
        "b/Thumbs.db",
        "b/._2.png",
        ".ipynb_checkpoints/x.png",
        "__MACOSX/x.png",
        "b/x.webp",
    ]
    for name in strays:
        stoker.write(f"images/{name}", "stray")
    (stoker.folder / "images/b/loop").symlink_to(stoker.folder / "images")
    stoker.write("images/é/y", encoded(picture(4, 4, 99)))
    theirs.append((picture(4, 4, 99), theirs[-1][1]))
    got = samples(stoker, FOLDER)
    assert_same(got["x"], [planes(encoded(image)) for image, _ in theirs])
    assert got["y"] == [label for _, label in theirs]
    assert 'left out: "b/x.webp"' in stoker.run().messages()


def test_classes_have_the_same_numbers_in_every_set(stoker):
    for name in ("images/a", "images/b", "images/c", "valid/b", "valid/c"):
        stoker.write(f"{name}/1.jpg", JPEG)
    valid = table("image_folder", "valid", root="valid")
    assert samples(stoker, FOLDER, valid, name="valid")["y"] == [1, 2]
    stoker.write("valid/d/1.jpg", JPEG)
    assert 'the class "d", which the training set lacks' in refusal(stoker, FOLDER, valid)
    stated = 'data.train.class_names=["d", "c", "b", "a"]'
    assert samples(stoker, FOLDER, valid, stated, name="valid")["y"] == [2, 1, 0]


@pytest.mark.slow
def test_a_python_datasets_classes_count_too(stoker):
    for name in ("images/a", "images/b"):
        stoker.write(f"{name}/1.jpg", JPEG)
    stoker.write(
        "d.py",
        """
class Folder(list):
    def __init__(self, classes):
        super().__init__((0.0, at) for at in range(len(classes)))
        self.classes = classes
""",
    )
    theirs = {"target": "d.py:Folder", "args": {"classes": ["b"]}}
    assert samples(stoker, FOLDER, table("python", "valid", **theirs), name="valid")["y"] == [1]
    packed = [
        table("python", target="d.py:Folder", args={"classes": ["a", "b"]}),
        table("python", "valid", **theirs),
    ]
    model = "model={plugin='torch', target='torch.nn:PReLU', loss.target='torch.nn:MSELoss', "
    model += "optimizer.target='torch.optim:SGD'}"
    message = stoker("check", stoker.write("c.toml", CONFIG), *packed, model, status=2).stderr
    assert 'its class 0 is "b", but the training set\'s is "a"' in message


def test_images_of_one_size_are_dense_and_an_odd_one_is_named(stoker):
    write_images(stoker, [JPEG] * 200)
    record(stoker, FOLDER, "model={plugin='mlp'}")
    stoker.write("images/class/001.jpg", encoded(picture(9, 9)))
    assert "001.jpg) in data.train (plugin image_folder): it" in (
        message := failure(stoker, FOLDER)
    )
    assert "has the shape [3, 9, 9], but" in message


BAD = {
    "Premature end|premature end": JPEG[:-200],
    "Premature end": encoded(picture(), "JPEG", progressive=True)[:-200],
    "it is cut short": encoded(picture())[:-200],
    "a web page": b"<!DOCTYPE html>",
    "is empty": b"",
    "the limit is 268435456": png(30000, 30000, 8, 0, []),
}


@pytest.mark.parametrize(("cause", "content"), BAD.items(), ids=list(BAD))
def test_a_bad_image_is_named_whatever_part_is_cropped(stoker, cause, content):
    write_images(stoker, [JPEG, content, JPEG])
    message = failure(
        stoker,
        table("image_folder", root="images", transforms=[step("crop", size=2, position="start")]),
    )
    assert f"cannot read sample 1 ({stoker.folder}/images/class/001.jpg)" in message
    assert any(each in message for each in cause.split("|"))


def test_exactly_the_bad_images_are_skipped_on_two_ranks(stoker):
    write_images(stoker, [each for bad in BAD.values() for each in (JPEG, bad)])
    run = record(stoker, FOLDER, "data.on_error=skip", "runtime.ranks=2", "train.epochs=2")
    assert [each["sample"] for each in run.events("skipped")] == list(range(1, 12, 2))
    assert [batch["indices"] for batch in take_batches(stoker)] == [[0, 2], [4, 6], [8, 10]] * 2


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_crash_or_hang_in_a_transform_names_the_file(stoker, fault):
    write_images(stoker, [encoded(Image.new("L", (2, 2), value)) for value in (1, 7, 2)])
    dataset = table(
        "image_folder", root="images", transforms=[step("recorder", fault=fault, fault_at=7)]
    )
    impatient = ["runtime.hang_timeout=1s"] if fault == "hang" else []
    run = record(stoker, dataset, "data.on_error=skip", *impatient)
    (skipped,) = run.events("skipped")
    place = f"sample 1 ({stoker.folder}/images/class/001.jpg) in data.train.transforms.recorder"
    assert place in skipped["reason"]
    assert place in run.reports()[0]


def test_a_folder_without_classes_is_explained(stoker):
    stoker.write("images/1.jpg", JPEG)
    assert "lay it out as ROOT/CLASS/IMAGE" in refusal(stoker, FOLDER)


def test_a_changed_folder_is_refused_on_a_resume(stoker):
    write_images(stoker, [JPEG] * 3)
    record(stoker, FOLDER)
    (stoker.folder / "images").rename(stoker.folder / "moved")
    stoker("resume", "run", "train.epochs=2", "data.train.root=moved")
    write_images(stoker, [encoded(picture(seed=1), "JPEG")], "moved")
    assert "has changed" in stoker("resume", "run", "train.epochs=3", status=2).stderr


def test_a_plugin_whose_library_was_missing_says_so(stoker):
    for folder in ("bin", "lib"):
        shutil.copytree(BUILD / folder, stoker.folder / folder)
    shutil.copytree(
        BUILD / "tests/bare_plugins", stoker.folder / "lib/stoker/plugins", dirs_exist_ok=True
    )
    stoker.write("c.toml", CONFIG.replace("recorder", "mlp"))
    for dataset, library in {
        FOLDER: "libjpeg-turbo",
        table("audio", manifest="m.csv"): "libsndfile",
        table("synthetic", transforms=[step("log_mel", sample_rate=8000)]): "KISS FFT",
    }.items():
        command = ["bin/stoker", "check", "c.toml", dataset]
        ended = subprocess.run(
            command, cwd=stoker.folder, env=isolated_environment(), capture_output=True, text=True
        )
        assert ended.returncode == 2
        assert f"was built without {library}" in ended.stderr


@pytest.mark.parametrize("below", ["", "unsorted/", "light/"])
def test_images_are_predicted_by_name_wherever_they_lie(stoker, below):
    def plain(level):
        return encoded(Image.new("RGB", (2, 2), (level,) * 3), "PNG")

    for number in range(8):
        stoker.write(f"images/dark/{number}.png", plain(number))
        stoker.write(f"images/light/{number}.png", plain(255 - number))
    stoker.write(f"new/{below}b.png", plain(250))
    stoker.write(f"new/{below}a.png", plain(9))
    source = "{plugin='image_folder', root='images'}"
    stoker.train(LEARNING, f"data.train={source}", f"data.valid={source}", "train.steps=40")
    lines = stoker("predict", "run", "data.valid.root=new").stdout.splitlines()
    assert [line.split(",")[:4] for line in lines] == [
        ["index", "name", "class", "class_name"],
        ["0", f"{stoker.folder}/new/{below}a.png", "0", "dark"],
        ["1", f"{stoker.folder}/new/{below}b.png", "1", "light"],
    ]
