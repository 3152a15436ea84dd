"""From the arguments of `Decider.create` to a file's settings and its first snapshot."""

import copy
import io
import math
import os
import uuid
from dataclasses import asdict, replace
from typing import Any

from ..compiled.base_agent import BaseAgent
from ..compiled.checked_agent import CheckedAgent
from ..compiled.frozen_agent import Frozen
from ..compiled.saving import load_agent, read_agent, write_agent
from ..core.actions.interval import USUAL_BINS, checked_action_range
from ..core.actions.slates import Slate
from ..core.agent import Decision
from ..core.contexts.candidates import names_of
from ..core.errors import InputError, placed_at, warn
from ..core.registry import agent_label, make_agent
from ..core.seeds import checked_seed
from ..core.settings import flag, number, positive
from ..core.spec import Spec
from ..data.encoder import Encoder
from ..data.logs.decider_file import Snapshot
from ..data.logs.decider_settings import LARGEST, Settings
from .choices import choices_of
from .columns import problem_of
from .learner import Learner, room_for
from .records import stored_arms, stored_record
from .rounds import has_features

_USUAL_FLOOR = 0.05
_ANY = -math.inf, math.inf


def prepare(
    agent: Any,
    *,
    arms: Any,
    encoder: Encoder | None,
    slate: Any,
    action_range: Any,
    floor: float | None,
    timeout: float | None,
    default_reward: float | None,
    reward_range: Any,
    offset: float | None,
    seed: int | None,
    durable: bool | None,
    allow_pickle: bool,
    **operation: Any,
) -> tuple[Settings, Snapshot]:
    """`operation` holds the settings of `operated`."""
    trusted = flag("allow_pickle", allow_pickle)
    seed = None if seed is None else checked_seed(seed)
    arms = None if arms is None else stored_arms(arms)[1]
    timeout = None if timeout is None else positive("timeout", timeout)
    rewards = None if reward_range is None else _checked_range(reward_range)
    agent = own_copy("auto" if agent is None else agent, trusted)
    usual_floor = 0.0 if isinstance(agent, Frozen) and agent.within_budget else _USUAL_FLOOR
    floor = (agent._uniform_share() or usual_floor) if floor is None else floor
    floor = number("floor", floor, 0, 1)
    if agent._shared_setting("floor", None) is not None:
        agent.floor = floor
    if default_reward is not None:
        if timeout is None:
            raise InputError(
                "default_reward is what a decision gets after timeout= seconds: give both."
            )
        least, most = (min(max(end, -LARGEST), LARGEST) for end in rewards or _ANY)
        default_reward = number("default_reward", default_reward, least, most)
    offset = _offset(agent, rewards, default_reward) if offset is None else number("offset", offset)
    losses = rewards and _flipped(rewards, offset)
    learns_columns, was_untrained = not agent.ready and encoder is None, not agent.ready
    if not agent.ready:
        terms: dict[str, Any] = {
            "loss_range": losses or (0.0, 1.0),
            "range_declared": losses is not None,
        }
        terms |= {"slate": slate, "action_range": action_range}
        agent.reset(_fresh_spec(agent, arms, encoder, terms), seed=seed)
    elif any(each is not None for each in (encoder, slate, action_range)):
        raise InputError(
            "A trained agent reads records and acts as it learned to: leave out encoder=, slate= "
            "and action_range=."
        )
    elif losses is not None:
        _declare(agent, losses)
    spec, _ = agent.spec, choices_of(agent)
    is_known = spec.range_declared or _counts_misses(agent)
    usual = rewards or _flipped(spec.loss_range if is_known else _ANY, offset)
    cascade = bool(spec.slate and spec.slate.cascade)
    if offset is not None:
        default_reward = _miss(default_reward, timeout, *usual, cascade)
    bounds = rewards or (usual if cascade and offset is not None else _ANY)
    if isinstance(agent, CheckedAgent) and not (rewards or cascade or _needs_bound(agent)):
        # Its range may be only that of the rewards that it has met.
        agent._set_spec(replace(spec, range_declared=False))
    settings = Settings(
        agent=agent_label(agent),
        arms=arms,
        names=None if learns_columns and takes_any_arms(agent) else _names(agent.spec, arms),
        learns_columns=learns_columns,
        played=getattr(agent, "rounds_played", 0),
        reward_range=[end if math.isfinite(end) else None for end in bounds],
        floor=floor,
        offset=offset,
        timeout=timeout,
        default_reward=default_reward,
        seed=seed,
        durable=durable is None or flag("durable", durable),
        slate=spec.slate and list(spec.slate.weights),
        cascade=cascade,
        action_range=spec.action_range and list(spec.action_range),
        was_untrained=was_untrained,
        budget=spec.budget,
    )
    settings.kind.check_arms(arms)
    settings = operated(settings, 0, 0, **operation)
    if settings.budget != spec.budget and not isinstance(agent, CheckedAgent):
        raise InputError(f"{agent.name} is frozen, so it cannot adapt to a budget.")
    if settings.budget != spec.budget:
        agent.set_budget(settings.budget)
    snapshot = Snapshot(0, '{"encoded": 1}', _saved(agent, trusted))
    Learner.of(snapshot, settings, "the new file", trusted).rounds.check_usual_arms()
    if not isinstance(agent, CheckedAgent | Frozen):
        warn(f"{agent.name} cannot go on learning, so the decider will only serve it and log.")
    return settings, snapshot


