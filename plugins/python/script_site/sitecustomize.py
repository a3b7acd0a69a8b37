"""A script's PYTHONPATH begins with this folder, so each of its interpreters starts here.

Any version of Python must be able to read this file."""

import os
import sys


def _join_the_run(folder):  # type: (str) -> None
    sys.path.insert(0, os.path.dirname(os.path.realpath(folder)))
    try:
        from stoker._script.start import start
    finally:
        del sys.path[0]
    start()


def _import_the_hidden_module():  # type: () -> None
    """The environment may have a sitecustomize of its own."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[__name__] = ours
        if getattr(error, "name", __name__) != __name__:
            raise


_folder = os.path.dirname(__file__)
sys.path[:] = [each for each in sys.path if each != _folder]
try:
    if (
        "STOKER_SCRIPT" in os.environ or "STOKER_SPARE" in os.environ
    ) and sys.hexversion >= 0x030A0000:
        _join_the_run(_folder)
finally:
    _import_the_hidden_module()
