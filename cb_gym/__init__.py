"""Contextual bandits as single-step Gymnasium environments, and a runner that compares agents.

Importing this package registers the environment ids.
"""

import lazy_loader

from .envs.catalogue import register_catalogue

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_catalogue()
