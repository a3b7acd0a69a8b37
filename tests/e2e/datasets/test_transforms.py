"""The transforms that ship, beside torchvision and torchaudio."""

import numpy as np
import pytest
import torch

from media_files import encoded, picture, planes, sound
from recording import arrays, assert_same, failure, inline, refusal, samples, step, table

NOISE = np.random.default_rng(0).integers(0, 256, (2, 3, 61, 90), "u1")


@pytest.fixture
def vision():
    from torchvision.transforms import v2

    return v2


def transformed(stoker, x, *transforms, epochs=1):
    return samples(stoker, arrays(stoker, x=x, transforms=transforms), f"train.epochs={epochs}")[
        "x"
    ]


def side_by_side(stoker, cases):
    """The results of many (values, transform) from one run."""
    fields = {f"f{at}": values for at, (values, _) in enumerate(cases)}
    steps = [each | {"fields": f"f{at}"} for at, (_, each) in enumerate(cases)]
    got = samples(stoker, arrays(stoker, transforms=steps, **fields))
    return [got[name] for name in fields]


@pytest.mark.parametrize(("dtype", "tolerance"), [("u1", 1), ("f4", 5e-3)])
def test_resize(stoker, vision, dtype, tolerance):
    x = NOISE.astype(dtype)
    modes = {"bilinear": "BILINEAR", "bicubic": "BICUBIC", "nearest": "NEAREST_EXACT"}
    cases = [
        (size, mode)
        for size in ([40], [33, 200], [150, 37], [7, 9], [61, 90], [2, 3])
        for mode in modes
    ]
    cases = [each for each in cases if each[1] != "nearest" or each[0] in ([7, 9], [61, 90], [40])]
    got = side_by_side(
        stoker, [(x, step("resize", size=size, interpolation=mode)) for size, mode in cases]
    )
    for rows, (size, mode) in zip(got, cases, strict=True):
        theirs = vision.Resize(size, vision.InterpolationMode[modes[mode]])(torch.from_numpy(x))
        assert rows[0].dtype == dtype
        assert_same(rows, theirs.numpy(), tolerance * (2 if mode == "bicubic" else 1))
        assert np.abs(np.array(rows, float) - theirs.numpy()).mean() < 0.1


def test_center_crop_flip_and_transpose(stoker, vision):
    x = NOISE.astype("i2")
    sizes = [[30], [20, 33], [58, 87], [64, 95], [66, 10]]
    cases = [(step("crop", size=size), vision.CenterCrop(size)) for size in sizes]
    cases += [
        (step("flip", p=1), vision.functional.horizontal_flip),
        (step("flip", p=1, direction="vertical"), vision.functional.vertical_flip),
        (step("transpose", axes=[1, 2, 0]), lambda x: x.permute(0, 2, 3, 1)),
    ]
    for values in (x, NOISE):
        got = side_by_side(stoker, [(values, ours) for ours, _ in cases])
        for rows, (_, theirs) in zip(got, cases, strict=True):
            assert_same(rows, theirs(torch.from_numpy(values)).numpy())


def test_normalise_and_cast(stoker, vision):
    moments = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    scaled = vision.ToDtype(torch.float32, scale=True)(torch.from_numpy(NOISE))
    wide = (np.random.default_rng(0).normal(size=(2, 4000)) * np.logspace(-9, 4, 4000)).astype("f4")
    large = np.array([[2**62 + 1], [-5]])
    own = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)
    cases = [
        (NOISE, step("normalise", **moments), vision.Normalize(**moments)(scaled).numpy(), 1e-6),
        (wide, step("normalise"), own, 1e-5),
        (NOISE, step("cast", dtype="float32", scale=True), NOISE.astype("f4") / 255, 0),
        (scaled.numpy(), step("cast", dtype="uint8", scale=True), NOISE, 0),
        (wide, step("cast", dtype="float16"), wide.astype("f2"), 0),
        (wide.astype("f2"), step("cast", dtype="float64"), wide.astype("f2"), 0),
        (
            wide,
            step("cast", dtype="bfloat16"),
            torch.from_numpy(wide).bfloat16().view(torch.uint16).numpy(),
            0,
        ),
        (wide, step("cast", dtype="int32"), wide.astype("i4"), 0),
        (large.astype(">i8"), step("cast", dtype="int64"), large, 0),
    ]
    for rows, case in zip(side_by_side(stoker, [each[:2] for each in cases]), cases, strict=True):
        assert_same(rows, *case[2:])
    narrowed = arrays(stoker, x=large, transforms=[step("cast", dtype="uint8")])
    assert "which uint8 can't hold" in failure(stoker, narrowed)


