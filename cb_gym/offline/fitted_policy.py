"""What `fit_policy` returns."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.wording import printable
from ..data.logs.log import Log
from .frozen import FittedLinear, FittedTree
from .result import Evaluation, Table, write_page
from .rules import weights_of


class FittedPolicy:
    """A function from a context, as in `log.contexts`, or from a record, to an arm's position.

    Where the action is a number, it gives the middle of the best bin. Where a budget makes it mix
    two arms, it draws one.

    Attributes:
        agent: the agent that holds the policy. It never learns.
        evaluation: its value and lift, with a segment for each rule; None with `holdout=0`.
        conclusion: whether personalising pays, in a sentence.
    """

    conclusion = ""
    _parts: Sequence[Any] = ()

    def __init__(
        self,
        agent: Any,
        evaluation: Evaluation | None,
        log: Log,
        rules: Mapping[str, np.ndarray],
        against_one_arm: bool = False,
    ) -> None:
        self.agent, self.evaluation = agent, evaluation
        parts: list[Any] = [_rule_table(rules, evaluation)] if rules else []
        self._parts = parts
        if rules and evaluation:
            parts.append(
                f"Each lift is over {evaluation.baseline}. It comes from fits that did not see the "
                "row, whose rules may differ from these."
            )
        if isinstance(agent, FittedLinear) and len(rules) > 1:
            parts += [weights_of(agent, log), "It plays the arm of greatest score."]
        if evaluation is None:
            self.conclusion = "No rows were held out, so it has no estimated value."
        elif against_one_arm:
            self.conclusion = _whether_it_pays(evaluation, len(rules) > 1)
        else:
            self.conclusion = evaluation.conclusion

    @property
    def name(self) -> str:
        return self.agent.name

    def __call__(self, context: Any, mask: Any = None, *, arms: Any = None) -> Any:
        chances = self.agent.probabilities(context, mask, arms=arms)
        arm = int(chances.argmax())
        if chances[arm] < 1 and isinstance(self.agent, FittedLinear | FittedTree):
            arm = int(self.agent._rng.choice(len(chances), p=chances))
        return self.agent.spec.actions.as_answer(arm)

    def explain(self) -> str:
        """A tree's rules, or a linear policy's weights, in the log's own columns and units.

        Each rule comes with its share of the rows, and its lift in them.
        """
        if not self._parts:
            raise InputError("This policy has no rules or weights to show.")
        return printable("\n".join(map(str, self._parts)))

    def report(self, path: str | PathLike[str]) -> None:
        """Write the conclusion, the rules and the evaluation as one HTML page."""
        if self.evaluation is None:
            raise InputError("With holdout=0 the policy is not valued, so there is no report.")
        write_page(path, self.evaluation, self.conclusion, self._parts)

    def save(self, path: str | PathLike[str]) -> None:
        """Save the agent, for `cb_agents.load`, a `Decider` or `cb-gym evaluate --policy`."""
        self.agent.save(path)

    def __repr__(self) -> str:
        lines = [self.conclusion]
        if result := self.evaluation:
            value, ends = result.cells(result.best)[:2]
            lines += [
                f"The mean {result.unit} of {result.target} "
                f"is {value} {ends}, from {result.rows:,} rows."
            ]
            lines += [result.spend_text(), *result.warnings]
        return printable("\n".join(filter(None, lines)))


def _rule_table(rules: Mapping[str, np.ndarray], evaluation: Evaluation | None) -> Table:
    if evaluation is None or not (segments := evaluation.segment_table()):
        return Table(["rule", "share"], [[name, f"{x.mean():.1%}"] for name, x in rules.items()])
    rows = [row[:2] + row[4:] for row in segments.rows]
    return Table(["rule", "share", "lift", "joint interval"], rows)


def _whether_it_pays(result: Evaluation, personalises: bool) -> str:
    against = f"Against {result.baseline}, {result.difference_text()}."
    if not personalises:
        if result.best.difference == 0:  # Its interval says nothing of what other rules might gain.
            against = f"It is {result.baseline}."
        return f"No rule was found by which personalising pays, so it treats all alike. {against}"
    if result.verdict == "better":
        return f"Personalising pays. {against}"
    if result.verdict == "worse":
        return f"Personalising by this policy does worse. {against}"
    return f"The log does not show that personalising pays. {against}"
