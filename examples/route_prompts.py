"""Learn which language model to send each prompt to, within a budget, as answers are graded."""

import gymnasium as gym
import numpy as np
import pandas as pd

import cb_agents
import cb_gym

# Made-up prompts, grades and bills, in place of your own. A kind has each model's chance of being
# right.
CENTS = {"small": 0.1, "coder": 0.5, "large": 3.0}
KINDS = {
    "Write a friendly greeting for {} people": (0.9, 0.7, 0.95),
    "Fix the Python function that fails on line {}": (0.2, 0.9, 0.9),
    "Write a SQL query for the top {} customers": (0.3, 0.9, 0.9),
    "Prove that every group of order {} is solvable": (0.05, 0.2, 0.9),
}
rng = np.random.default_rng(0)
kinds = rng.choice([*KINDS], 3_000)
graded = pd.DataFrame({"prompt": [kind.format(rng.integers(2, 200)) for kind in kinds]})
graded[[*CENTS]] = 1 * (rng.random((len(kinds), len(CENTS))) < [KINDS[kind] for kind in kinds])
for model, cents in CENTS.items():
    graded[f"cents_{model}"] = cents * rng.uniform(0.5, 1.5, len(kinds))

# The prompts become words and word pairs. For a pretrained model's vectors in their place, add
# embed="sentence-transformers/all-MiniLM-L6-v2".
roles = {"data": graded, "rewards": [*CENTS], "spend": "cents_*"}
envs = {
    f"prompts(budget={budget})": gym.make("cb_gym/Table-v0", budget=budget, **roles)
    for budget in (0.2, 0.5, 1.1)
}
results = cb_gym.run(envs, "squarecb", seeds=3, keep_agents=True)
print(results.table("frontier"))
results.plot("frontier").savefig("frontier.png")

results.agent(env="prompts(budget=1.1)").save("router.npz")
router = cb_agents.load("router.npz")
for prompt in ("My Python function fails, can you fix it?", "Prove that this group is abelian."):
    print(f"{router.act({'prompt': prompt}, deterministic=True).arm:6} <- {prompt}")

# In service, each grade and bill teaches it more, and the budget can change.
router.set_budget(0.8)
decision = router.act({"prompt": "A friendly greeting, please"})
router.update(decision, loss=-1, spend=CENTS[decision.arm])