def operated(
    settings: Settings,
    latest: int,
    events: int,
    holdout: float | None = None,
    control: Any = None,
    retention: float | None = None,
    learn: bool | None = None,
    budget: float | None = None,
) -> Settings:
    """With those of the settings that are given, after so many decisions and events."""
    own: dict[str, Any] = {}
    share = settings.holdout if holdout is None else float(number("holdout", holdout, 0, 0.99))
    if control is not None and not share:
        raise InputError("control= is the arm of the hold-out group, so give holdout= too.")
    if share:
        control = settings.control if control is None else stored_record(control)[1]
        own["control"] = control = settings.kind.checked_control(control)
        if (share, control) != (settings.holdout, settings.control):  # Another experiment begins.
            salt = uuid.uuid4().hex if settings.seed is None else f"{settings.seed} {latest}"
            own |= {"salt": salt, "holdout_since": latest}
    if retention is not None:
        own["retention"] = None if retention == math.inf else positive("retention", retention)
    if learn is not None and flag("learn", learn) != (settings.learns_until is None):
        own["learns_until"] = None if learn else events
    if budget is not None and budget != settings.budget:
        own["budget"] = None if budget == math.inf else float(positive("budget", budget))
        own["budget_since"] = latest
    settings = replace(settings, holdout=share, **own)
    if own.get("budget") and settings.learns_until is not None:
        raise InputError("An agent keeps to a budget by learning, so it cannot have learn=False.")
    if settings.retention and settings.retention <= (settings.timeout or 0):
        raise InputError("retention must be longer than timeout, or no decision would mature.")
    return settings


def with_offset(settings: Settings, reward: Any) -> Settings | None:
    """Once a reward shows whether a hit is 1 and a miss 0, or a hit 0 and a miss −1."""
    if not (first := next(filter(None, reward if type(reward) is list else [reward]), None)):
        return None
    offset, given = float(first > 0), settings.default_reward
    bounds: Any = [offset - 1, offset] if settings.cascade else settings.reward_range
    miss = offset - 1 if given is None else given
    return replace(settings, offset=offset, default_reward=miss, reward_range=bounds)


def check_unchanged(name: str, learner: Learner, given: dict[str, Any], trusted: bool) -> None:
    """Refuse arguments of `create` that the file does not have. Those left out are the file's."""
    own, spec = asdict(learner.settings), learner.agent.spec
    given = {setting: value for setting, value in given.items() if value is not None}
    if "agent" in given:
        given["agent"] = agent = own_copy(given["agent"], trusted)
        if "floor" not in given and agent._uniform_share():
            given["floor"] = agent._uniform_share()
    own["reward_range"] = [
        x if x is not None else end for x, end in zip(own["reward_range"], _ANY, strict=True)
    ]
    own |= {"slate": spec.slate, "agent": _identity(learner.agent, own["played"])}
    own["learn"] = own["learns_until"] is None
    own["encoder"] = None if own["learns_columns"] else _columns(spec.encoder)
    readers: dict[str, Any] = {
        "agent": lambda x: _identity(x, getattr(x, "rounds_played", 0)),
        "arms": lambda x: stored_arms(x)[1],
        "encoder": _columns,
        "control": lambda x: stored_record(x)[1],
        "slate": lambda x: x if isinstance(x, Slate) else Slate(x),
        "action_range": lambda x: [*checked_action_range(x)],
        "reward_range": lambda x: [*_checked_range(x)],
    }
    changes = [
        f"{setting}={own[setting]!r:.200}, not {value!r:.200}"
        for setting, each in given.items()
        if (value := readers.get(setting, lambda x: x)(each)) != own[setting]
    ]
    if changes:
        raise InputError(
            f"{name} exists, and has {'; '.join(changes)}. Leave these out to go on with it. "
            "configure changes the arms, the agent, the floor and more."
        )


def _identity(agent: Any, played: int) -> str:
    """Its label, apart from the floor, and how much it had played."""
    agent = copy.copy(agent)
    if agent._shared_setting("floor", None):
        agent.floor = 0.0
    return agent_label(agent) + f" after {played:,} rounds" * bool(played)


def _columns(encoder: Any) -> Any:
    if not isinstance(encoder, Encoder):
        return encoder
    return list(encoder.terms()["feature_names"] or ()) or f"{encoder.width:,} features"


def takes_any_arms(agent: Any) -> bool:
    """Whether it tells candidates apart by their ids as well as it does fixed arms."""
    return bool(agent.plays_candidates and agent.reads_codes)


