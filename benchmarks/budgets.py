"""Routing under a budget, on real prompts and on a problem that is solved by hand.

python benchmarks/budgets.py --tables DIR    (DIR holds paretobandit_3.csv.gz and mmlu_pro.csv.gz)
python benchmarks/budgets.py agents          (every agent on Routing-v0; needs no data)
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import cb_gym
from cb_gym.core.optimum import BudgetOptimum
from cb_gym.core.registry import agent_entries

PUBLISHED = {8.3e-5: 0.813, 2.3e-4: 0.859, 6.6e-4: 0.898, 1.9e-3: 0.917}
# Assumed dollars for a million tokens of an answer, at four characters a token.
PRICES = {
    "phi_3_mini_4k_instruct": 0.1, "mistral_7b_instruct_v0.2": 0.2, "mathstral_7b": 0.2,
    "meta_llama_3_1_8b_instruct": 0.2, "mixtral_8x7b_instruct_v0.1": 0.6, "deepseek_coder_v2": 1.2,
    "meta_llama_3_1_70b_instruct": 0.9, "qwen1.5_72b_chat": 0.9, "gemini_1.5_flash_002": 0.6,
    "gemini_1.5_pro_002": 5.0,
}  # fmt: skip


def blind_mix(rows: pd.DataFrame, budget: float) -> float:
    """The quality of the best mix of models that ignores the prompt, in hindsight."""
    quality, cost = (rows.filter(like=each).mean().to_numpy() for each in ("quality_", "cost_"))
    (optimum := BudgetOptimum(budget)).add(-quality[None], cost[None], None)
    return -optimum.best()[0]


def paretobandit(options: argparse.Namespace) -> None:
    """Learn on `val` from a cold start, go on learning on `test`, and report `test`."""
    rows = pd.read_csv(options.tables / "paretobandit_3.csv.gz")
    val, test = (rows[rows.split == each] for each in ("val", "test"))
    found: dict[float, list[tuple[float, ...]]] = {budget: [] for budget in PUBLISHED}
    for seed in options.seeds:
        data = pd.concat([each.sample(frac=1, random_state=seed) for each in (val, test)])
        roles = {"rewards": "quality_*", "spend": "cost_*", "drop": "split", "shuffle": False}
        for budget, runs in found.items():
            env = gym.make("cb_gym/Table-v0", data=data, budget=budget, **roles)
            curve = cb_gym.run(env, options.agent, seeds=[seed]).runs[0].curve
            loss, spend = (
                (each[-1] - np.interp(len(val), curve.rounds, each)) / len(test)
                for each in (curve.loss, curve.spend)
            )
            runs.append((-loss, spend / budget, curve.spend[-1] / len(data) / budget))
    for budget, runs in found.items():
        quality, on_test, on_all = np.mean(runs, axis=0)
        print(
            f"{budget:.1e}: quality {quality:.4f} (published {PUBLISHED[budget]}, blind mix "
            f"{blind_mix(test, budget):.3f}); spend {on_test:.3f} of the budget on test "
            f"(at most {np.max(runs, axis=0)[1]:.3f}), {on_all:.3f} in all"
        )


def mmlu(options: argparse.Namespace) -> None:
    rows = pd.read_csv(options.tables / "mmlu_pro.csv.gz")
    for model, price in PRICES.items():
        rows[f"cost_{model}"] = rows.pop(f"chars_{model}") / 4 * price / 1e6
    print(rows.filter(regex="^(quality|cost)_").mean().to_string())
    for budget in (2.5e-5, 4e-5, 6e-5, 1e-4, 2e-4, 5e-4):
        roles = {"rewards": "quality_*", "spend": "cost_*", "drop": "id", "budget": budget}
        env = gym.make("cb_gym/Table-v0", data=rows, **roles)
        row = cb_gym.run(env, options.agent, seeds=options.seeds).summary().iloc[0]
        print(
            f"{budget:.1e}: quality {-row.loss:.4f}, blind mix {blind_mix(rows, budget):.4f}, "
            f"spend {row.spend / budget:.3f} of the budget"
        )


def agents(options: argparse.Namespace) -> None:
    names = sorted(set(agent_entries()) - {"sac", "td3", "fixed"})
    print(cb_gym.run("cb_gym/Routing-v0", names, 5_000, options.seeds))


def main() -> None:
    parts = {"paretobandit": paretobandit, "mmlu": mmlu, "agents": agents}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default the first two")
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--agent", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[*range(5)])
    options = parser.parse_args()
    for part in options.parts or [*parts][:2]:
        parts[part](options)


if __name__ == "__main__":
    main()
