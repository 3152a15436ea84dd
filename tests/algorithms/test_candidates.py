"""Rounds that offer arms of their own."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import actions_of, needs_rl
from made_up_data import HEADLINES, make

import cb_agents
import cb_gym
from cb_gym import InputError, Spec
from cb_gym.compiled.fused import FusedPlay

ADS = "cb_gym/AdPlacement-v0"
SHOP = Spec.offering(4, context={"town": "category"}, arms={"colour": "category"})


def started(name, spec=SHOP):
    agent = cb_agents.make(name)
    agent.reset(spec, seed=0)
    return agent


def serve(agent, rounds, means, rng):
    """`means` has each offered name's chance of a loss. Returns the names played."""
    played = []
    for _ in range(rounds):
        decision = agent.act(None, arms=list(means))
        agent.update(decision, rng.random() < means[decision.arm])
        played.append(decision.arm)
    return played


@pytest.mark.parametrize("name", ["auto", "squarecb", "cover", "bootstrap", "linucb"])
def test_a_trained_agent_finds_a_better_arm_that_opens_late(name):
    agent, rng = started(name, Spec.offering(3)), np.random.default_rng(0)
    means = {"a": 0.7, "b": 0.4, "c": 0.7}
    assert serve(agent, 3000, means, rng)[-500:].count("b") > 400
    assert serve(agent, 2000, means | {"new": 0.15}, rng)[-500:].count("new") > 400


class OpensLate(cb_gym.RandomProblem):
    spec = Spec(4, (2,), masked=True, bounds=(0, 1))

    def draw(self, rng, rounds):
        means = np.tile([0.7, 0.3, 0.7, 0.1], (len(rounds), 1))
        masks = np.array(rounds)[:, None] >= [0, 0, 0, 3000]
        contexts = rng.random((len(rounds), 2))
        return cb_gym.Block(contexts, rng.random(means.shape) < means, means, masks)


@pytest.mark.parametrize("name", ["squarecb", "cover", "bootstrap"])
def test_so_it_does_where_a_mask_opens_a_fixed_arm(name):
    for seed in range(5):
        played = FusedPlay(started(name, OpensLate.spec)).play(OpensLate().block(seed, 0, 5000))[0]
        assert (played[-500:] == 3).mean() > 0.8


class Matches(cb_gym.RandomProblem):
    """Each of 60 kinds of user wants one of 12 colours. No id comes twice."""

    spec = Spec.offering(12, context={"kind": "category"}, arms={"colour": "category"})

    def draw(self, rng, rounds):
        kinds = rng.integers(60, size=len(rounds))
        colours = rng.permuted(np.tile(np.arange(12), (len(rounds), 1)), axis=1)
        ids = np.array(rounds)[:, None] * 12 + np.arange(12)
        contexts = self.spec.candidates.contexts(
            ids >= 0, ids, {"kind": kinds}, {"colour": colours}
        )
        return cb_gym.Block(contexts, losses := colours != kinds[:, None] % 12, losses)


def test_features_times_the_context_are_learned_and_carry_over_to_new_ids():
    agent = cb_gym.run(Matches(), "auto", rounds=4000, seeds=1, keep_agents=True).agent()
    arms = [{"id": f"item {colour}", "colour": colour} for colour in range(12)]
    best = [agent.act({"kind": kind}, arms=arms, deterministic=True).arm for kind in range(60)]
    assert best == [f"item {kind % 12}" for kind in range(60)]
    losses = agent.expected_losses({"kind": 1}, arms=arms[:2])
    assert losses[1] < 0.5 < losses[0]


def test_where_arms_tire_a_new_one_is_expected_to_do_well():
    agent, rng = started("auto", Spec.offering(5)), np.random.default_rng(0)
    for newest in range(4, 64):
        serve(agent, 25, {newest - age: 0.3 + 0.1 * age for age in range(5)}, rng)
    # Two arms of which no loss is known: one has been on offer for long, and the other is new.
    for _ in range(100):
        offer = agent.act(None, arms=[63, "waiting"])
        agent.update(cb_gym.Decision(0, 1.0, offer.context), rng.random() < 0.5)
    new, waiting = agent.expected_losses(None, arms=["new", "waiting"])
    assert new < waiting - 0.05


