"""A table whose feature columns are the pixels of an image."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.contexts.observations import WHITE
from ..core.errors import InputError
from ..core.settings import whole_number
from .columns.column import Column
from .columns.numeric import Number, Vector


def image_shape(image: Any, pixels: int) -> tuple[int, ...]:
    """(height, width, channels). True stands for a grey square."""
    sides = [math.isqrt(pixels)] * 2 if image is True else image
    if np.shape(sides) not in ((2,), (3,)):
        raise InputError(f"image is True, (height, width) or with channels too, not {image!r}.")
    shape = (*(whole_number("Each size of image", each) for each in sides), 1)[:3]
    if math.prod(shape) != pixels:
        raise InputError(
            f"image={image!r} does not fit the table's {pixels:,} features. Give its (height, "
            "width) or (height, width, channels), and drop the columns that are not pixels."
        )
    return shape


def as_pixels(
    values: np.ndarray, columns: tuple[Column, ...], reports: Any
) -> tuple[np.ndarray, tuple[Column, ...], Any]:
    """Unscaled features, brought in place to 256 levels on [0, 1]. The largest value is white."""
    if not isinstance(values, np.ndarray):
        raise InputError("An image needs a column for each pixel, and this table is sparse.")
    white = float(values.max()) or 1.0
    dimmed = tuple(_dimmed(each, white) for each in columns)
    if values.min() < 0:
        raise InputError(f"An image's pixels are 0 or more, but the table holds {values.min():g}.")
    values[:] = np.rint(values * (WHITE / white)).astype(np.float64) / WHITE
    return values, dimmed, reports


def _dimmed(column: Any, white: float) -> Any:
    if isinstance(column, Vector):
        return replace(column, parts=tuple(_dimmed(each, white) for each in column.parts))
    if type(column) is not Number or column.has_gaps:
        raise InputError(f"A pixel is a number in every row; the column {column.name!r} is not.")
    return replace(column, span=white)
