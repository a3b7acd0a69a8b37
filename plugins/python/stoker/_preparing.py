"""A table's one-time preparation, and its result."""

import inspect
from typing import Any

from stoker import _api, _randomness, _state
from stoker._errors import BadInput
from stoker._host import Host, encoded
from stoker._lightning import is_lightnings
from stoker._targets import Target

_MARK = "python:"

# So that several tables which name the same work share it.
_done: dict[str, bytes | None] = {}
_results: dict[str, Any] = {}
_lent = b""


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
        if warns and is_bare and not is_lightnings(member, name):
            _api.warn(
                f"Stoker doesn't call {target.name}.{name}, since it needs an instance; make it a "
                "staticmethod, or set prepare = false"
            )
    return None


def name_lock(host: Host, out: Any) -> None:
    """By module, since the functions of one tend to write to the same files."""
    global _lent
    function = _function_of(host, True)
    _lent = encoded(f"python {getattr(function and function.found, '__module__', '')}")
    out[0] = _lent if function else None


def prepare(host: Host, out: Any) -> None:
    function = _function_of(host, False)
    assert function is not None
    if (work := repr(function)) not in _done:
        _randomness.seed_all(host.seed)
        result = function.build()
        text = _state.to_text(result, f"the result of {function.name}")
        _done[work] = None if result is None else (_MARK + text).encode()
    out[0] = _done[work]


def result_for(host: Host, table: str | None) -> Any:
    """A native plugin's is text."""
    tried = [table] if table else list(dict.fromkeys([host.table, "data.train"]))
    for name in tried:
        if name not in _results and (text := host.prepared(name)) is not None:
            content = text.removeprefix(_MARK.encode())
            _results[name] = text.decode() if content == text else _state.from_text(content)
        if name in _results:
            return _results[name]
    raise BadInput(
        f"nothing has been prepared for {' or '.join(tried)}; give it a `prepare` that returns "
        "something, and ask for that in a constructor"
    )
