"""Logs of numbers keep densities, and value a smoothed target."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES

import cb_agents
import cb_gym
from cb_gym import InputError, Log

PRICING = "cb_gym/DynamicPricing-v0"


def doses(rows, seed=0):
    """Doses in [0, 2] of density (1 + a)/4, which lose (a − x)² and noise."""
    rng = np.random.default_rng(seed)
    x, a = rng.uniform(0.5, 1.5, rows), np.sqrt(1 + 8 * rng.random(rows)) - 1
    losses = (a - x) ** 2 + rng.normal(0, 0.1, rows)
    return Log(x, a, (1 + a) / 4, losses=losses, action_range=(0, 2))


def test_a_weight_is_the_windows_density_over_the_logged_one():
    log = Log(None, [0.1, 0.25, 0.9], [2, 4, 0.5], rewards=[1, 3, 5], action_range=(0, 1))
    with pytest.warns(cb_gym.CBGymWarning):
        valued = cb_gym.evaluate(log, 0.1, bandwidth=0.2, estimators="ips")
    assert valued["ips"].value == pytest.approx((1 / 0.3 / 2 + 3 / 0.3 / 4) / 3)  # Cut at 0.
    assert (valued.bandwidth, valued.target) == (0.2, "always 0.1, smoothed over ±0.2")
    assert "not of that action itself" in valued.advice


def test_intervals_cover_the_smoothed_value():
    truth, covered = 0.4**2 / 3, []
    for seed in range(600):
        log = doses(500, seed)
        found = cb_gym.evaluate(log, log.contexts, bandwidth=0.4, estimators=["ips", "snips"])
        covered.append([each.low <= truth <= each.high for each in found.estimates])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("policy", "truth"),
    [("uniform", 1 / 3 + 1 / 12), (1, 0.091**2 / 3 + 1 / 12), (lambda x: x[0], 0.091**2 / 3)],
)
def test_every_estimator_holds_the_value(policy, truth):
    valued = cb_gym.evaluate(doses(5000), policy)
    assert valued.bandwidth == (None if policy == "uniform" else 0.091)
    assert [each.estimator for each in valued.estimates if not each.low <= truth <= each.high] == []
    assert valued.best.high - valued.best.low < 0.06


@pytest.mark.parametrize("delay", [0, 9])
def test_a_runs_log_holds_its_densities_on_both_paths(delay, tmp_path):
    class Stepped(cb_agents.SmoothIGW):
        def update(self, decision, loss):
            super().update(decision, loss)

    agents = {"fused": "smooth-igw", "stepped": Stepped()}
    cb_gym.run(PRICING, agents, rounds=200, seeds=1, delay=delay, logs=tmp_path, progress=False)
    fused, stepped = map(cb_gym.read_log, sorted(tmp_path.rglob("*.parquet")))
    for part in ("actions", "propensities", "losses", "contexts"):
        assert np.array_equal(getattr(fused, part), getattr(stepped, part))
    assert (fused.action_range, fused.propensities[0]) == ((0, 1), 1)
    assert fused.propensities.max() > 5
    sold = fused.losses != 0
    assert np.array_equal(fused.losses[sold], -fused.actions[sold])


def test_an_agent_learns_from_a_log_and_is_valued_on_another(tmp_path):
    cb_gym.run(PRICING, "uniform", rounds=8000, seeds=1, logs=tmp_path, progress=False)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    agent = cb_gym.warm_start("smooth-igw", log[:2000])
    problem = gym.make(PRICING).unwrapped.problem
    block, points = problem.block(1, 0, 4000), (np.arange(320) + 0.5) / 320
    losses = block.expected.at(np.tile(points, (4000, 1))).reshape(4000, 32, 10).mean(axis=2)
    truth = (agent.probabilities_many(block.contexts) * losses).sum(axis=1).mean()
    valued = cb_gym.evaluate(log[2000:], agent)
    assert valued.best.low < truth < valued.best.high < -0.22
    assert "32 bins" in valued.advice
    best = cb_gym.evaluate(log[2000:], agent, bandwidth=0.05, estimators="snips")
    assert best.target.startswith("the best action of the agent smooth-igw")
    assert best.best.value < -0.22


def test_a_policy_is_fitted_over_bins():
    policy = cb_gym.fit_policy(doses(4000))
    assert 0.5 < policy([1.0]) < 1.5
    assert policy.evaluation.best.value < 0.3  # Uniform play loses 5/12.


def test_the_command_line_reads_a_table_of_densities(cli, tmp_path):
    log, path = doses(3000), tmp_path / "doses.csv"
    cells = {"x": log.contexts[:, 0], "action": log.actions, "density": log.propensities}
    pd.DataFrame(cells | {"loss": log.losses}).to_csv(path, index=False)
    flags = ["--log", path, "--policy", "x", "--bandwidth", 0.2, "--estimator", "snips"]
    code, out, _ = cli("evaluate", *flags, "--action-range", "0,2")
    value = cb_gym.evaluate(log, log.contexts, bandwidth=0.2, estimators="snips").best.value
    assert (code, "±0.2" in out, f"{value:.4f}"[:-1] in out) == (0, True, True)


def test_a_stored_log_of_version_5_opens_whole():
    log = cb_gym.read_log(FIXTURES / "log-of-numbers-v5.parquet")
    assert (log.action_range, log.unit, log.contexts.tolist()) == ((5, 20), "reward", [[1], [2]])
    assert (log.actions.tolist(), log.propensities.tolist()) == ([7.25, 20], [0.125, 3])


def test_bad_logs_and_targets_are_refused(tmp_path):
    def log(actions=(1, 1), densities=(1, 1)):
        return Log(None, actions, densities, rewards=[0, 1], action_range=(0, 2))

    arms = Log(None, [0, 1], [0.5, 0.5], rewards=[0, 1])
    for call, said in [
        (lambda: log(actions=[1, 2.5]), r"row 2 .* action is 2\.5; .* from 0 to 2"),
        (lambda: log(densities=[0, 1]), r"row 1 .* density is 0"),
        (lambda: cb_gym.evaluate(log(), 3), "outside the range"),
        (lambda: cb_gym.evaluate(log(), 1, bandwidth=0), "bandwidth"),
        (lambda: cb_gym.evaluate(arms, 1, bandwidth=1), "log of continuous actions"),
        (
            lambda: cb_gym.evaluate(log(), cb_gym.warm_start("uniform", arms)),
            "learned on fixed arms",
        ),
        (lambda: log().write(tmp_path / "log.vw"), "kept as .parquet"),
        (lambda: gym.make("cb_gym/Replay-v0", log=log()), "needs arms"),
    ]:
        with pytest.raises(InputError, match=said):
            call()
