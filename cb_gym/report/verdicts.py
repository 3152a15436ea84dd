"""What a comparison found: each env's agents best first, and who won, in sentences."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..core.record import RunRecord
from ..core.wording import counted
from .differences import overtaking, paired
from .digits import Digits, Rounded, p_text, significant, spanned
from .summary import (
    MEASURES,
    TEST_MEASURES,
    ByAgent,
    as_shown,
    by_env,
    judged,
    length,
    overspent,
    own_measures,
    summary_row,
)

_MOST_NAMED = 3


class Leaderboard:
    """By what agents suffered while learning, or if `is_test` after training.

    Attributes:
        measure: the column that orders them, with the `sign` 1 if less is better and else −1.
        overspenders: they come last, and cannot win.
    """

    def __init__(self, env: str, agents: ByAgent, judge_by: str, is_test: bool = False) -> None:
        self.env, self.agents, self.is_test, self._judge_by = env, agents, is_test, judge_by
        every = [run for runs in agents.values() for run in runs]
        self._judged, self.budget = judged(agents, judge_by, is_test), every[0].budget
        self.measure, self.sign = as_shown(self._judged, every[0])
        self.outcome = as_shown("loss", every[0])[0]
        measures = [as_shown(x, every[0])[0] for x in (TEST_MEASURES if is_test else MEASURES)]
        measures += own_measures(every, is_test)
        self.overspenders = [agent for agent, runs in agents.items() if overspent(runs, is_test)]
        self.rows = sorted(
            map(summary_row, agents.values()),
            key=lambda row: (row["agent"] in self.overspenders, self.sign * row[self.measure]),
        )
        self.leader: str = self.rows[0]["agent"]
        self._lengths = {length(run) for runs in agents.values() for run in runs}
        pairs = paired(env, agents, self._judged)
        self.gaps = {row["agent"]: pairs[row["agent"], self.leader] for row in self.rows[1:]}
        self.digits = {name: Digits(_triple(row, name) for row in self.rows) for name in measures}
        self.measures = [
            name
            for name in measures
            if any(not math.isnan(row.get(name, math.nan)) for row in self.rows)
        ]

    @property
    def noun(self) -> str:
        return self.measure.removeprefix("test_")

    @property
    def best(self) -> str:
        return "lowest" if self.sign > 0 else "highest"

    @property
    def columns(self) -> list[str]:
        """`measures`, with the one that orders the agents first."""
        return sorted(self.measures, key=lambda name: name != self.measure)

    @property
    def class_losses(self) -> dict[str, str]:
        """What the best policy in each agent's own class lost; empty if no agent has a class."""
        if self.is_test or not any("class_loss" in row for row in self.rows):
            return {}
        number = self.digits[self.outcome].number
        return {row["agent"]: number(row.get("class_loss", math.nan)) for row in self.rows}

    def after_training(self) -> "Leaderboard | None":
        tested = all(run.scores for runs in self.agents.values() for run in runs)
        return Leaderboard(self.env, self.agents, self._judge_by, True) if tested else None

    def tested(self) -> str:
        """What the agents were tested on, as a sentence for each way in which they were."""
        ways = defaultdict(list)
        for agent, (run, *_) in self.agents.items():
            ways[f"{run.scores[-1].rounds:,} {run.scores[-1].tested}"].append(agent)
        usual, *others = sorted(ways, key=len)
        exceptions = (f" For {listed(ways[way])}: {way}." for way in others)
        return f"Frozen, and tested on {usual}.{''.join(exceptions)}"

    def size(self) -> str:
        seeds = spanned(map(len, self.agents.values()), "seed")
        return f"{spanned(self._lengths, 'round')}, {seeds}"

    @property
    def is_ragged(self) -> bool:
        return len(self._lengths) > 1

    def shown(self, row: dict[str, Any], measure: str) -> Rounded:
        return self.digits[measure].shown(*_triple(row, measure))

    def others(self, verdict: str) -> list[str]:
        """The agents with this verdict against the leader."""
        return [agent for agent, gap in self.gaps.items() if gap.verdict == verdict]

    @property
    def is_clear(self) -> bool:
        return bool(self.gaps) and len(self.others("loss")) == len(self.gaps)

    def verdict(self) -> str:
        if not (over := self.overspenders):
            return self._verdict() + self._against_the_ab_test()
        beyond = f"more than 5% over the budget of {self.budget:g} a round"
        if len(over) == len(self.rows):
            return f"No agent won: each spent {beyond}."
        kept = {agent: runs for agent, runs in self.agents.items() if agent not in over}
        rest = Leaderboard(self.env, kept, self._judge_by, self.is_test).verdict()
        return f"{rest} {listed(over)} spent {beyond}, and cannot win."

    def _against_the_ab_test(self) -> str:
        versus = next((agent for agent in self.agents if agent.startswith("ab-test")), None)
        if versus is None or self.is_test or not self.gaps:
            return ""
        measure = "regret" if self._judged == "regret" else "loss"
        found = overtaking(self.agents, versus, measure)
        ahead = sorted((rounds, agent) for agent, rounds in found.items() if rounds)
        said = ", ".join(f"{agent} after {counted(rounds, 'round')}" for rounds, agent in ahead)
        never = ", ".join(agent for agent, rounds in found.items() if not rounds)
        by = f"by {'regret' if measure == 'regret' else self.outcome} so far"
        overtaken = f" {versus} is overtaken for good, {by}: {said}." if said else ""
        return overtaken + (f" {versus} is never overtaken for good by {never}." if never else "")

    def _verdict(self) -> str:
        best = self.rows[0]
        number = self.digits[self.measure].number
        is_mean = self.noun in ("loss", "reward", "spend") or self.measure == "test_regret"
        figure = number(best[self.measure]) + " a round" * is_mean
        if not self.gaps:
            had = "lost" if self.noun == "loss" else f"had a {self.noun} of"
            alone = " One seed gives no interval." if best["seeds"] == 1 else ""
            return f"{self.leader} {had} {figure}, with no other agent to compare.{alone}"
        if self.is_clear:
            second = self.rows[1]
            p = p_text(max(gap.p_holm for gap in self.gaps.values()))
            others = "The difference" if len(self.gaps) == 1 else "Its lead over every other agent"
            return (
                f"{self.leader} won, with a {self.noun} of {figure} against "
                f"{number(second[self.measure])} for {second['agent']}. "
                f"{others} is real (p {p if p[0] == '<' else '= ' + p})."
            )
        opening = f"{self.leader} had the {self.best} {self.noun}, {figure}"
        if all(row["seeds"] == 1 for row in self.rows):
            return f"{opening}. One seed gives no interval, and cannot show whether that is real."
        doubts = {
            "tie": f"{counted(best['seeds'], 'seed')} cannot tell it from {{}}",
            "untested": "it shares too few seeds with {} for a test",
            "win": "it lost to {} on the seeds that they share",
        }
        said = [
            text.format(listed(self.others(verdict)))
            for verdict, text in doubts.items()
            if self.others(verdict)
        ]
        return f"{opening}, but {', and '.join(said)}."

    def table(self) -> list[dict[str, Any]]:
        """Rows of text, for the page and for a notebook."""
        return [
            {
                "agent": row["agent"],
                "overspent": row["agent"] in self.overspenders,
                "measures": [self.shown(row, name) for name in self.columns],
                "gap": gap and self.digits[self.measure].shown(gap.difference, gap.low, gap.high),
                "verdict": gap and gap.verdict,
                "p": gap and p_text(gap.p_holm),
                "rounds": f"{row['rounds']:,}",
                "seeds": row["seeds"],
                "seconds": significant(row["seconds"]),
            }
            for row, gap in zip(self.rows, (None, *self.gaps.values()), strict=True)
        ]

    @property
    def varying(self) -> list[str]:
        """The sizes in which the agents differ, and which the table must therefore show."""
        return [name for name in ("rounds", "seeds") if len({row[name] for row in self.rows}) > 1]


def listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} others"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _triple(row: dict[str, Any], measure: str) -> tuple[float, float, float]:
    mean, low, high = (row.get(measure + end, math.nan) for end in ("", "_low", "_high"))
    return mean, low, high


def verdicts(runs: Sequence[RunRecord], judge_by: str = "regret") -> dict[str, str]:
    """For each env: who won, and whether the difference is real."""
    return {env: Leaderboard(env, own, judge_by).verdict() for env, own in by_env(runs).items()}


def nouns(boards: Sequence[Leaderboard]) -> str:
    """What orders the agents on these envs."""
    return " or ".join(sorted({each.noun for each in boards}, reverse=True))


def superlative(boards: Sequence[Leaderboard]) -> str:
    words = {each.best for each in boards}
    return words.pop() if len(words) == 1 else "best"


def overall(boards: Sequence[Leaderboard], ranking: pd.DataFrame, wins: pd.DataFrame) -> str:
    problems = counted(int(ranking["envs"][0]), "problem")
    firsts = list(ranking["agent"][ranking["iqm"] <= ranking["iqm"][0] + 1e-9])
    first, second = ranking["agent"][:2]
    if len(firsts) > 1:
        opening = f"{listed(firsts)} share first place across {problems}."
    else:
        lowest = sum(each.leader == first for each in boards) or "none"
        how = f"with the {superlative(boards)} {nouns(boards)} on {lowest}"
        opening = f"{first} ranks first across {problems}, {how}."
    record = wins[(wins["agent"] == first) & (wins["versus"] == second)].iloc[0]
    if not record["wins"] + record["ties"] + record["losses"]:
        return f"{opening} One seed cannot show whether that is real."
    if not record["wins"] + record["losses"]:
        return f"{opening} On no problem is there a real difference between {first} and {second}."
    return (
        f"{opening} Counting only real differences, {first} beat the runner-up, {second}, on "
        f"{counted(record['wins'], 'problem')}, tied on {record['ties']} and lost on "
        f"{record['losses']}."
    )