def test_numbers_interact_whatever_their_units():
    spec = Spec.offering(2, context={"income": "number"}, arms={"price": "number"})
    agent, rng = started("auto", spec), np.random.default_rng(0)
    arms = [{"price": 0.001}, {"price": 0.003}]
    for income in rng.uniform(1e4, 9e4, 600):
        decision = agent.act({"income": income}, arms=arms)
        agent.update(decision, decision.arm != (income > 5e4))
    best = [agent.act({"income": each}, arms=arms, deterministic=True).arm for each in (2e4, 8e4)]
    assert best == [0, 1]


def test_more_candidates_than_before_change_nothing_learned(tmp_path):
    agent = started("squarecb")
    serve(agent, 50, {"a": 1, "b": 0}, np.random.default_rng(0))
    waiting, before = agent.act(None, arms=["a", "b"]), agent.expected_losses(None, arms=["a", "b"])
    many = ["a", "b", *range(200)]
    np.testing.assert_array_equal(agent.expected_losses(None, arms=many)[:2], before)
    agent.update(waiting, 0)
    agent.save(tmp_path / "agent.npz")
    loaded = cb_agents.load(tmp_path / "agent.npz", resume=True)
    assert loaded.rounds_learned == 51
    p = agent.probabilities({"town": "Oslo"}, arms=many)
    np.testing.assert_array_equal(loaded.probabilities({"town": "Oslo"}, arms=many), p)


@pytest.mark.parametrize("name", ["auto", "squarecb"])
def test_blocks_a_hand_loop_and_a_saved_copy_play_alike(name, tmp_path):
    env, agent = gym.make(ADS, launch_every=5), cb_agents.make(name)
    by_hand = actions_of(agent, env, 400)
    agent.reset(env, rounds=400, seed=0)
    block = env.unwrapped.problem.checked_block(0, 0, 400)
    first = FusedPlay(agent).play(block[:300])[0]
    agent.save(tmp_path / "agent.npz")
    rest = FusedPlay(cb_agents.load(tmp_path / "agent.npz", resume=True)).play(block[300:])[0]
    assert [*first, *rest] == by_hand


def test_padding_is_never_played_and_an_arm_is_named_by_its_id():
    env = gym.make(ADS)
    observation, info = env.reset(seed=0)
    agent = started("squarecb(floor=0.5)", env)
    assert not info["action_mask"].all()
    assert ((agent.probabilities(observation) > 0) == info["action_mask"]).all()
    decision = agent.act(observation)
    assert decision.arm == observation[decision.action, 1] - 1


def test_delay_workers_and_a_test_after_training():
    settings = {"rounds": 3000, "seeds": 2, "delay": 50, "test_rounds": 200}
    one, two = (cb_gym.run(Matches(), "auto", jobs=jobs, **settings).summary() for jobs in (1, 2))
    assert one.loss.item() == two.loss.item()
    assert one.test_loss.item() < 0.2


@pytest.mark.parametrize(
    ("context", "arms", "message"),
    [
        (None, [], "no candidates"),
        (None, ["a", {"id": "a"}], "the id a twice"),
        (None, "ab", "must be a list"),
        (None, [{"color": "red"}], "Did you mean 'colour'"),
        (None, [1.5], "id must be text or a whole number"),
        ({"town": "Oslo"}, None, r"arms=\[...\]"),
        (np.zeros((4, 5), np.float32), None, "no candidates"),
    ],
)
def test_a_bad_round_is_refused(context, arms, message):
    with pytest.raises(InputError, match=message):
        started("auto").act(context, arms=arms)


def test_a_problem_that_offers_an_id_twice_is_refused():
    problem = Matches()
    block = problem.draw(np.random.default_rng(0), range(3))
    block.contexts[2, 1] = block.contexts[2, 0]
    problem.block = lambda *_: block
    with pytest.raises(InputError, match="Round 2 offers the id 24 twice"):
        cb_gym.Problem.checked_block(problem, 0, 0, 3)


