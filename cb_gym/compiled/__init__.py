"""All that it takes to write an agent, or a part of one, that runs in the compiled loop.

docs/extending.md shows how to use them. The built-in agents use no others.
"""

from ..core.actions.slates import Slates
from ..core.contexts import observations
from ..core.errors import require_extra, unknown, unknown_setting
from ..core.feedback import FeedbackQueue, Timing
from ..core.memory import aligned_zeros
from ..core.registry import agent_label, make_agent
from ..core.round_checks import checked_arm
from ..core.seeds import Purpose, global_seed, key
from ..core.settings import build, flag, number, one_of, parse_call, positive, whole_number
from .agent import NEVER, CompiledAgent
from .base_agent import BaseAgent
from .checked_agent import CheckedAgent
from .draws import subkey, uniform
from .feature_table import FeatureTable, enter, look_up
from .keeper import Keeper, keeps
from .linear_algebra import add_scaled, dot
from .loop import Turn, choose, in_turn, learn, play, predict
from .loss_scale import LossScale
from .native import simd
from .native.jit import generic, implements, kernel
from .native.reference_type import by_reference
from .outliers import Outliers
from .pacer import fit_spend, predict_spend
from .part import Part
from .reduction import Reduction
from .saving import load_agent
from .slates import SlotBySlot

__all__ = [
    "NEVER",
    "BaseAgent",
    "CheckedAgent",
    "CompiledAgent",
    "FeatureTable",
    "FeedbackQueue",
    "Keeper",
    "LossScale",
    "Outliers",
    "Part",
    "Purpose",
    "Reduction",
    "Slates",
    "SlotBySlot",
    "Timing",
    "Turn",
    "add_scaled",
    "agent_label",
    "aligned_zeros",
    "build",
    "by_reference",
    "checked_arm",
    "choose",
    "dot",
    "enter",
    "fit_spend",
    "flag",
    "generic",
    "global_seed",
    "implements",
    "in_turn",
    "keeps",
    "kernel",
    "key",
    "learn",
    "load_agent",
    "look_up",
    "make_agent",
    "number",
    "observations",
    "one_of",
    "parse_call",
    "play",
    "positive",
    "predict",
    "predict_spend",
    "require_extra",
    "simd",
    "subkey",
    "uniform",
    "unknown",
    "unknown_setting",
    "whole_number",
]
