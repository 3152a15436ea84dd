"""From the release's files and pickles, which held whole states, to what version 2 first stored.

Later changes are migrations beside each state, so this file stays as it is. Values that it passes
on and that no state asks for are ignored. The rest get the same checks as any file's.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..compiled.keeper import Keeper
from .names import FIELDS

# An agent's private attributes, without their underscores, under one that only their owner has.
_ATTRIBUTES = {
    "_spec": "spec rounds seed first_action space_to_flatten",
    "_shortcut": "acts updates state key refit_at note_width p all_allowed one_outcome loss_range "
    "shortcut mark model model_due due class log_size leader agents",
    "_mixture": "oracle mixture played played_weights calls survivors totals",
    "_switched_at": "regressor classifier switched_at forgotten",
    "model": "draws",
}


def from_file(parts: dict[str, Any], encoder_class: Any) -> dict[str, Any]:
    spec = replace(parts["spec"], first_action=parts["first_action"], space=parts.get("space"))
    if spec.feature_names and not spec.has_arm_features:
        spec = replace(spec, encoder=encoder_class.from_names(spec.feature_names, spec.scaling))
    learned = parts["learned"] and _agent(parts["learned"], spec)
    return parts | {"spec": spec, "stream": parts["seed"], "learned": learned}


def from_pickle(attributes: dict[str, Any], encoder_class: Any) -> tuple[dict[str, Any], ...]:
    """A file's parts, and the attributes that stay: settings, and those of users' subclasses."""
    rest = dict(attributes)
    names = " ".join(each for sign, each in _ATTRIBUTES.items() if sign in attributes).split()
    old = {name: rest.pop(f"_{name}") for name in names if f"_{name}" in rest}
    if old["spec"] is None:
        return {}, rest
    if "draws" in old:
        rest["_rng"] = old["draws"]
    parts = {"rounds": None, "seed": 0, "space": old["space_to_flatten"], **old}
    learned = _pickled_learning(old) if "state" in old else None
    return from_file(parts | {"learned": learned}, encoder_class), rest


def _pickled_learning(old: dict[str, Any]) -> dict[str, Any]:
    """What the release's `save` would have taken from these attributes."""
    clock = {"acts": old["acts"], "updates": old["updates"]}
    if "agents" in old:  # They were unpickled first, and are converted already.
        (keeper := Keeper()).whole(tuple(old["agents"]))
        agents = {str(i): keeper.values[str(i)] | clock for i in range(len(old["agents"]))}
        return clock | {"state": {"master": old["state"][1]}, "agents": agents}
    learned = old | _named(old.get("mixture", {}))
    if "leader" in old and "_best" in (leader := vars(old["leader"])):
        learned |= {"best": leader["_best"], "calls": leader["_calls"]}
    return learned


def _agent(old: dict[str, Any], spec: Any) -> dict[str, Any]:
    new = {name: _state(value, spec) for name, value in old.items() if name != "agents"}
    if isinstance(agents := old.get("agents"), tuple):
        new["state"] = {"master": old["state"]}
        agents = {str(place): _agent(each, spec) for place, each in enumerate(agents)}
    if "counts" in old:
        new |= zip(("acts", "updates", "switched_at", "forgotten"), old["counts"], strict=True)
    if "regressor" in old:  # Only one of auto's states is in use.
        new["state"] = (not new["switched_at"] and new["classifier"]) or new["regressor"]
    stacks: dict[str, Any] = {}
    for name in {"policies", "best"} & old.keys():
        stacks |= _policies(name, old[name], spec)
    return new | stacks | {"agents": agents, "leader": stacks | {"calls": old.get("calls")}}


def _policies(name: str, stack: Any, spec: Any) -> dict[str, Any]:
    if isinstance(stack, np.ndarray) and not stack.dtype.hasobject:
        return {name: stack}
    models = [each.state for each in stack if type(each).__name__ == "FittedModel"]
    states = {f"{name}{place}": _state(each, spec) for place, each in enumerate(models)}
    return {name: list(stack), f"{name}_count": len(states), **states}


def _named(value: Any) -> Any:
    """A pickled state as a file held it. Its class may have other fields by now."""
    if not isinstance(value, tuple):
        return value
    kind, places = type(value), [str(place) for place in range(len(value))]
    own = kind.__module__.startswith("cb_agents.")
    fields = FIELDS[kind.__name__] if own else getattr(value, "_fields", places)
    return dict(zip(fields, value, strict=False)) | getattr(value, "__dict__", {})


def _state(old: Any, spec: Any) -> Any:
    if not isinstance(old := _named(old), dict):
        return old
    new = {name: each if name == "fitted" else _state(each, spec) for name, each in old.items()}
    match new:  # Each is known by a field that no other has.
        case {"projected_x": _, "rows": rows}:  # Gaussian
            new |= {"root": rows[:, :, : rows.shape[1]], "means": rows[:, :, rows.shape[1]]}
        case {"learns_noise": _, "noise": noise}:  # RidgeState, which held a standard deviation.
            new["noise"] = {"estimate": np.array([noise[0] ** 2, noise[1]])}
        case {"sizes": _, "biases": biases}:  # OnlineLinearState
            new["biases"] = biases[:, : spec.n_arms]
            for name in ("weights", "squares", "sizes"):
                new[name] = new[name][:, : spec.context_shape[-1]]
        case {"seen": seen, "features": contexts}:  # Recent
            new = _history(new | {"contexts": contexts}, seen)
        case {"learns_scaling": _, "size": seen}:  # Memory
            new["history"] = _history(new, seen)
        case {"recent": history}:
            new["history"] = history
        case {"slots": _, "filled": filled}:  # HistoryState
            new |= {
                name: new[name][: filled[0]] for name in ("contexts", "counts", "costs", "plays")
            }
        case {"local": {"search": search}, "memory": memory, "labels": labels}:  # Committee
            new |= search | {"shares": labels[: memory["size"][0]]}
    if "grove" in new:
        new |= _trees(new["grove"], new["memory"]["size"][0])
    if isinstance(noise := new.get("noise"), np.ndarray):  # Its count began at 0.
        new["noise"] = {"estimate": np.array([noise[0], noise[1] + 4])}
    return new


def _history(old: dict[str, Any], seen: np.ndarray) -> dict[str, Any]:
    names = ("contexts", "arms", "losses", "weights")
    return {"seen": seen} | {name: old[name][: seen[0]] for name in names}


def _trees(old: dict[str, Any], size: int) -> dict[str, Any]:
    nodes = {name: old[name][:, : old["used"].max()] for name in ("links", "numbers")}
    rows = {name: old[name][..., :size] for name in ("older", "labels", "values")}
    return old | nodes | rows
