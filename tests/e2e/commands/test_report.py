import html
import io
import json
import re
import subprocess
from base64 import b64decode

import pytest
from PIL import Image

from harness import LEARNING, PATIENCE_SECONDS
from python_configs import NUMPY, hook

HOSTILE = "</script><img src=x onerror=document.title='pwned'><!--"

# What a reader would do, and see. `seen` is then the test's.
LOOKING = """
const texts = (which) => [...document.querySelectorAll(which)].map((each) => each.textContent);
const chart = (name) => charts.find((each) => each.plot.previousSibling.textContent === name);
function hover(name, step) {
  const { plot, graph, tip } = chart(name);
  const clientX = plot.getBoundingClientRect().left + graph.toDomXCoord(step);
  plot.dispatchEvent(new MouseEvent("mousemove", { clientX }));
  return [...tip.children].map((line) => line.textContent);
}
function smooth(value) {
  byId("smoothing").value = value;
  byId("smoothing").dispatchEvent(new Event("input"));
}
function painted(name, colour) {
  const canvas = chart(name).plot.querySelector("canvas");
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  const wanted = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  const isWanted = (at) => wanted.every((level, part) => Math.abs(data[at + part] - level) < 9);
  return data.some((alpha, at) => at % 4 === 3 && alpha > 100 && isWanted(at - 3));
}
"""


def report(stoker, *runs):
    stoker("report", *runs, "--out", "r.html")
    page = (stoker.folder / "r.html").read_text()
    stories = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["runs"]
    for story in stories:
        story["curves"] = {name: json.loads(text) for name, text in story["curves"].items()}
    return stories


