import gzip

import numpy as np
import pytest

from harness import SCRIPTED
from idx_files import CONFIG, idx_bytes, images, labels, write_set

IMAGES, LABELS = idx_bytes(images()), idx_bytes(labels())
VALID = "data.valid={plugin='idx', images='vi', labels='vl'}"


def with_label(label, kind="u1"):
    changed = labels()
    changed[17] = label
    return idx_bytes(changed, kind)


@pytest.mark.parametrize(
    ("image_file", "label_file"),
    [
        (gzip.compress(IMAGES), gzip.compress(LABELS)),
        (gzip.compress(IMAGES[:300]) + gzip.compress(IMAGES[300:]) + bytes(9), LABELS),
        (IMAGES, idx_bytes(labels(), "i4")),
        (idx_bytes(images(shape=(12,))), idx_bytes(labels(), "i2")),
        (idx_bytes(images().astype("f4") * np.float32(1 / 255), "f4"), LABELS),
        (idx_bytes(images().astype("f4") * np.float32(1 / 255), "f8"), LABELS),
    ],
    ids=["gzip", "gzip in parts", "wide labels", "flat", "floats", "doubles"],
)
def test_every_form_of_the_same_data_gives_the_same_weights(stoker, image_file, label_file):
    write_set(stoker)
    plain = stoker.train(CONFIG, out="plain")
    stoker.write("images", image_file)
    stoker.write("labels", label_file)
    assert stoker.train(CONFIG).weights() == plain.weights()


def test_a_file_that_compresses_a_thousandfold(stoker):
    stoker.write("images", gzip.compress(idx_bytes(np.zeros((30, 300, 300)))))
    stoker.write("labels", LABELS)
    assert "30 samples of x: uint8 [300, 300]" in stoker("check", stoker.write("c", CONFIG)).stderr


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("images", IMAGES[:-5], "is truncated: its shape [30, 4, 3] takes 360 bytes"),
        ("images", IMAGES[:7], "ends inside its header"),
        ("images", gzip.compress(IMAGES)[:-20], "truncated or damaged"),
        ("images", gzip.compress(IMAGES[:-5]), "is truncated"),
        ("images", IMAGES + b"extra", "longer than its header says"),
        ("images", b"", "is empty"),
        ("images", b"<!DOCTYPE html>", "a web page"),
        ("images", b"label,pixel\n1,2\n", "is not an IDX file"),
        ("images", LABELS, "swapped"),
        ("labels", IMAGES, "not labels"),
        ("labels", idx_bytes(labels(29)), "has 29 labels"),
        ("labels", with_label(200), "sample 17 of"),
        ("labels", with_label(-1, "i1"), "the label -1, which is out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(stoker, name, content, cause):
    write_set(stoker)
    stoker.write(name, content)
    message = stoker.refused(CONFIG)
    assert str(stoker.folder / name) in message
    assert cause in message
    assert f"c.toml:{7 if name == 'images' else 8}: data.train.{name}" in message


def test_a_missing_file_is_named(stoker):
    assert f"{stoker.folder}/images: No such file" in stoker.refused(CONFIG)


def test_classes_says_what_is_in_range(stoker):
    write_set(stoker)
    assert "has the label 2, which is out" in stoker.refused(CONFIG, "data.train.classes=2")
    stoker.write("labels", with_label(200))
    stoker.train(CONFIG, "data.train.classes=201")
    stoker.write("labels", idx_bytes(labels() * 4 + 1))
    stoker.train(CONFIG, out="with gaps")


@pytest.mark.parametrize(
    ("valid_images", "valid_labels", "overrides", "file", "cause"),
    [
        (IMAGES, LABELS, ["model.outputs=2"], "labels", "labels up to 2, which is out of range"),
        (IMAGES, with_label(3), [], "vl", "labels up to 3, which is out of range"),
        (idx_bytes(images(shape=(5, 5))), LABELS, [], "vi", "25 numbers a sample"),
        (IMAGES, idx_bytes(labels(), "f4"), [], "vl", "needs one integer label"),
        (IMAGES, LABELS, ["model.loss=mse", "model.outputs=3"], "labels", "model needs 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_does_not_fit_names_the_file(
    stoker, valid_images, valid_labels, overrides, file, cause
):
    write_set(stoker)
    stoker.write("vi", valid_images)
    stoker.write("vl", valid_labels)
    message = stoker.refused(CONFIG, VALID, *overrides)
    assert f"({stoker.folder / file})" in message
    assert cause in message


def test_a_label_that_only_training_meets_is_named_too(stoker):
    bad = ["data.shuffle=false", "data.train.fault=label", "data.train.fault_at=5"]
    run = stoker.train(SCRIPTED, "model={plugin='mlp'}", *bad, status=1)
    assert "sample 5 has the label 77 in the field y of data.train (/scripted/labels)" in run.stderr


def test_only_images_to_predict_need_no_labels(stoker):
    write_set(stoker)
    stoker.write("few", idx_bytes(images()[:5]))
    stoker.train(CONFIG)
    unlabelled = "data.new={plugin='idx', images='few'}"
    assert "data.new.labels: it is missing" in stoker.refused(CONFIG, unlabelled)
    for words in [[unlabelled], [unlabelled, "data.new.labels=labels"]]:
        assert len(stoker("predict", "run", *words).stdout.splitlines()) == 1 + 5