def own_copy(agent: Any, trusted: bool) -> Any:
    if isinstance(agent, os.PathLike) or (isinstance(agent, str) and agent.endswith(".npz")):
        return load_agent(agent, resume=True, allow_pickle=trusted)
    agent = make_agent(agent) if isinstance(agent, str) else agent
    agent = agent if isinstance(agent, BaseAgent) else getattr(agent, "agent", agent)
    if not isinstance(agent, BaseAgent):
        raise InputError(
            "A decider takes an agent's name, a saved agent's file, or an agent that can be "
            f"saved, such as a built-in one; not {agent!r:.80}."
        )
    if agent.ready:
        return read_agent(io.BytesIO(_saved(agent, trusted)), "for the decider", None, trusted)
    if not isinstance(agent, CheckedAgent):
        raise InputError(
            f"{agent.name} learns only by driving an env. Train it, and give the trained agent."
        )
    return copy.deepcopy(agent)


def _saved(agent: Any, trusted: bool) -> bytes:
    with placed_at(f"Cannot store {agent.name}"):
        write_agent(agent, file := io.BytesIO(), trusted)
    return file.getvalue()


def _fresh_spec(agent: Any, arms: Any, encoder: Encoder | None, terms: dict[str, Any]) -> Spec:
    if not isinstance(encoder, Encoder | None):
        raise InputError(f"encoder must be a cb_gym.Encoder, not {encoder!r:.80}.")
    is_number, count = terms["action_range"] is not None, len(arms or ())
    slate = terms["slate"] if isinstance(terms["slate"], Slate | None) else Slate(terms["slate"])
    is_fixed = count >= max(2, slate.size if slate else 0) and not has_features(arms)
    if not (is_number or is_fixed):
        if encoder is not None or not agent.plays_candidates:
            reason = "With an encoder, the agent" if encoder else agent.name
            raise InputError(f"{reason} has fixed arms: give two or more names, as arms=[...].")
        return problem_of([], arms, room_for(agent, count, slate), True, **terms)
    if encoder is None:
        return problem_of([], arms, USUAL_BINS if is_number else count, False, **terms)
    return Spec(USUAL_BINS if is_number else count, **encoder.terms(scaled=False), **terms)


def _needs_bound(agent: Any) -> bool:
    return getattr(agent, "needs_bound", False) or agent._shared_setting("trust_range", False)


def _counts_misses(agent: Any) -> bool:
    """Whether it has learned on losses from 0 to 1. An undeclared range may be a mere guess."""
    if not agent.ready or agent.spec.loss_range != (0, 1):
        return False
    return agent.spec.range_declared or (agent._scale.low, agent._scale.high) == (0, 1)


def _offset(agent: Any, rewards: Any, default_reward: float | None) -> float | None:
    """None while a reward of 0 could be a hit or a miss."""
    if not _counts_misses(agent) or (default_reward or 0) < 0:
        return 0.0
    if rewards:
        return float(rewards[0] >= 0)
    return 1.0 if default_reward else None


def _flipped(ends: tuple[float, float], offset: float | None) -> tuple[float, float]:
    """From a range of rewards to one of losses, or back."""
    return (offset or 0.0) - ends[1], (offset or 0.0) - ends[0]


def _declare(agent: Any, losses: tuple[float, float]) -> None:
    """Give a trained agent another range of losses."""
    spec = agent.spec
    if _needs_bound(agent):
        if spec.range_declared and losses != spec.loss_range:
            raise InputError(
                f"{agent.name} learned in units of the loss range {spec.loss_range}, and cannot "
                "take another. Leave out reward_range=."
            )
    else:
        agent._set_spec(replace(spec, loss_range=losses, range_declared=True))


def _names(spec: Spec, arms: list[Any] | None) -> list[Any] | None:
    """`arms` name those that have only numbers. Otherwise they are some of the agent's own."""
    if not (one := spec.actions.slot()).has_fixed_arms:
        return None
    own = stored_arms([one.label(Decision(arm)).arm for arm in range(spec.n_arms)])[1]
    given = {str(name): name for name in names_of(arms)} if arms else {}
    if spec.arm_names is None and len(given) == len(own) and given.keys() != {*map(str, own)}:
        return [*given.values()]
    return [given.get(str(name), name) for name in own]


def _checked_range(reward_range: Any) -> tuple[float, float]:
    try:
        low, high = map(float, reward_range)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise InputError(f"reward_range must be a pair (low, high), not {reward_range!r}.")
    return low, high


def _miss(
    given: float | None, timeout: float | None, low: float, high: float, cascade: bool
) -> float:
    """The reward of a miss, where the usual ones lie between `low` and `high`."""
    if cascade and given not in (None, low):
        raise InputError(f"In a cascade a miss has the least reward: give default_reward={low:g}.")
    if cascade or given is not None:
        return low if given is None else given
    if low <= 0 < high:
        return 0.0
    if timeout is None:
        return low if math.isfinite(low) else high
    raise InputError(
        f"Give default_reward=, the reward of a miss. Rewards lie in [{low:g}, {high:g}]."
    )
