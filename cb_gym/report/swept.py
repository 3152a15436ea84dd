"""The settings that vary in a comparison. They are read from labels, such as `exp4(eta=0.1)`."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..core.record import Pick, RunRecord
from .summary import COLUMNS, TEST_MEASURES

Settings = dict[str, Any]
SIDES = ("env", "agent")


class Swept:
    """A setting is swept where labels of one name give it different values.

    Attributes:
        columns: for the name of each one's column, whose it is ("env" or "agent"), and its own.
    """

    def __init__(self, runs: Sequence[RunRecord], picks: Iterable[Pick] = ()) -> None:
        self.runs = runs
        self._chosen = {(pick.env, pick.agent): pick.chosen for pick in picks}
        played = [run.agent for run in runs if (run.env, run.agent) not in self._chosen]
        self._values = {
            "env": _varying(run.env for run in runs),
            "agent": _varying([*played, *(label for pick in picks for label in pick.losses)]),
        }
        found = {
            (side, key): None
            for side in SIDES
            for own in self._values[side].values()
            for key in own
        }
        taken = {*COLUMNS, *TEST_MEASURES, *(name for run in runs for name in run.counters)}
        taken |= {key for _, key in found if all((side, key) in found for side in SIDES)}
        self.columns = {
            f"{side}_{key}" if key in taken else key: (side, key) for side, key in found
        }

    @property
    def plotted(self) -> list[str]:
        """The columns with several values to draw. A pick leaves only one."""
        return [name for name in self.columns if len({*self.along(name).values()} - {None}) > 1]

    def value(self, column: str, env: str, agent: str) -> Any:
        """None where it does not apply."""
        side, key = self.columns[column]
        label = env if side == "env" else self._chosen.get((env, agent), agent)
        return self._values[side].get(label, {}).get(key)

    def along(self, column: str) -> dict[RunRecord, Any]:
        """Each run, under labels that leave this setting out, and its value there.

        Agents without the setting stay, for comparison; envs without it do not.
        """
        (side, key), values = self.columns[column], {}
        for run in self.runs:
            value = self.value(column, run.env, run.agent)
            if side == "agent" and (run.env, run.agent) in self._chosen:
                value = None
            if value is not None:
                without = _without(getattr(run, side), key)
                values[replace(run, **{side: without})] = value  # type: ignore[arg-type]
            elif side == "agent":
                values[run] = None
        return values


def _varying(labels: Iterable[str]) -> dict[str, Settings]:
    calls = {label: _call(label) for label in dict.fromkeys(labels)}
    seen = defaultdict(set)
    for name, settings in calls.values():
        for key, text in settings.items():
            seen[name, key].add(text)
    return {
        label: {key: _value(text) for key, text in settings.items() if len(seen[name, key]) > 1}
        for label, (name, settings) in calls.items()
    }


def _call(label: str) -> tuple[str, dict[str, str]]:
    """Its name, and the text of each setting, which need not be a literal."""
    name, _, rest = label.partition("(")
    try:
        call = ast.parse(f"call({rest}", mode="eval").body
        return name, {each.arg: ast.unparse(each.value) for each in call.keywords if each.arg}  # type: ignore[attr-defined]
    except (SyntaxError, ValueError, AttributeError, RecursionError, MemoryError):
        return label, {}


def _value(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return text
    return value if isinstance(value, int | float | str) else text


def _without(label: str, key: str) -> str:
    """It keeps the setting's name, and so differs from an agent that leaves it at its default."""
    name, settings = _call(label)
    shown = (own if own == key else f"{own}={text}" for own, text in settings.items())
    return f"{name}({', '.join(shown)})"
