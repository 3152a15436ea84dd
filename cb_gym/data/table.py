"""A table with a target, ready to be served as rounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from ..core.contexts.observations import WHITE
from ..core.errors import InputError, unknown_setting, warn
from ..core.settings import flag
from .columns.cells import as_text
from .columns.fitting import POOLED, ColumnReport, Encoding, encode, narrow
from .encoder import Encoder
from .frame import Column, Frame
from .images import as_pixels, image_shape
from .options import Reading, listed
from .reading import read_frame
from .suspicions import check_features, leaking_ids
from .targets import Labelling, binned_target, cost_target, label_target, number_target, with_spend

Columns = Column | Sequence[Column] | None

_MANY_ROWS = 50_000


@dataclass(eq=False)
class TableCells:
    """Where a table's features came from, so that they can be fitted again on some of its rows.

    Copies share it, and it is never pickled: workers and hashes need only the features.
    """

    frame: Callable[[], Frame]
    encode: Callable[[Frame], tuple[Any, ...]]
    labelled: np.ndarray
    spelled: Sequence[int]

    def __deepcopy__(self, memo: dict[int, Any]) -> "TableCells":
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()


@dataclass(frozen=True, eq=False)
class Table:
    contexts: Any
    """A float32 matrix, or `SparseRows`."""
    target: Labelling
    encoder: Encoder
    scaled: bool = True
    columns: tuple[ColumnReport, ...] = ()
    layout: dict[str, Any] | None = None
    unlabelled: int = 0
    """The rows left out for want of a label."""
    cells: TableCells | None = None
    image: tuple[int, ...] | None = None

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.encoder.feature_names

    def split(self, fitted: np.ndarray, others: np.ndarray) -> tuple["Table", "Table"]:
        """A table of each set of rows, both encoded as fits the first alone."""
        frame = self._frame()
        assert self.cells is not None
        contexts, columns, _ = self.cells.encode(frame.take(fitted))
        first = replace(
            self, contexts=contexts, encoder=replace(self.encoder, columns=columns), cells=None
        )
        rest = self._transformed(first.encoder, frame.take(others))
        return (
            replace(first, target=self.target.take(fitted)),
            replace(first, target=self.target.take(others), contexts=rest),
        )

    def encoded_by(self, encoder: Encoder) -> "Table":
        """The same rows, with the features that another table's encoder gives their cells."""
        return replace(self, contexts=self._transformed(encoder, self._frame()), encoder=encoder)

    def _frame(self) -> Frame:
        if self.cells is None:
            raise InputError(
                "A pickled table does not keep its raw values. Make its env again from the data."
            )
        frame = self.cells.frame().with_spellings(self.cells.spelled)
        if len(frame) != len(self.cells.labelled):
            raise InputError(f"{frame.source} has changed since its env was made.")
        return frame.take(self.cells.labelled)

    def _transformed(self, encoder: Encoder, frame: Frame) -> Any:
        if frame.pool is None:
            contexts = encoder.packed(frame.records())
        else:
            raw, columns, _ = encode(frame, [], Encoding(scale=False))
            contexts = encoder.translate(raw, Encoder(columns))
        if self.image:  # A pixel may be brighter than any that was fitted.
            contexts = np.rint(contexts.clip(0, 1) * WHITE) / WHITE
        return contexts


@dataclass(frozen=True, eq=False)
class Roles:
    """What each column is for. docs/data.md describes the settings."""

    label: Columns = None
    drop: Columns = None
    costs: Columns = None
    rewards: Columns = None
    bins: int | Sequence[float] | None = None
    label_separator: str | None = None
    categorical: Columns = None
    max_categories: int | None = None
    scale: bool = True
    image: bool | Sequence[int] | None = None
    text: Columns = None
    embed: Any = None
    continuous: bool = False
    keep: Columns = None
    spend: Columns = None


SETTINGS = tuple(each.name for each in (*fields(Roles), *fields(Reading)))
# A table's problem takes these itself.
_SERVING = ("shuffle", "cost_matrix", "cost_noise", "action_range", "round_id", "arm_id", "budget")


def load_table(data: Any, **settings: Any) -> Table:
    """`settings` are the fields of `Roles` and of `Reading`."""
    roles, reading = split_settings(settings)
    table = make_table(read_frame(data, reading), roles)
    if table.cells and table.layout and len(table.contexts) > _MANY_ROWS:
        table.cells.frame = partial(read_frame, data, reading)  # Too large to keep.
    return table


def split_settings(settings: dict[str, Any]) -> tuple[Roles, Reading]:
    for name in settings:
        if name not in SETTINGS:
            raise unknown_setting("table", name, (*SETTINGS, *_SERVING))
    roles, reading = (
        {each.name: settings[each.name] for each in fields(kind) if each.name in settings}
        for kind in (Roles, Reading)
    )
    return Roles(**roles), Reading(**reading)


