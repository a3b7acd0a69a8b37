"""A restart begins an ordinary `for` loop anew, so a script can't be saved inside one. This finds
such loops in the script's source."""

import ast
import inspect
import linecache
import sys
from types import FrameType
from typing import Any

from stoker._process import process
from stoker._user_code.installed import InstalledFolders

# Each is a file's name and a line's number.
Lines = frozenset[tuple[str, int]]


def running_lines() -> Lines:
    found = []
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        found.append((frame.f_code.co_filename, frame.f_lineno))
    return frozenset(found)


def loop_around_next(callers: list[FrameType]) -> Lines:
    """Returns the header of the user's innermost `for` statement, unless that header is what asks
    for the batch. A generator's loops are left out, since they usually only repeat a loader."""
    is_users = process.singleton(InstalledFolders).is_users
    for frame in callers:
        file, is_generator = frame.f_code.co_filename, frame.f_code.co_flags & inspect.CO_GENERATOR
        if is_users(file) and not is_generator and (headers := _headers_around(frame)):
            header = max(headers, key=min)
            return frozenset((file, line) for line in header if frame.f_lineno not in header)
    return frozenset()


def _headers_around(frame: FrameType) -> list[range]:
    code = frame.f_code
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return []  # The file has been edited since it was loaded.
    return [
        range(loop.lineno, (loop.iter.end_lineno or loop.lineno) + 1)
        for loop in ast.walk(tree)
        if isinstance(loop, ast.For)
        and code.co_firstlineno <= loop.lineno <= frame.f_lineno <= (loop.body[-1].end_lineno or 0)
    ]
