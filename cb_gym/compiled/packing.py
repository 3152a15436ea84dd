"""Settings and learned values as JSON and arrays. Only what is no plain data is pickled."""

import dataclasses
import functools
import pickle
import sys
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces

from ..core.errors import InputError

# Their constructors' arguments.
_SPACES = {
    spaces.Box: ("low", "high", "shape", "dtype"),
    spaces.Discrete: ("n", "start"),
    spaces.MultiBinary: ("n",),
    spaces.MultiDiscrete: ("nvec", "dtype", "start"),
    spaces.Text: ("max_length", "min_length", "characters"),
    spaces.Tuple: ("spaces",),
    spaces.OneOf: ("spaces",),
    spaces.Dict: ("spaces",),
}


def pack(value: Any, arrays: dict[str, Any], allow_pickle: bool = True) -> Any:
    """`value` as JSON, which refers to what it adds to `arrays`."""
    kind, inner = type(value), functools.partial(pack, arrays=arrays, allow_pickle=allow_pickle)
    if isinstance(value, np.generic | np.dtype):
        return inner(value.item() if isinstance(value, np.generic) else value.name)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if kind is tuple:
        return [inner(each) for each in value]
    if kind is list:
        return {"list": inner(tuple(value))}
    if kind is dict and all(isinstance(name, str) for name in value):
        return {"fields": {name: inner(each) for name, each in value.items()}}
    if kind is dict:
        return {"pairs": inner(tuple(value.items()))}
    if kind in _SPACES:
        settings = {name: getattr(value, name) for name in _SPACES[kind]}
        if kind is spaces.Dict:  # It would sort a dict's keys, and flatten in another order.
            settings["spaces"] = tuple(value.spaces.items())
        if kind is spaces.Text:
            settings["charset"] = settings.pop("characters")
        return {"space": kind.__name__, **inner(settings)}
    for name in (kind.__name__, f"{kind.__module__}:{kind.__qualname__}"):
        if saved_type(name) is kind and hasattr(kind, "from_dict"):
            return {"type": name, "dict": value.to_dict()}
        if saved_type(name) is kind:
            settings = {}
            for each in (each for each in dataclasses.fields(value) if each.init):
                own = getattr(value, each.name)
                settings |= own if each.metadata.get("keywords") else {each.name: own}
            return {"type": name, **inner(settings)}
    what = getattr(value, "__name__", kind.__name__)
    if not allow_pickle:
        raise InputError(f"it holds {what}, which only a pickle can keep. Pass allow_pickle=True.")
    try:
        pickled = np.frombuffer(cloudpickle.dumps(value), np.uint8)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"it holds {what}, which cannot be pickled: {error}") from None
    return {"pickle": inner(pickled), "of": what}


def unpack(packed: Any, arrays: Mapping[str, np.ndarray], loads: Callable[..., Any] | None) -> Any:
    """`loads` reads pickles, if they are trusted."""
    inner = functools.partial(unpack, arrays=arrays, loads=loads)
    match packed:
        case list():
            return tuple(map(inner, packed))
        case {"array": name}:
            return arrays[name]
        case {"list": items}:
            return list(inner(items))
        case {"pairs": pairs}:
            return dict(inner(pairs))
        case {"space": name, "fields": fields}:
            return {each.__name__: each for each in _SPACES}[name](**inner({"fields": fields}))
        case {"type": name} if saved_type(name) is None:
            advice = " Import or define that class first." if ":" in name else ""
            raise InputError(f"it holds a {name}, which no installed package provides.{advice}")
        case {"type": name, "dict": plain}:
            return saved_type(name).from_dict(plain)
        case {"type": name, "fields": fields}:
            return saved_type(name)(**inner({"fields": fields}))
        case {"fields": fields}:
            return {name: inner(each) for name, each in fields.items()}
        case {"pickle": pickled} if loads:
            return loads(inner(pickled).tobytes())
        case {"pickle": _, "of": what}:
            raise InputError(
                f"it holds {what} as a pickle, which can run any code. If you trust the file, pass "
                "allow_pickle=True, or --allow-pickle on the command line."
            )
    return packed


def saved_type(name: str) -> Any:
    """The class of that name, if a file may have it built without a pickle.

    That is a public class of settings, or `module:Class` for an imported agent, part or space.
    """
    module, _, own = name.rpartition(":")
    if module:
        found = getattr(sys.modules.get(module), own, None)
        fits = any(hasattr(found, each) for each in ("keep", "next_refit", "env_space"))
        return found if fits and dataclasses.is_dataclass(found) else None
    for package in _packages():
        found = getattr(package, name) if name in package.__all__ else None
        if dataclasses.is_dataclass(found) or hasattr(found, "from_dict"):
            return found
    return None


@functools.cache
def _packages() -> list[Any]:
    return [entry.load() for entry in entry_points(group="cb_gym.saved_types")]
