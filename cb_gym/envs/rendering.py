"""Shows one round, as text or as an image. Losses of unplayed arms stay hidden here too."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.block import Block
from ..core.spec import Spec
from ..core.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLUE, _ORANGE = "#0072B2", "#D55E00"
_MOST_NAMED = 12
_LETTERS_A_ROW = 72


class Shown(NamedTuple):
    """What an agent knows of a round. Once it is played: the checked action, and its losses."""

    number: int
    context: np.ndarray
    mask: np.ndarray
    action: Any = None
    losses: tuple[float, ...] = ()

    @classmethod
    def of(cls, spec: Spec, block: Block, row: int, number: int, action: Any) -> "Shown":
        mask = np.ones(spec.n_arms, np.bool_) if block.masks is None else block.masks[row]
        if action is None:
            return cls(number, block.contexts[row], mask)
        losses, info = spec.actions.losses_of(block[row : row + 1], np.array([action]))
        told = spec.actions.feedback(-losses.item(), {name: x[0] for name, x in info.items()})
        return cls(number, block.contexts[row], mask, action, tuple(np.ravel(told)))


def render(mode: str, spec: Spec, shown: Shown) -> Any:
    if mode == "rgb_array":
        return _image(spec, shown)
    allowed = f"  allowed: {spec.actions.describe_allowed(shown.mask)}"
    arm = None if shown.action is None else spec.actions.last_arm(np.array([shown.action]))
    context = spec.contexts.describe(shown.context, arm, spec.feature_names)
    text = printable(f"{_title(spec, shown)}\n  {context}\n{allowed}")
    return print(text) if mode == "human" else text


def _title(spec: Spec, shown: Shown) -> str:
    if shown.action is None:
        return f"round {shown.number}: waiting for an action"
    played = spec.actions.describe_play(shown.action, shown.losses, shown.mask)
    return f"round {shown.number}: {played}"


def _image(spec: Spec, shown: Shown) -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((6.4, 4), dpi=100)
    canvas = FigureCanvasAgg(figure)
    above, below = figure.subplots(2)
    figure.subplots_adjust(left=0.12, right=0.97, top=0.89, bottom=0.13, hspace=0.5)
    figure.suptitle(_cut(_title(spec, shown), _LETTERS_A_ROW), fontsize=11, parse_math=False)
    _draw_context(above, spec, shown.context)
    _draw_arms(below, spec, shown)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name in a script the font lacks.
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _draw_context(axes: "Axes", spec: Spec, context: np.ndarray) -> None:
    """The first part that holds anything, with the arms' own first."""
    numbers, shared, arm_numbers, own = spec.contexts.parts(context[None])
    if arm_numbers.size:
        reach = float(np.abs(arm_numbers).max()) or 1.0
        axes.imshow(arm_numbers[0].T, "RdBu", aspect="auto", vmin=-reach, vmax=reach)
        axes.set_ylabel("feature")
        axes.locator_params("y", nbins=4, steps=None, integer=True, min_n_ticks=1)
        _name_columns(axes, "arm (blue is positive, red negative)", spec.n_arms, spec.arm_names)
    elif (rows := shared if shared.size else own).size:
        axes.vlines(rows.indices, 0, rows.values, color=_BLUE)
        axes.set(xlim=(-0.5, rows.width - 0.5), xlabel="feature", ylabel="context")
    elif numbers.size:
        _fill_columns(axes, 0, numbers[0], color=_BLUE)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_ylabel("context")
        names = spec.feature_names and [spec.feature_names[x] for x in spec.contexts.number_places]
        _name_columns(axes, "feature", numbers.size, names)
    else:
        axes.text(0.5, 0.5, "no context", ha="center", va="center")
        axes.set_axis_off()


def _draw_arms(axes: "Axes", spec: Spec, shown: Shown) -> None:
    (low, high), mask, ends = spec.loss_range, shown.mask, spec.action_range
    if not spec.has_bounded_losses:
        reach = max(map(abs, shown.losses), default=0) or 1.0
        low, high = np.clip((-reach, reach), low, high) + np.array([0, reach * (low >= reach)])
    bottom, top = low - (high - low) / 10, high + (high - low) / 10
    _fill_columns(axes, bottom, np.where(mask, bottom, top), color="0.88")
    if shown.action is not None:
        places = (
            np.ravel(shown.action) if ends else spec.actions.arms_in(np.array([shown.action]))[0]
        )
        axes.vlines(places[0], low, shown.losses[0], color=_ORANGE, lw=3)
        axes.plot(places, shown.losses, "o", color=_ORANGE, ms=8)
    axes.set_ylim(bottom, top)
    axes.set_ylabel("loss")
    if ends:
        axes.set(xlim=ends, xlabel="action")
        return
    label = "arm" if mask.all() else "arm (grey is not allowed)"
    _name_columns(axes, label, spec.n_arms, spec.arm_names)


def _fill_columns(axes: "Axes", base: float, heights: np.ndarray, color: str) -> None:
    """Bars as one shape, which stays quick for thousands."""
    edges = (np.arange(len(heights))[:, None] + [-0.4, -0.4, 0.4, 0.4]).ravel()
    outline = np.where([False, True, True, False], heights[:, None], base).ravel()
    axes.fill_between(edges, base, outline, color=color, linewidth=0)


def _name_columns(axes: "Axes", label: str, count: int, names: Sequence[str] | None) -> None:
    axes.set_xlim(-0.5, count - 0.5)
    axes.set_xlabel(label, labelpad=2)
    if count > _MOST_NAMED:
        axes.locator_params("x", integer=True)
    else:
        shown = [_cut(str(name), _LETTERS_A_ROW // count) for name in names or range(count)]
        axes.set_xticks(range(count), shown, fontsize=8, parse_math=False)


def _cut(text: str, letters: int) -> str:
    return text if len(text) <= letters else text[: letters - 1] + "…"
