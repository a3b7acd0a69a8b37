"""This runs a table's `prepare` once, and hands its result to the run's processes."""

import inspect
from typing import Any

from stoker._errors import BadInput
from stoker._host import Host, encoded
from stoker._process import process
from stoker._runtime import randomness
from stoker._runtime.import_log import OWN_MODULES, ImportLog
from stoker._state import encoding
from stoker._user_code.lightning_types import is_lightning_default
from stoker._user_code.targets import Target

_MARK = "python:"


def _function_of(host: Host, warns: bool) -> Target | None:
    if (named := host.options.get("prepare", True)) is not True:
        return None if named is False else Target(named, host, "prepare").checked()
    target = Target.of(host)
    for name in ("prepare", "prepare_data") if inspect.isclass(target.found) else ():
        member = inspect.getattr_static(target.found, name, None)
        if isinstance(member, (staticmethod, classmethod)):
            if not (method := target.method(name)).fits(0):
                raise BadInput(
                    f"{method.name} needs an argument that the constructor lacks; give the table "
                    "a `prepare` with a target and `args`, or set prepare = false",
                    "target",
                )
            return method
        is_bare = inspect.isfunction(member) and len(inspect.signature(member).parameters) == 1
        if warns and is_bare and not is_lightning_default(member, name):
            process.warn(
                f"Stoker doesn't call {target.name}.{name}, since it needs an instance; make it a "
                "staticmethod, or set prepare = false"
            )
    return None


class Preparer:
    def __init__(self) -> None:
        # Several tables that name the same work share its result.
        self._done: dict[str, bytes | None] = {}
        self._results: dict[str, Any] = {}

    def name_lock(self, host: Host, out: Any) -> None:
        """There is a lock for each module, since its functions tend to write to the same files."""
        function = _function_of(host, True)
        module = getattr(function and function.found, "__module__", "")
        self._lock_name = encoded(f"python {module}")
        out[0] = self._lock_name if function else None

    def prepare(self, host: Host, out: Any) -> None:
        function = _function_of(host, False)
        assert function is not None
        if (work := repr(function)) not in self._done:
            process.singleton(ImportLog).add("stop", OWN_MODULES)
            randomness.seed_all(host.seed)
            result = function.build()
            text = encoding.to_text(result, f"the result of {function.name}")
            self._done[work] = None if result is None else (_MARK + text).encode()
        out[0] = self._done[work]

    def result_for(self, host: Host, table: str | None) -> Any:
        """A native plugin's result is text."""
        tried = [table] if table else list(dict.fromkeys([host.table, "data.train"]))
        for name in tried:
            if name not in self._results and (text := host.prepared(name)) is not None:
                content = text.removeprefix(_MARK.encode())
                result = text.decode() if content == text else encoding.from_text(content)
                self._results[name] = result
            if name in self._results:
                return self._results[name]
        raise BadInput(
            f"nothing has been prepared for {' or '.join(tried)}; give it a `prepare` that returns "
            "something, and ask for that in a constructor"
        )
