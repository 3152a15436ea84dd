"""RL agents beside bandit agents, and what many copies of the env buy. Needs the rl extra.

python benchmarks/rl.py table     (several minutes)
python benchmarks/rl.py presets
python benchmarks/rl.py groups    (fails unless each policy gradient is 20 times as fast as PPO)
python benchmarks/rl.py tuning    (the grid from which their defaults were chosen)
python benchmarks/rl.py copies    (fails unless 16 copies play 3 times as many rounds a second)
"""

import argparse
import sys
import time
import warnings

import cb_agents
import cb_gym

PROBLEMS = ("cb_gym/Logistic-v0", "cb_gym/NonLinear-v0")
IMAGES = "cb_gym/Digits-v0(image=True)"
AGENTS = ["linucb", "ppo", "dqn", "a2c", "a2c(preset='default')", "uniform"]
LEAST_SPEED_UP = 3
GRADIENTS = dict.fromkeys(("reinforce", "rloo"), "entropy=[0.003, 0.01, 0.03]")
GRADIENTS["grpo"] = "kl=[0.01, 0.03, 0.1]"


def table(rounds: int, seeds: int) -> None:
    for env in PROBLEMS:
        show(cb_gym.run(env, AGENTS, rounds, seeds, test_rounds=2_000))
    warnings.filterwarnings("ignore", ".*rows repeat")  # The held-out rows show what that costs.
    show(cb_gym.run(IMAGES, AGENTS, rounds // 2, seeds, holdout=0.2))


def show(results: cb_gym.Results) -> None:
    columns = [f"{name}{end}" for name in ("loss", "test_loss") for end in ("", "_high")]
    print(results.summary()[["env", "agent", *columns]].round(3).to_string(), flush=True)


def presets(rounds: int, seeds: int) -> None:
    agents = [f"{name}(preset=['bandit', 'default'])" for name in ("ppo", "dqn")]
    print(cb_gym.run(PROBLEMS[0], agents, rounds, seeds), flush=True)


def copies(rounds: int, seeds: int) -> None:
    cb_agents.PPO().warm_up()
    cb_gym.run(PROBLEMS[0], "ppo", 64, 1)  # So that neither pays for loading.
    speeds = []
    for agent in ("ppo", "ppo(n_envs=16)"):
        began = time.process_time()
        results = cb_gym.run(PROBLEMS[0], agent, rounds, seeds)
        speeds.append(rounds * seeds / (time.process_time() - began))
        regrets = [round(run.curve.regret[-1]) for run in results.runs]
        print(f"{agent}: {speeds[-1]:,.0f} rounds a CPU second, regret by seed {regrets}")
    print(f"Speed-up: {speeds[1] / speeds[0]:.1f}")
    sys.exit(speeds[1] < LEAST_SPEED_UP * speeds[0])


def groups(rounds: int, seeds: int) -> None:
    """On 20,000 rounds, whatever `rounds` is."""
    env, speeds = "cb_gym/Logistic-v0(repeat=8)", {}
    gradients = [f"{name}{each}" for each in ("", "(hidden=64)") for name in GRADIENTS]
    for agent in ("uniform", "ppo", "linucb", "auto", *gradients):
        cb_gym.run(env, agent, 128, 1)  # So that none pays for loading.
        began = time.process_time()
        row = cb_gym.run(env, agent, 20_000, seeds, test_rounds=2_000).summary().iloc[0]
        speeds[agent] = 20_000 * seeds / (time.process_time() - began)
        print(
            f"{agent}: regret {row.regret:.0f} ± {row.regret_high - row.regret:.0f}, "
            f"{row.test_regret:.4f} a round after, {speeds[agent]:,.0f} rounds a CPU second",
            flush=True,
        )
    if min(speeds[agent] for agent in gradients) < 20 * speeds["ppo"]:
        sys.exit(1)


def tuning(rounds: int, seeds: int) -> None:
    problems = ("ContextualBandit-v0", "cb_gym/Digits-v0", "cb_gym/Sparse-v0")
    agents = [
        f"{name}(hidden={hidden}, rate={rates}, {bonus})"
        for name, bonus in GRADIENTS.items()
        for hidden, rates in ((0, [0.003, 0.01, 0.03, 0.1]), (64, [0.001, 0.003, 0.01]))
    ]
    envs = [f"{each}(repeat=8)" for each in problems]
    table = cb_gym.run(envs, ["uniform", *agents], 10_000, [100, 101]).scoreboard(relative=True)
    print(table.mean(numeric_only=True).sort_values().to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="those above; by default all")
    parser.add_argument("--rounds", type=int, default=5120, help="best a multiple of 128")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    parts = {
        "table": table,
        "presets": presets,
        "groups": groups,
        "tuning": tuning,
        "copies": copies,
    }
    for part in options.parts or parts:
        parts[part](options.rounds, options.seeds)


if __name__ == "__main__":
    main()
