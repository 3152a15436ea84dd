import contextlib
import json
import threading
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import FIXTURES, Parity, needs_rl, play, small_lecture_env
from sklearn.tree import DecisionTreeRegressor

import cb_agents
import cb_gym
from cb_agents.oracles import Regression
from cb_gym.compiled import CompiledAgent, Keeper, keeps

SAMPLES = sorted((FIXTURES / "agents-v1").glob("*.npz")) + sorted(
    (FIXTURES / "release-0.1.0" / "agents").glob("*.npz")
)
SAMPLES.remove(FIXTURES / "agents-v1" / "uniform.npz")  # It learns nothing.


def read(path):
    arrays = dict(np.load(path))
    return json.loads(arrays.pop("description").tobytes()), arrays


def write(path, description, arrays):
    np.savez(path, description=np.frombuffer(json.dumps(description).encode(), "u1"), **arrays)
    return path


def learned_arrays(packed, name=""):
    """Pairs of a value's path and its array's name in the file."""
    if isinstance(packed, dict) and "array" in packed:
        yield name, packed["array"]
    elif isinstance(packed, list):
        for each in packed:
            yield from learned_arrays(each, name)
    elif isinstance(packed, dict):
        for field, each in packed.get("fields", {}).items():
            yield from learned_arrays(each, f"{name}.{field}".lstrip("."))


def saved_with(path, change):
    agent = cb_agents.EXP4()
    agent.reset(small_lecture_env())
    agent.save(path)
    description, arrays = read(path)
    change(description)
    return write(path, description, arrays)


def test_a_newer_format_is_refused_by_name(tmp_path):
    path = saved_with(tmp_path / "a.npz", lambda description: description.update(version=99))
    with pytest.raises(cb_gym.InputError, match=r"a\.npz.*version 99"):
        cb_agents.load(path)


@pytest.mark.parametrize("name", ["run", "subprocess:Popen", "pstats:FunctionProfile"])
def test_a_file_can_build_nothing_but_agents_and_their_settings(tmp_path, name):
    path = saved_with(tmp_path / "a.npz", lambda described: described["agent"].update(type=name))
    with pytest.raises(cb_gym.InputError, match="no installed package provides"):
        cb_agents.load(path)


def test_a_damaged_file_is_named(tmp_path):
    path = saved_with(tmp_path / "a.npz", lambda description: None)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(cb_gym.InputError, match=r"a\.npz is not a saved cb-gym agent"):
        cb_agents.load(path)


def test_linucb_stores_what_it_learned_without_padding(tmp_path):
    agent = cb_agents.LinUCB(standardise=False, moss=False)
    agent.reset(cb_gym.Spec(n_arms=2, context_shape=(3,)))
    agent.save(path := tmp_path / "a.npz")
    description, arrays = read(path)
    assert {name: arrays[each].shape for name, each in learned_arrays(description["learned"])} == {
        "scale.numbers": (5,),
        "scale.outliers.extremes": (0,),
        "state.model.belief.root": (2, 4, 4),
        "state.model.belief.means": (2, 4),
        "state.model.belief.clock": (1,),
        "state.model.noise.estimate": (2,),
    }


# Whole numbers that only count, and index nothing.
COUNTS = ("clock", "updates", "explored", "key", "seen")


def damages(name, array):
    if len(array) > 1:
        yield array[:1]
    if array.size:
        yield array.astype(np.complex128)
        if array.dtype.kind == "f":
            yield np.full_like(array, np.nan)
        elif array.dtype.kind == "i" and not name.endswith(COUNTS):
            yield np.full_like(array, np.iinfo(array.dtype).max)
            yield np.full_like(array, -2)


