import io
import tarfile

import pytest
from braceexpand import braceexpand

from recording import refusal, samples, table

PATTERNS = [
    "a{000..012..4}",
    "b{12..8}",
    "c{10..0..-5}",
    "d{8..010}",
    "e{-02..2..2}",
    "f{0..10..0}",
    "g{a..e..2}{Z..b}{C..A}",
    "{h,i{0..2},j{x,y{1,2}}}-{0,1}",
    "k{,1,{2..3}}",
    "l{x}{{1,2}}{}{1..}{1..b}{1...3}",
    r"m\{1,2\}{a\,b,c}",
    "n{7..7}{1..2,3}",
    "o{20240101000000..20240101000001}",
]


def test_shards_are_those_that_webdatasets_braceexpand_names(stoker):
    patterns = [f"{each}.tar" for each in PATTERNS]
    names = [name for pattern in patterns for name in braceexpand(pattern)]
    for number, name in enumerate(names):
        with tarfile.open(stoker.folder / name, "w") as shard:
            member = tarfile.TarInfo("0.cls")
            member.size = len(str(number))
            shard.addfile(member, io.BytesIO(str(number).encode()))
    assert samples(stoker, table("tar", shards=patterns))["y"] == list(range(len(names)))


@pytest.mark.parametrize(
    "pattern",
    [
        "{-9223372036854775808..9223372036854775807}",
        "{a,b}" * 40,
        "{{1..600000},{1..600000}}",
        "{1..900000}" + "x" * 1000,
        "{a," * 2000 + "}" * 2000,
    ],
    ids=["range", "product", "sum", "length", "depth"],
)
def test_an_expansion_is_bounded(stoker, pattern):
    assert "which is the limit" in refusal(stoker, table("tar", shards=pattern))
