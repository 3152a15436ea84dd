"""Consecutive rounds of a problem, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import InputError
from .round_checks import block_array
from .settings import number
from .spec import Spec

NO_SPEND = (
    "A budget needs each arm's spend: give spend= to the table, to cb_gym.register or to the Block."
)
_SPENDS = ("spend", "expected_spend")


@dataclass(frozen=True, eq=False, slots=True)
class Block:
    """`n` rounds. Agents see only a round's context, its mask and what the played arm did.

    Attributes:
        contexts: `(n, *context_shape)`. Under a sparse `Spec`, SciPy rows become `SparseRows`.
        losses: `(n, K)`, what each arm would lose.
        expected: `(n, K)`, each arm's expected loss, or None where that is unknown.
        masks: `(n, K)`, True for the allowed arms, or None where all are.
        spend: `(n, K)`, what each arm would use up of a budget.
        expected_spend: `(n, K)`, its mean. Without it, regret takes `spend` for certain.

    Where the action is continuous, `losses` and `expected` are `Curves`.
    """

    contexts: np.ndarray
    losses: Any
    expected: Any = None
    masks: np.ndarray | None = None
    spend: Any = None
    expected_spend: Any = None

    @property
    def mean_spend(self) -> Any:
        return self.spend if self.expected_spend is None else self.expected_spend

    def __len__(self) -> int:
        return len(self.losses)

    def __getitem__(self, rounds: slice | np.ndarray) -> "Block":
        parts: list[Any] = [None if each is None else each[rounds] for each in _arrays(self)]
        return Block(*parts)


def concatenate(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    columns = zip(*map(_arrays, blocks), strict=True)
    joined: list[Any] = [None if each[0] is None else np.concatenate(each) for each in columns]
    return Block(*joined)


def checked_block(block: Block, spec: Spec, rounds: range) -> Block:
    """`block` in the layout that kernels rely on, with the top loss on masked arms."""
    if not isinstance(block, Block):
        raise InputError(f"A problem must return a cb_gym.Block, not {type(block).__name__}.")
    actions, contexts = spec.actions, spec.contexts.checked_block(block.contexts, rounds)
    masks = actions.within(contexts, _checked_masks(block.masks, spec, rounds))
    losses, expected = actions.checked_losses("losses", block.losses, masks, spec, rounds), None
    if block.expected is not None:
        expected = actions.checked_losses("expected", block.expected, masks, spec, rounds)
    actions.check_rounds(losses, masks, rounds.start)
    if block.spend is None:
        if spec.budget is not None:
            raise InputError(NO_SPEND)
        return Block(contexts, losses, expected, masks)
    spends = (_checked_spend(x, getattr(block, x), masks, spec, rounds) for x in _SPENDS)
    return Block(contexts, losses, expected, masks, *spends)


def _checked_spend(name: str, given: Any, masks: Any, spec: Spec, rounds: range) -> Any:
    """A masked arm spends nothing."""
    if given is None:
        return None
    spend = block_array(name, given, np.float64, (len(rounds), spec.n_arms))
    spend = spend if masks is None else np.where(masks, spend, 0.0)
    for row, arm in np.argwhere(~(np.isfinite(spend) & (spend >= 0)))[:1]:
        number(f"The {name} of arm {arm} in round {rounds[row]}", spend.item(row, arm), least=0)
    return spend


def _arrays(block: Block) -> tuple[Any, ...]:
    spends = block.spend, block.expected_spend
    return block.contexts, block.losses, block.expected, block.masks, *spends


def _checked_masks(masks: np.ndarray | None, spec: Spec, rounds: range) -> np.ndarray | None:
    if masks is None:
        return None
    if not spec.masked:
        raise InputError("The problem gives masks, so its Spec must say masked=True.")
    masks = block_array("masks", masks, np.bool_, (len(rounds), spec.n_arms))
    allows_some = masks.any(axis=1)
    if not allows_some.all():
        raise InputError(f"The mask of round {rounds[int(allows_some.argmin())]} allows no arm.")
    return masks
