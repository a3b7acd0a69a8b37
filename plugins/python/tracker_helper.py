"""This answers a native tracker's calls into stoker._trackers, with a line of JSON for each."""

import importlib
import json
import socket
from typing import Any

from stoker._errors import BadInput, describe


def _answer(module: str, function: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        found = getattr(importlib.import_module(f"stoker._trackers.{module}"), function)
        return {"result": found(**arguments)}
    except (BadInput, ModuleNotFoundError) as error:
        return {"bad_input": describe(error).partition("\n")[0]}
    except Exception as error:
        is_lasting = isinstance(error, (PermissionError, NotADirectoryError, FileNotFoundError))
        return {"bad_input" if is_lasting else "retry": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    with socket.socket(fileno=3) as connection:
        connection.set_inheritable(False)
        for line in connection.makefile("rb"):
            connection.sendall(json.dumps(_answer(*json.loads(line))).encode() + b"\n")
