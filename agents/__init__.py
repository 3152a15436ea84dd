"""Contextual bandit agents, and RL baselines, behind one API.

The bandit agents have the methods of `cb_gym.compiled.CheckedAgent` and `BaseAgent`, and take
`floor` and `trust_range` beside their own settings. The RL agents have those of `BaseAgent`.
"""

import lazy_loader

import cb_gym  # noqa: F401 (It registers the ids.)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
