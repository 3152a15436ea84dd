"""Contexts that are mostly zeros, as lists of the features that are not."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from ..errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_WIDTH = 2**24


class SparseRows:
    """Rows of `width` features, compressed as SciPy's CSR is. Build them with `SparseRows.of`.

    Row i is `indices[starts[i]:starts[i + 1]]`, rising, with their `values`. One context is one
    row, so `rows[i]` and `row[None]` are `SparseRows` too. They stand in for an array of contexts:
    they take `len`, slices, arrays of row numbers and `np.concatenate`.

    Kernels have `len(rows)`, `rows[i]`, `indices`, `values`, `start` and `stop`; and `end`,
    the `stop` of the rows that one was taken from.
    """

    __slots__ = ("indices", "starts", "values", "width")

    ndim = 2
    dtype = np.dtype(np.float32)
    strides = None

    def __init__(
        self, starts: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int
    ) -> None:
        """Unchecked: contiguous int64, int32 and float32."""
        self.starts, self.indices, self.values, self.width = starts, indices, values, width

    @classmethod
    def of(cls, given: Any, width: int | None = None) -> "SparseRows":
        """A checked copy of a SciPy matrix or of an array. One dimension is one row."""
        rows = given.copy() if isinstance(given, cls) else cls._converted(given)
        if width is not None and rows.width != width:
            raise InputError(f"A context must have {width:,} features, not {rows.width:,}.")
        if rows.stop and not np.isfinite(rows.values).all():
            at = np.isfinite(rows.values).argmin()
            place = [int(rows.starts.searchsorted(at, "right")) - 1, int(rows.indices[at])]
            raise InputError(f"The context holds NaN or an infinite value at {place}.")
        return rows

    @classmethod
    def empty(cls, count: int, width: int) -> "SparseRows":
        """Rows of zeros."""
        nothing = np.zeros(0, np.int32), np.zeros(0, np.float32)
        return cls(np.zeros(count + 1, np.int64), *nothing, width)

    @classmethod
    def _converted(cls, given: Any) -> "SparseRows":
        try:
            with np.errstate(over="ignore"):
                parts = _from_scipy(given) if hasattr(given, "tocsr") else _from_array(given)
        except (TypeError, ValueError) as error:
            raise InputError(f"A sparse context must be SciPy rows or numbers: {error}") from None
        return cls(*parts[:3], checked_width(parts[3]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def start(self) -> int:
        """Where in `indices` and `values` these rows begin."""
        return self.starts.item(0)

    @property
    def stop(self) -> int:
        return self.starts.item(-1)

    @property
    def size(self) -> int:
        """How many values are listed."""
        return self.stop - self.start

    @property
    def listed(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices and the values of these rows alone, as views."""
        span = slice(self.start, self.stop)
        return self.indices[span], self.values[span]

    @property
    def nbytes(self) -> int:
        return 8 * (len(self.starts) + self.size)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator["SparseRows"]:
        return (self[row : row + 1] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> "SparseRows":
        """A view for a row or a run of rows, and otherwise a copy."""
        if rows is None:
            return self
        if not isinstance(rows, slice | int | np.integer):
            rows = np.asarray(rows)
            return self.take(np.flatnonzero(rows) if rows.dtype == np.bool_ else rows)
        picked = range(len(self))[rows]
        if isinstance(picked, int):
            picked = range(picked, picked + 1)
        elif picked.step != 1:
            return self.take(np.array(picked))
        starts = self.starts[picked.start : picked.start + len(picked) + 1]
        return SparseRows(starts, self.indices, self.values, self.width)

    def __setitem__(self, rows: slice, new: "SparseRows") -> None:
        """For a buffer that is filled from the front: any later rows are lost."""
        first = rows.start or 0
        at, (indices, values) = self.starts.item(first), new.listed
        end = at + new.size
        if end > len(self.values):
            self.indices, self.values = (
                np.pad(each[:at], (0, 2 * end - at)) for each in (self.indices, self.values)
            )
        self.starts[first : first + len(new) + 1] = new.starts + (at - new.start)
        self.indices[at:end], self.values[at:end] = indices, values

    def take(self, rows: np.ndarray, axis: int = 0) -> "SparseRows":
        """A copy of the rows with these numbers."""
        rows = np.asarray(rows, np.int64)
        firsts = self.starts[:-1][rows]
        sizes = self.starts[1:][rows] - firsts
        starts = np.concatenate([[0], sizes.cumsum()])
        places = np.repeat(firsts - starts[:-1], sizes)
        places += np.arange(len(places))
        return SparseRows(starts, self.indices.take(places), self.values.take(places), self.width)

    def split(self, features: np.ndarray) -> tuple[np.ndarray, "SparseRows"]:
        """These features, which are in rising order, written out; and the rows without them."""
        own, numbers = self.copy(), np.zeros((len(self), len(features)), np.float32)
        places = features.searchsorted(own.indices)
        taken = np.append(features, -1)[places] == own.indices
        rows = np.repeat(np.arange(len(own)), np.diff(own.starts))
        numbers[rows[taken], places[taken]] = own.values[taken]
        starts = np.append(0, (~taken).cumsum())[own.starts]
        return numbers, SparseRows(starts, own.indices[~taken], own.values[~taken], own.width)

    def copy(self) -> "SparseRows":
        indices, values = self.listed
        return SparseRows(self.starts - self.start, indices.copy(), values.copy(), self.width)

    def tocsr(self) -> "csr_array":
        """A copy, as SciPy's."""
        from scipy.sparse import csr_array

        own = self.copy()
        starts = own.starts.astype(np.int32) if own.stop < 2**31 else own.starts
        return csr_array((own.values, own.indices, starts), self.shape)

    def toarray(self) -> np.ndarray:
        dense, (indices, values) = np.zeros(self.shape, np.float32), self.listed
        rows = np.repeat(np.arange(len(self)), np.diff(self.starts))
        dense[rows, indices] = values
        return dense

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("These contexts are sparse: use tocsr(), or toarray() if they will fit.")

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if function is np.concatenate:
            return _joined(given[0])
        if function is np.empty_like:
            return SparseRows.empty(named.get("shape", self.shape)[0], self.width)
        return NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        own = self if self.size == len(self.values) else self.copy()
        return SparseRows, (own.starts, own.indices, own.values, self.width)

    def __repr__(self) -> str:
        return f"<SparseRows: {len(self):,} of width {self.width:,}, with {self.size:,} values>"


class SparseBox(spaces.Space[Any]):
    """The observations of `sparse=True`: SciPy CSR arrays of shape `(rows, width)`."""

    def __init__(self, width: int, rows: int = 1) -> None:
        super().__init__((rows, width), np.float32)
        self.width, self.rows = checked_width(width), rows

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> "csr_array":
        """Each row has a single 1."""
        indices = self.np_random.integers(self.width, size=self.rows, dtype=np.int32)
        ones = np.ones(self.rows, np.float32)
        return SparseRows(np.arange(self.rows + 1), indices, ones, self.width).tocsr()

    def contains(self, x: Any) -> bool:
        return hasattr(x, "tocsr") and x.shape == self.shape

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SparseBox) and other.shape == self.shape

    def __repr__(self) -> str:
        return f"SparseBox({self.width}, rows={self.rows})"


