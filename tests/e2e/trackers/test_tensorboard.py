"""Read back by TensorBoard's own loader."""

import io
import math
import shutil

import numpy as np
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata as hparams
from tensorboard.util.tensor_util import make_ndarray

from harness import LEARNING

TRACKED = "trackers.tensorboard={}"


def load(run):
    loader = EventAccumulator(str(run.path / "tensorboard"), tensor_size_guidance={"scalars": 0})
    return loader.Reload()


def series(loader, tag):
    return [(each.step, make_ndarray(each.tensor_proto)) for each in loader.Tensors(tag)]


def assert_has_each_point_once(run, *names):
    for name in ("train/loss", "valid/loss", *names):
        assert series(load(run), name) == [
            (step, np.float32(value)) for step, value in run.series(name).items()
        ]


def test_scalars_images_text_and_hyperparameters_arrive(stoker):
    run = stoker.train(LEARNING, TRACKED, "hooks.logger={media=true, extremes=true}")
    assert_has_each_point_once(run)
    loader = load(run)
    assert math.isnan(series(loader, "extreme")[0][1])
    assert series(loader, "samples/words") == [(2, b"    <b>*not* markup</b>\n    12:30:00")]
    ((step, (_, _, png)),) = series(loader, "samples/../a picture")
    pixels = np.array(Image.open(io.BytesIO(png)))
    assert (step, pixels.shape, pixels[0, 1].tolist(), pixels[1, 2].tolist()) == (
        2,
        (2, 3, 3),
        [0, 255, 0],
        [7, 8, 9],
    )
    contents = loader.PluginTagToContent("hparams")
    given = hparams.parse_session_start_info_plugin_data(
        contents[hparams.SESSION_START_INFO_TAG]
    ).hparams
    assert (
        given["model.lr"].number_value,
        given["model.schedule"].string_value,
        given["data.shuffle"].bool_value,
    ) == (0.05, "cosine", True)
    assert (
        hparams.parse_session_end_info_plugin_data(contents[hparams.SESSION_END_INFO_TAG]).status
        == 1
    )


def test_after_a_rewind_only_the_new_values_remain(stoker):
    run = stoker.train(LEARNING, TRACKED, "hooks.logger.names=['x']", "checkpoint.every_steps=10")
    shutil.rmtree(run.checkpoint(20))
    stoker("resume", "run", "hooks.logger.scale=2", "train.steps=15")
    assert run.series("x")[15] == 30
    assert_has_each_point_once(run, "x")


def test_a_torn_tail_from_a_killed_tracker_is_dropped(stoker):
    run = stoker.train(LEARNING, TRACKED, "hooks.spy.stop_after=6", status=143)
    (file,) = (run.path / "tensorboard").iterdir()
    file.write_bytes(file.read_bytes() + b"\x20\0\0\0torn")
    stoker("resume", "run", "hooks.spy=false")
    assert b"torn" not in file.read_bytes()
    assert_has_each_point_once(run)
