"""An experiment as a TOML file, whose keys are the arguments of `run`."""

import dataclasses
import json
import math
import os
import tomllib
from collections import defaultdict
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium as gym

from ...core.errors import InputError, unknown, warn
from ...core.files import check_version
from ...core.registry import agent_entries
from ...core.settings import changed_settings, format_call, parse_call
from ...core.wording import printable
from ...envs.catalogue import CATALOGUE
from ...envs.resolve import bare_bandit, is_replay
from ...envs.suites import NAMED, Member, Suite
from ..versions import installed_versions

VERSION = 1
IN_PYTHON = "a class given in Python"
"""What a description says of `against=` when that is no name."""

_HEADER = "# Written by cb-gym. To reproduce these results: cb-gym run experiment.toml --out DIR"
_MOST_BYTES = 2**24
_FILE_SETTINGS = ("data", "log", "arm_features", "cost_matrix")
_KINDS: dict[str, tuple[type, ...]] = {
    "version": (int,),
    "envs": (str, list, dict),
    "suite": (str, list),
    "suites": (dict,),
    "families": (dict,),
    "agents": (str, list, dict),
    "rounds": (int, float, dict),
    "seeds": (int, list),
    "batch": (int, list),
    "delay": (int, str, list),
    "against": (str,),
    "loss_range": (list,),
    "test_rounds": (int,),
    "holdout": (float,),
    "test_every": (int,),
    "redraw_instance": (bool,),
    "judge_by": (str,),
    "pick_best": (bool,),
    "tuning_seeds": (int,),
    "jobs": (int,),
    "out": (str,),
    "defined_in_python": (list,),
    "versions": (dict,),
}


def read_experiment(file: str | PathLike[str]) -> dict[str, Any]:
    """The keywords for `run`. Paths are taken from the file's own folder."""
    path = Path(file)
    settings = _parsed(path)
    if isinstance(settings.setdefault("version", VERSION), int):
        check_version(path, settings["version"], VERSION)
    for key, value in settings.items():
        if key not in _KINDS:
            raise InputError(f"{path}: {unknown('key', key, _KINDS)}")
        if not isinstance(value, _KINDS[key]):
            kinds = " or ".join(kind.__name__ for kind in _KINDS[key])
            raise InputError(f"{path}: {key} must be {kinds}, not {value!r}.")
    del settings["version"]
    if missing := settings.pop("defined_in_python", None):
        raise InputError(
            f"{path}: {', '.join(map(str, missing))} came from a Python program, which a TOML file "
            "cannot hold. Run that program again, or delete defined_in_python to run the rest."
        )
    for key in ("envs", "agents"):
        if key not in settings and not (key == "envs" and "suite" in settings):
            raise InputError(f'{path} needs a line such as {key} = ["…", "…"].')
    _compare_versions(path, settings.pop("versions", {}))
    settings["envs"] = _located(settings.get("envs"), path.parent)
    if suites := settings.get("suite"):
        listed = map(str, [suites] if isinstance(suites, str) else suites)
        settings["suite"] = [name if name in NAMED else path.parent / name for name in listed]
    if recorded := _recorded_suites(path, settings):
        settings["suite"] = recorded + settings.get("suite", [])
    if "out" in settings:
        settings["out"] = path.parent / Path(settings["out"]).expanduser()
    return settings


def _recorded_suites(path: Path, settings: dict[str, Any]) -> list[Suite]:
    """Takes out of `settings` the envs that its tables `suites` and `families` name."""
    versions, families = settings.pop("suites", {}), settings.pop("families", {})
    if not (versions or families):
        return []
    envs = settings["envs"] or {}
    if not isinstance(envs, dict):
        envs = {str(each): each for each in ([envs] if isinstance(envs, str) else envs)}
    members: dict[str, dict[str, Member]] = defaultdict(dict)
    for label in [each for each in envs if each in versions or each in families]:
        family = str(families.get(label, "")) or None
        members[str(versions.get(label, ""))][label] = Member(envs.pop(label), family)
    settings["envs"] = envs or None
    return [Suite(f"From {path}", own, version or None) for version, own in members.items()]


