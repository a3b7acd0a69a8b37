"""A config beyond a limit is refused, and a supervisor that is held up early can still be ended."""

import os
import signal
import tomllib

import pytest

from harness import LEARNING, wait_until

# A check that ran away would meet these limits, and end otherwise than with a refusal.
BOUNDED = ["prlimit", "--cpu=10", f"--as={2**31}"]
VARS = LEARNING + "[vars]\n"


def growing(first, item, form):
    """Each of twelve variables refers ten times to the one before."""
    lines = [f"a{n + 1} = " + form % (item % f"${{vars.a{n}}}" * 10) for n in range(12)]
    return "\n".join(['name = "${vars.a12}"', VARS, f"a0 = {first}", *lines])


def sweeping(lines):
    return (
        LEARNING + "[sweep]\ntrials = 10000\n[sweep.values]\nseed.integers = [0, 99999]\n" + lines
    )


BEYOND = {
    "a long file": (LEARNING + "#" * 2**20, "1048576 bytes"),
    "a dotted key": (VARS + "a." * 100000 + "a = 1", "64 levels"),
    "quoted parts": (VARS + "x = '''a''''\n" + '"#" . ' * 100000 + "a = 1", "64 levels"),
    "a header": (LEARNING + "[vars" + ".a" * 100000 + "]", "64 levels"),
    "nested lists": (VARS + "a = " + "[" * 100000, "64 levels"),
    "keys in tables": (VARS + "a = " + "{a.a.a = " * 30 + "1" + "}" * 30, "64 levels"),
    "many keys": (VARS + "".join(f"a{n}.b = 1\n" for n in range(50000)), "25000 keys"),
    "many tables": (VARS + "[[vars.a]]\n" * 50000, "25000 keys"),
    "many values": (VARS + "a = [" + "1," * 400000 + "]", "100000 values"),
    "many hooks": (LEARNING + "".join(f"[hooks.h{n}]\n" for n in range(5000)), "1000 sets"),
    "growing texts": (growing('"x"', "%s", '"%s"'), "10000 references"),
    "empty texts": (growing('""', "%s", '"%s"'), "10000 references"),
    "long texts": (growing(f'"{"x" * 500000}"', "%s", '"%s"'), "bytes with its references"),
    "growing lists": (growing([1] * 1000, '"%s",', "[%s]"), "values with its references"),
    "a long chain": (
        'name = "${vars.a0}"'
        + VARS
        + "".join(f'a{n} = "${{vars.a{n + 1}}}"\n' for n in range(9000)),
        "64 references in a chain",
    ),
    "a deep reference": ('name = "${' + "a." * 100000 + 'a}"' + LEARNING, "64 levels"),
    "many mistakes": ("".join(f"a{n} = 1\n" for n in range(20000)) + LEARNING, "100 problems"),
}


@pytest.mark.parametrize(("config", "limit"), BEYOND.values(), ids=BEYOND)
def test_a_config_beyond_a_limit_is_refused(stoker, config, limit):
    assert limit in stoker.refused(config, prefix=BOUNDED)


def test_overrides_variables_and_devices_have_the_same_limits(stoker):
    deep = "a." * 50000 + "a"
    for words in ([f"vars.{deep}=1"], [f"vars.a={{{deep}=1}}"], ["name=${DEEP}"]):
        said = stoker.refused(LEARNING, *words, env={"DEEP": f"{{{deep}=1}}"}, prefix=BOUNDED)
        assert "64 levels" in said
    assert "1000 overrides" in stoker.refused(LEARNING, *["seed=1"] * 1001)
    assert "1048576 bytes" in stoker("check", "/dev/zero", status=2, prefix=BOUNDED).stderr


@pytest.mark.parametrize(
    ("lines", "limit"),
    [
        (f"model.hidden = [{[1] * 50000}]", "swept values"),
        (f"model.schedule = ['{'x' * 500000}']", "swept bytes"),
        ("".join(f"model.a{n} = [1]\n" for n in range(5000)), "100 keys"),
        ("".join(f"model.a{n} = [1, 2]\n" for n in range(90)), "10000 trials"),
        (f"'{'a.' * 100000}a' = [1]", "64 levels"),
    ],
    ids=["values", "bytes", "keys", "trials", "depth"],
)
def test_a_sweep_beyond_a_limit_is_refused(stoker, lines, limit):
    config = stoker.write("c.toml", sweeping(lines))
    assert limit in stoker("sweep", config, status=2, prefix=BOUNDED).stderr


def test_dots_and_brackets_in_texts_and_numbers_are_no_levels(stoker):
    text = "a." * 100 + "[" * 100
    lines = f"# {text}\na = '{text}'\nb = \"\\\"{text}\"\nc = '''\n{text}'''\nd = {[0.5] * 9000}"
    shown = stoker("check", stoker.write("c.toml", VARS + lines), f"name={text}").stdout
    assert tomllib.loads(shown)["name"] == text


def test_a_layer_that_is_extended_again_lies_on_top_again(stoker):
    stoker.write("0.toml", LEARNING)
    for n in range(1, 101):
        stoker.write(f"{n}.toml", f'extends = ["{n - 1}.toml", "./{n - 1}.toml"]')
    stoker.write("steps.toml", 'extends = "100.toml"\nseed = 9\ntrain.steps = 7')
    for order, seed, length in (("100, steps", 9, "7 steps"), ("steps, 100", 3, "20 steps")):
        stoker.write("c.toml", f"extends = {[each + '.toml' for each in order.split(', ')]}")
        ended = stoker("check", "c.toml", prefix=BOUNDED)
        assert tomllib.loads(ended.stdout)["seed"] == seed
        assert length in ended.stderr
    stoker.write("c.toml", f"extends = {['0.toml'] * 300}")
    assert "256 layers" in stoker("check", "c.toml", status=2).stderr


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le"])
def test_an_encoding_is_never_guessed(stoker, encoding):
    said = stoker.refused(f'name = "опыт"{LEARNING}'.encode(encoding))
    assert "save the file as UTF-8" in said


def start_blocked(stoker, command):
    """Returns the keeper, and the pipe that its supervisor is reading as a config."""
    path, words = stoker.folder / "pipe", [command, "pipe"]
    if command == "sweep":
        # A sweep reads its trials' configs while it has a probe to look after.
        failing = ["seed=1,2", "hooks.spy={fault='error', fault_at=1}", "--out", "sweep"]
        stoker("sweep", stoker.write("c.toml", LEARNING), *failing, status=1)
        path, words = stoker.folder / "sweep/configs/trial-002.toml", ["sweep", "sweep", "--resume"]
        path.unlink()
    os.mkfifo(path)
    return stoker.start(*words), path.open("w")


@pytest.mark.parametrize("command", ["check", "sweep"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_blocked_supervisor_ends_with_its_keeper(stoker, command, number):
    keeper, pipe = start_blocked(stoker, command)
    with pipe:
        keeper.send_signal(number)
        if number == signal.SIGKILL:
            stoker.finish(keeper, -number)
        else:
            assert "stopped while reading" in stoker.finish(keeper, 128 + number).stderr
        wait_until(lambda: not stoker.survivors(), "all of its processes have ended")