def make_table(frame: Frame, roles: Roles, suspicious: bool = True) -> Table:
    """Without `suspicious`, the columns are known: none is warned of, or taken for text."""
    dropped, categorical = (set(frame.positions(each)) for each in (roles.drop, roles.categorical))
    spend_at = frame.positions(roles.spend, "spend column")
    target_at = _target_columns(frame, roles, dropped | set(spend_at))
    is_class = len(target_at) == 1 and roles.bins is None and not roles.continuous
    frame = frame.with_spellings(spelled := [*categorical, *target_at * is_class])
    target = _target(frame, roles, target_at, exact=categorical >= set(target_at))
    target = with_spend(frame, target, spend_at) if spend_at else target
    left_out = dropped | {*target_at, *spend_at}
    if frame.layout and len(frame) > _MANY_ROWS:  # A user's own DataFrame is never changed.
        narrow(frame, set(range(1, len(frame.names))) - left_out - categorical)
    whole, labelled = frame, target.labelled()
    if unlabelled := int((~labelled).sum()):
        if unlabelled == len(frame):
            raise InputError(f"No row of {frame.source} has a label.")
        _warn_of_unlabelled(frame, target_at[0], labelled)
        frame, target = frame.take(labelled), target.take(labelled)
    vouched = set(frame.positions(roles.keep))
    if 0 not in left_out | vouched and _is_saved_index(frame):
        warn(
            f"The first column of {frame.source} has no name and numbers the rows; it is left out."
        )
        left_out.add(0)
    kept = [at for at in range(len(frame.names)) if at not in left_out]
    named = vouched | categorical
    for at in leaking_ids(
        frame, [x for x in kept if suspicious and x not in named], target.classes
    ):
        warn(
            f"Column {frame.names[at]!r} of {frame.source} is a row id that gives the label away; "
            f"it is left out. To use it, add --keep {frame.names[at]!r} (keep= in Python)."
        )
        kept.remove(at)
    is_image = roles.image is not None and roles.image is not False
    scale = flag("scale", roles.scale) and not is_image
    settings = (scale, roles.categorical, roles.max_categories, roles.text, roles.embed)
    encoding = Encoding.of(frame, kept if suspicious else [], *settings)

    def encoded(rows: Frame) -> tuple[Any, ...]:
        features = encode(rows, kept, encoding)
        return as_pixels(*features) if is_image else features

    cells = TableCells(lambda: whole, encoded, labelled, spelled)
    contexts, fitted, reports = encoded(frame)
    image = image_shape(roles.image, contexts.shape[1]) if is_image else None
    if suspicious and not is_image:
        check_features(frame, reports, target.classes, target_at[0], vouched)
    role = {"costs": "cost", "rewards": "reward"}.get(target.kind, "label")
    columns: tuple[ColumnReport, ...] = (reports[POOLED],) if POOLED in reports else ()
    parts = dict.fromkeys(spend_at, "spend") | dict.fromkeys(target_at, role)
    columns += tuple(
        reports.get(at) or ColumnReport(name, parts.get(at, "dropped"))
        for at, name in enumerate(frame.names)
    )
    encoder = Encoder(fitted, n_inputs=frame.n_inputs)
    return Table(contexts, target, encoder, scale, columns, frame.layout, unlabelled, cells, image)


def _target_columns(frame: Frame, roles: Roles, dropped: set[int]) -> list[int]:
    given = [name for name in ("label", "costs", "rewards") if listed(getattr(roles, name))]
    shaping = [name for name in ("bins", "label_separator") if getattr(roles, name) is not None]
    if flag("continuous", roles.continuous):
        shaping = ["continuous", *(name for name in shaping if name != "bins")]
    kind = given[0] if given else "label"
    if len(given) > 1 or len(shaping) > (kind == "label"):
        first, second = (given if len(given) > 1 else (given + shaping)[-2:])[:2]
        raise InputError(f"Give {first} or {second}, not both.")
    if kind != "label":
        return frame.positions(getattr(roles, kind))
    positions = frame.positions(roles.label, "label column") or _default_label(frame, dropped)
    if shaping and len(positions) > 1:
        raise InputError(f"{shaping[0]} needs one label column, not {len(positions)}.")
    return positions


def _target(frame: Frame, roles: Roles, positions: list[int], exact: bool) -> Labelling:
    for kind in ("costs", "rewards"):
        if listed(getattr(roles, kind)):
            return cost_target(frame, positions, kind)
    if roles.continuous:
        return number_target(frame, positions[0], roles.bins)
    if roles.bins is not None:
        return binned_target(frame, positions[0], roles.bins)
    separator = roles.label_separator
    if separator is not None and not (isinstance(separator, str) and separator):
        raise InputError(f"label_separator must be text, not {separator!r}.")
    return label_target(frame, positions, separator, exact)


def _default_label(frame: Frame, dropped: set[int]) -> list[int]:
    """Those that the file names, or else the last column that is not dropped."""
    own = [at for at in frame.labels if at not in dropped]
    kept = [at for at in range(len(frame.names)) if at not in dropped]
    if not kept:
        raise InputError(f"Every column of {frame.source} is dropped, so none is the label.")
    return own or kept[-1:]


def _warn_of_unlabelled(frame: Frame, position: int, labelled: np.ndarray) -> None:
    cells = frame.cells.iloc[:, position][~labelled].dropna().iloc[:1000]
    marks = sorted({as_text(each) for each in cells if isinstance(each, str)} - {""})
    hint = f" {marks[0]!r} counts as no label; --missing sets the marks that do." if marks else ""
    warn(
        f"{(~labelled).sum():,} of the rows of {frame.source} have no label, and are left out. "
        f"The first is {frame.unit} {frame.cells.index[labelled.argmin()]}.{hint}"
    )


def _is_saved_index(frame: Frame) -> bool:
    """As pandas and R write one, under an empty name."""
    if frame.names[0] != "Unnamed: 0":
        return False
    column = frame.column(0)
    return column.dtype.kind in "iuf" and column.is_unique and bool((column % 1 == 0).all())