def places(height, width):
    return np.stack(np.mgrid[:height, :width])


def test_random_resized_crop_draws_as_torchvision_does_and_scales_what_it_drew(stoker, vision):
    from scipy.stats import ks_2samp

    # Scaled up by the nearest value, the first and last of a grid's places show the window.
    grid = np.tile(places(30, 45).astype("u1"), (2, 1, 1, 1))
    crop = step("random_resized_crop", size=48, fields=["x", "grid"], masks="grid")
    x = NOISE[:, :, :30, :45]
    got = samples(stoker, arrays(stoker, x=x, grid=grid, transforms=[crop]), "train.epochs=400")
    ours = np.array(
        [[*each[:, 0, 0], *(each[:, -1, -1] - each[:, 0, 0] + 1)] for each in got["grid"]], int
    )
    torch.manual_seed(0)
    drawn = [
        vision.RandomResizedCrop(48).make_params([torch.from_numpy(x[0])]) for _ in range(2000)
    ]
    for column, name in enumerate(("top", "left", "height", "width")):
        assert ks_2samp(ours[:, column], [each[name] for each in drawn]).pvalue > 0.001
    theirs = [
        vision.functional.resized_crop(torch.from_numpy(x[at % 2]), *window, [48, 48]).numpy()
        for at, window in enumerate(ours[:50].tolist())
    ]
    assert_same(got["x"][:50], theirs, 1)


def test_a_random_crop_reaches_every_place_and_a_flip_has_its_chance(stoker):
    x = np.arange(1, 10, dtype="u1").reshape(1, 3, 3)
    got = transformed(
        stoker, x, step("crop", size=3, position="random", padding=1, fill=99), epochs=100
    )
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], 1, constant_values=99), (3, 3))
    assert {each.tobytes() for each in got} == {each.tobytes() for row in windows for each in row}
    flipped = [
        each[0, 0] == 3 for each in transformed(stoker, x.repeat(1000, 0), step("flip", p=0.25))
    ]
    assert 200 < sum(flipped) < 300


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"n_mels": 40}, {"n_mels": 40, "n_fft": 400, "hop_length": 160}),
        (
            {
                "n_fft": 512,
                "win_length": 301,
                "hop_length": 99,
                "f_min": 50,
                "f_max": 7000,
                "n_mels": 64,
            },
        )
        * 2,
        (
            {"mel_scale": "slaney"},
            {"n_mels": 80, "hop_length": 160, "mel_scale": "slaney", "norm": "slaney"},
        ),
    ],
)
def test_log_mel(stoker, ours, theirs):
    from torchaudio.transforms import MelSpectrogram

    clips = [
        np.random.default_rng(size).uniform(-0.5, 0.5, size).astype("f4") for size in (3200, 1777)
    ]
    clips[0][1000:2000] = 0
    for number, clip in enumerate(clips):
        stoker.write(f"{number}.wav", sound(clip, 16000, subtype="FLOAT"))
    manifest = stoker.write("m.csv", "wav\n0.wav\n1.wav")
    got = samples(stoker, table("audio", manifest=manifest, transforms=[step("log_mel", **ours)]))
    expected = [MelSpectrogram(16000, **theirs)(torch.from_numpy(each)) for each in clips]
    assert_same(got["x"], [each.clamp(min=1e-10).log().numpy() for each in expected], 2e-3)


