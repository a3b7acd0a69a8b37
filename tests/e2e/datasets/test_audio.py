import json

import numpy as np
import pytest

from media_files import sound, tone
from recording import assert_same, failure, refusal, samples, table

LONG = tone(8000)
AUDIO = table("audio", manifest="lists/m")


def listing(stoker, *files):
    for number, content in enumerate(files):
        stoker.write(f"lists/{number}.wav", content)
    stoker.write("lists/m", "path\n" + "".join(f"{at}.wav\n" for at in range(len(files))))


def test_every_encoding_gives_the_same_sound(stoker):
    forms = [("WAV", each) for each in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")]
    forms += [("FLAC", "PCM_16"), ("FLAC", "PCM_24"), ("WAVEX", "PCM_16")]
    stereo = sound(np.stack([2 * LONG, 0 * LONG], 1))
    listing(stoker, *(sound(LONG, 8000, *each) for each in forms), stereo)
    assert_same(samples(stoker, AUDIO)["x"], [LONG] * 8)
    listing(stoker, stereo, sound(LONG))
    got = samples(stoker, AUDIO, "data.train.channels=2")["x"]
    assert_same(got, [[2 * LONG, 0 * LONG], [LONG, LONG]])


def test_resampling_keeps_a_tone_and_drops_what_is_too_high(stoker):
    listing(
        stoker,
        sound(tone(4410, 44100), 44100),
        sound(tone(800)),
        sound(tone(4800, 48000, 9000), 48000),
    )
    got = samples(stoker, AUDIO, "data.train.sample_rate=16000")["x"]
    assert [len(each) for each in got] == [1600] * 3
    expected = [tone(1600, 16000)] * 2 + [np.zeros(1600)]
    assert_same([each[300:-300] for each in got], [each[300:-300] for each in expected], 1e-4)


def test_an_evaluation_set_gets_the_training_sets_rate(stoker):
    listing(stoker, sound(LONG))
    stoker.write("v.wav", sound(tone(1600, 16000), 16000))
    valid = table("audio", "valid", manifest=stoker.write("v.csv", "file\nv.wav"))
    assert len(samples(stoker, AUDIO, valid, name="valid")["x"][0]) == 800


def lines(*entries):
    return "".join(json.dumps(each) + "\n" for each in entries)


SPEECHBRAIN = {
    "one": {
        "wav": {"file": "{data_root}/a.flac", "start": 2000, "stop": 6000},
        "length": 0.5,
        "label": "yes",
        "words": "sí",
    },
    "two": {"wav": "{data_root}/a.flac", "length": 1.0, "label": "no", "words": "a, b"},
}
NEMO = [
    {"audio_filepath": "a.flac", "offset": 0.25, "duration": 0.5, "label": "yes", "words": "sí"},
    {"audio_filepath": "a.flac", "duration": 1.0, "label": "no", "words": "a, b"},
]
MANIFESTS = {
    "SpeechBrain's CSV": "ID,duration,wav,start,stop,label,words\n"
    "1,0.5,$data_root/a.flac,2000,6000,yes,sí\n"
    '2,1,$data_root/a.flac,0,0,no,"a, b"\n',
    "SpeechBrain's JSON": json.dumps(SPEECHBRAIN, indent=2),
    "the same on one line": json.dumps(SPEECHBRAIN),
    "a start and a duration": "file,start,duration,label,words\n"
    'a.flac,0.25,0.5,yes,sí\na.flac,,,no,"a, b"',
    "times": 'file,start_time,end_time,label,words\na.flac,0.25,0.75,yes,sí\na.flac,0,1,no,"a, b"',
    "JSON lines": lines(*NEMO),
    "a JSON array": json.dumps(NEMO, indent=1).encode("utf-8-sig"),
    "a spreadsheet's": "Clips\r\nPath;Start;End;Label;Words\r\n"
    "a.flac;0,25;0,75;yes;sí\r\na.flac;;;no;a, b\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("manifest", MANIFESTS.values(), ids=MANIFESTS)
def test_every_kind_of_manifest_gives_the_same_segments(stoker, manifest):
    stoker.write("sounds/a.flac", sound(LONG, form="FLAC"))
    stoker.write("lists/m", manifest)
    got = samples(stoker, AUDIO, "data.train.root=sounds", "data.train.text=words")
    assert_same(got["x"], [LONG[2000:6000], LONG])
    assert got["y"] == [1, 0]
    assert [bytes(each).decode() for each in got["text"]] == ["sí", "a, b"]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ("clip,label\n0.wav,a", 'row 1 has "clip", "label"; set `audio`'),
        ("path,start,stop\n0.wav,0,1", "may be seconds or samples"),
        ("path,start,end\n0.wav,0.5,0.25", "from 0.5 to 0.25 in row 2"),
        ("path,offset\n0.wav,soon", '"soon" as the offset in row 2'),
        ("path,label\n0.wav,", "no label in row 2"),
        (lines({"wav": "0.wav"}, {"name": "0.wav"}), 'no "wav" in line 2'),
        (lines({"wav": "0.wav"}) + '{"wav": }', "broken JSON in line 2"),
        ("path\nelsewhere.wav", "lists/elsewhere.wav: No such file"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_manifest_is_named_with_its_cause(stoker, manifest, cause):
    listing(stoker, sound(LONG))
    stoker.write("lists/m", manifest)
    assert cause in refusal(stoker, AUDIO)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (sound(LONG)[:-1000], "it is truncated"),
        (sound(LONG, form="FLAC")[:-1000], "it is truncated or damaged"),
        (sound(LONG[:0]), "it holds no sound"),
        (b"<html>", "a web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_sound_is_named(stoker, content, cause):
    listing(stoker, sound(LONG), content)
    message = failure(stoker, AUDIO)
    assert f"sample 1 ({stoker.folder}/lists/1.wav)" in message
    assert cause in message


def test_a_segment_beyond_its_file_is_named(stoker):
    listing(stoker, sound(LONG))
    stoker.write("lists/m", "path,start,end\n0.wav,0.5,1.01\n0.wav,0.5,1.5")
    assert "its segment is from sample 4000 to 12000" in failure(stoker, AUDIO)
    assert "sample 1 (" in failure(stoker, AUDIO)
