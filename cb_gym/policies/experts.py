"""Fitted classifiers and trained agents as a class of policies."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..compiled.base_agent import BaseAgent
from ..core.errors import InputError, placed_at
from ..core.settings import flag
from ..core.spec import Spec
from ..core.wording import first_few
from .functions import Callables
from .policy_class import PolicyClass, checked_advice

Adviser = Callable[[np.ndarray], np.ndarray]
"""From `n` contexts to `(n,)` arms, or to `(n, K)` probabilities."""


def is_model(expert: Any) -> bool:
    return hasattr(expert, "predict") or isinstance(getattr(expert, "agent", expert), BaseAgent)


# Not a dataclass: a saved agent would then hold its experts' settings, and not what they learned.
class Experts(PolicyClass):
    """Each expert is a fitted scikit-learn classifier, a trained agent, or a function.

    They are copied and frozen. Their labels or arms go to the problem's arms by name.
    An agent reads each row through its own encoder, and a classifier that was fitted on a frame
    gets the table's own columns by name. A function gets the context.

    Args:
        probabilities: advise `predict_proba` and `probabilities`, in place of the best arm.
        raw: whether a classifier that was fitted on an array gets a table's own numbers, or its
            standardised contexts. This cannot be inferred, so it must be given.
    """

    def __init__(
        self, experts: Iterable[Any], *, probabilities: bool = False, raw: bool | None = None
    ) -> None:
        self.probabilities = flag("probabilities", probabilities)
        self.raw = raw if raw is None else flag("raw", raw)
        self.experts = tuple(self._frozen(*each) for each in enumerate(experts))
        self._spec: Spec | None = None
        self._advisers: list[Adviser] = []
        if not self.experts:
            raise InputError("The policy class is empty; it needs at least one policy.")

    def __repr__(self) -> str:
        return f"Experts({', '.join(type(each).__name__ for each in self.experts)})"

    @property
    def size(self) -> int:
        return len(self.experts)

    def on(self, spec: Spec) -> "Experts":
        bound, spec = copy.copy(self), replace(spec, clusters=None)  # A pickle holds no rows.
        bound._spec, bound._advisers = spec, []
        for index, expert in enumerate(self.experts):
            with placed_at(f"Expert {index}, {type(expert).__name__}"):
                bound._advisers.append(self._adviser(expert, spec))
        return bound

    def advise(self, contexts: np.ndarray) -> np.ndarray:
        if self._spec is None:
            raise InputError(
                "These experts are not bound to a problem yet: call their on(Spec.of(env))."
            )
        advice = [adviser(contexts) for adviser in self._advisers]
        if any(each.ndim == 2 for each in advice):
            arms = np.arange(self._spec.n_arms)
            advice = [each if each.ndim == 2 else each[:, None] == arms for each in advice]
        return np.stack(advice, axis=1)

    def _frozen(self, index: int, expert: Any) -> Any:
        if isinstance(getattr(expert, "agent", None), BaseAgent):  # From `fit_policy`.
            expert = expert.agent
        if isinstance(expert, BaseAgent):
            fault = None if expert.ready else "is an agent that has yet to learn"
        elif not is_model(expert):
            fault = None if callable(expert) else "must be a function, a classifier or an agent"
        elif not hasattr(expert, "classes_"):
            fault = "is no fitted classifier; fit it, or wrap it in a function"
        elif self.probabilities and not hasattr(expert, "predict_proba"):
            fault = "has no predict_proba"
        else:
            fault = None
        if fault:
            raise InputError(f"Policy {index} {fault}: {expert!r}.")
        return copy.deepcopy(expert) if is_model(expert) else expert

    def _adviser(self, expert: Any, spec: Spec) -> Adviser:
        if is_model(expert) and (
            spec.sparse or (spec.projection and not spec.projection.is_a_copy)
        ):
            raise InputError("it cannot be shown sparse contexts, of which a class gets a summary.")
        read: Adviser
        chances: Any
        if isinstance(expert, BaseAgent):
            own = expert.spec
            labels: Any = range(own.first_action, own.first_action + own.n_arms)
            arms, read = _arms(own.arm_names or labels, spec), _agent_reader(own, spec)
            if own.encoder and spec.encoder:  # Rows go by name, so a far one is no mistake.
                expert._contexts._watching = False
            best, chances = expert.best_actions, expert.probabilities_many
        elif is_model(expert):
            labels = expert.classes_
            arms, read = _arms(labels, spec), self._classifier_reader(expert, spec)
            best, chances = expert.predict, getattr(expert, "predict_proba", None)
        else:
            return partial(_ask_function, Callables([expert]), spec.n_arms)
        if self.probabilities:
            return partial(_ask_chances, chances, read, arms, spec.n_arms)
        return partial(_ask_label, best, read, dict(zip(labels, arms, strict=True)))

    def _classifier_reader(self, model: Any, spec: Spec) -> Adviser:
        names = getattr(model, "feature_names_in_", None)
        if names is not None:
            if spec.encoder is None:
                raise InputError("it was fitted on named columns, and this problem has none.")
            spellings = dict(_categories(model))
            read = partial(_columns, spec, {name: spellings.get(name, ()) for name in names})
            read(np.zeros((1, *spec.context_shape), np.float32))
            return read
        if (width := getattr(model, "n_features_in_", spec.context_size)) != spec.context_size:
            raise InputError(f"it reads {width} features, and contexts have {spec.context_size}.")
        if spec.scaling is None or self.raw is False or (spec.scaling.T == (0, 1)).all():
            return _flat
        if self.raw is None:
            raise InputError(
                "it was fitted on an array. If that held the table's own numbers, give "
                "cb_gym.policies.Experts(models, raw=True); if it held the env's standardised "
                "contexts, give raw=False."
            )
        return partial(_unscaled, spec.scaling)


def _arms(labels: Sequence[Any], spec: Spec) -> np.ndarray:
    """The arm that each label names; where arms have no names, it is the env's action."""
    actions = range(spec.first_action, spec.first_action + spec.n_arms)
    names = [str(name) for name in spec.arm_names or actions]
    known = {name.casefold(): arm for arm, name in enumerate(names)}
    known |= {name: arm for arm, name in enumerate(names)}
    arms = []
    for label in np.asarray(labels, object).tolist():
        spellings = [text := " ".join(str(label).split()), text.casefold()]
        if isinstance(label, bool | float) and float(label).is_integer():
            spellings.append(str(int(label)))
        if not (found := [known[each] for each in spellings if each in known]):
            raise InputError(
                f"its label {label!r} is none of the arms ({first_few(names, 12)}). Fit it on the "
                "arms' names."
            )
        arms.append(found[0])
    return np.array(arms)


