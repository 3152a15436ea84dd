"""Each rule's distribution, against its formula."""

import numpy as np
import pytest
from helpers import FixedMeans, actions_of, small_lecture_env
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import cb_agents
import cb_gym
from cb_agents import Corral, Decision
from cb_agents.bootstrap import poisson
from cb_agents.common.chance_of_least import chance_of_least
from cb_gym import InputError

HISTORY = [(0, 1.0), (0, 0.5), (1, 0.0), (2, 0.25), (2, 1.0), (2, 1.0), (3, 0.5), (1, 0.5)]
COUNTS = np.bincount([arm for arm, _ in HISTORY])
SUMS = np.bincount(*zip(*HISTORY, strict=True))
RIDGE_MEANS = 0.5 + (SUMS - COUNTS / 2) / (1 + COUNTS)


def taught(name, history=HISTORY, **settings):
    """An agent with four arms and no features, in round 1, that has been told `history`."""
    agent = cb_agents.make(name, trust_range=True, **settings)
    agent.reset(cb_gym.Spec(4, (0,)), seed=0)
    for arm, loss in history:
        agent.update(Decision(arm, 0.25, []), loss)
    return agent


def by_inverse_gaps(losses, gamma):
    p = 1 / (len(losses) + gamma * (losses - losses.min()))
    p[losses.argmin()] += 1 - p.sum()
    return p


def test_squarecb_weights_by_inverse_gaps_among_the_allowed_arms():
    agent = taught("squarecb", model="ridge", gamma_scale=5, gamma_exponent=0.25, moss=False)
    for _ in range(15):
        agent.act([])
    assert agent.probabilities([]) == pytest.approx(by_inverse_gaps(RIDGE_MEANS, 5 * 16**0.25))
    mask = np.array([True, False, True, True])
    assert agent.probabilities([], mask)[mask] == pytest.approx(
        by_inverse_gaps(RIDGE_MEANS[mask], 10)
    )


def test_fastcb_divides_the_gaps_by_the_least_loss():
    agent = taught("fastcb", model="ridge", gamma_scale=5, moss=False)
    p, least = agent.probabilities([]), RIDGE_MEANS.min()
    expected = least / (4 * least + 5 * (RIDGE_MEANS - least))
    assert p[[0, 2, 3]] == pytest.approx(expected[[0, 2, 3]])


def test_falcon_changes_only_between_epochs():
    expected = by_inverse_gaps(RIDGE_MEANS, 3 * np.sqrt(4 * 8))
    for more in (0, 7, 8):
        history = HISTORY + [(1, 1.0)] * more
        agent = taught("falcon", history, gamma_scale=3, growth=2, forced_plays=False)
        assert np.allclose(agent.probabilities([]), expected) == (more < 8)


@pytest.mark.parametrize("alpha", [0, 1, 10])
def test_ucb1_plays_the_least_lower_bound(alpha):
    bounds = SUMS / COUNTS - alpha * np.sqrt(2 * np.log(8) / COUNTS)
    assert taught("ucb1", alpha=alpha, variance=False).probabilities([])[bounds.argmin()] == 1


@pytest.mark.parametrize("c0", [0.3, 1.1, 1.3, 5])
def test_regcb_plays_the_least_loss_of_any_nearly_best_regressor(c0):
    def least_plausible(arm):
        losses = np.array([0.5] + [loss for each, loss in HISTORY if each == arm])
        allowed = ((losses - losses.mean()) ** 2).sum() + c0 * np.log(4)
        return optimize.brentq(lambda f: ((losses - f) ** 2).sum() - allowed, -99, losses.mean())

    agent = taught("regcb", model="ridge(noise=1)", c0=c0, moss=False)
    assert agent.probabilities([])[np.argmin([least_plausible(arm) for arm in range(4)])] == 1


