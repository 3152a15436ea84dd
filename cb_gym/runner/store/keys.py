"""The keys under which runs are stored: hashes of settings and data."""

import uuid
from collections.abc import Iterable
from typing import Any

from ...compiled.keeper import Keeper
from ...core.settings import settings_of
from ..plan.lineup import AgentEntry, EnvEntry
from ..versions import EXTRAS, foundation, version_of
from .fingerprint import Fingerprint


def common_key() -> str:
    return Fingerprint(foundation()).digest


class Keys:
    """The user's own code may do anything next time, so it gets a new key unless it is resumed.

    Attributes:
        own: the labels of the envs and agents that hold such code.
    """

    def __init__(self, earlier: Iterable[str], resume: bool) -> None:
        self._latest = {key.partition(":")[0]: key for key in earlier}
        self._resume, self._token = resume, uuid.uuid4().hex
        self.own: list[str] = []

    def of_env(self, env: EnvEntry) -> str:
        source: Any = env.source
        if env.replays and source is source.unwrapped:
            source = source.fingerprint()
        held = source, env.spec, env.rounds, env.against, env.test, bool(env.redraw)
        return self._key(env.label, Fingerprint(*held))

    def of_agent(self, agent: AgentEntry) -> str:
        extras = [] if agent.fuses else [version_of(name) for name in EXTRAS]
        held = template = agent.template
        if agent.trained:  # What a saved file holds; the rest differs from process to process.
            (keeper := Keeper()).whole(template)
            problem = template.spec, template.horizon, template.run_seed
            held = type(template), settings_of(template), problem, keeper.values
        return self._key(agent.label, Fingerprint(held, extras))

    def _key(self, label: str, held: Fingerprint) -> str:
        if not held.has_foreign_code:
            return held.digest
        self.own.append(label)
        digest = Fingerprint(held.digest, label).digest  # Two functions may share a name.
        return self._latest.get(digest, digest) if self._resume else f"{digest}:{self._token}"