def experiment_text(experiment: Mapping[str, Any]) -> str:
    """The inverse of `read_experiment`, for the description that `Results` carries."""
    settings = {"version": VERSION, **experiment}
    missing = ["against="] if settings["against"] == IN_PYTHON else []
    for key in ("envs", "agents"):
        missing += [label for label, text in settings[key].items() if text is None]
        settings[key] = {label: text for label, text in settings[key].items() if text}
        if all(label == text for label, text in settings[key].items()):
            settings[key] = list(settings[key])
    if "against=" in missing:
        del settings["against"]
    if not settings["pick_best"]:
        del settings["pick_best"], settings["tuning_seeds"]
    settings["defined_in_python"] = missing or None
    tables = {key: each for key, each in settings.items() if isinstance(each, dict)}
    lines = [_HEADER]
    for key, value in settings.items():
        if value is not None and key not in tables:
            lines.append(f"{key} = {_toml(value)}")
    for key, table in tables.items():
        lines += ["", f"[{key}]", *(f"{_toml(name)} = {_toml(table[name])}" for name in table)]
    return "\n".join(lines) + "\n"


def is_recorded(path: Path) -> bool:
    return path.read_bytes().startswith(_HEADER.encode())


def _toml(value: Any) -> str:
    """JSON's numbers, strings and lists are TOML's too, but for lone surrogates."""
    if isinstance(value, list) and (math.inf in value or -math.inf in value):
        return repr(value)  # TOML writes infinity as Python does.
    letters = json.dumps(value, ensure_ascii=False)
    text = "".join(each if printable(each) == each else f"\\u{ord(each):04x}" for each in letters)
    return text.encode(errors="replace").decode()


def _parsed(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES // 2**20} MB")
        content = path.read_bytes()
        encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return tomllib.loads(content.decode(encoding))
    except (OSError, ValueError, RecursionError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot read the experiment {path} as TOML: {reason}.{_other_use(path)}"
        ) from None


def _other_use(path: Path) -> str:
    if path.is_dir():
        return " Give the experiment.toml in it, or show its results with cb-gym report."
    if path.suffix != ".toml" and path.exists():
        return ' Give a table with --data, or as gym.make("cb_gym/Table-v0", data=…).'
    return ""


def _located(envs: Any, folder: Path) -> Any:
    if isinstance(envs, dict):
        return {label: _located(each, folder) for label, each in envs.items()}
    if isinstance(envs, list):
        return [_located(each, folder) for each in envs]
    if not isinstance(envs, str):
        return envs
    env_id, settings = parse_call(envs)
    found = with_files_in(folder, settings)
    return envs if found == settings else format_call(env_id, found, whole=True)


def _compare_versions(path: Path, recorded: Mapping[str, Any]) -> None:
    now = installed_versions()
    changed = [
        f"{name} {then} (now {now[name]})"
        for name, then in recorded.items()
        if now.get(name, then) != then
    ]
    if changed:
        warn(f"{path} was recorded with {', '.join(changed)}, so its numbers may differ.")


def agent_text(agent: Any) -> str | None:
    """The name and settings that build `agent` again, where there are such."""
    name, kind = getattr(agent, "name", None), type(agent)
    entry = agent_entries().get(name) if isinstance(name, str) else None
    if entry is None or entry.value != f"{kind.__module__}:{kind.__qualname__}":
        return None
    if not dataclasses.is_dataclass(agent):
        return None
    return literal_call(entry.name, changed_settings(agent))


def env_text(given: Any) -> str | None:
    """None for an env that exists only in this process, registered or not."""
    if isinstance(given, str):
        env_id, settings = parse_call(given)
        if env_id not in CATALOGUE and ":" not in env_id:
            return None
    else:
        bandit = bare_bandit(given) if isinstance(given, gym.Env) else None
        if is_replay(given) and given is given.unwrapped:
            bandit = given
        if bandit is None or bandit.spec is None or bandit.spec.id not in CATALOGUE:
            return None
        env_id, hidden = bandit.spec.id, ("catalogue_id", "render_mode")
        settings = {key: each for key, each in bandit.spec.kwargs.items() if key not in hidden}
    return literal_call(env_id, with_files_in(os.curdir, settings))


def with_files_in(folder: str | os.PathLike[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings`, with an absolute path for each file that is found from `folder`."""
    found = dict(settings)
    for key in settings.keys() & _FILE_SETTINGS:
        if isinstance(settings[key], str | os.PathLike):
            path = os.path.abspath(os.path.join(folder, os.path.expanduser(settings[key])))
            found[key] = path if os.path.exists(path) else settings[key]
    return found


def literal_call(name: str, settings: Mapping[str, Any]) -> str | None:
    return format_call(name, settings, whole=True) if _is_literal(dict(settings)) else None


def _is_literal(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_literal, value.items()))
    if type(value) in (tuple, list):
        return all(map(_is_literal, value))
    if type(value) is float:
        return abs(value) < float("inf")
    return value is None or type(value) in (bool, int, str)
