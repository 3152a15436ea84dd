"""Logs with positions, and the estimators of a ranking's value."""

import itertools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, PUBLIC_DATA, FixedMeans, needs_public_data

import cb_gym
from cb_gym import InputError, Log, Slate, evaluate
from cb_gym.compiled.rankings import sampled_marginals
from cb_gym.offline.slates import uniform_pseudo_inverse

pytestmark = pytest.mark.filterwarnings("ignore:.*effective rounds")

WEIGHTS = np.array([1, 0.5])
REWARDS = np.array([[0.9, 0.2, 0.5], [0.3, 0.1, 0.6]])  # By position and arm.


class PlackettLuce:
    def __init__(self, *scores):
        self.scores = np.array(scores, float)

    def probabilities(self, context, mask=True):
        return self.scores * mask / (self.scores * mask).sum()


def exact_log(rewards_of, marginals=True):
    """Each slate of PlackettLuce(2, 1, 1), exactly as often as its chance says."""
    counts = {(0, 1): 3, (0, 2): 3, (1, 0): 2, (1, 2): 1, (2, 0): 2, (2, 1): 1}
    slates = np.repeat([*counts], [*counts.values()], axis=0)
    scores = np.array([2, 1, 1])[slates]
    return Log(
        None,
        slates.ravel(),
        (slates[:, None] == slates).mean(axis=1).ravel() if marginals else None,
        rewards=np.ravel([rewards_of(slate) for slate in slates]),
        positions=[0, 1] * 12,
        slates=np.arange(24) // 2,
        conditionals=(scores / (4 - scores.cumsum(axis=1) + scores)).ravel(),
        slate=Slate(2, WEIGHTS),
    )


def by_position(slate):
    return REWARDS[[0, 1], slate]


@pytest.mark.parametrize(
    ("policy", "chances"),
    [
        ([2, 1], {(2, 1): 1}),
        ("1, 0", {(1, 0): 1}),
        (lambda context: [0, 2], {(0, 2): 1}),
        ("uniform", dict.fromkeys(itertools.permutations(range(3), 2), 1 / 6)),
        (
            PlackettLuce(1, 1, 2),
            {
                (2, 0): 1 / 4,
                (2, 1): 1 / 4,
                (0, 2): 1 / 6,
                (1, 2): 1 / 6,
                (0, 1): 1 / 12,
                (1, 0): 1 / 12,
            },
        ),
    ],
)
def test_every_estimator_is_unbiased(policy, chances):
    truth = sum(chance * by_position(slate) @ WEIGHTS for slate, chance in chances.items())
    table = evaluate(exact_log(by_position), policy, logged_by=PlackettLuce(2, 1, 1)).summary()
    assert table.estimator.tolist() == ["item-position", "pseudo-inverse", "prefix"]
    np.testing.assert_allclose(table.value, truth)


def test_only_prefix_survives_an_effect_of_the_slot_above():
    log = exact_log(lambda slate: by_position(slate) * [1, slate[0] == 0])
    result = evaluate(log, [2, 1])
    assert result["prefix"].value == pytest.approx(0.5)
    assert result["item-position"].value > 0.53


def test_each_estimator_gets_the_kind_of_probability_that_it_needs():
    log = exact_log(by_position, marginals=False)
    result = evaluate(log, [2, 1])
    assert [each.estimator for each in result.estimates] == ["prefix"]
    assert "no item-position, which needs each slot's marginal" in result.advice
    with pytest.raises(InputError, match="pseudo-inverse needs a uniform log"):
        evaluate(log, [2, 1], estimators="pseudo-inverse")
    with pytest.raises(InputError, match="not those of the policy"):
        evaluate(log, [2, 1], logged_by="uniform")
    with pytest.raises(InputError, match=r"row 1 .* each position exactly once"):
        evaluate(log[1:])


@pytest.mark.parametrize(("n_arms", "size"), [(5, 3), (4, 4), (3, 1)])
def test_the_closed_form_is_the_pseudo_inverse(n_arms, size):
    slates = np.array([*itertools.permutations(range(n_arms), size)])
    indicators = np.eye(n_arms)[slates].reshape(len(slates), -1)
    q = np.random.default_rng(0).dirichlet(np.ones(len(slates))) @ indicators
    expected = indicators @ np.linalg.pinv(indicators.T @ indicators / len(slates), 1e-10) @ q
    chances = q.reshape(size, n_arms)[:, slates].transpose(1, 0, 2)
    np.testing.assert_allclose(uniform_pseudo_inverse(chances, np.array(n_arms)), expected)


