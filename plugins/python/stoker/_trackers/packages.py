"""This looks at the installed packages without importing them."""

import importlib.metadata
import importlib.util
import json
import re
import sys

from stoker._errors import BadInput


def require(module: str, purpose: str, oldest: str = "0") -> None:
    if importlib.util.find_spec(module) is None:
        raise BadInput(
            f"{purpose} needs the package {module}, which {sys.executable} lacks; install it "
            "there, or set python.executable"
        )
    if oldest != "0" and _numbers(found := importlib.metadata.version(module)) < _numbers(oldest):
        raise BadInput(f"{purpose} needs {module} {oldest} or later, not {found}; upgrade it")


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]


def _requirement(distribution: importlib.metadata.Distribution) -> str:
    """Returns "" for a package from a folder or a file, whose name may be another's on PyPI."""
    name, origin = distribution.name, json.loads(distribution.read_text("direct_url.json") or "{}")
    if source := origin.get("vcs_info"):
        return f"{name} @ {source['vcs']}+{origin['url']}@{source['commit_id']}"
    if origin and not origin["url"].startswith("file:"):
        return f"{name} @ {origin['url']}"
    # conda's packages name the folder in which they were built.
    is_local = origin and (distribution.read_text("INSTALLER") or "").strip() != "conda"
    return "" if is_local else f"{name}=={distribution.version}"


def requirements(imported: dict[str, str]) -> list[str]:
    """Returns pip's requirements for this environment, or none if it isn't the run's, as under
    `sync` on another machine. `imported` has the versions of the run's modules."""
    version = imported.pop("python", "")
    if version not in ("", sys.version.split()[0]):
        return []
    found: dict[str, importlib.metadata.Distribution] = {}
    for each in importlib.metadata.distributions():
        installer = (each.read_text("INSTALLER") or "").strip()
        # Many of the packages that a system or conda has installed are not on PyPI.
        if each.name and (installer in ("pip", "uv") or each.name.lower() in imported):
            found.setdefault(each.name.lower(), each)
    for name in ("stoker", "pip", "clearml-agent", "clearml_agent"):
        found.pop(name, None)
    if "torch" in imported and "torch" not in found:
        return []
    return list(filter(None, (_requirement(found[name]) for name in sorted(found))))