def test_augmentation_differs_by_sample_and_epoch_but_not_by_workers_or_ranks(stoker):
    for number in range(6):
        stoker.write(f"images/a/{number}.jpg", encoded(picture(), "JPEG"))
    dataset = table(
        "image_folder", root="images", transforms=[step("random_resized_crop", size=8), "flip"]
    )
    runs = [
        samples(stoker, dataset, "train.epochs=2", "data.shuffle=true", *crew)["x"]
        for crew in ([], ["data.workers=0"], ["data.workers=2", "runtime.ranks=3"], ["seed=1"])
    ]
    assert len({each.tobytes() for each in runs[0] + runs[3]}) == 24
    assert_same(runs[1], runs[0])
    assert_same(runs[2], runs[0])


PYTHON = """
import numpy as np
from PIL import Image

class Files:
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return Image.open(f"images/a/{index}.png"), 0

def stream():
    for index in range(3):
        yield np.asarray(Image.open(f"images/a/{index}.png")).transpose(2, 0, 1), 0
"""


@pytest.mark.parametrize(("target", "growth"), [("Files", 9), ("Files", 0), ("stream", 0)])
def test_they_follow_a_python_dataset_too(stoker, vision, target, growth):
    files = [encoded(picture(20 + growth * at, 30, at)) for at in range(3)]
    for number, content in enumerate(files):
        stoker.write(f"images/a/{number}.png", content)
    dataset = table(
        "python",
        target=f"{stoker.write('d.py', PYTHON)}:{target}",
        transforms=[step("resize", size=[8, 9])],
    )
    theirs = [vision.Resize([8, 9])(torch.tensor(planes(each))).numpy() for each in files]
    assert_same(samples(stoker, dataset)["x"], theirs, 1)


def test_one_number_does_not_crop_sound_to_a_square(stoker):
    stereo = arrays(stoker, x=np.zeros((3, 2, 400)), transforms=[step("crop", size=100)])
    assert "may be no image" in refusal(stoker, stereo)


def test_a_list_is_overridden_by_name_or_replaced_and_a_resume_keeps_it(stoker):
    def shape(*overrides):
        return samples(stoker, dataset, *overrides)["x"][0].shape

    dataset = arrays(
        stoker,
        x=NOISE,
        transforms=[step("crop", size=20), step("resize", size=[5, 6]), step("crop", size=4)],
    )
    assert shape() == (3, 4, 4)
    assert shape("data.train.transforms.crop_2=false", "data.train.transforms.resize.size=7") == (
        3,
        7,
        7,
    )
    assert shape("data.train.transforms=[]") == (3, 61, 90)
    assert shape(
        f"vars.small={inline([step('crop', size=2)])}", "data.train.transforms=${vars.small}"
    ) == (3, 2, 2)
    stoker("resume", "run", "train.epochs=2")
    added = stoker("resume", "run", "train.epochs=3", "data.train.transforms.flip.p=1", status=2)
    assert 'transforms was ["crop"], and is now ["crop", "flip"]' in added.stderr


@pytest.mark.parametrize(
    ("transforms", "cause"),
    [
        ([step("resise", size=3)], "did you mean 'resize'?"),
        ([step("resize", sise=3)], "did you mean data.train.transforms.resize.size?"),
        ([{"size": 3}], "plugin is empty"),
        (step("flip"), "must be a list"),
        (["idx"], "is a dataset, not a transform"),
        ([step("flip", fields="image")], "is for the field image, but data.train has"),
        ([step("transpose", axes=[1, 2, 0]), "flip"], "it needs channels first"),
        ([step("normalise", mean=[0.5, 0.5], std=1)], "it has 2 values"),
        ([step("normalise", mean=127, std=60)], "set scale = false"),
        (["log_mel"], "it needs sound as float32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_transform_that_does_not_fit_is_refused(stoker, transforms, cause):
    assert cause in refusal(stoker, arrays(stoker, x=NOISE, transforms=transforms))


@pytest.mark.parametrize(("transform", "warns"), [("normalise", True), ("flip", False)])
def test_an_evaluation_set_that_lacks_a_fixed_transform_gets_a_warning(stoker, transform, warns):
    split = "data.valid={split_from='train', split_size=0.5}"
    got = samples(stoker, arrays(stoker, x=NOISE, transforms=[transform]), split, name="valid")
    assert_same(got["x"], NOISE[got["indices"]])
    assert ("data.valid has no transforms" in stoker.run().messages()) == warns