def _categories(model: Any) -> Iterator[tuple[str, Any]]:
    """Each column's values, as the encoders inside a scikit-learn model know them."""
    names = getattr(model, "feature_names_in_", ())
    yield from zip(names, getattr(model, "categories_", ()), strict=False)
    for _, inner, *_ in [*getattr(model, "steps", ()), *getattr(model, "transformers_", ())]:
        yield from _categories(inner)
    for holder in ("best_estimator_", "estimator_"):
        if hasattr(model, holder):
            yield from _categories(getattr(model, holder))


def _agent_reader(own: Spec, spec: Spec) -> Adviser:
    """From this problem's contexts to the arrays that the agent of `own` takes."""
    if own.encoder is None or spec.encoder is None or spec.has_arm_features:
        scaling: Any = None if own.raw else own.scaling
        if own.context_shape != spec.context_shape:
            raise InputError(f"it takes contexts of shape {own.context_shape}.")
        if scaling is not None and not np.array_equal(scaling, np.asarray(spec.scaling)):
            raise InputError("its features were scaled from other rows than this problem's.")
        return partial(_unscaled, spec.scaling if own.raw else None)
    read = partial(_translated, spec, own.encoder)
    try:
        read(np.zeros((1, *spec.context_shape), np.float32))
    except KeyError as absent:
        raise InputError(f"it reads the feature {absent}, which this problem lacks.") from None
    return read


def _flat(contexts: np.ndarray) -> np.ndarray:
    return contexts.reshape(len(contexts), -1).copy()


def _unscaled(scaling: np.ndarray | None, contexts: np.ndarray) -> np.ndarray:
    return contexts if scaling is None else contexts * scaling[1] + scaling[0]


def _as_encoded(spec: Spec, contexts: np.ndarray) -> np.ndarray:
    return _unscaled(spec.scaling if spec.raw else None, contexts)


def _translated(spec: Spec, encoder: Any, contexts: np.ndarray) -> np.ndarray:
    encoded = _as_encoded(spec, contexts)
    return encoded if encoder == spec.encoder else encoder.translate(encoded, spec.encoder)


def _columns(spec: Spec, names: dict[str, Any], contexts: np.ndarray) -> Any:
    encoder: Any = spec.encoder
    return encoder.inverse_transform(_as_encoded(spec, contexts), names)


def _ask_function(function: Callables, n_arms: int, contexts: np.ndarray) -> np.ndarray:
    return checked_advice(function, contexts, n_arms, distributions=True)[:, 0]


def _ask_label(best: Any, read: Adviser, arms: dict[Any, int], contexts: np.ndarray) -> np.ndarray:
    return np.array([arms[label] for label in np.ravel(best(read(contexts))).tolist()])


def _ask_chances(
    chances: Any, read: Adviser, arms: np.ndarray, n_arms: int, contexts: np.ndarray
) -> np.ndarray:
    advice = np.zeros((len(contexts), n_arms))
    np.add.at(advice.T, arms, np.transpose(chances(read(contexts))))
    return advice
