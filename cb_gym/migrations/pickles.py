"""Reads the pickles of earlier releases, whose classes have since moved or changed."""

import io
import pickle
from dataclasses import fields, is_dataclass, replace
from typing import IO, Any, ClassVar

from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

from ..compiled.keeper import Keeper
from ..compiled.packing import saved_type
from ..core.agent import Decision
from . import agents_v1, agents_v2
from .names import old_class

_SIGN_OF_THE_FIRST_RELEASE = "_space_to_flatten"


def read_joblib(file: IO[bytes]) -> Any:
    with _validate_fileobject_and_memmap(file, "", None) as (unpacked, _):
        return loads(unpacked.read())


def loads(content: bytes, is_first_release: bool = False) -> Any:
    unpickler = _Unpickler("", io.BytesIO(content), True)
    unpickler.is_first_release = is_first_release or _SIGN_OF_THE_FIRST_RELEASE.encode() in content
    return unpickler.load()


class _Unpickler(NumpyUnpickler):
    dispatch: ClassVar[dict[int, Any]] = NumpyUnpickler.dispatch.copy()
    is_first_release = False

    def find_class(self, module: str, name: str) -> Any:
        return old_class(module, name, self.is_first_release) or super().find_class(module, name)

    def load_newobj(self) -> None:
        kind, values = self.stack[-2:]
        if issubclass(kind, tuple) and kind.__module__.startswith("cb_agents."):
            self.stack[-2:] = [tuple.__new__(kind, values)]  # It may have more fields by now.
        else:
            super().load_newobj()

    def load_build(self) -> None:
        made, state = self.stack[-2:]
        if hasattr(type(made), "restore") and "_spec" in state:
            self.stack.pop()
            _build_agent(made, state)
            return
        is_ours = type(made).__module__.startswith("cb_gym.")
        if isinstance(made, Decision):
            self.stack[-1] = None, {"arm": None, "density": None, **state[1], "_learners": ()}
        elif is_ours and type(made).__name__ == "Log" and "_features" in state:
            self.stack[-1] = state = {name.lstrip("_"): value for name, value in state.items()}
            state["features"] = state["features"].with_encoder()
        elif is_ours and type(made).__name__ == "FittedPolicy" and self.is_first_release:
            _let_it_scale(state["agent"])
        elif is_dataclass(made) and type(made).__module__.startswith("cb_agents."):
            state.update(_settings(made, state))
        super().load_build()

    dispatch[pickle.NEWOBJ[0]] = load_newobj
    dispatch[pickle.BUILD[0]] = load_build


def _settings(made: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    own = {each.name for each in fields(made)} if is_dataclass(made) else set()
    given = {name: value for name, value in attributes.items() if name in own}
    ours = (each.__name__ for each in type(made).__mro__ if each.__module__.startswith("cb_agents"))
    return agents_v2.explicit_settings(next(ours, ""), given)


def _build_agent(agent: Any, attributes: dict[str, Any]) -> None:
    attributes = attributes | _settings(agent, attributes)
    for derived in ("_contexts", "_actions"):
        attributes.pop(derived, None)
    if _SIGN_OF_THE_FIRST_RELEASE in attributes:
        parts, attributes = agents_v1.from_pickle(attributes, saved_type("Encoder"))
        vars(agent).update(attributes)
        if parts:
            agent.restore(parts, None)
            agent._scale.trust()
        if hasattr(agent, "train"):
            attributes["flat_contexts"] = True  # Its model was trained on those.
    elif "kernel_state" in attributes:
        vars(agent).update(attributes)
        agent.reset(agent.spec, agent.horizon, agent.run_seed)
        old, fresh = attributes["kernel_state"], agent.kernel_state
        if hasattr(agent, "_fresh"):  # `auto` may be in a later stage than it starts in.
            fresh = agent._fresh(type(old), getattr(old, "start", attributes["rounds_learned"]))
        # A state also holds settings, whose meaning may be another by now.
        (keeper := Keeper()).part("state", _completed(old, getattr(fresh, "base", fresh)))
        attributes["kernel_state"] = Keeper(keeper.values).part("state", fresh)
        attributes = {name: value for name, value in attributes.items() if name != "_shortcut"}
    if hasattr(agent, "__setstate__"):
        agent.__setstate__(attributes)
    else:
        vars(agent).update(attributes)


def _completed(old: Any, fresh: Any) -> Any:
    """A state with the fields that were added at its end since, as a fresh one has them."""
    if not isinstance(old, tuple):
        return old
    known = fresh if type(fresh) is type(old) else [None] * len(old)
    values = [*map(_completed, old, known), *known[len(old) :]]
    return type(old)(*values) if hasattr(old, "_fields") else tuple(values)


def _let_it_scale(agent: Any) -> None:
    """In the first release a fitted policy did the scaling, and not its agent."""
    if (spec := agent.spec).scaling is not None and spec.encoder is not None:
        encoder = saved_type("Encoder").from_names(spec.feature_names)
        agent.adopt(replace(spec, raw=True, encoder=encoder))
