"""Follows a page of the manual word for word, as its reader would."""

import re
import signal

from harness import ROOT, wait_until

_BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.S)


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def opening(name):
    return page(name).partition("\n## ")[0]


def blocks(text, language):
    return [code for _, each, code in _BLOCK.findall(text) if each == language]


def _interrupt(stoker, line):
    process = stoker.start("-c", f"exec {line}", program="bash")
    run = stoker.run(re.search(r"--out (\S+)", line)[1])
    wait_until(
        lambda: (
            process.poll() is not None
            or ((run.path / "run.json").exists() and run.status()["step"] > 0)
        ),
        "it trains",
    )
    process.send_signal(signal.SIGINT)
    return stoker.finish(process, 130)


def follow(stoker, text, **options):
    """Adds each block that follows a file's name to that file, and runs the commands. The lines of
    `text` blocks must have been printed, with any numbers. Returns all that was printed."""
    script, ended = [], []
    for name, language, code in _BLOCK.findall(text):
        if name:
            script.append(f"cat >>{name} <<'END'\n{code}END")
        for line in code.splitlines() if language == "sh" else ():
            if "# press Ctrl-C" in line:
                ended += [stoker.shell("\n".join(script)), _interrupt(stoker, line)]
                script = []
            else:
                script.append(line.replace("# fails", "&& exit 9 || [ $? = 1 ]"))
    ended.append(stoker.shell("\n".join(script), **options))
    printed = "".join(each.stderr + each.stdout for each in ended)
    for line in "".join(blocks(text, "text")).splitlines():
        pattern = re.sub(r"\d+(\\\.\d+)?", r"\\d[\\d.e+-]*", re.escape(line))
        assert re.search(pattern.replace(re.escape("..."), ".*"), printed), f"{line}\n{printed}"
    return printed
