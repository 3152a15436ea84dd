"""Between a member of a Gymnasium space and a flat array.

As `gymnasium.spaces.flatten`, but pixels come to [0, 1], and text is counted by its words.
"""

from collections.abc import Iterator
from typing import Any, TypeGuard

import numpy as np
from gymnasium import spaces

from ..errors import InputError
from .words import bucket, words

WHITE = 255
_TEXT_WIDTH = 256


def is_image(space: spaces.Space) -> TypeGuard[spaces.Box]:
    """Bytes from 0 to 255, with a height, a width and perhaps channels."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8:
        return False
    return len(space.shape) in (2, 3) and not space.low.any() and space.high.min() == WHITE


def leaves(space: spaces.Space) -> Iterator[tuple[tuple[Any, ...], spaces.Space]]:
    """The spaces inside every Dict and Tuple, each with the keys that lead to it."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield (), space
        return
    for name, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from (((name, *path), leaf) for path, leaf in leaves(part))


def flat_space(space: spaces.Space) -> spaces.Box:
    boxes = [_flat_leaf(leaf) for _, leaf in leaves(space)]
    low, high = (np.concatenate([getattr(box, end) for box in boxes]) for end in ("low", "high"))
    return spaces.Box(low.astype(float), high.astype(float), dtype=np.float64)


def flatten(space: spaces.Space, observation: Any) -> np.ndarray:
    if isinstance(space, spaces.Dict):
        return np.concatenate([flatten(part, observation[name]) for name, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.concatenate([flatten(*each) for each in zip(space, observation, strict=True)])
    if isinstance(space, spaces.Text):
        return _counted(observation)
    if is_image(space):
        return np.ravel(observation) / WHITE
    return np.asarray(spaces.flatten(space, observation))


def unflatten(space: spaces.Space, flat: np.ndarray) -> Any:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = list(space.values() if isinstance(space, spaces.Dict) else space)
        ends = np.cumsum([_size(part) for part in parts])
        members = map(unflatten, parts, np.split(flat, ends[:-1]))
        if isinstance(space, spaces.Tuple):
            return tuple(members)
        return dict(zip(space, members, strict=True))
    if isinstance(space, spaces.Text):
        raise InputError("This agent reads text, and a flat context no longer holds it.")
    if is_image(space):
        return pixels(space, flat)
    return spaces.unflatten(space, flat)


def pixels(space: spaces.Space, flat: np.ndarray) -> np.ndarray:
    """The image of a flat context, or of each row of several."""
    levels = np.rint(flat * WHITE).clip(0, WHITE).astype(np.uint8)
    return levels.reshape(flat.shape[:-1] + (space.shape or ()))


def _size(space: spaces.Space) -> int:
    parts = (leaf for _, leaf in leaves(space))
    return sum(_TEXT_WIDTH if isinstance(p, spaces.Text) else spaces.flatdim(p) for p in parts)


def _flat_leaf(space: spaces.Space) -> spaces.Box:
    if is_image(space) or isinstance(space, spaces.Text):
        return spaces.Box(0, 1, (_size(space),))
    try:
        flat = spaces.flatten_space(space)
    except NotImplementedError:
        flat = None
    if not isinstance(flat, spaces.Box):
        raise InputError(f"The observation space {space} cannot be flattened into a context.")
    return flat


def _counted(text: str) -> np.ndarray:
    """Hashed counts of its words, signs and their runs of three characters, at length 1."""
    counts = np.zeros(_TEXT_WIDTH)
    for word in words(str.encode(text, errors="replace").decode()):
        marked = f"<{word}>"
        for token in {marked, *(marked[at : at + 3] for at in range(len(word)))}:
            counts[bucket(token, _TEXT_WIDTH)] += 1
    return counts / max(1.0, float(np.linalg.norm(counts)))
