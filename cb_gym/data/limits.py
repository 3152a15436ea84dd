"""The largest input that is read. Each limit is checked before the memory is taken."""

from ..core.actions.arms import MAX_ARMS
from ..core.errors import InputError
from ..core.wording import counted

MAX_VALUES = 1_000_000_000
MAX_COLUMNS = 100_000
MAX_TEXT_BYTES = 16 * 2**30
MAX_LINE_BYTES = 64 * 2**20


def check_size(source: str, rows: int, width: int, unit: str, advice: str = "") -> None:
    if rows * width > MAX_VALUES:
        raise InputError(
            f"{source} has {rows:,} rows × {width:,} {unit}; the limit is {MAX_VALUES:,} values. "
            f"{advice or 'Use a sample of its rows.'}"
        )


def check_columns(source: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Give wide sparse data as LIBSVM text or a SciPy matrix."
        )
    check_size(source, rows, columns, "columns")


def check_arms(what: str, arms: int, advice: str) -> None:
    if not 2 <= arms <= MAX_ARMS:
        raise InputError(
            f"{what} has {counted(arms, 'distinct value')}; "
            f"a bandit needs from 2 to {MAX_ARMS:,} arms. {advice}"
        )
