"""What the model "recorder" has been given."""

import io
import json
import math
import shutil

import numpy as np

CONFIG = """
[data]
batch_size = 4
workers = 1
shuffle = false
[model]
plugin = "recorder"
[train]
epochs = 1
[runtime]
threads = 1
"""


def inline(value):
    """As TOML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def table(plugin, name="train", **options):
    return f"data.{name}={inline({'plugin': plugin, **options})}"


def step(plugin, **options):
    return {"plugin": plugin, **options}


def _batches_in(path):
    with path.open("rb") as file:
        while line := file.readline():
            batch = json.loads(line)
            for name, (dtype, *shapes) in batch.pop("fields").items():
                dtype = np.dtype("uint16" if dtype == "bfloat16" else dtype)
                batch[name] = [
                    np.frombuffer(file.read(math.prod(each) * dtype.itemsize), dtype).reshape(each)
                    for each in shapes
                ]
            assert file.read(1) == b"\n"
            yield batch


def take_batches(stoker, name="train"):
    """Of all ranks together, in order, with a list of rows for each field."""
    whole = {}
    for path in sorted(stoker.folder.glob("batches-*")):
        for when, part in {
            (each.pop("step"), each.pop("number")): each
            for each in _batches_in(path)
            if each.pop("set") == name and each["step"] > 0  # Step 0 is the sanity check.
        }.items():
            for key, rows in part.items():
                whole.setdefault(when, {}).setdefault(key, []).extend(rows)
    return [whole[when] for when in sorted(whole)]


def forget(stoker):
    shutil.rmtree(stoker.folder / "run", ignore_errors=True)
    for path in stoker.folder.glob("batches-*"):
        path.unlink()


def record(stoker, *overrides, **options):
    forget(stoker)
    return stoker.train(CONFIG, *overrides, **options)


def joined(batches):
    return {key: [row for batch in batches for row in batch[key]] for key in batches[0]}


def samples(stoker, *overrides, name="train"):
    record(stoker, *overrides)
    return joined(take_batches(stoker, name))


def refusal(stoker, *overrides):
    return stoker.refused(CONFIG, *overrides)


def failure(stoker, *overrides):
    return record(stoker, *overrides, status=None).stderr


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def arrays(stoker, name="train", transforms=(), **fields):
    """The override for an npy dataset of these."""
    files = {key: stoker.write(f"{name}-{key}.npy", saved(np.save, fields[key])) for key in fields}
    return table("npy", name, fields=files, transforms=transforms)


def assert_same(rows, expected, tolerance=0):
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, map(np.asarray, expected), strict=True):
        assert row.shape == wanted.shape
        if tolerance:
            np.testing.assert_allclose(row.astype(float), wanted, rtol=0, atol=tolerance)
        else:
            np.testing.assert_array_equal(row, wanted)
