"""Rewards shown as rewards, the A/B test as a yardstick, and figures that agree and fit."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import cb_gym
from cb_gym.core.record import Curve, RunRecord
from cb_gym.report.verdicts import verdicts

ROUNDS = np.arange(100, 1_100, 100)


def results(losses, unit="loss"):
    """From each agent's loss a round in ten stretches."""
    runs = []
    for agent, each in losses.items():
        for seed in range(2):
            totals = 100 * np.cumsum(np.broadcast_to(each, 10)) * (1 + seed / 1_000)
            curve = Curve(ROUNDS, totals, totals * np.nan, totals * np.nan, np.full((10, 2), 50))
            runs.append(RunRecord("shop", agent, seed, 1.0, curve, unit=unit))
    return cb_gym.Results(runs)


def test_the_verdict_says_when_each_agent_overtakes_the_ab_test():
    found = results({"ab-test": 0.5, "slow": [0.75] * 3 + [0.2] * 7, "bad": [0.1] + [0.9] * 9})
    verdict = verdicts(found.runs)["shop"]
    assert "slow after 600 rounds. ab-test is never overtaken for good by bad." in verdict


def test_rewards_are_shown_as_rewards(tmp_path):
    found = results({"poor": -2.0, "rich": -7.0}, unit="reward")
    summary = found.summary()
    assert summary.reward.tolist() == (-summary.loss).tolist()
    assert summary.reward_low.tolist() == (-summary.loss_high).tolist()
    assert "loss" not in repr(found)
    (axes,) = found.plot("loss").axes
    assert (axes.get_ylabel(), axes.lines[0].get_ydata()[-1]) == ("mean reward so far", 2.001)
    page = found.report(tmp_path / "report.html").read_text()
    assert "won, with a reward of 7.0" in page
    assert "Higher reward is better" in page


def test_an_agent_keeps_its_colour_in_the_figure_of_a_sweep():
    found = results({"a(x=1)": 0.1, "a(x=2)": 0.2, "b": 0.3})
    usual, swept = (
        {line.get_label(): line.get_color() for line in found.plot(kind).axes[0].lines}
        for kind in ("loss", "setting")
    )
    assert (swept["a(x)"], swept["b"]) == (usual["a(x=1)"], usual["b"])


@pytest.mark.parametrize("kind", ["loss", "time", "ranking"])
def test_no_axis_label_is_clipped(kind):
    figure = results({"a" * 40: -0.00012345, "b": -0.00012375}).plot(kind)
    FigureCanvasAgg(figure).draw()
    for axis in (figure.axes[0].xaxis, figure.axes[0].yaxis):
        box = axis.label.get_window_extent()
        assert not axis.label.get_text() or 0 <= box.x0 <= box.x1 <= figure.bbox.x1
