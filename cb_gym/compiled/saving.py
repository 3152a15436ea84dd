"""A trained agent as one NumPy `.npz` file: its settings, its problem and what it has learned."""

import json
import pickle
import zipfile
import zlib
from functools import partial
from os import PathLike
from typing import IO, Any

import numpy as np

from ..core.errors import InputError, placed_at
from ..core.files import check_version, replacing
from ..core.settings import flag
from .keeper import Keeper
from .packing import pack, saved_type, unpack

FORMAT = "cb-gym agent"
VERSION = 3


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
    # As `np.savez_compressed`, whose level of compression takes thrice as long for little gain.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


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
        allow_pickle: for an agent that holds estimators or functions, and for a file of
            `joblib.dump`. A pickle can run any code.
    """
    if flag("resume", resume) and seed is not None:
        raise InputError("Give seed= for new draws, or resume=True for the saved ones, not both.")
    try:
        with open(path, "rb") as file:
            read = read_agent if zipfile.is_zipfile(file) else _read_pickle
            file.seek(0)
            agent = read(file, path, seed, allow_pickle)
    except OSError as error:
        raise InputError(f"Cannot load the agent {path}: {error}") from None
    if seed is None and not resume and hasattr(agent, "reseed"):
        agent.reseed()
    return agent


def read_agent(file: IO[bytes], name: object, seed: int | None, allow_pickle: bool) -> Any:
    try:
        with np.load(file, allow_pickle=False) as arrays:
            description = json.loads(arrays["description"].tobytes())
            if description["format"] != FORMAT:
                raise ValueError(description["format"])
            check_version("it", description["version"], VERSION)
            loads = pickle.loads
            if (version := description["version"]) < VERSION:
                from ..migrations import agents_v2, pickles

                description = agents_v2.from_description(description)
                loads = partial(pickles.loads, is_first_release=version == 1)
            trusted = loads if allow_pickle else None
            parts = {key: unpack(each, arrays, trusted) for key, each in description.items()}
        if version == 1:
            from ..migrations import agents_v1

            parts = agents_v1.from_file(parts, saved_type("Encoder"))
        parts["agent"].restore(parts, seed)
    except (InputError, OSError) as error:
        raise InputError(f"Cannot load the agent {name}: {error}") from None
    except (
        ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error
    ) as error:  # fmt: skip
        raise InputError(f"{name} is not a saved cb-gym agent, or is damaged.") from error
    return parts["agent"]


def _read_pickle(file: IO[bytes], name: object, seed: int | None, allow_pickle: bool) -> Any:
    if not allow_pickle:
        raise InputError(
            f"{name} is not a saved cb-gym agent, or is damaged. If it is a pickle that you trust, "
            "pass allow_pickle=True."
        )
    from ..migrations.pickles import read_joblib

    try:
        agent = read_joblib(file)
    except Exception as error:  # A pickle can raise anything.
        raise InputError(f"{name} is not a saved cb-gym agent, or is damaged: {error}") from error
    if seed is not None and hasattr(agent, "reseed"):
        agent.reseed(seed)
    return agent