def each_copied(contexts: Any, sparse: bool = False) -> Iterator[Any]:
    """For a user's function of one context: arrays, or SciPy rows if it asked for `sparse`."""
    if sparse:
        return (row.tocsr() for row in SparseRows.of(contexts))
    if isinstance(contexts, SparseRows):
        return (row.toarray()[0] for row in contexts)
    return iter(contexts.copy())


def checked_width(width: int) -> int:
    if width > MAX_WIDTH:
        raise InputError(
            f"A sparse context has at most {MAX_WIDTH:,} (2^24) features, not {width:,}. Hash "
            "them into fewer."
        )
    return int(width)


def _from_scipy(given: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    if given.ndim > 2:
        raise ValueError(f"they have {given.ndim} dimensions")
    rows = (given if given.ndim == 2 else given.reshape(1, -1)).tocsr()
    if not rows.has_canonical_format or not rows.data.all():
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    indices, width = rows.indices[: rows.nnz], rows.shape[1]
    if rows.nnz and not 0 <= indices.min() <= indices.max() < width:
        raise ValueError(f"an index lies outside their {width:,} features")
    values = rows.data[: rows.nnz].astype(np.float32, casting="same_kind")
    return rows.indptr.astype(np.int64), indices.astype(np.int32), values, width


def _from_array(given: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    dense = np.atleast_2d(np.asarray(given, np.float32))
    if dense.ndim > 2:
        raise ValueError(f"they have {dense.ndim} dimensions")
    rows, indices = np.divmod(np.flatnonzero(dense != 0), max(dense.shape[1], 1))
    starts = rows.searchsorted(np.arange(len(dense) + 1))
    return starts, indices.astype(np.int32), dense[rows, indices], dense.shape[1]


def _joined(parts: Sequence[SparseRows]) -> SparseRows:
    sizes = np.concatenate([[0], *(np.diff(each.starts) for each in parts)])
    indices, values = map(np.concatenate, zip(*(each.listed for each in parts), strict=True))
    return SparseRows(sizes.cumsum(), indices, values, parts[0].width)
