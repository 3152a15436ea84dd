"""Agents of arms play a number over smoothed bins."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import compiled_agent_names
from scipy import stats

import cb_agents
import cb_gym
from cb_gym import Decision, InputError, Spec

PRICING = "cb_gym/DynamicPricing-v0"


def play(agent, env, rounds, seed=None):
    decisions, total = [], 0
    for number in range(rounds):
        context, info = env.reset(seed=None if number else seed)
        decisions.append(agent.act(context, info["action_mask"]))
        assert decisions[-1].action in env.action_space
        total += (loss := -env.step(decisions[-1].action)[1])
        agent.update(decisions[-1], loss)
    return decisions, total


@pytest.mark.parametrize("name", compiled_agent_names())
def test_a_run_a_hand_loop_and_a_saved_agent_play_alike(name, tmp_path):
    env, agent = gym.make(PRICING, n_features=3, bins=4), cb_agents.make(name)
    try:
        agent.reset(env, rounds=90, seed=0)
    except InputError as error:
        if "policies" not in str(error):
            raise
        pytest.skip("it needs a class of policies")
    _, first = play(agent, env, 50, seed=0)
    agent.save(tmp_path / "agent.npz")
    _, rest = play(cb_agents.load(tmp_path / "agent.npz", resume=True), env, 40)
    fused = cb_gym.run(env, name, rounds=90, seeds=1, progress=False).summary().loss.item()
    assert fused == pytest.approx((first + rest) / 90, abs=1e-12)


def test_the_density_is_that_of_the_draws():
    agent, env = cb_agents.make("smooth-igw", gamma_scale=0.5), gym.make(PRICING)
    agent.reset(env, seed=0)
    play(agent, env, 300, seed=0)
    x, edges, shares = np.zeros(5), np.linspace(0, 1, 33), []
    for _ in range(2000):
        p, decision = agent.probabilities(x), agent.act(x)
        assert decision.density == pytest.approx(32 * p[int(32 * decision.arm)])
        shares.append(np.interp(decision.arm, edges, np.append(0, p.cumsum())))
    assert p.max() > 4 * p.min()
    assert stats.kstest(shares, "uniform").pvalue > 0.01


def test_smooth_igw_gives_the_papers_density():
    agent, env = cb_agents.make("smooth-igw", gamma_scale=2, trust_range=True), gym.make(PRICING)
    agent.reset(env, seed=0)
    play(agent, env, 99, seed=0)
    losses, densities = agent.expected_losses(np.ones(5)), 32 * agent.probabilities(np.ones(5))
    others = losses > losses.min()
    assert densities[others] == pytest.approx(1 / (1 + 2 * 10 * (losses - losses.min())[others]))


def test_smooth_igw_learns_with_late_losses_and_is_tested():
    agents, settings = ["smooth-igw", "uniform"], {"delay": 20, "batch": 7, "test_rounds": 300}
    table = cb_gym.run(PRICING, agents, rounds=3000, seeds=1, progress=False, **settings).summary()
    assert table.regret[0] < 0.4 * table.regret[1]
    assert table.test_regret[0] < 0.4 * table.test_regret[1]


def test_a_decision_can_be_rebuilt_from_its_density_or_its_probability():
    agents = [cb_agents.make("exp3") for _ in range(4)]
    for agent in agents:
        agent.reset(Spec(action_range=(-3, 5), context_shape=(1,)), rounds=100, seed=0)
    made = agents[0].act([0])
    assert (made.density, made.probability, made.arm) == (1 / 8, 1 / 16, made.action.item())
    for agent in agents[1:3]:
        agent.act([0])
    agents[0].update(made, 1)
    agents[1].update(Decision(made.arm, context=[0], density=1 / 8), 1)
    agents[2].update(Decision(made.action, 1 / 16, [0]), 1)
    agents[3].update_many([[0]], [made.arm], [1 / 8], [1])
    chances = np.array([each.probabilities([0]) for each in agents])
    assert (chances == chances[0]).all()
    assert chances[0].argmin() == int(2 * (made.arm + 3))


def test_bad_decisions_and_masks_are_refused():
    agent = cb_agents.make("uniform")
    agent.reset(Spec(4, (1,), action_range=(0, 1)))
    for call, said in [
        (lambda: agent.update(Decision(2.0, context=[0], density=1), 0), "outside the range"),
        (lambda: agent.update(Decision(0.5, context=[0]), 0), "density"),
        (lambda: agent.update(Decision(0.5, 3.0, [0]), 0), "density"),
        (lambda: agent.update(Decision(0.5, context=[0], density=0), 0), "above 0"),
        (lambda: agent.act([0], [1, 0, 1, 1]), "cannot be masked"),
        (lambda: agent.act([0], arms=[0.5]), "no arms"),
    ]:
        with pytest.raises(InputError, match=said):
            call()


def test_a_trained_agent_prices_a_record_and_is_scored_on_held_out_rows():
    rooms = np.random.default_rng(0).integers(1, 9, 1500)
    homes = pd.DataFrame({"rooms": rooms, "price": 100 * rooms})
    env = gym.make("cb_gym/Table-v0", data=homes, continuous=True)
    results = cb_gym.run(env, "smooth-igw", seeds=1, holdout=0.2, keep_agents=True, progress=False)
    agent = results.agent()
    assert agent.act({"rooms": 7}, deterministic=True).arm == pytest.approx(700, abs=100)
    assert cb_gym.score(env, agent, holdout=0.2).loss == results.summary().test_loss.item() < 100


def trained_auto(losses_are):
    """The best action is 50 + 30x."""

    class Problem(cb_gym.RandomProblem):
        spec = Spec(action_range=(0, 100), context_shape=(3,), loss_range=(-np.inf, np.inf))

        def draw(self, rng, rounds):
            x = rng.uniform(-1, 1, (len(rounds), 3))
            curves = cb_gym.Curves(lambda best, a: losses_are(a - best), 50 + 30 * x[:, :1])
            return cb_gym.Block(x, curves, curves)

    return cb_gym.run(Problem(), "auto", 500, seeds=1, keep_agents=True, progress=False).agent()


@pytest.mark.parametrize(
    ("losses_are", "are_distances"),
    [
        (np.abs, True),
        (lambda gaps: gaps**2 / 1000, False),  # They could be distances, but forecast badly so.
        (lambda gaps: -np.exp(-((gaps / 20) ** 2)), False),
    ],
)
def test_auto_takes_losses_for_distances_only_where_they_are(losses_are, are_distances):
    agent = trained_auto(losses_are)
    assert (agent.kernel_state.standing[0] == 0) == are_distances
    contexts = np.array([[-0.7, 0, 0], [0, 0.5, 0], [0.7, 0, -0.5]])
    assert agent.best_actions(contexts).ravel() == pytest.approx([29, 50, 71], abs=6)


def test_auto_hands_over_to_its_regressions_where_they_forecast_better():
    env = gym.make(PRICING, n_features=3, valuation="curved", buyers=100)
    results = cb_gym.run(env, "auto", 1100, seeds=1, keep_agents=True, progress=False)
    assert type(results.agent().kernel_state).__name__ == "RegressionState"


class ThirdArm:
    def reset(self, env, rounds=None, seed=None):
        assert env.action_space.n == Spec.of(env).n_arms

    def act(self, context, mask=None, deterministic=False):
        return Decision(2, 1.0)

    def update(self, decision, loss):
        assert decision.action == 2


def test_a_users_agent_of_arms_is_refused_or_plays_over_bins(tmp_path):
    class Unchecked(ThirdArm):
        def reset(self, env, rounds=None, seed=None):
            pass

    with pytest.raises(InputError, match=r"looks like an arm.*OverBins"):
        cb_gym.run(PRICING, Unchecked(), seeds=1, progress=False)
    settings = {"seeds": 1, "logs": tmp_path, "test_rounds": 5, "progress": False}
    cb_gym.run(PRICING, cb_agents.OverBins(ThirdArm(), bins=5), 200, **settings)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    assert log.propensities == pytest.approx(5)
    assert stats.kstest(log.actions, "uniform", (0.4, 0.2)).pvalue > 0.01
