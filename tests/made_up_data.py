"""Data for the ids that need some. The released rounds' digests depend on every value here."""

import gymnasium as gym
import numpy as np
import pandas as pd
from sklearn.utils import Bunch

ROWS = 400
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"height": RNG.normal(size=ROWS), "town": RNG.choice(list("abc"), ROWS)})
PLANS = pd.Series(RNG.choice(["basic", "plus"], ROWS), name="plan")
DOSE = "Therapeutic Dose of Warfarin"
LOG = PEOPLE.assign(arm=RNG.integers(2, size=ROWS), click=RNG.integers(2, size=ROWS), p=0.5)
HEADLINES = pd.DataFrame(
    {
        "clickability_test_id": list("aabbbc"),
        "headline": ["Cats win", "Dogs win", "Rain", "More rain", "Sun at last", "Alone"],
        "impressions": 1000,
        "clicks": [10, 30, 5, 20, 15, 1],
    }
)
MADE_UP = {
    "cb_gym/Table-v0": {"data": (PEOPLE, PLANS)},
    "cb_gym/Mushroom-v0": {"data": PEOPLE.assign(edibility=RNG.choice(["e", "p"], ROWS))},
    "cb_gym/Jester-v0": {"data": pd.DataFrame(RNG.uniform(-10, 10, (ROWS, 100)))},
    "cb_gym/Warfarin-v0": {"data": PEOPLE.assign(**{DOSE: RNG.uniform(10, 60, ROWS)})},
    "cb_gym/Headlines-v0": {"data": HEADLINES},
    "cb_gym/OpenML-v0": {"data_id": 1},
    "cb_gym/Replay-v0": {"log": LOG, "action": "arm", "reward": "click", "propensity": "p"},
}
MADE_UP["cb_gym/Simulated-v0"] = MADE_UP["cb_gym/Replay-v0"]


def fetch_openml(data_id, **_):
    table, details = PEOPLE.assign(plan=PLANS), {"default_target_attribute": "plan"}
    return Bunch(data=table, feature_names=[*table], details=details)


def make(env_id, **settings):
    return gym.make(env_id, **MADE_UP.get(env_id, {}), **settings)


def messages(rows, seed=0):
    """A help desk's inbox. One word of each message tells its team."""
    rng = np.random.default_rng(seed)
    teams = {"billing": "refund", "login": "password", "shipping": "parcel"}
    fillers = ["my", "the", "is", "where", "please", "help", "today", "again", f"seed{seed}"]
    chosen = rng.choice([*teams], rows)
    bodies = [" ".join(rng.permutation([teams[x], *rng.choice(fillers, 4)])) for x in chosen]
    others = {"age": rng.integers(18, 80, rows), "town": rng.choice(["Oslo", "Rome"], rows)}
    return pd.DataFrame({"body": bodies, **others, "team": chosen})


def hillstrom(rows=3000):
    """The columns of Hillstrom's e-mail trial that its guide names."""
    rng, mails = np.random.default_rng(0), ["Mens E-Mail", "Womens E-Mail", "No E-Mail"]
    arms, channels = rng.integers(3, size=rows), rng.choice(["Phone", "Web"], rows)
    frame = pd.DataFrame({"history": rng.gamma(1, 200, rows), "channel": channels})
    frame = frame.assign(mens=rng.integers(2, size=rows), womens=rng.integers(2, size=rows))
    visits = (rng.random(rows) < 0.18 - 0.04 * arms) * 1
    return frame.assign(segment=np.take(mails, arms), visit=visits, conversion=0, spend=0)
