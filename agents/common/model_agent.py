"""What the exploration rules over a loss model have in common."""

import functools
from typing import Any, ClassVar

import numpy as np

from cb_gym import InputError
from cb_gym.compiled import (
    NEVER,
    CompiledAgent,
    Purpose,
    build,
    kernel,
    key,
    one_of,
    parse_call,
    whole_number,
)

from ..models import (
    BY_NAME,
    Crossed,
    Model,
    OnlineLinear,
    Pooled,
    Probit,
    Regressor,
    Ridge,
    predict,
)
from ..models.gaussian import Gaussian
from ..models.model import check_memory, state_bytes
from ..models.spend import EnsembleSpendState, charged, start_spend_model

_MOST_MEMBERS = 32
# On candidates, each of these means `Crossed`.
_LINEAR = ("linear", "ridge", "probit", Ridge(), Probit())
# Any other linear model would rank them alike in every context.
_BLIND_TO_CANDIDATES = OnlineLinear, Ridge, Probit, Pooled

ModelLike = Model | str | Any
"""A model, a name such as `"ridge"` or `"ridge(forgetting=0.01)"`, or a scikit-learn regressor."""


def resolve_model(model: ModelLike) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str):
        return _named_model(model)
    if hasattr(model, "fit") and hasattr(model, "predict"):
        return Regressor(model)
    raise InputError(
        f"model must be one of {', '.join(BY_NAME)}, an object from cb_agents.models or a "
        f"scikit-learn regressor, not {model!r}."
    )


@functools.lru_cache  # Models are frozen, so every run can share one.
def _named_model(text: str) -> Model:
    name, settings = parse_call(text)
    return build(BY_NAME[one_of("model", name, BY_NAME)], settings, name)


def predicted_losses(model: Any, inputs: np.ndarray, n_arms: int) -> np.ndarray:
    """Each arm's, for each row of encoded contexts."""
    losses = np.empty((len(inputs), n_arms))
    _predict_rows(model, inputs, losses)
    return losses


@kernel
def _predict_rows(model: Any, inputs: np.ndarray, losses: np.ndarray) -> None:
    for row in range(len(inputs)):
        predict(model, inputs[row], losses[row])


