"""The classes that earlier releases' pickles name by their modules, and where they are now."""

import importlib
from importlib.metadata import entry_points
from typing import Any

# The states of release 0.1.0, with their fields in order: a pickle holds only the values.
_STATES = """
auto.AnyLossesState stack plays spreads
bootstrap.BootstrapState members votes key
classifiers.audit.Audit tallies plays hits
classifiers.committee.Committee memory labels grove local network discriminants weights
    squared_slopes plays misses chances
classifiers.discriminants.Discriminants means slopes whitenings offsets gaps
classifiers.local_kernel.LocalKernel search points factor shares
classifiers.network.Network weights averaged key hidden pulls outputs
classifiers.rule.OneRightArmState committee audit
common.epoch_agent.EpochState history mu
common.epoch_agent.Mixture policies q best
common.exp4_tabled.TabledExp4State policies advice order starts
common.exponential_weights.WeightsState charges weights eta anytime banks costs
common.lineup.LineupEnd
common.lineup.LineupLink
corral.CorralState lineup master mixing rate_growth
cover.CoverState members votes psi floor
epsilon_greedy_erm.EpsilonGreedyState leader gamma anytime
exp3_policies.Exp3PoliciesState policies key updates
exp4.Exp4State policies
exp4_ix.Exp4IxState policies gamma
exp4p.Exp4pState policies bonus horizon
explore_first.ExploreFirstState leader explored m leader_due guess calls
falcon.FalconState model frozen gamma epoch_end
fastcb.FastCBState model gamma_scale gamma_exponent
greedy.GreedyState model epsilon
models.gaussian.Gaussian rows scratch places precision period kept clock projections projected_x
models.grove.Grove links numbers used older importance labels values roots least_to_split candidates
    key order bounds totals
models.kernel.Landmarks columns whitening decay similarities
models.kernel.KernelState memory landmarks regression bandwidth ridge key features spreads
models.layers.Layers inner outer scales recent key
models.memory.Memory contexts rows columns arms losses weights size scaling learns_scaling query
models.nearest.Search features metric reach rows distances chunk
models.neighbours.NeighboursState memory search spreads
models.network.NetworkState layers inner_squares outer_squares units doubts
models.network_ridge.NetworkRidgeState layers head units
models.online_linear.OnlineLinearState weights squares biases sizes scaled rate kept
models.probit.ProbitState belief variances
models.recent.Recent features arms losses weights seen
models.regression.Regression belief noise
models.regressor.RegressorState recent counts sums seed
models.ridge.RidgeState belief noise learns_noise memory
models.scaling.Scaling quantiles centres slopes two_valued
models.stack.StackState constant linear kernel trees weights products rounds folded means spreads
    errors
models.trees.TreesState memory grove shrinkage noise spreads
oracles.enumeration.EnumerationState totals best n_arms
oracles.history.HistoryState contexts counts costs plays filled slots baseline centre
oracles.regression.RegressionState model
oracles.structured.StructuredState sums arms totals best
regcb.RegCBState model c0 spreads
squarecb.SquareCBState model gamma_scale gamma_exponent
thompson.ThompsonState model scale means spreads scratch
ucb.UCBState model alpha spreads
ucb1.UCB1State sums counts alpha
uniform.UniformState n_arms
"""
# Public classes, which are found again by name.
_PUBLIC = """
cb_agents.auto.Auto cb_agents.models.kernel.Kernel cb_agents.models.neighbours.Neighbours
cb_agents.models.network.Network cb_agents.models.network_ridge.NetworkRidge
cb_agents.models.online_linear.OnlineLinear cb_agents.models.probit.Probit
cb_agents.models.regressor.Regressor cb_agents.models.ridge.Ridge cb_agents.models.stack.Stack
cb_agents.models.trees.Trees cb_agents.oracles.custom.Custom cb_agents.oracles.estimator.Estimator
cb_agents.oracles.enumeration.Enumeration cb_agents.oracles.least_squares.LeastSquares
cb_agents.oracles.regression.Regression cb_agents.oracles.structured.Structured
cb_gym.core.agent.Decision cb_gym.core.spec.Spec cb_gym.envs.record_regret.RecordRegret
cb_gym.data.logs.log.Log cb_gym.offline.evaluation.Evaluation
cb_gym.policies.advice_table.AdviceTable cb_gym.policies.callables.Callables
cb_gym.policies.constants.Constants cb_gym.policies.linear.Linear cb_gym.policies.stumps.Stumps
cb_gym.policies.per_context.PerContext
"""
# Private classes, and where each is now. None: it only has to hold its attributes.
_MOVED = {
    "cb_agents.oracles.refitted.Refitted": None,
    "cb_agents.oracles.regression.FittedModel": None,
    "cb_gym.core.loop.Shortcut": None,
    "cb_gym.core.policy_class.PolicyClass": "cb_gym.policies.PolicyClass",
    "cb_gym.core.seeds.Purpose": "cb_gym.compiled.Purpose",
    "cb_gym.data.logs.origin.Origin": "cb_gym.data.logs.checks.Origin",
    "cb_agents.auto.any_losses.AnyLossesState": "cb_agents.auto.regression.RegressionState",
    "cb_agents.auto.classifiers.Network": "cb_agents.auto.classifiers.SoftmaxNetwork",
    "cb_agents.auto.one_right_arm.Audit": "cb_agents.auto.multiclass.Audit",
    "cb_agents.auto.one_right_arm.OneRightArmState": "cb_agents.auto.multiclass.MulticlassState",
    "cb_agents.common.neglect.Neglect": "cb_agents.common.moss.MossBonus",
    "cb_agents.models.pooled.Member": "cb_agents.models.pooled.Filtered",
    "cb_agents.oracles.regression.RegressionState": (
        "cb_agents.oracles.regression.RegressionOracleState"
    ),
}

_ROWS = [row.split() for row in _STATES.replace("\n ", " ").strip().splitlines()]
_STATE_PATHS = {f"cb_agents.{path}" for path, *_ in _ROWS}
FIELDS = {path.rpartition(".")[2]: fields for path, *fields in _ROWS}


def old_class(module: str, name: str, is_first_release: bool) -> Any:
    """None for a class that is where it was."""
    path = f"{module}.{name}"
    if module == "cb_gym.core.contexts.readers":  # An agent makes its own anew, from its `Spec`.
        return type(name, (), {})
    if path in _STATE_PATHS and is_first_release:
        new = lambda cls, *values: tuple.__new__(cls, values)  # noqa: E731
        return type(name, (tuple,), {"__new__": new, "__module__": module})
    if path in _MOVED and (home := _MOVED[path]) is None:
        return type(name, (), {}) if is_first_release else None
    if path in _MOVED:
        module, _, name = home.rpartition(".")  # type: ignore[union-attr]
    elif path in _PUBLIC.split():
        packages = (each.value for each in entry_points(group="cb_gym.saved_types"))
        module = max((each for each in packages if f"{module}.".startswith(f"{each}.")), key=len)
    else:
        return None
    return getattr(importlib.import_module(module), name)
