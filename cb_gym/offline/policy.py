"""Reads what a user gives as `policy`, for a log of any kind of action."""

import os
from numbers import Real
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..compiled.checked_agent import CheckedAgent
from ..compiled.saving import load_agent
from ..core.errors import InputError, unknown
from ..core.registry import agent_entries, agent_label
from ..data.logs.log import Log
from .agent_view import trained_spec
from .named_rows import named_rows


class Policy(NamedTuple):
    """
    Attributes:
        form: what `value` is. A "constant" is one action, as a number or as text; a "column" is a
            position in the log's table; "answers" are a function's, one a row; a "target" is a
            `Target` on the log's arms or bins.
    """

    form: Literal["uniform", "logging", "constant", "column", "agent", "answers", "array", "target"]
    value: Any
    label: str


def read_policy(given: Any, log: Log, allow_pickle: bool = False) -> Policy:
    if isinstance(given, Policy):
        return given
    if isinstance(given, str):
        return _named(given, log, allow_pickle)
    if isinstance(given, Real):
        return Policy("constant", given, str(given))
    if isinstance(given, os.PathLike):
        agent = load_agent(given, allow_pickle=allow_pickle, resume=True)
        return _agent(agent, f"the agent {Path(given).name}")
    if hasattr(given, "probabilities") or hasattr(given, "act"):
        return _agent(given, f"the agent {agent_label(given)}")
    if trained_spec(getattr(given, "agent", None)) is not None:  # A `FittedPolicy`.
        return read_policy(given.agent, log)
    if callable(given):
        label = f"the function {getattr(given, '__name__', '')}".strip()
        return Policy("answers", [*map(given, named_rows(log))], label)
    return Policy("array", given, "the given policy")


def unknown_policy(name: str, log: Log) -> InputError:
    error = unknown("policy", name, ["uniform", "logging", *_arms(log), *_columns(log)])
    return InputError(f"{error} Or give an action, or the file of a saved agent.")


def _named(name: str, log: Log, allow_pickle: bool) -> Policy:
    prefix, _, rest = name.partition(":")
    is_arm, is_column = name in _arms(log), name in _columns(log)
    if name in ("uniform", "logging"):
        return Policy(name, None, f"the {name} policy")  # type: ignore[arg-type]
    if is_arm and is_column:
        raise InputError(f"{name!r} is an arm and a column; say arm:{name} or column:{name}.")
    if is_column or (prefix == "column" and not is_arm):
        name = name if is_column else rest
        if (frame := log.origin.frame) is None:
            raise InputError(f"Only a log from a table has columns; this one has no {name!r}.")
        return Policy("column", frame.position(name, "policy column"), f"the column {name}")
    if not is_arm and (os.path.isfile(name) or name.endswith(".npz")) and not name.isdecimal():
        return read_policy(Path(name), log, allow_pickle)
    if not is_arm and name in agent_entries():
        raise InputError(
            f"{name} is an agent that has yet to learn. Give the file of a trained one; or, to see "
            "how it would learn, replay the log with cb-gym run --log."
        )
    return Policy("constant", rest if prefix == "arm" and not is_arm else name, name)


def _arms(log: Log) -> tuple[str, ...]:
    return log.arm_names if log.space.has_arms else ()


def _columns(log: Log) -> list[str]:
    return [] if log.origin.frame is None else log.origin.frame.names


def _agent(agent: Any, label: str) -> Policy:
    """The agent is frozen: it learns nothing from the log."""
    if not hasattr(agent, "probabilities"):
        raise InputError(
            f"To be valued, a {type(agent).__name__} needs a method probabilities(context, mask). "
            "Or give a function from a context to an action."
        )
    if isinstance(agent, CheckedAgent) and trained_spec(agent) is None:
        raise InputError(
            f"This {type(agent).__name__} is not trained. Train it first; or, to see how it would "
            "learn, run it on cb_gym/Replay-v0."
        )
    return Policy("agent", agent, label)