class ModelAgent(CompiledAgent):
    """An agent whose state holds a model's state in its field `model`.

    A subclass has a setting `model`, or overrides `_given_model` to build one from its settings.
    """

    plays_slates = True
    _needs_std: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._checked_model()

    def _given_model(self) -> ModelLike:
        return self.model  # type: ignore[attr-defined]

    def _checked_model(self) -> Model:
        model = resolve_model(self._given_model())
        if self._needs_std and not model.has_std:
            able = ", ".join(name for name, each in BY_NAME.items() if each.has_std)
            raise InputError(
                f"{self.name} needs a model that gives a standard deviation, and "
                f"{type(model).__name__} does not. Choose from: {able}."
            )
        return model

    @property
    def reads_sparse(self) -> bool:  # type: ignore[override]
        return self._checked_model().reads_sparse

    @property
    def reads_codes(self) -> bool:  # type: ignore[override]
        return self._given_model() in _LINEAR or isinstance(self._checked_model(), Crossed)

    @property
    def plays_candidates(self) -> bool:  # type: ignore[override]
        return self.reads_codes or type(self._checked_model()) not in _BLIND_TO_CANDIDATES

    @property
    def widens(self) -> bool:  # type: ignore[override]
        return self.reads_codes or self._checked_model().widens

    def _start_model(self) -> Any:
        self._model = self._checked_model()
        if self.spec.has_codes and not isinstance(self._model, Crossed):
            self._model = Crossed()
        return self._model.start(self.spec, key(self.run_seed, Purpose.AGENT))

    def counters(self) -> dict[str, Any]:
        """Among candidates, `Crossed` may stand in for the model that was named."""
        is_other = type(self._model) is not type(self._checked_model())
        return {"model_played": "crossed"} if is_other else {}

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        return self._model.encode(self.kernel_state.model, contexts)

    def spend_model(self) -> Any:
        """It reads the kernels' inputs, so those must be the contexts."""
        return start_spend_model(self.spec) if type(self._model).encode is Model.encode else None

    def charged_state(self, charges: np.ndarray) -> Any:
        return self.kernel_state._replace(model=charged(self.kernel_state.model, charges))

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray:
        return self._predicted_by(self.kernel_state.model, contexts)

    def loss_model(self) -> Any:
        state = getattr(self.kernel_state, "model", None)  # An ensemble has several.
        return state and self._unforced(state)

    def _predicted_by(self, state: Any, contexts: np.ndarray) -> np.ndarray:
        state = self._unforced(state)
        return predicted_losses(state, self._model.encode(state, contexts), self.spec.n_arms)

    def _unforced(self, state: Any) -> Any:
        is_eager = isinstance(self._model, Crossed)
        return Crossed.without_forced_exploration(state) if is_eager else state

    def next_refit(self) -> int:
        return self._model.next_refit(self.kernel_state.model, self.rounds_learned)

    def refit(self) -> None:
        model = self._model.refit(self.kernel_state.model, self.rounds_learned)
        self.kernel_state = self.kernel_state._replace(model=model)

    def forget(self) -> None:
        if self.refit_at == NEVER:  # A model that refits could not start in mid-schedule.
            stale = self._model_states()
            self.kernel_state = self.start_state()
            for old, new in zip(stale, self._model_states(), strict=True):
                if isinstance(belief := getattr(old, "belief", None), Gaussian):
                    # The features' units still hold, and need no more rounds noted.
                    new.belief.units[:], new.belief.clock[1] = belief.units, len(new.belief.early)

    def _model_states(self) -> tuple[Any, ...]:
        return (self.kernel_state.model,)


class EnsembleAgent(ModelAgent):
    """Keeps `members` copies of one model, whose states are in its state's field `members`.

    A round's encoded context has one row for each member, or a single row that all share.
    """

    members: int

    def __post_init__(self) -> None:
        self.members = whole_number("members", self.members, least=2, most=_MOST_MEMBERS)
        super().__post_init__()

    def _start_members(self) -> tuple[Any, ...]:
        first, spec, count = self._start_model(), self.spec, self.members
        check_memory(f"{self.name}(members={count})", count * state_bytes(first), spec)
        keys = [key(self.run_seed, Purpose.AGENT, index) for index in range(1, count)]
        return (first, *(self._model.start(spec, each) for each in keys))

    def _model_states(self) -> tuple[Any, ...]:
        return self.kernel_state.members

    def spend_model(self) -> Any:
        first = super().spend_model()
        return first and EnsembleSpendState(first)

    def charged_state(self, charges: np.ndarray) -> Any:
        members = tuple(charged(each, charges) for each in self.kernel_state.members)
        return self.kernel_state._replace(members=members)

    def kernel_inputs(self, contexts: np.ndarray) -> np.ndarray:
        if self.spec.sparse:
            return contexts  # A sparse context is a single row already.
        rows = [self._model.encode(each, contexts) for each in self.kernel_state.members]
        return contexts[:, None] if all(each is contexts for each in rows) else np.stack(rows, 1)

    def scaled_losses(self, contexts: np.ndarray) -> np.ndarray:
        members = self.kernel_state.members
        return np.mean([self._predicted_by(each, contexts) for each in members], 0)

    def next_refit(self) -> int:
        self._due = [
            self._model.next_refit(each, self.rounds_learned) for each in self.kernel_state.members
        ]
        return min(self._due)

    def refit(self) -> None:
        members = tuple(
            self._model.refit(member, due) if due == self.rounds_learned else member
            for member, due in zip(self.kernel_state.members, self._due, strict=True)
        )
        self.kernel_state = self.kernel_state._replace(members=members)
