"""SmoothIGW."""

from dataclasses import dataclass

from cb_gym import Spec
from cb_gym.compiled import positive

from .common.model_agent import ModelAgent, ModelLike
from .common.moss import start_moss
from .squarecb import SquareCBState


@dataclass(eq=False)
class SmoothIGW(ModelAgent):
    """For a number in a range: inverse gap weighting whose cost does not grow with the actions.

    An action has 1/(1 + hγ·gap) of the uniform density, and the one that looks best gets the rest.
    Source: Zhu and Mineiro (2022); the rule is that of their code (pmineiro/smoothcb), which picks
    hγ by Corral. Against any policy whose density is at most 1/h times the uniform one, regret is
    of order √(TR/h), where the model has squared-error regret R.

    Only the product hγ matters to play, and here it grows as √t, so no bandwidth h is set. The
    paper's best action is a point; here it is one of 32 bins, so every action has a density. On
    bins this is `squarecb` with γ multiplied by K, whose kernels it runs. A round costs one
    prediction and one update of the model.

    Args:
        model: a model, its name, or a scikit-learn regressor. By default `Waves` on a range, and
            "linear" on arms, which have no order.
        gamma_scale: hγ = gamma_scale·√t. More explores less.

    >>> import cb_gym
    >>> agent = SmoothIGW()
    >>> agent.reset(cb_gym.Spec(action_range=(10, 30), context_shape=(0,)), seed=0)
    >>> decision = agent.act([])
    >>> 10 <= decision.arm <= 30, decision.density
    (True, 0.05)
    """

    name = "smooth-igw"
    bins = 32
    _on_range = False

    model: ModelLike | None = None
    gamma_scale: float = 8.0

    def __post_init__(self) -> None:
        positive("gamma_scale", self.gamma_scale)
        super().__post_init__()

    def check_actions(self, spec: Spec) -> None:
        self._on_range = spec.action_range is not None
        super().check_actions(spec)

    def _given_model(self) -> ModelLike:
        usual = "waves" if self._on_range else "linear"
        return usual if self.model is None else self.model

    def start_state(self) -> SquareCBState:
        gamma = float(self.gamma_scale * self.spec.n_arms)
        return SquareCBState(self._start_model(), gamma, 0.5, start_moss(self.spec, 0.0))
