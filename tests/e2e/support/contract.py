"""The findings of `stoker plugins test`."""

import json


def checks_of(stoker, config, *words, status=0):
    """By table and check. The test's temporary folder must be gone afterwards."""
    scratch = stoker.folder / "scratch"
    scratch.mkdir(exist_ok=True)
    name = stoker.write("c.toml", config) if "\n" in str(config) else config
    words = ["plugins", "test", name, *words, "--json"]
    found = json.loads(stoker(*words, status=status, env={"TMPDIR": str(scratch)}).stdout)
    assert found["passed"] == (status == 0)
    assert not list(scratch.glob("stoker-plugins-test*"))
    return {
        (table, check): result
        for table, entry in found["tables"].items()
        for check, result in entry["checks"].items()
    }


def having(verdict, checks):
    return {key for key, result in checks.items() if result["verdict"] == verdict}


def assert_all_pass(stoker, config, *words, table):
    """With findings on `table`. Only what a server has stored can't be seen."""
    checks = checks_of(stoker, config, *words)
    unseen = {(table, each) for each in ("rewind", "durable", "replay") if "--online" in words}
    assert set(checks) - having("ok", checks) == unseen
    assert (table, "memory") in checks
