"""From a trial's log to a decision: the lift's interval, policy trees, and the simulator.

python benchmarks/trials.py coverage claims planted
python benchmarks/trials.py econml --gss gss_welfare.csv.gz
python benchmarks/trials.py simulator --field DIR

`econml` needs that package. The folder is a suite whose index.csv gives each problem's family.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy import stats

import cb_gym
from cb_gym import Log, evaluate, fit_policy
from cb_gym.envs.resolve import as_env
from cb_gym.envs.suites import suite_envs

AGENTS = ("uniform", "ab-test", "ucb1", "epsilon-greedy-erm", "linucb", "lints", "squarecb", "auto")
Truth = Callable[[np.ndarray], np.ndarray]


def customers(rng: np.random.Generator, rows: int) -> np.ndarray:
    """Age, two scores, two flags and a count."""
    columns = [rng.integers(18, 80, rows), *rng.normal(size=(2, rows))]
    return np.column_stack([*columns, *(rng.random((2, rows)) < 0.4), rng.poisson(3, rows)])


def alike(*levels: float) -> Truth:
    """Some customers respond more, but all to the same arms."""
    return lambda x: 0.1 + 0.04 * np.tanh(x[:, [1]]) + 0.03 * x[:, [3]] + np.array(levels)


def planted_rule(x: np.ndarray) -> np.ndarray:
    return np.where(x[:, 0] >= 45, np.where(x[:, 3] > 0, 2, 1), np.where(x[:, 1] > 0.3, 1, 0))


def crossed_rule(x: np.ndarray) -> np.ndarray:
    """Neither split gains anything alone."""
    return ((x[:, 0] >= 49) != (x[:, 2] > 0)).astype(int)


def following(rule: Truth, lift: float = 0.08) -> Truth:
    return lambda x: alike(0, 0, 0)(x) + lift * np.eye(3)[rule(x)]


def trial(truth: Truth, rows: int, seed: int, visits: int = 1, amounts: bool = False) -> Log:
    """With several `visits`, a customer keeps an arm, and has a readiness of their own."""
    rng = np.random.default_rng(seed)
    x = customers(rng, people := rows // visits).repeat(visits, axis=0)
    arms = rng.integers(3, size=people).repeat(visits)
    readiness = rng.uniform(0, 2, people).repeat(visits) if visits > 1 else 1
    rewards = rng.random(rows) < readiness * truth(x)[np.arange(rows), arms]
    rewards = rewards * (rng.lognormal(-0.5, 1, rows) if amounts else 1)
    units = np.arange(people).repeat(visits) if visits > 1 else None
    return Log(x, arms, np.full(rows, 1 / 3), rewards=rewards, units=units)


def coverage(options: argparse.Namespace) -> None:
    print(f"Coverage of the lift's interval, in {options.trials:,} trials of 6,000 rows (93–97%)")
    many, varied = customers(np.random.default_rng(0), 10**6), following(planted_rule)
    for name, truth, baseline, settings in (
        ("a rule against one arm", varied, 0, {}),
        ("against a clear best arm", lambda x: varied(x) + np.array([0, 0.03, 0]), "best-arm", {}),
        ("against the best of equal arms", alike(0, 0, 0), "best-arm", {}),
        ("amounts that are mostly zero", varied, 0, {"amounts": True}),
        ("ten rows a customer", varied, 0, {"visits": 10}),
    ):
        means, covered = truth(many), []
        other = means.mean(axis=0).max() if baseline else means[:, baseline].mean()
        lift = means[np.arange(len(many)), planted_rule(many)].mean() - other
        for seed in range(options.trials):
            log = trial(truth, 6000, options.first + seed, **settings)
            policy = planted_rule(log.contexts)
            best = evaluate(log, policy, baseline=baseline, estimators=("snips", "dr")).best
            covered.append(best.difference_low <= lift <= best.difference_high)
        print(f"  {name:32}{np.mean(covered):.1%}", flush=True)
    many, covered = many[:20_000], []
    means = varied(many) + np.array([0, 0.03, 0])
    for seed in range(options.trials // 2):
        log = trial(lambda x: varied(x) + np.array([0, 0.03, 0]), 6000, options.first + seed)
        best = (policy := fit_policy(log)).evaluation.best
        lift = (policy.agent.probabilities_many(many) * means).sum(1).mean() - means[:, 1].mean()
        covered.append(best.difference_low <= lift <= best.difference_high)
    print(f"  {'fit_policy, in half as many':32}{np.mean(covered):.1%}")


def claims(options: argparse.Namespace) -> None:
    count = options.trials // 5
    print(f"Claims of a gain where there is none, in {count:,} trials of 4,000 rows (at most 6%)")
    for name, truth in (("equal arms", alike(0, 0, 0)), ("unequal arms", alike(0, 0.02, 0.03))):
        for oracle in ("linear", "tree"):
            logs = (trial(truth, 4000, options.first + seed) for seed in range(count))
            verdicts = [fit_policy(each, oracle=oracle).evaluation.verdict for each in logs]
            print(f"  {name:14}{oracle:8}{verdicts.count('better') / count:.1%}", flush=True)


def planted(options: argparse.Namespace) -> None:
    print("A rule of depth 2 that adds 8 points, in 20 trials of 20,000 rows (9 in 10)")
    print("Recovered: the tree has depth 2, and agrees with the rule for 95% of new customers")
    many = customers(np.random.default_rng(0), 50_000)
    for rule in (planted_rule, crossed_rule):
        found = []
        for seed in range(20):
            log = trial(following(rule), 20_000, options.first + seed)
            tree = fit_policy(log, oracle="tree", holdout=0).agent
            found.append((tree.depth == 2, np.mean(tree.best_actions(many) == rule(many))))
        depths, shares = np.transpose(found)
        recovered = int((depths * (shares >= 0.95)).sum())
        print(f"  {rule.__name__:14}{recovered} of 20; mean agreement {shares.mean():.1%}")


def econml(options: argparse.Namespace) -> None:
    """The wording w = 1 lowers y, and costs about what it does for the average person."""
    from econml.policy import DRPolicyTree
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import RidgeCV

    frame = pd.read_csv(options.gss)
    cost = round(-frame.groupby("w").y.mean().diff().iloc[1], 2)
    log = cb_gym.read_log(frame, action="w", loss="y", propensity="uniform")
    x, w, net = log.contexts, log.actions, -(log.outcomes + cost * log.actions)
    print(f"gss_welfare with a spend of {cost}: held-out gain over an even split, on 10 halves")
    for depth in (2, 3):
        rows = []
        for seed in range(options.first, options.first + 10):
            train, test = np.array_split(np.random.default_rng(seed).permutation(len(log)), 2)
            scores = 2 * (2 * w[test] - 1) * (net[test] - net[test].mean())
            began = time.process_time()
            ours = fit_policy(log[train], oracle="tree", depth=depth, spend=[0, cost], seed=seed)
            middle = time.process_time()
            # Its quickest set-up: by default it searches a grid of forests for these two models.
            models = {"model_regression": RidgeCV(), "model_propensity": DummyClassifier()}
            theirs = DRPolicyTree(max_depth=depth, random_state=seed, **models)
            theirs.fit(net[train], w[train], X=x[train])
            ended = time.process_time()
            fit_policy(log[train], oracle="tree", depth=depth, spend=[0, cost], holdout=0)
            times = middle - began, time.process_time() - ended, ended - middle
            plays = ours.agent.best_actions(x[test]), theirs.predict(x[test])
            rows.append([*(np.mean((each - 0.5) * scores) for each in plays), *times])
        ours, theirs, valued, alone, its = np.mean(rows, axis=0)
        error = stats.sem(np.subtract(*np.transpose(rows)[:2]))
        print(
            f"  depth {depth}: {ours:.4f} against {theirs:.4f} (± {error:.4f}); {alone / its:.2f}× "
            f"its time, or {valued / its:.2f}× with the five fits that value it"
        )
    began = time.process_time()
    DRPolicyTree(max_depth=3, random_state=0).fit(net[train], w[train], X=x[train])
    print(f"  with those fits, {valued / (time.process_time() - began):.3f}× its default's time")


def simulator(options: argparse.Namespace) -> None:
    print("Spearman correlation with the true ranking of", ", ".join(AGENTS), "(mean: 0.7 or more)")
    index, found = pd.read_csv(options.field / "index.csv", index_col="name"), []

    def results(env: gym.Env, measure: str, rounds: int | None) -> np.ndarray:
        seeds = range(options.first, options.first + options.seeds)
        table = cb_gym.run(env, AGENTS, rounds, seeds=[*seeds], progress=False).summary()
        return table.set_index("agent")[measure][[*AGENTS]].to_numpy()

    for name, given in suite_envs(options.field).items():
        if index.family[name] in ("drift", "text") or name not in (options.problems or [name]):
            continue
        env, rows = as_env(given), min(int(index.rows[name]), 10_000)
        block = env.unwrapped.problem.block(options.first + 1000, 0, rows)
        arms = np.random.default_rng(options.first).integers(k := index.arms[name], size=rows)
        losses = block.losses[np.arange(rows), arms]
        log = Log(block.contexts, arms, np.full(rows, 1 / k), losses=losses, n_arms=k)
        true = results(env, "regret", rows)
        simulated = results(gym.make("cb_gym/Simulated-v0", log=log), "regret", rows)
        replayed = results(gym.make("cb_gym/Replay-v0", log=log), "loss", None)
        found.append([stats.spearmanr(true, each)[0] for each in (simulated, replayed)])
        print(f"  {name:14}simulator {found[-1][0]:5.2f}   replay {found[-1][1]:5.2f}", flush=True)
    # A simulator in which all agents tie has ranked none.
    print("  {:14}simulator {:5.2f}   replay {:5.2f}".format("mean", *np.nan_to_num(found).mean(0)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {each.__name__: each for each in (coverage, claims, planted, econml, simulator)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3, help="of each agent in `simulator`")
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    parser.add_argument("--gss", type=Path)
    parser.add_argument("--field", type=Path)
    parser.add_argument("--problems", nargs="+")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
