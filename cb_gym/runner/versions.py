"""Whose code a module is, a hash of our source, and which versions are installed."""

import functools
import hashlib
import os
import platform
import site
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from ..core.registry import agent_entries

LIBRARIES = ("gymnasium", "numba", "numpy", "pandas", "scikit-learn", "scipy")
"""Any run may depend on these."""
EXTRAS = ("sb3-contrib", "stable-baselines3", "torch", "vowpalwabbit")

_KNOWN = {
    "gymnasium", "numba", "numpy", "pandas", "pyarrow", "sb3_contrib", "scipy", "sklearn",
    "stable_baselines3", "torch", "vowpalwabbit",
}  # fmt: skip
_STANDARD = sys.stdlib_module_names
# These only show results.
_WITHOUT_EFFECT = ("cli", "report", "theory")


def installed_versions() -> dict[str, str]:
    names = ("cb-gym", *LIBRARIES, *EXTRAS)
    found = {name: version for name in names if (version := version_of(name))}
    return {"python": platform.python_version(), **found}


@functools.cache
def version_of(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@functools.cache
def foundation() -> dict[str, str | None]:
    """What every run stands on: our own source, Python and the libraries."""
    sources = " ".join(map(_source_hash, sorted(own_packages())))
    python = ".".join(platform.python_version_tuple()[:2])
    libraries = {name: version_of(name) for name in LIBRARIES}
    return {"cb-gym source": sources, "python": python, **libraries}


@functools.cache
def own_packages() -> frozenset[str]:
    ours = (each for each in agent_entries().values() if each.dist and each.dist.name == "cb-gym")
    return frozenset({"cb_gym", *(each.module.partition(".")[0] for each in ours)})


def is_known(module: str | None) -> bool:
    """Whether a module is ours, Python's, or of a library whose version stands for its code."""
    top = _top(module)
    return top in _KNOWN or top in own_packages() or (top in _STANDARD and not is_users(top))


def is_users(module: str | None) -> bool:
    """Whether a module is a script, a notebook or a file of the user's: one with no version."""
    top = _top(module)
    if top in own_packages() or top in sys.builtin_module_names:
        return False
    if not (places := _places(top)):
        return top not in _STANDARD
    return not (places[0] == "frozen" or os.path.abspath(places[0]).startswith(_library_folders()))


def _source_hash(package: str) -> str:
    digest = hashlib.sha256()
    for place in map(Path, _places(package)):
        for path in sorted(place.rglob("*.py")):
            if not any(path.is_relative_to(place / name) for name in _WITHOUT_EFFECT):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _top(module: str | None) -> str:
    return (module or "__main__").partition(".")[0]


def _places(top: str) -> list[str]:
    """A package's folders, or a module's file. A script has none: it also says what to run."""
    if top == "__main__" or not top.isidentifier():
        return []
    if top in sys.modules:
        known = getattr(sys.modules[top], "__dict__", {})
        folders, file = known.get("__path__"), known.get("__file__")
    else:
        spec = find_spec(top)
        folders, file = spec and spec.submodule_search_locations, spec and spec.origin
    return list(folders or filter(None, [file]))


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    folders += [each for each in sys.path if each.endswith(("site-packages", "dist-packages"))]
    return tuple(os.path.abspath(each) + os.sep for each in folders)