@pytest.mark.parametrize("name", ["ucb1", "linucb(ridge=2)", "exp4", "reinforce"])
def test_other_agents_are_refused_with_the_names_of_those_that_fit(name):
    with pytest.raises(InputError, match=r"These can: auto, bootstrap, cover, .*squarecb"):
        started(name)


def test_among_fixed_arms_names_are_a_mask():
    agent = started("ucb1", Spec(3, (0,), arm_names=("x", "y", "z")))
    assert agent.act([], arms=["z"]).action == 2
    with pytest.raises(InputError, match=r"Unknown arm 'w'.*Spec\.offering"):
        agent.act([], arms=["w"])


def test_ads_have_rare_clicks_and_retire():
    problem = gym.make(ADS).unwrapped.problem
    early, late = (problem.checked_block(0, start, start + 4000) for start in (0, 54_000))
    rates = -early.expected[early.masks]
    assert 0.01 < rates.min() < rates.max() < 0.04
    assert -early.losses[early.masks].mean() == pytest.approx(rates.mean(), abs=0.002)
    assert set(early.masks.sum(axis=1)) == set(range(10, 21))
    assert early.contexts[early.masks, 1].max() < late.contexts[late.masks, 1].min()


def test_headlines_come_test_after_test_at_their_measured_rates():
    block = make("cb_gym/Headlines-v0", rounds_a_test=3).unwrapped.problem.checked_block(0, 0, 6)
    assert (-block.expected).tolist() == [[0.01, 0.03, 0]] * 3 + [[0.005, 0.02, 0.015]] * 3
    with pytest.raises(InputError, match="clicks must be from 0 to impressions"):
        gym.make("cb_gym/Headlines-v0", data=HEADLINES.assign(clicks=2000))


class Shelf(gym.Env):
    """Three of ten items are on show, and the right one has the user's parity."""

    observation_space = spaces.Dict(user=spaces.Discrete(2), items=spaces.MultiDiscrete([10] * 3))
    action_space = spaces.Discrete(3)
    loss_range = (0, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        items = self.np_random.permutation([2, 3, self.np_random.integers(4, 10)])
        self.shown = {"user": int(self.np_random.integers(2)), "items": items}
        return self.shown, {}

    def step(self, action):
        wrong = self.shown["items"][action] % 2 != self.shown["user"]
        return self.shown, -float(wrong), True, False, {}


@pytest.mark.parametrize("name", ["auto", pytest.param("maskable-ppo", marks=needs_rl), "vw"])
def test_a_dict_env_says_which_part_holds_the_arms(name, tmp_path):
    if name == "vw":
        pytest.importorskip("vowpalwabbit")
        name = "vw(flags='-q Az')"
    env = cb_gym.ArmsIn(Shelf(), "items")
    cb_gym.run(env, name, rounds=640, seeds=1, keep_agents=True).agent().save(tmp_path / "a.npz")
    agent = cb_agents.load(tmp_path / "a.npz")
    for arms in ([2, 3], [3, 2]):
        best = [agent.act({"user": user}, arms=arms, deterministic=True).arm for user in (0, 1)]
        assert best == [2, 3]


def test_a_box_with_a_row_for_each_action_must_say_what_it_holds():
    env = Shelf()
    env.observation_space = spaces.Box(0, 1, (3, 5))
    with pytest.raises(cb_gym.InputError, match=r"arm_features = True.*arm_features = False"):
        Spec.of(env)
    env.arm_features = False
    assert Spec.of(env).context_shape == (15,)
    env.arm_features = True
    assert Spec.of(env).has_arm_features


def test_numbers_that_are_read_together_are_those_read_one_by_one():
    from cb_gym.data.records import fit_candidates

    rng = np.random.default_rng(0)
    arms = [{"id": at, "a": rng.normal(), "b": at % 3, "c": "xy"[at % 2]} for at in range(40)]
    layout = fit_candidates([{}], arms)
    offered = [*arms[:3], {"id": 9, "a": 1e9, "b": 2, "c": "x"}]
    spelled = [each | {"a": repr(each["a"])} for each in offered]  # Text needs the closer look.
    np.testing.assert_array_equal(layout.read(None, offered, 5), layout.read(None, spelled, 5))