def test_sampled_marginals_are_unbiased():
    def conditionals(rounds, free, slot):
        return (scores := free * [2, 1, 1]) / scores.sum(axis=1, keepdims=True)

    drawn = sampled_marginals(conditionals, np.ones((500, 3), bool), 2, np.random.default_rng(0))
    np.testing.assert_allclose(drawn.mean(axis=0), [[1 / 2, 1 / 4, 1 / 4], [1 / 3] * 3], atol=0.01)


def test_intervals_cover():
    rng, truth, hits = np.random.default_rng(0), by_position([2, 0]) @ WEIGHTS, []
    places = np.tile([0, 1], 300)
    known = {"positions": places, "slates": np.arange(600) // 2, "slate": Slate(2, WEIGHTS)}
    for _ in range(400):
        arms = rng.random((300, 3)).argsort()[:, :2].ravel()
        clicks = rng.random(600) < REWARDS[places, arms]
        log = Log(None, arms, None, rewards=clicks, conditionals=1 / (3 - places), **known)
        hits.append([each.low <= truth <= each.high for each in evaluate(log, [2, 0]).estimates])
    np.testing.assert_allclose(np.mean(hits, axis=0), [0.95] * 3, atol=0.03)


@pytest.mark.parametrize("cascade", [False, True])
def test_a_runs_log_values_a_ranking_and_teaches_an_agent(cascade, tmp_path):
    cb_gym.register("Mine-v0", FixedMeans((0.9, 0.2, 0.5, 0.4)), slate=2, cascade=cascade)
    settings = {"rounds": 500, "seeds": 1, "delay": 3, "progress": False, "keep_agents": True}
    results = cb_gym.run("Mine-v0", "squarecb(floor=0.6)", logs=tmp_path, **settings)
    log = cb_gym.read_log(next(tmp_path.rglob("*.parquet")))
    assert evaluate(log, "logging").best.value == pytest.approx(results.summary().loss.item())
    np.testing.assert_allclose(log.propensities[::2], log.slots.conditionals[::2])
    result = evaluate(log, [1, 3])
    assert len(result.estimates) == (1 if cascade else 2)
    for each in result.estimates:
        assert each.low < (1 + 0.2 * 0.4 if cascade else 0.6) < each.high < each.low + 0.6
    assert evaluate(log, results.agent()).best.value < 1.5
    taught = cb_gym.warm_start("ucb1", log)
    assert taught.act([0, 0], deterministic=True).arm[0] == 1
    assert taught.rounds_learned == 500 + (log.losses[::2].sum() if cascade else 500)


def test_a_run_logs_slates_of_candidates(tmp_path):
    env = gym.make("cb_gym/AdPlacement-v0", slate=2)
    cb_gym.run(env, "uniform", rounds=30, seeds=1, progress=False, logs=tmp_path)
    result = evaluate(next(tmp_path.rglob("*.parquet")), "uniform")
    np.testing.assert_allclose(result.summary().value, [result.logged] * 3)


def test_the_stored_sample_opens_and_is_written_back_whole(tmp_path):
    cb_gym.read_log(FIXTURES / "log-of-slates-v4.parquet").write(tmp_path / "log.parquet")
    made = exact_log(by_position)
    for path in (FIXTURES / "log-of-slates-v4.parquet", tmp_path / "log.parquet"):
        log = cb_gym.read_log(path)
        assert log.slots.description() == made.slots.description()
        np.testing.assert_array_equal(log.slots.columns(), made.slots.columns())
        np.testing.assert_array_equal(log.propensities, made.propensities)
        np.testing.assert_array_equal(log.rewards, made.rewards)
    with pytest.raises(InputError, match=r"kept as \.parquet"):
        made.write(tmp_path / "log.vw")


def test_a_table_in_any_order_with_positions_from_one(cli, tmp_path):
    slates = list(itertools.permutations("abc", 2))
    rows = [
        (f"page {number}", at + 1, arm, REWARDS[at, "abc".index(arm)])
        for number, slate in enumerate(slates)
        for at, arm in enumerate(slate)
    ]
    frame = pd.DataFrame(rows, columns=["page", "rank", "action", "reward"])
    frame.sample(frac=1, random_state=0).to_csv(path := tmp_path / "log.csv", index=False)
    flags = "--log", path, "--propensity", "uniform", "--position", "rank", "--policy", "c,a"
    code, output, _ = cli("evaluate", *flags, "--slate-id", "page")
    assert code == 0
    assert output.count(" 0.800 ") == 3
    alone = cb_gym.read_log(path, propensity="uniform", position="rank", drop="page")
    assert evaluate(alone, ["c", "a"])["item-position"].value == pytest.approx(0.4)
    with pytest.raises(InputError, match="takes a log of single arms"):
        cb_gym.fit_policy(alone)
    with pytest.raises(InputError, match="takes a log of single arms"):
        gym.make("cb_gym/Replay-v0", log=alone)


@needs_public_data
def test_the_open_bandit_logs_read_with_their_position():
    path = PUBLIC_DATA / "bandit/obd/bts/all/all.csv.gz"
    frame = pd.read_csv(path)
    log = cb_gym.read_log(path, action="item_id", reward="click", position="position")
    np.testing.assert_array_equal(log.positions, frame.position - 1)
    assert not any(name.startswith("position") for name in log.feature_names)
    shown = frame.item_id == np.array([0, 61, 51, 7])[frame.position]
    expected = (shown * frame.click / frame.propensity_score).mean()
    assert evaluate(log, [61, 51, 7])["item-position"].value == pytest.approx(expected)


def test_a_slot_that_the_log_never_matches_may_hold_anything():
    known = {"positions": [0, 1] * 200, "slates": np.arange(400) // 2, "conditionals": [0.5] * 400}
    log = Log(None, [0, 1, 1, 2] * 100, None, rewards=[1, 0, 0, 0] * 100, **known)
    with pytest.warns(cb_gym.CBGymWarning, match="only 0 effective rounds"):
        estimate = evaluate(log, [0, 2])["prefix"]
    assert (estimate.value, estimate.high) == (1, 2)


def ragged_log(n_arms=3):
    """Every slate of 1, 2 and 3 slots, uniformly. Each length is a third of the pages."""
    slates = [x[:size] for size in (1, 2, 3) for x in itertools.permutations(range(n_arms), 3)]
    rows = [(page, at, arm) for page, slate in enumerate(slates) for at, arm in enumerate(slate)]
    frame = pd.DataFrame(rows, columns=["page", "rank", "action"])
    frame = frame.assign(reward=(1 + frame.action) / (4 + 4 * frame["rank"]), price=frame.action)
    frame = frame.assign(long=frame.groupby("page").page.transform("size") > 1)
    settings = {"propensity": "uniform", "position": "rank", "slate_id": "page", "spend": "price"}
    return cb_gym.read_log(frame.sample(frac=1, random_state=0), **settings)


@pytest.mark.parametrize("n_arms", [3, 4])
@pytest.mark.parametrize("logged_by", [None, "agent"])
def test_slates_of_several_lengths_are_valued_as_far_as_each_goes(n_arms, logged_by, tmp_path):
    def value(first, second, third):
        return (1 + first) / 4 + 2 / 3 * (1 + second) / 8 + 1 / 3 * (1 + third) / 12

    ragged_log(n_arms).write(path := tmp_path / "log.parquet")
    logger = logged_by and PlackettLuce(*[1] * n_arms)
    result = evaluate(path, [2, 0, 1], baseline=[0, 1, 2], logged_by=logger)
    assert [each.value for each in result.estimates] == pytest.approx([value(2, 0, 1)] * 3)
    assert result.best.difference == pytest.approx(value(2, 0, 1) - value(0, 1, 2))
    assert result.spend.value == pytest.approx(2 + 1 / 3)
    assert "slate of 1 to 3" in result.target
    middle = (n_arms - 1) / 2
    assert evaluate(path, PlackettLuce(*[1] * n_arms)).best.value == pytest.approx(
        value(middle, middle, middle)
    )


def test_short_slates_have_segments_and_teach_only_their_own_slots():
    segments = evaluate(log := ragged_log(), [2, 0, 1], by="long").segments()
    assert segments.value.tolist() == pytest.approx([3 / 4, 3 / 4 + 1 / 8 + 1 / 12])
    assert cb_gym.warm_start("ucb1", log).rounds_learned == len(log)
    with pytest.raises(InputError, match="'best-arm' needs one action a row"):
        evaluate(log, baseline="best-arm")