def with_damage(values):
    """Copies of a state's values, each with one array damaged."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from ((path, values | {name: each}) for path, each in with_damage(value))
        elif isinstance(value, np.ndarray):
            yield from ((name, values | {name: each}) for each in damages(name, value))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_damage_to_any_learned_array_is_refused(sample):
    if sample.stem.startswith("neural"):
        pytest.importorskip("torch")
    (keeper := Keeper()).whole(cb_agents.load(sample))
    agent, accepted = cb_agents.load(sample), []
    for name, values in with_damage(keeper.values):
        with contextlib.suppress(cb_gym.InputError):
            Keeper(values).whole(agent)
            accepted.append(name)
    assert accepted == []


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_a_file_with_its_arrays_cut_to_one_row_is_refused(sample, version, tmp_path):
    if sample.stem.startswith("neural"):
        pytest.importorskip("torch")
    if version == 2:
        cb_agents.load(sample).save(sample := tmp_path / "a.npz")
    description, arrays = read(sample)
    cut = {each: arrays[each][:1] for _, each in learned_arrays(description["learned"])}
    with pytest.raises(cb_gym.InputError, match=r"a\.npz.* damaged"):
        cb_agents.load(write(tmp_path / "a.npz", description, arrays | cut))


def drawn(agent, rounds=40):
    return [agent.act([0.5, 0.1, -0.3]).action for _ in range(rounds)]


@pytest.mark.parametrize("name", ["uniform", "vw(flags='--epsilon 1')"])
def test_a_seed_gives_a_loaded_agent_its_own_stream(name, tmp_path):
    if name != "uniform":
        pytest.importorskip("vowpalwabbit")
    agent = cb_agents.make(name)
    agent.reset(small_lecture_env(), seed=0)
    drawn(agent)
    agent.save(path := tmp_path / "a.npz")
    assert drawn(cb_agents.load(path, resume=True)) == drawn(agent)
    assert drawn(cb_agents.load(path, seed=1)) == drawn(cb_agents.load(path, seed=1))
    assert {drawn(cb_agents.load(path, seed=seed), 1)[0] for seed in range(30)} == {0, 1, 2, 3}

    (reseeded := cb_agents.load(path, seed=1)).save(path)
    assert drawn(cb_agents.load(path, resume=True)) == drawn(reseeded)


def test_a_seed_renews_a_models_own_draws_and_keeps_what_it_learned():
    first, second = (cb_agents.load(FIXTURES / "agents-v1/forest.npz", seed) for seed in (1, 2))
    trees = [each.kernel_state.model.forest for each in (first, second)]
    assert trees[0].key != trees[1].key
    np.testing.assert_array_equal(trees[0].links, trees[1].links)


@pytest.mark.parametrize(
    ("agent", "held"),
    [
        (cb_agents.EXP4(policies=[lambda x: 0, lambda x: int(x[0] > 0)]), "<lambda>"),
        (cb_agents.SquareCB(model=DecisionTreeRegressor()), "DecisionTreeRegressor"),
        (cb_agents.ExploreFirst(oracle="tree", m=20), "Fitted"),
        (cb_agents.ILTCB(oracle="tree"), "Fitted"),
        (cb_agents.ILTCB(oracle=Regression()), None),
    ],
)
def test_estimators_and_functions_are_unpickled_only_on_request(agent, held, tmp_path):
    agent.reset(env := small_lecture_env(), rounds=60, seed=0)
    play(agent, env, 30, seed=0)
    agent.save(path := tmp_path / "a.npz")
    if held:
        with pytest.raises(cb_gym.InputError, match=rf"a\.npz.*{held}.*allow_pickle=True"):
            cb_agents.load(path)
    loaded = cb_agents.load(path, resume=True, allow_pickle=bool(held))
    then, now = ([each.probability for each in play(one, env, 30, 1)] for one in (agent, loaded))
    assert then == now


def test_what_cannot_be_pickled_is_named_and_no_file_is_left(tmp_path):
    lock = threading.Lock()
    agent = cb_agents.EXP4(policies=[lambda x: int(lock.locked())])
    agent.reset(small_lecture_env())
    with pytest.raises(cb_gym.InputError, match="<lambda>, which cannot be pickled"):
        agent.save(tmp_path / "agent")
    assert not list(tmp_path.iterdir())


@needs_rl
@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn", "maskable-ppo"])
def test_a_trained_rl_agent_is_saved_without_a_pickle(name, tmp_path):
    agent, env = cb_agents.make(name), Parity()
    agent.train(env, 70, seed=0)
    agent.save(tmp_path / "a.npz")
    loaded = cb_agents.load(tmp_path / "a.npz", resume=True)
    contexts = [env.reset()[0] for _ in range(20)]
    then, now = (
        [(d.action, d.probability) for d in map(each.act, contexts)] for each in (agent, loaded)
    )
    assert then == now


def test_what_a_training_function_made_is_saved(tmp_path):
    agent = cb_agents.TrainWith(lambda env: lambda context: 2)
    agent.train(small_lecture_env(), 1)
    agent.save(tmp_path / "a.npz")
    assert drawn(cb_agents.load(tmp_path / "a.npz", allow_pickle=True), 1) == [2]


def test_the_observation_space_is_saved_in_its_own_order(tmp_path):
    env = gym.Env()
    parts = spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[1, 1])
    env.observation_space = spaces.Dict(
        [("z", spaces.Discrete(3, start=-1)), ("a", spaces.Tuple(parts)), ("m", spaces.Box(0, 2))]
    )
    env.action_space = spaces.Discrete(2, start=5)
    (agent := cb_agents.Uniform()).reset(env)
    agent.save(tmp_path / "a.npz")
    spec = cb_agents.load(tmp_path / "a.npz").spec
    assert (spec.space, list(spec.space), spec.first_action) == (env.observation_space, [*"zam"], 5)


@keeps("totals")
class TallyState(NamedTuple):
    totals: np.ndarray
    scratch: np.ndarray


class RenamedTallyState(NamedTuple):
    means: np.ndarray
    other_scratch: np.ndarray

    def keep(self, keeper):
        keeper.migrate(lambda values: values.update(means=values["totals"] / 2))
        keeper.array("means", self.means)


@dataclass(eq=False)
class Tally(CompiledAgent):
    name = "tally"
    size: int = 2

    def start_state(self):
        return TallyState(np.zeros(self.size), np.zeros(7))


def test_a_third_partys_agent_is_saved_and_its_state_can_change(tmp_path, monkeypatch):
    (agent := Tally(size=3)).reset(cb_gym.Spec(2, (1,)))
    agent.kernel_state.totals[:] = 2, 4, 6
    agent.save(old := tmp_path / "old.npz")
    with monkeypatch.context() as later:
        later.setattr(Tally, "start_state", lambda _: RenamedTallyState(np.zeros(3), np.zeros(1)))
        cb_agents.load(old).save(new := tmp_path / "new.npz")
        assert cb_agents.load(new).kernel_state.means.tolist() == [1, 2, 3]
    with pytest.raises(cb_gym.InputError, match=r"TallyState has version 2.*Upgrade"):
        cb_agents.load(new)


def test_a_state_that_declares_nothing_keeps_every_field():
    class Plain(NamedTuple):
        weights: np.ndarray
        step: float

    (keeper := Keeper()).whole(Plain(np.ones(2), 0.5))
    loaded = Keeper(keeper.values).whole(Plain(np.zeros(2), 1.0))
    assert (loaded.weights.tolist(), loaded.step) == ([1, 1], 0.5)