@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(-5, 2)), min_size=2, max_size=9))
def test_thompson_probabilities_are_the_chances_of_being_least(arms):
    means, stds = np.array(arms).T.copy()
    stds, p = np.exp(stds), np.zeros(len(arms))
    chance_of_least(means, stds, np.ones(len(p), bool), np.zeros((5, len(p))), p)
    z = np.unique(means + stds * np.linspace(-6, 6, 300)[:, None])[:, None]
    above = stats.norm.logsf(z, means, stds)
    others = np.stack([np.delete(above, arm, 1).sum(1) for arm in range(len(p))], 1)
    expected = integrate.trapezoid(stats.norm.pdf(z, means, stds) * np.exp(others), z, axis=0)
    assert p == pytest.approx(expected, abs=0.01)
    assert p.min() > 0


def test_bootstrap_counts_are_poisson():
    u = np.random.default_rng(0).random(500)
    assert [poisson(each) for each in u] == stats.poisson.ppf(u, 1).tolist()


@pytest.mark.filterwarnings("ignore:Feature 0 of a context is far outside")
def test_bootstrap_members_disagree_about_equal_arms():
    agent = cb_agents.Bootstrap()
    actions_of(agent, cb_gym.BanditEnv(FixedMeans((0.5, 0.5))), 300)
    contexts = np.random.default_rng(0).normal(size=(1_000, 2))
    assert {agent.probabilities(each)[0] for each in contexts} == {0, 0.25, 0.5, 0.75, 1}


def test_corral_reports_its_agents_counts_even_at_zero():
    agent = Corral(["explore-first", "ucb1"])
    agent.reset(small_lecture_env(), rounds=100, seed=0)
    assert agent.counters() == {"oracle_calls": 0}


def test_corral_takes_the_papers_steps():
    bases, rounds = [cb_agents.UCB1(), cb_agents.EXP4()], 200
    agent, env = Corral(bases, eta=1), small_lecture_env()
    agent.reset(env, rounds=rounds, seed=0)
    for each in bases:
        each.reset(env, rounds=rounds, seed=0)
    p, rates, thresholds = np.full(2, 0.5), np.ones(2), np.full(2, 4.0)
    context, _ = env.reset(seed=0)
    for _ in range(rounds):
        advice = np.array([each.probabilities(context) for each in bases])
        assert agent.probabilities(context) == pytest.approx(agent.weights() @ advice)
        decision = agent.act(context)
        loss = -env.step(decision.action)[1]
        for each in [agent, *bases]:
            each.update(decision, loss)
        for each in bases:
            each.act(context)
        c = 1 / p + rates * advice[:, decision.action] * loss / decision.probability
        top = (c / rates).min() - 1e-9
        shift = optimize.brentq(lambda s, c=c: (1 / (c - rates * s)).sum() - 1, -1, top)
        p = 1 / (c - rates * shift)
        mixed = (1 - 1 / rounds) * p + 1 / rounds / 2
        low = 1 / mixed > thresholds
        thresholds[low] = 2 / mixed[low]
        rates[low] *= np.exp(1 / np.log(rounds))
        assert agent.weights() == pytest.approx(mixed, abs=1e-7)
        context, _ = env.reset()
    assert rates.max() > 1


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("squarecb", {"model": "rigde"}, "Did you mean 'ridge'"),
        ("squarecb", {"model": "ridge(ridge=0)"}, "ridge must be"),
        ("squarecb", {"model": "ridge(forgeting=0.1)"}, "Did you mean 'forgetting'"),
        ("squarecb", {"gamma_scale": 0}, "gamma_scale"),
        ("regcb", {"model": "linear"}, "standard deviation.*ridge"),
        ("bootstrap", {"members": 1}, "members"),
        ("falcon", {"growth": 1}, "growth"),
        ("corral", {"agents": "linucb"}, "must be a list"),
        ("corral", {"agents": ["linucb"]}, "from 2 to 8"),
        ("corral", {"agents": ["linucb", object()]}, "not compiled"),
    ],
)
def test_impossible_settings_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        cb_agents.make(name, **settings)
