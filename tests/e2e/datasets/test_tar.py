import gzip
import subprocess
import tarfile

import numpy as np
import pytest

from media_files import encoded, picture, planes, shard, sound, tone
from recording import assert_same, failure, record, refusal, samples, saved, table

IMAGES = [encoded(picture(6, 8, seed), ("JPEG", "PNG")[seed % 2]) for seed in range(7)]
TAR = table("tar", shards="s-{08..11}.tar")


def files_of(numbers, folder=""):
    files = {}
    for number in numbers:
        files[f"{folder}{number}.cls"] = b"%d\n" % (number % 3)
        files[f"{folder}{number}.{('jpg', 'PNG')[number % 2]}"] = IMAGES[number]
        files[f"{folder}{number}.json"] = b'{"n": %d}' % number
    return files


def write_shards(stoker):
    """Uneven, with an empty one, and in every dialect."""
    deep = "v1.0/" + "long/" * 25
    stoker.write(
        "s-08.tar", shard(files_of(range(4), deep) | {"README.md": b"hi", "._9.jpg": b"x"})
    )
    stoker.write("s-09.tar", shard({}))
    stoker.write("s-10.tar", gzip.compress(shard(files_of([4], deep), tarfile.GNU_FORMAT)))
    stoker.write("s-11.tar", shard(files_of([5, 6], deep), tarfile.USTAR_FORMAT))


@pytest.mark.parametrize(
    "shards", ["s-{08..11}.tar", "s-*.tar", ".", ["s-0{8,9}.tar", "s-10.tar", "s-11.tar"]], ids=str
)
def test_shards_give_their_samples_in_order(stoker, shards):
    write_shards(stoker)
    got = samples(stoker, table("tar", shards=shards))
    assert_same(got["x"], list(map(planes, IMAGES)))
    assert got["y"] == [0, 1, 2, 0, 1, 2, 0]
    assert [bytes(each) for each in got["json"]] == [b'{"n": %d}' % at for at in range(7)]


def test_uneven_shards_count_each_sample_once_on_three_ranks(stoker):
    write_shards(stoker)
    valid = table("tar", "valid", shards=".")
    got = samples(stoker, TAR, valid, "runtime.ranks=3", "data.shuffle=true")
    assert sorted(got["indices"]) == list(range(7)) != got["indices"]
    assert_same(got["x"], [planes(IMAGES[index]) for index in got["indices"]])
    assert stoker.run().series("valid/samples") == {2: 7}


def test_sounds_and_arrays_under_names_of_ones_own(stoker):
    files = {}
    for number in (1, 2):
        files[f"{number}.flac"] = sound(tone(100 * number), form="FLAC")
        files[f"{number}.mel.npy"] = saved(np.save, np.arange(6.0 * number).reshape(3, -1).T)
    stoker.write("s.tar", shard(files))
    got = samples(
        stoker, table("tar", shards="s.tar", fields={"wave": "wav;flac", "mel": "mel.npy"})
    )
    assert_same(got["wave"], [tone(100), tone(200)])
    assert_same(got["mel"], [np.arange(6.0 * number).reshape(3, -1).T for number in (1, 2)])


def test_an_image_and_its_mask_must_be_told_apart(stoker):
    mask = picture(6, 8).quantize(5)
    dataset = table(
        "tar", shards=stoker.write("s.tar", shard({"0.jpg": IMAGES[0], "0.png": encoded(mask)}))
    )
    assert "any of which may be x" in refusal(stoker, dataset)
    got = samples(stoker, dataset, "data.train.fields={x='jpg', y='png'}", "data.train.masks=y")
    assert_same(got["y"], [[np.asarray(mask)]])


def test_what_the_tar_program_packs_with_hard_links(stoker):
    for name, content in files_of(range(3), "d/").items():
        stoker.write(name, content)
    (stoker.folder / "d/2.cls").unlink()
    (stoker.folder / "d/2.cls").hardlink_to(stoker.folder / "d/1.cls")
    subprocess.run(["tar", "--sort=name", "-cf", "s.tar", "./d"], cwd=stoker.folder, check=True)
    assert samples(stoker, table("tar", shards="s.tar"))["y"] == [0, 1, 1]


WHOLE = shard(files_of(range(3)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (WHOLE[:1700], "is truncated"),
        (WHOLE[:1024], "lacks the zeros that end"),
        (WHOLE[:1024] + b"?" + WHOLE[1025:], "no header at byte 1024"),
        (b"PK\x03\x04" + bytes(600), "a zip archive"),
        (shard({"a" * (2 << 20) + ".cls": b"1"}), "the limit is 1 MiB"),
        (shard({f"{at}.cls": b"%d" % (at % 2 if at else 255) for at in range(9)}), "the label 255"),
        (shard({}), "there is no sample"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_shard_is_named(stoker, content, cause):
    message = refusal(stoker, table("tar", shards=stoker.write("s.tar", content)))
    assert cause in message
    assert f"{stoker.folder}/s.tar" in message


def test_files_that_are_not_side_by_side_are_explained(stoker):
    stoker.write(
        "s.tar", shard(dict(sorted(files_of(range(3)).items(), key=lambda each: each[0][2:])))
    )
    assert "next to each other" in refusal(stoker, table("tar", shards="s.tar"))


def test_a_sample_that_lacks_a_file_is_named(stoker):
    files = files_of(range(3))
    del files["1.cls"]
    message = failure(stoker, table("tar", shards=stoker.write("s.tar", shard(files))))
    assert f"sample 1 ({stoker.folder}/s.tar:1)" in message
    assert 'no file that ends in "cls"' in message


def test_a_kept_index_is_built_once_and_again_when_it_is_stale_or_damaged(stoker):
    def builds(count):
        assert len(samples(stoker, TAR, "data.train.index=kept/index")["y"]) == count
        return "index is now in" in stoker.run().messages()

    write_shards(stoker)
    assert [builds(7), builds(7)] == [True, False]
    stoker.write("s-09.tar", shard(files_of([0])))
    assert builds(8)
    stoker.write("kept/index", (stoker.folder / "kept/index").read_bytes()[:-8])
    assert builds(8)
    assert [each.name for each in (stoker.folder / "kept").iterdir()] == ["index"]
    assert "is no index" in refusal(stoker, TAR, "data.train.index=s-08.tar")


def test_changed_shards_are_refused_on_a_resume(stoker):
    dataset = table("tar", shards=stoker.write("s.tar", WHOLE))
    record(stoker, dataset)
    stoker("resume", "run", "train.epochs=2")
    stoker.write("s.tar", shard(files_of([0, 2, 1])))
    assert "has changed" in stoker("resume", "run", "train.epochs=3", status=2).stderr
