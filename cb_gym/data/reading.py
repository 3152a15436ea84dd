"""From a user's file, DataFrame or arrays to a Frame."""

import math
import os
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..core.errors import InputError
from .columns.cells import as_pandas, expanded
from .columns.hashing import WIDE, Pool
from .formats.recognition import is_dsjson, recognise, vw_label_type
from .frame import Frame, pooled_cells
from .limits import check_columns
from .options import Reading
from .source import Source

_READERS = {
    "csv": "delimited:read", "jsonl": "records:read_json", "parquet": "records:read_parquet",
    "libsvm": "sparse_text:read_libsvm", "vw": "sparse_text:read_vw",
}  # fmt: skip


def read_frame(data: Any, reading: Reading | None = None) -> Frame:
    """`data` is a file's path, a `Source`, a pandas, polars or Arrow frame, or `(X, y)`."""
    reading, data = reading or Reading(), as_pandas(data)
    if isinstance(data, str | os.PathLike):
        data = Source(data, reading.encoding)
    if isinstance(data, Source):
        form = reading.format or recognise(data)
        if not reading.format and form not in ("parquet", "xlsx") and is_dsjson(data):
            raise InputError(
                f"{data.name} is a DSJSON log, which tells one arm's cost in each decision, and "
                "not a table. Give it to cb-gym evaluate --log, or to cb-gym run --log."
            )
        if form not in ("parquet", "xlsx") and (kind := vw_label_type(data)):
            raise InputError(
                f"{data.name} is a Vowpal Wabbit log with {kind} labels, and not a table."
                + " Give it to cb-gym evaluate --log." * (kind == "ca")
            )
        read = resolve_name(f"{__package__}.formats.{_READERS.get(form, f'{form}:read')}")
        frame = read(data, reading)
        frame.layout["format"] = form
    elif isinstance(data, pd.DataFrame):
        check_columns("The DataFrame", *data.shape)
        frame = Frame(_numbered(expanded(data)), "the DataFrame", reading, "row")
    elif isinstance(data, tuple | list) and len(data) == 2:
        frame = _join(as_pandas(data[0]), as_pandas(data[1]), reading)
    else:
        raise InputError(
            f"data must be a file's path, a DataFrame or a pair (X, y), not {type(data).__name__}."
        )
    if frame.cells.empty:
        raise InputError(f"{frame.source} has no rows.")
    return frame


def _numbered(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def _check_order(features: Any, labels: Any) -> None:
    if all(isinstance(each, pd.DataFrame | pd.Series) for each in (features, labels)):
        rows, others = features.index, labels.index
        if not rows.equals(others) and rows.is_unique and rows.isin(others).all():
            raise InputError(
                "X and y have the same index in different orders. To pair their rows by index, "
                "give (X, y.loc[X.index]); to pair them by position, give (X, y.to_numpy())."
            )


def _join(features: Any, labels: Any, reading: Reading) -> Frame:
    """A `y` with several columns holds a 0 or a 1 for each label."""
    labels = labels.toarray() if sparse.issparse(labels) else labels
    try:
        shape, label_shape = np.shape(features), np.shape(labels)
    except ValueError:
        raise InputError("(X, y) needs rows of one length, in X and in y.") from None
    if {len(shape), len(label_shape)} - {1, 2} or shape[0] != label_shape[0]:
        raise InputError(
            "(X, y) needs one row of X for each label in y; "
            f"X has shape {shape} and y {label_shape}."
        )
    _check_order(features, labels)
    pool, is_named = None, isinstance(features, pd.DataFrame | pd.Series)
    is_named |= isinstance(features, list) and hasattr(next(iter(features), None), "keys")
    if is_sparse := sparse.issparse(features):
        features, pool = pooled_cells(_pool(features, reading.hash_width))
    else:
        check_columns("X", shape[0], shape[1] if len(shape) == 2 else 1)
    left = _numbered(expanded(pd.DataFrame(features, copy=False)))
    right = _numbered(pd.DataFrame(labels))
    if not isinstance(labels, pd.DataFrame):
        right.columns = ["label"] if right.shape[1] == 1 else [f"label {at}" for at in right]
    cells = pd.concat([left, right], axis=1)
    targets = tuple(range(left.shape[1], cells.shape[1]))
    frame = Frame(cells, "(X, y)", reading, "row", labels=targets, pool=pool, sparse=is_sparse)
    return frame if is_named else replace(frame, n_inputs=math.prod(shape[1:]))


def _pool(matrix: Any, width: int | None) -> Pool:
    """Of a matrix whose columns are mostly empty, only those that hold a value count."""
    rows = sparse.csr_array(matrix.reshape(matrix.shape[0], -1), copy=True)
    rows.sum_duplicates()
    used, places = np.unique(rows.indices, return_inverse=True)
    if rows.shape[1] <= (width or (WIDE if len(used) <= WIDE else 16 * len(used))):
        pool = Pool(rows, (), rows.shape[1])
    else:
        compact = sparse.csr_array((rows.data, places, rows.indptr), (rows.shape[0], len(used)))
        pool = Pool.bounded(compact, list(map(str, used)), width)
    if pool.buckets or pool.is_wide:
        if (bad := ~(np.abs(np.nan_to_num(rows.data, posinf=np.inf)) < 1e38)).any():
            row, column = rows.indptr.searchsorted(at := bad.argmax(), "right"), rows.indices[at]
            raise InputError(f"Column {column} of X holds {rows.data[at]:g} in row {row}.")
        np.nan_to_num(pool.rows.data, copy=False)  # No feature of a pool can mark a gap.
    return pool
