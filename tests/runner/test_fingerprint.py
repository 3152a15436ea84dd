import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import compiled_agent_names

import cb_agents
from cb_gym.runner.store.fingerprint import Fingerprint


def held(source):
    """Of what a notebook cell leaves in `it`."""
    namespace = {"__name__": "__main__"}
    exec("import dataclasses, functools, numba, numpy as np\n" + source, namespace)
    return Fingerprint(namespace["it"])


@pytest.mark.parametrize(
    ("source", "is_foreign"),
    [
        ("it = (lambda n: lambda: n)({})", True),
        ("def it(x={}): pass", True),
        ("class A:\n  __slots__ = ['n']\nit = A(); it.n = {}", True),
        ("it = dataclasses.make_dataclass('A', ['n'])({})", True),
        ("it = functools.partial(lambda n: n, {})", True),
        ("it = {}, frozenset([lambda: 0])", True),
        ("it = {}, functools.cache(lambda: 0)", True),
        ("it = {}, numba.njit(lambda: 0)", True),
        ("it = {}, np.vectorize(lambda x: 0)", True),
        ("import threading\nit = {}, threading.Lock()", True),
        ("it = functools.partial(max, {})", False),
        ("it = np.zeros(9999); it[5000] = {}", False),
        ("it = np.random.default_rng({})", False),
        ("it = set(['a', {}])", False),
        ("from sklearn.linear_model import Ridge\nit = Ridge(alpha={})", False),
    ],
)
def test_settings_count_and_foreign_code_is_found(source, is_foreign):
    first, same, other = (held(source.format(each)) for each in (1, 1, 2))
    assert first.digest == same.digest != other.digest
    assert first.has_foreign_code == is_foreign


@pytest.mark.parametrize("name", ["ContextualBandit-v0", "cb_gym/AdPlacement-v0", "cb_gym/Wine-v0"])
def test_what_is_built_in_is_not_foreign(name):
    agents = [cb_agents.make(each) for each in compiled_agent_names()]
    assert not Fingerprint(gym.make(name).problem, agents).has_foreign_code


def test_a_frame_counts_by_content():
    first, same, other = (pd.DataFrame({"x": [1, 2], "y": ["a", last]}) for last in "bbc")
    assert Fingerprint(first).digest == Fingerprint(same).digest != Fingerprint(other).digest


def test_shape_and_type_count():
    values = [np.zeros(4), np.zeros((2, 2)), np.zeros(4, np.int64), 1, 1.0, True, "1", [1], (1,)]
    assert len({Fingerprint(each).digest for each in values}) == len(values)


def test_another_process_gets_the_same():
    source = "class A:\n  pass\nit = A(), {'a', 'b', 'c', 'd'}"
    script = f"{source}\nfrom {Fingerprint.__module__} import *\nprint(Fingerprint(it).digest)"
    environment = os.environ | {"PYTHONHASHSEED": "12"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == held(source).digest
