"""A trained agent as one NumPy `.npz` file: its settings, its problem and what it has learned."""

import json
import zipfile
import zlib
from os import PathLike
from typing import IO, Any

import numpy as np

from ..core.errors import InputError, placed_at
from ..core.files import check_version, replacing
from ..core.settings import flag
from ..legacy import version_1
from .keeper import Keeper
from .packing import pack, saved_type, unpack

FORMAT = "cb-gym agent"
VERSION = 2


def save_agent(agent: Any, path: str | PathLike[str]) -> None:
    with (
        placed_at(f"Cannot save the agent to {path}"),
        replacing(path) as scratch,
        scratch.open("wb") as file,
    ):
        write_agent(agent, file)


def write_agent(agent: Any, file: IO[bytes], allow_pickle: bool = True) -> None:
    parts = {"agent": agent, "spec": agent.spec, "rounds": agent.horizon, "seed": agent.run_seed}
    arrays: dict[str, Any] = {}
    (keeper := Keeper()).whole(agent)
    parts |= {"stream": agent.stream_seed, "learned": keeper.values}
    description = {name: pack(value, arrays, allow_pickle) for name, value in parts.items()}
    description = {"format": FORMAT, "version": VERSION, **description}
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    np.savez_compressed(file, **arrays)


def load_agent(
    path: str | PathLike[str],
    seed: int | None = None,
    *,
    resume: bool = False,
    allow_pickle: bool = False,
) -> Any:
    """The agent that `agent.save(path)` kept, ready for its next round, with fresh random draws.

    Args:
        seed: makes those draws repeatable.
        resume: play on exactly as the original would. Every such copy makes the same draws.
        allow_pickle: for an agent that holds estimators or functions. A pickle can run any code.
    """
    if flag("resume", resume) and seed is not None:
        raise InputError("Give seed= for new draws, or resume=True for the saved ones, not both.")
    try:
        with open(path, "rb") as file:
            agent = read_agent(file, path, seed, allow_pickle)
    except OSError as error:
        raise InputError(f"Cannot load the agent {path}: {error}") from None
    if seed is None and not resume:
        agent.reseed()
    return agent


def read_agent(file: IO[bytes], name: object, seed: int | None, allow_pickle: bool) -> Any:
    try:
        with np.load(file, allow_pickle=False) as arrays:
            description = json.loads(arrays["description"].tobytes())
            if description["format"] != FORMAT:
                raise ValueError(description["format"])
            check_version("it", description["version"], VERSION)
            parts = {key: unpack(each, arrays, allow_pickle) for key, each in description.items()}
        if parts["version"] == 1:
            parts = version_1.from_file(parts, saved_type("Encoder"))
        _restore(parts["agent"], parts, seed)
    except (InputError, OSError) as error:
        raise InputError(f"Cannot load the agent {name}: {error}") from None
    except (
        ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error
    ) as error:  # fmt: skip
        raise InputError(f"{name} is not a saved cb-gym agent, or is damaged.") from error
    return parts["agent"]


def unpickle(agent: Any, attributes: dict[str, Any]) -> None:
    """`__setstate__`, for any release's pickle."""
    if version_1.is_pickled_agent(attributes):
        parts, attributes = version_1.from_pickle(attributes, saved_type("Encoder"))
        vars(agent).update(attributes)
        if parts:
            _restore(agent, parts, None)
            agent._scale.trust()
    vars(agent).update(attributes)


def _restore(agent: Any, parts: dict[str, Any], seed: int | None) -> None:
    begin = getattr(agent, "reset", agent._set_problem)
    begin(parts["spec"], parts["rounds"], parts["seed"] if seed is None else seed)
    if seed is None:
        agent.reseed(parts["stream"])
    if parts["learned"] is not None:
        Keeper(parts["learned"], reseeded=seed is not None).whole(agent)
