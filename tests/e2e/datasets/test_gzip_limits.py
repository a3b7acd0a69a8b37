"""Each bomb is refused under a limit on memory that is far below what it would unpack to."""

import gzip
import io
import zipfile

import numpy as np
import pytest

from idx_files import idx_bytes
from recording import CONFIG, assert_same, samples, saved, table

ROWS = np.arange(12, dtype="u1").reshape(4, 3)
NPY = saved(np.save, ROWS)
CSV = table("csv", path="bomb", label="y")
IDX = table("idx", images="bomb", labels="bomb")
FIELDS = table("npy", fields={"x": "bomb"})
RATIO = "the limit is 200 times as many"
NOISE = np.random.default_rng(0).bytes(4 << 20)


def refusal(stoker, content, dataset):
    stoker.write("bomb", content)
    return stoker.refused(CONFIG, dataset, prefix=["prlimit", f"--as={1 << 30}"])


@pytest.mark.parametrize(
    ("dataset", "start", "filling", "cause"),
    [
        (IDX, idx_bytes(ROWS), b"\0", "more than 24 bytes, which is the limit"),
        (IDX, b"", b"\0", "is not an IDX file"),
        (IDX, b"\0\0\x08\x02" + b"\xff" * 8, b"\0", "its header promises"),
        (FIELDS, NPY, b"\0", f"more than {len(NPY)} bytes, which is the limit"),
        (table("npy", tokens="bomb", dtype="uint8", window=4), NOISE, b"\0", RATIO),
        (CSV, b"a,y\n", b"1", RATIO),
        (CSV, b"a,y\n1,0\n", b"\n", RATIO),
        (table("audio", manifest="bomb"), b"wav\n", b" ", RATIO),
        (table("tar", shards="bomb"), b"", b"\0", RATIO),
    ],
    ids=["idx", "no idx", "huge idx", "npy", "tokens", "a row", "blank rows", "manifest", "tar"],
)
def test_a_gzip_of_four_gigabytes_is_refused(stoker, dataset, start, filling, cause):
    bomb = gzip.compress(start, 1) + gzip.compress(filling * (1 << 22)) * 1024
    assert cause in refusal(stoker, bomb, dataset)


def test_a_member_of_an_npz_is_held_to_its_header(stoker):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", NPY + bytes(1 << 22))
    assert "the limit is what a NumPy header in it states" in refusal(
        stoker, file.getvalue(), FIELDS
    )


@pytest.mark.slow
def test_what_is_within_the_limits_is_read(stoker):
    stoker.write("bomb", gzip.compress(saved(np.save, np.zeros((2, 40 << 20), "u1"))))
    checked = stoker("check", stoker.write("c.toml", CONFIG), FIELDS)
    assert f"2 samples of x: uint8 [{40 << 20}]" in checked.stderr
    stoker.write("bomb", gzip.compress(b"a,y\n1,0" + b"\n" * 10**6) + gzip.compress(b"2,1\n"))
    assert_same(samples(stoker, CSV)["x"], [[1], [2]])
    assert "truncated or damaged" in refusal(stoker, gzip.compress(b"a,y\n1,0\n")[:-3], CSV)
