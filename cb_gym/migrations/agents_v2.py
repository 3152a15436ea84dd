"""From saved agents of version 2, in which a setting of None chose another algorithm."""

from typing import Any

# For each class: the setting whose None chose the default rule, the number that None stood for,
# and the flag that now makes that choice.
_CHOICES: dict[str, tuple[str, float, str]] = {
    **dict.fromkeys(("UCB", "GLMUCB", "KernelUCB", "Forest", "NeuralUCB"), ("alpha", 1.0, "moss")),
    "LinUCB": ("alpha", 2.0, "moss"),
    "UCB1": ("alpha", 1.0, "variance"),
    "Thompson": ("scale", 1.0, "moss"),
    **dict.fromkeys(("LinTS", "NeuralLinear"), ("scale", 0.5, "moss")),
    "GLMTS": ("scale", 0.25, "moss"),
    "SquareCB": ("gamma_scale", 300.0, "moss"),
    "FastCB": ("gamma_scale", 30.0, "moss"),
    "Falcon": ("gamma_scale", 30.0, "forced_plays"),
    "RegCB": ("c0", 0.1, "moss"),
    "Cover": ("psi", 0.1, "relative"),
}
_WITH_A_RIDGE = ("Ridge", "Probit", "LinUCB", "LinTS", "GLMUCB", "GLMTS")


def explicit_settings(kind: str, old: dict[str, Any]) -> dict[str, Any]:
    """Today's settings for what a class of that name did with the `old` ones."""
    new, choices = dict(old), [_CHOICES[kind]] if kind in _CHOICES else []
    for name, usual, flag in choices + [("ridge", 1.0, "standardise")] * (kind in _WITH_A_RIDGE):
        if flag not in old:
            new |= {flag: old[name] is None, name: usual if old[name] is None else old[name]}
    if kind == "LinUCB" and "noise" not in old:
        new["noise"] = None if old["alpha"] is None else 1.0
    if kind == "Cover" and isinstance(old["floor"], bool):
        new |= {"epsilon_floor": old["floor"], "floor": 0.0}
    return new


def from_description(packed: Any) -> Any:
    """The same for every agent and model in a file's JSON."""
    if isinstance(packed, list):
        return [*map(from_description, packed)]
    if not isinstance(packed, dict):
        return packed
    new = {name: from_description(each) for name, each in packed.items()}
    if isinstance(new.get("type"), str) and "fields" in new:
        new["fields"] = explicit_settings(new["type"], new["fields"])
    return new
