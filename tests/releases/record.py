"""record.py N: stores what release N writes in tests/releases/N, for every later one to open.

Run it once, with the tests' Python. It works under neutral names, which the folders then hold.
"""

import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "e2e/support"))
from harness import BUILD, Stoker, in_own_mounts  # noqa: E402
from idx_files import idx_bytes  # noqa: E402
from media_files import encoded, picture, shard, sound, tone  # noqa: E402
from recording import saved  # noqa: E402

SCRIPTS = ("loop", "lightning", "hugging_face")
STOPPER = "hooks.stopper={plugin='python', target='hooks.py:Stopper'}"


def write_data(stoker):
    x, y = np.arange(6, dtype="f4").reshape(2, 3), np.arange(2)
    files = {
        "x.npy": saved(np.save, x),
        "y.npy": saved(np.save, y),
        "rows.csv": "a,b,c,y\n1,2,3,0\n4,5,6,1\n",
        "images.idx": idx_bytes(x),
        "labels.idx": idx_bytes(y),
        "sounds.csv": "wav,label\n0.wav,0\n1.wav,1\n",
        "shard.tar": shard({"a.npy": saved(np.save, x[0]), "a.cls": b"1"}),
    }
    for label in y:
        files[f"images/{label}/a.png"] = encoded(picture(4, 4, label))
        files[f"{label}.wav"] = sound(tone(20 + label))
    for name, content in files.items():
        stoker.write(f"data/{name}", content)


def neutral_names(project):
    lines = ["hostname example", "mount -t tmpfs none /mnt"]
    for name, folder in {"stoker": BUILD, "env": sys.prefix, "project": project}.items():
        lines += [f"mkdir /mnt/{name}", f"mount --bind {shlex.quote(str(folder))} /mnt/{name}"]
    return {
        "prefix": in_own_mounts("\n".join([*lines, "cd /mnt/project"]), "--uts"),
        "program": "/mnt/stoker/bin/stoker",
        "env": {
            "VIRTUAL_ENV": "/mnt/env",
            "STOKER_PLUGIN_PATH": None,
            "PYTHONDONTWRITEBYTECODE": "1",
        },
    }


def main(number):
    with tempfile.TemporaryDirectory() as scratch:
        stoker = Stoker(shutil.copytree(HERE / "project", Path(scratch, "project")))
        neutral = neutral_names(stoker.folder)
        write_data(stoker)
        stoker("run", "native.toml", "--out", "native", STOPPER, status=143, **neutral)
        stoker("run", "python.toml", "--out", "python", STOPPER, status=143, **neutral)
        stoker("run", "sharded.toml", "--out", "sharded", STOPPER, status=143, **neutral)
        stoker("run", "native.toml", "--out", "finished", "mirror=/mnt/project/mirror", **neutral)
        stopping = neutral | {"env": neutral["env"] | {"STOP": "1"}}
        for kind in SCRIPTS:
            command = ["/mnt/env/bin/python", "scripts.py", kind]
            stoker("exec", "--out", kind, "--", *command, status=143, **stopping)
        stoker(
            "sweep",
            "native.toml",
            "--out",
            "sweep",
            "trackers.tensorboard=false",
            "model.lr=0.01,0.1",
            **neutral,
        )
        release = shutil.copytree(stoker.folder, HERE / number)
        expected = {}
        for name in ("native", "python", "sharded", "finished", *SCRIPTS):
            stored = stoker.run(name).metrics()
            stoker("resume", name, **neutral)
            expected[name] = {"stored": stored, "resumed": stoker.run(name).metrics()}
        (release / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
