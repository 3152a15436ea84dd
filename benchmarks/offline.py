"""How near the off-policy estimates come, how often their intervals cover, and their time.

python benchmarks/offline.py [accuracy] [coverage] [scaling] [arms]

Coverage takes about two minutes, and runs only when it is named.
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from cb_gym import CBGymWarning, Log, evaluate


def mixed(arms: np.ndarray, share: float, n_arms: int) -> np.ndarray:
    return share * np.eye(n_arms)[arms] + (1 - share) / n_arms


def drawn(rng: np.random.Generator, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    arms = rng.multinomial(1, chances).argmax(axis=1)
    return arms, chances[np.arange(len(arms)), arms]


def accuracy(seeds: int = 30) -> None:
    """Digits as a log: 70% of the rows, a logistic logger at 0.4 and a forest target at 0.9."""
    errors = []
    for seed in range(seeds):
        x_train, x, y_train, y = train_test_split(
            *load_digits(return_X_y=True), test_size=0.7, random_state=seed
        )
        logger = LogisticRegression(max_iter=1000).fit(x_train / 16, y_train).predict(x / 16)
        forest = RandomForestClassifier(random_state=seed).fit(x_train, y_train).predict(x)
        arms, chances = drawn(np.random.default_rng(seed), mixed(logger, 0.4, 10))
        target = mixed(forest, 0.9, 10)
        truth = target[np.arange(len(y)), y].mean()
        result = evaluate(Log(x, arms, chances, rewards=arms == y), target, seed=seed)
        errors.append([abs(each.value / truth - 1) for each in result.estimates])
    print(f"Mean relative error on digits, {seeds} logs (target for dr: under 0.02)")
    for each, own in zip(result.estimates, np.transpose(errors), strict=True):
        print(f"  {each.estimator:10} {own.mean():.4f} ± {stats.sem(own):.4f}")


def coverage() -> None:
    """Four arms. The logger follows one feature, and the target the other."""
    print("Coverage of the 95% intervals (target: 93% to 97%)")
    for logs, rows, rate, explore in ((2000, 1000, 1.0, 0.4), (500, 5000, 0.01, 0.2)):
        truth, covered, bias = 0.65 * rate, [], []
        for seed in range(logs):
            rng = np.random.default_rng(seed)
            x = rng.random((rows, 2))
            means = rate * (
                0.2 + 0.6 * np.column_stack([x[:, 0], 1 - x[:, 0], x[:, 1], 1 - x[:, 1]])
            )
            arms, chances = drawn(rng, mixed((4 * x[:, 1]).astype(int), 1 - explore, 4))
            rewards = rng.random(rows) < means[np.arange(rows), arms]
            target = (x[:, 0] < 0.5).astype(int)
            log = Log(x, arms, chances, rewards=rewards)
            estimates = evaluate(log, target, estimators=("ips", "snips", "dr")).estimates
            terms = (target == arms) / chances * rewards
            usual = abs(terms.mean() - truth) <= 1.96 * stats.sem(terms)
            covered.append([*(each.low <= truth <= each.high for each in estimates), usual])
            bias.append(estimates[0].value / truth - 1)
        ips, snips, dr, usual = np.mean(covered, axis=0)
        print(
            f"  {logs:,} logs of {rows:,} rows, true value {truth:g}: "
            f"ips {ips:.1%}, snips {snips:.1%}, dr {dr:.1%}; "
            f"ips ± 1.96 standard errors {usual:.1%}; "
            f"relative bias of ips {np.mean(bias):+.3f} ± {stats.sem(bias):.3f}"
        )


def scaling() -> None:
    print("IPS of the uniform policy, 10 arms (target: time and memory a row stay level)")
    for rows in (10**5, 10**6, 10**7):
        rng = np.random.default_rng(0)
        log = Log(None, rng.integers(10, size=rows), np.full(rows, 0.1), rewards=rng.random(rows))
        began = time.perf_counter()
        evaluate(log, estimators="ips")
        seconds = time.perf_counter() - began
        tracemalloc.start()
        evaluate(log, estimators="ips")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"  {rows:>10,} rows: {seconds:.3f} s, {seconds / rows * 1e9:.0f} ns and "
            f"{peak / rows:.0f} bytes a row"
        )


def arms() -> None:
    print("evaluate on 100,000 rows: 1,000 arms over 100 (target: at most 8×; aim: 2×)")
    for policy in ("uniform", 0):
        seconds = []
        for count in (100, 100, 1000):  # The first loads what is needed.
            rng, rows = np.random.default_rng(0), 10**5
            x, played = rng.normal(size=(rows, 10)), rng.integers(count, size=rows)
            rewards = rng.random(rows) < 0.2 + 0.1 * np.tanh(x[np.arange(rows), played % 10])
            log = Log(x, played, np.full(rows, 1 / count), rewards=rewards)
            began = time.process_time()
            evaluate(log, policy)
            seconds.append(time.process_time() - began)
        print(f"  policy={policy!r}: {seconds[2]:.2f} s, {seconds[2] / seconds[1]:.1f}×")


if __name__ == "__main__":
    warnings.simplefilter("ignore", CBGymWarning)
    parts = {each.__name__: each for each in (accuracy, coverage, scaling, arms)}
    for name in sys.argv[1:] or ("accuracy", "scaling", "arms"):
        parts[name]()
