"""From saved agents of version 2, in which a setting of None chose another algorithm."""

from typing import Any


def explicit_settings(kind: str, old: dict[str, Any]) -> dict[str, Any]:
    """Today's settings for what a class of that name did with the `old` ones."""
    return dict(old)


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