def in_browser(stoker, script):
    page = (stoker.folder / "r.html").read_text()
    ending = "document.body.append(element('output', {}, JSON.stringify(seen)))"
    driven = f"<script>{LOOKING}const seen = {{}};{script};{ending}</script></body>"
    stoker.write("driven.html", page.replace("</body>", driven))
    command = [
        *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *(f"--user-data-dir={stoker.folder}/profile", "--window-size=1300,900"),
        *("--dump-dom", (stoker.folder / "driven.html").as_uri()),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    # Where a script's error, or a refused request, would be.
    assert [line for line in shown.stderr.splitlines() if ":CONSOLE" in line] == []
    return json.loads(html.unescape(re.search("<output>(.*)</output>", shown.stdout)[1]))


def test_curves_are_overlaid_and_answer_the_reader(stoker):
    a = stoker.train(LEARNING, "train.epochs=12", out="runs/a")
    b = stoker.train(LEARNING, "train.epochs=12", "model.lr=0.01", out="runs/b")
    report(stoker, "runs")
    seen = in_browser(
        stoker,
        """
        const loss = chart("train/loss").graph;
        const line = () => loss.rawData_.map((row) => row[1][1]);
        const bend = () => loss.toDomYCoord(0.25) + loss.toDomYCoord(1) - 2 * loss.toDomYCoord(0.5);
        seen.header = texts("#runs th");
        seen.hovered = hover("train/loss", 30);
        seen.painted = runs.map((run) => painted("valid/loss", run.colour));
        smooth(0); seen.raw = line();
        smooth(0.5); seen.smooth = line();
        seen.bends = [bend()];
        byId("log").click(); seen.bends.push(bend());
        document.querySelectorAll("#runs td input")[0].click();
        seen.left = runs.map((run) => painted("valid/loss", run.colour));
        seen.configs = texts("#configs pre");
        """,
    )
    assert seen["header"][-1] == "model.lr"
    assert seen["painted"] == [True, True]
    assert seen["left"] == [False, True]
    for line, label, run in zip(seen["hovered"], "ab", (a, b), strict=True):
        value = re.fullmatch(f"{label}: (.*) at step 30", line)[1]
        assert float(value) == pytest.approx(run.series("train/loss")[30], rel=1e-4)
    raw = list(a.series("train/loss").values())
    assert seen["raw"] == pytest.approx(raw, rel=1e-5)
    assert seen["smooth"][1] == pytest.approx((raw[0] / 2 + raw[1]) / 1.5, rel=1e-5)
    assert abs(seen["bends"][0]) > 5
    assert seen["bends"][1] == pytest.approx(0, abs=1e-6)
    assert seen["configs"][1].endswith((b.path / "config.toml").read_text())


def test_incidents_and_images_are_shown_and_all_text_stays_text(stoker):
    stoker.write(
        "loud.py",
        f"import stoker, numpy\nclass Loud:\n  def after_epoch(self, clock):\n"
        f"    print({HOSTILE!r}, flush=True)\n"
        f"    stoker.log({HOSTILE!r}, 1); stoker.log('__proto__', 2)\n"
        f"    stoker.log_text({HOSTILE!r}, {HOSTILE!r})\n"
        f"    stoker.log_image({HOSTILE!r}, numpy.full((2, 5), clock.epoch, 'uint8'))\n",
    )
    crashing = hook("lapse", "watchers:Lapse", "{lapse='crash', step=7}")
    words = [crashing, hook("loud", "loud.py:Loud"), f"name={HOSTILE}"]
    run = stoker.train(NUMPY, *words, out="<b>run")
    (story,) = report(stoker, run.name)
    assert story["time"]["recovery"] > 0
    assert [point[0] for point in story["curves"]["train/loss"]] == list(range(1, 21))
    shots = {
        each["step"]: Image.open(io.BytesIO(b64decode(each["png"])))
        for each in story["images"]["shown"]
    }
    assert {step: image.getpixel((4, 1)) for step, image in shots.items()} == {
        5: 1,
        10: 2,
        15: 3,
        20: 4,
    }

    seen = in_browser(
        stoker,
        """
        seen.title = document.title;
        seen.headings = texts("h3");
        seen.images = [...document.images].map((image) => image.src.slice(0, 15));
        seen.pins = [...chart("train/loss").pins.children].flatMap((pin) => texts(pin.hash));
        seen.label = texts("#runs td")[0].trim();
        """,
    )
    assert (seen["title"], seen["label"], seen["images"]) == (
        HOSTILE,
        "<b>run",
        ["data:image/png;"],
    )
    assert {HOSTILE, "__proto__", f"{HOSTILE}, at step 20"} <= set(seen["headings"])
    assert seen["pins"][0].startswith("crash at step 7")
    assert seen["pins"][0].endswith(run.reports()[0])
    assert seen["pins"][1].startswith("restart at step 0")


SPIKY = """
import stoker
class Spiky:
    def after_batch(self, batch):
        stoker.log("level", {100: float("nan"), 4321: 500, 7000: -3}.get(batch.step, 1))
"""


def test_a_long_curve_is_thinned_but_keeps_its_spikes(stoker):
    stoker.write("spiky.py", SPIKY)
    words = ["train.steps=9973", "data.valid=false", "data.workers=0"]
    run = stoker.train(LEARNING, hook("spiky", "spiky.py:Spiky"), *words)
    points = report(stoker, run.name)[0]["curves"]["level"]
    assert [point[0] for point in points if point[4:]] == [103]
    assert 500 < len(points) <= 2048
    assert [(x, least, most) for x, _, least, most, *_ in points if least != most] == [
        (4327, 1, 500),
        (7007, -3, 1),
    ]
    seen = in_browser(
        stoker,
        """
        const { graph, plot } = chart("level");
        const context = plot.querySelector("canvas").getContext("2d");
        seen.alpha = context.getImageData(...graph.toDomCoords(4327, 450), 1, 1).data[3];
        """,
    )
    assert seen["alpha"] > 30


def test_slow_data_is_named_with_what_to_change(stoker):
    stoker.write(
        "slow.py",
        "import time, points\nclass Slow(points.Points):\n  def __getitem__(self, index):\n"
        "    time.sleep(0.01)\n    return super().__getitem__(index)\n",
    )
    stoker.train(NUMPY, "data.train.target=slow.py:Slow")
    (story,) = report(stoker, "run")
    assert "Try data.workers=2" in story["advice"][0]
    assert {"system/memory_bytes", "system/open_files"} <= story["readings"].keys()


def test_live_and_damaged_runs_are_reported_and_other_files_kept(stoker):
    stoker.train(LEARNING, out="torn")
    journal = stoker.folder / "torn/events.jsonl"
    journal.write_text(journal.read_text().replace('"step":3,', '"step":4,'))
    stoker.train(LEARNING, out="lost")
    for name in ("events.jsonl", "run.json"):
        (stoker.folder / "lost" / name).unlink()
    process, _ = stoker.hold_at_step_7()
    live, torn, lost = report(stoker, "run", "torn", "lost")
    assert live["state"] == "running"
    assert len(live["curves"]["train/loss"]) >= 4
    assert lost["curves"] == {}
    assert "damaged line" in torn["notes"][0]
    assert len(torn["curves"]["train/loss"]) == 19
    assert (
        "run.json is missing" in in_browser(stoker, "seen.notes = texts('#notes li')")["notes"][-1]
    )

    stoker.open("gate-7")
    stoker.finish(process)
    assert report(stoker, "run")[0]["state"] == "completed"
    assert "is no report" in stoker("report", "run", "--out", "c.toml", status=2).stderr
