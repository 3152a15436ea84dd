"""`cb-gym list`."""

import inspect
import shutil
import textwrap
from collections.abc import Callable
from typing import Annotated, Any

import gymnasium as gym
from typer import Argument, Option

from ..core.errors import InputError, unknown
from ..core.registry import agent_entries
from ..core.spec import Spec
from ..envs.catalogue import CATALOGUE, problem_factory
from ..envs.suites import SUITES
from .output import print_json

_WIDEST = 110
_INDENT = 26
_COMMON = (
    "drift='abrupt' or 'gradual', drift_every=ROUNDS, available=CHANCE, mask_every=ROUNDS, "
    "slate=SLOTS, position_weights='dcg' or (1, 0.5, …), cascade=True. "
    "Give settings in brackets: --env \"cb_gym/Linear-v0(n_arms=10, drift='abrupt')\""
)


def command(
    what: Annotated[
        str | None, Argument(help="envs, agents, suites, or the name of one. Default: all.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """List the envs, agents and suites, with their settings."""
    describers = {"envs": describe_env, "agents": describe_agent, "suites": describe_suite}
    listed = {kind: [describers[kind](name) for name in names] for kind, names in _chosen(what)}
    if json:
        print_json(listed)
        return
    for kind, described in listed.items():
        print(kind.capitalize())
        for each in described:
            _print_item(each.get("id") or each["name"], [each["summary"], *_details(each)])
        if kind == "envs" and what != "cb_gym/Replay-v0":  # A log is no problem.
            _print_item("Every problem also takes", [_COMMON])
        print()


def _chosen(what: str | None) -> list[tuple[str, list[str]]]:
    names = {"envs": list(CATALOGUE), "agents": sorted(agent_entries()), "suites": list(SUITES)}
    if what is None or what in names:
        return [(kind, each) for kind, each in names.items() if what in (None, kind)]
    if chosen := [(kind, [what]) for kind, each in names.items() if what in each]:
        return chosen
    raise unknown("name", what, [*names, *(name for each in names.values() for name in each)])


def _details(described: dict[str, Any]) -> list[str]:
    if described.get("version"):
        line = "{0} ({family}, {rounds:,} rounds): {env}"
        members = (line.format(label, **each) for label, each in described["members"].items())
        return [f"version: {described['version']}", *members]
    if "envs" in described:
        return described["envs"]
    lines = []
    if described.get("arms"):
        low, high = described["loss_range"]
        rows = f", {described['rows']:,} rows" if described["rows"] else ""
        context = tuple(described["context"])
        lines.append(
            f"{actions_text(described)}, context {context}, loss [{low:g}, {high:g}]{rows}"
        )
    if settings := settings_text(described):
        lines.append("settings: " + ", ".join(settings))
    return lines


def _print_item(name: str, lines: list[str]) -> None:
    width = max(30, min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST) - _INDENT - 2)
    for line in lines:
        for piece in textwrap.wrap(line, width, break_on_hyphens=False) or [""]:
            print(f"  {name:{_INDENT - 1}} {piece}".rstrip())
            name = ""


# Loading these would import scikit-learn, and double the time that a list takes.
_BUNDLED = {
    "cb_gym/Digits-v0": Spec(10, (64,), rows=1797),
    "cb_gym/Wine-v0": Spec(3, (13,), rows=178),
    "cb_gym/BreastCancer-v0": Spec(2, (30,), rows=569),
}


def describe_env(env_id: str) -> dict[str, Any]:
    """An env that needs a setting, such as its file, is not built: its spaces are None."""
    required, settings = _settings(problem_factory(env_id))
    for source in _passed_on(env_id):
        settings |= {
            name: each for name, each in _settings(source)[1].items() if name not in settings
        }
    spec = None if required else _default_spec(env_id)
    return {
        "id": env_id,
        "summary": CATALOGUE[env_id],
        "arms": spec and spec.n_arms,
        "action_range": spec and spec.action_range,
        "context": spec and list(spec.context_shape),
        "loss_range": spec and list(spec.loss_range),
        "rows": spec and spec.rows,
        "required": required,
        "settings": settings,
    }


def describe_agent(name: str) -> dict[str, Any]:
    try:
        factory = agent_entries()[name].load()
        required, settings = _settings(factory)
        summary = " ".join((inspect.getdoc(factory) or "").partition("\n\n")[0].split())
    except Exception as error:  # Another package's broken agent must not hide the rest.
        required, settings, summary = [], {}, f"Cannot be loaded: {type(error).__name__}: {error}"
    return {"name": name, "summary": summary, "required": required, "settings": settings}


def describe_suite(name: str) -> dict[str, Any]:
    suite = SUITES[name]
    return {
        "name": name,
        "summary": suite.summary,
        "version": suite.name,
        "envs": [member.env for member in suite.members.values()],
        "members": {label: member._asdict() for label, member in suite.members.items()},
    }


def actions_text(described: dict[str, Any]) -> str:
    ends = described["action_range"]
    return "a number in [{:g}, {:g}]".format(*ends) if ends else f"{described['arms']} arms"


def settings_text(described: dict[str, Any]) -> list[str]:
    """As they are typed; those with no default come first."""
    defaults = [f"{name}={value!r}" for name, value in described["settings"].items()]
    return [*(f"{name} (required)" for name in described["required"]), *defaults]


def _default_spec(env_id: str) -> Spec | None:
    try:
        return _BUNDLED.get(env_id) or Spec.of(gym.make(env_id))
    except InputError:
        return None


def _passed_on(env_id: str) -> list[Callable[..., Any]]:
    """What reads the settings that an id's factory does not name itself."""
    parameters = inspect.signature(problem_factory(env_id)).parameters.values()
    if all(each.kind is not each.VAR_KEYWORD for each in parameters):
        return []
    from ..data.logs.reading import read_log
    from ..data.options import Reading
    from ..data.table import Roles

    return [read_log if env_id in ("cb_gym/Replay-v0", "cb_gym/Simulated-v0") else Roles, Reading]


def _settings(factory: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
    required, defaults = [], {}
    for name, each in inspect.signature(factory).parameters.items():
        if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL) or name == "render_mode":
            continue
        if each.default is each.empty:
            required.append(name)
        else:
            defaults[name] = each.default
    return required, defaults
