"""An adapter to the real Vowpal Wabbit."""

import shlex
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cb_gym import Decision, InputError, RunError
from cb_gym.compiled import CheckedAgent, Keeper, Purpose, key, require_extra

# Flags that would take examples from elsewhere, write files, open ports or end the process.
_REFUSED_LETTERS = "cdfhkpr"
_REFUSED_WORDS = (
    *("data", "cache", "cache_file", "kill_cache", "passes", "json", "dsjson", "csv", "flatbuffer"),
    *("final_regressor", "readable_model", "invert_hash", "predictions", "raw_predictions"),
    *("output_feature_regularizer_binary", "output_feature_regularizer_text", "extra_metrics"),
    *("dump_json_weights_experimental", "audit_regressor", "save_per_pass", "pid_file"),
    *("daemon", "port", "port_file", "sendto", "span_server", "help", "version"),
    *("cb", "cbify", "cb_adf", "cb_explore", "ccb_explore_adf", "slates", "cats"),
)


@dataclass(eq=False)
class VW(CheckedAgent):
    """Vowpal Wabbit's `--cb_explore_adf`, round by round. Needs the `vw` extra.

    Each allowed arm is one line, with the features in a namespace that begins with `x`, so
    `-q xx` adds their products. Losses are scaled to [0, 1]. The arm is drawn here, from the
    distribution that VW predicts. Saving or copying it goes through VW's own model
    file; with `--cover` or `--rnd`, the copy does not play on exactly as the original would.

    Among candidates, the context's features are in the namespaces A, B..., the arm's in a, b...
    and its id in z, so `-q Aa` crosses the first of each. Losses are then scaled to [−1, 0].

    Args:
        flags: VW's own, such as `"--squarecb --gamma_scale 1000 -q xx"`. With none it is ε-greedy
            with ε = 0.05. Flags that read data, write files or use the network are refused.

    >>> import cb_gym
    >>> agent = VW("--epsilon 0.2")
    >>> agent.reset(cb_gym.Spec(n_arms=2, context_shape=(1,)), seed=0)
    >>> agent.update(cb_gym.Decision(0, 0.5, context=[1.0]), loss=1)
    >>> agent.probabilities([1.0]).round(2).tolist()
    [0.1, 0.9]
    """

    name = "vw"
    reads_sparse = True
    plays_candidates = True

    flags: str = ""

    def __post_init__(self) -> None:
        require_extra("vowpalwabbit", "vw", "The agent vw")
        self._words()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_workspace": self._model_file()} if self.ready else {})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        if self.ready:
            self._reopen(attributes["_workspace"])

    def _model_file(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self._workspace.save(path := Path(folder, "model"))
            return path.read_bytes()

    def _reopen(self, model_file: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model")).write_bytes(model_file)
            self._open(path)

    def _words(self) -> list[str]:
        if not isinstance(self.flags, str):
            raise InputError(f'flags must be text, such as "--epsilon 0.1", not {self.flags!r}.')
        try:
            words = shlex.split(self.flags)
        except ValueError as error:
            raise InputError(f"Cannot read the flags {self.flags!r}: {error}.") from None
        for word in words:
            if _is_refused(word):
                raise InputError(
                    f"vw cannot take {word}: it runs --cb_explore_adf on the env's rounds, and "
                    "uses no data files or ports. Leave that flag out."
                )
        return words

    def _open(self, saved: Path | None = None) -> None:
        from vowpalwabbit import Workspace

        words = self._words()
        seeded = [i for i, each in enumerate(words) if each.startswith("--random_seed")]
        if saved is not None:
            # The model holds the generator's state, and VW refuses a seed that differs from it.
            for i in reversed(seeded):
                del words[i : i + (1 if "=" in words[i] else 2)]
            words += ["--preserve_performance_counters", "--initial_regressor", str(saved)]
        elif not seeded:
            words += ["--random_seed", str(key(self.run_seed, Purpose.AGENT) % 2**31)]
        words += [each for each in ("--cb_explore_adf", "--quiet") if each not in words]
        try:
            self._workspace = Workspace(arg_list=words)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"Vowpal Wabbit refused the flags {self.flags!r}: {error}") from None

    def _begin(self) -> None:
        self._open()

    def _lines(self, context: np.ndarray, mask: np.ndarray | None) -> dict[int, str]:
        arms = range(self.spec.n_arms) if mask is None else np.flatnonzero(mask).tolist()
        if (layout := self.spec.candidates) is not None:
            shared = layout.as_vw(context[arms[0]], of_arm=False)
            return {arm: f"{layout.as_vw(context[arm], of_arm=True)} {shared}" for arm in arms}
        if self.spec.has_arm_features:
            return {arm: f"|x {self._features(context[arm])} |a arm{arm}" for arm in arms}
        # A namespace for each arm gives it weights of its own.
        shared = self._features(context)
        return {arm: f"|x{arm} {shared} |a arm{arm}" for arm in arms}

    def _features(self, row: Any) -> str:
        pairs = zip(*(each.tolist() for each in self._contexts.listed(row)), strict=True)
        return " ".join(f"f{j}:{value:.9g}" for j, value in pairs if value)

    def _probabilities(self, context: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        lines, p = self._lines(context, mask), np.zeros(self.spec.n_arms)
        p[list(lines)] = self._workspace.predict(list(lines.values()))
        # RegCB gives each tied arm 1; VW's own sampler normalises too.
        if not (p.min() >= 0 and 0 < p.sum() < np.inf):
            raise RunError(f"With the flags {self.flags!r}, VW gave no distribution, but {p}.")
        return p / p.sum()

    def _update(self, decision: Decision, arm: int, loss: float) -> None:
        lines = self._lines(*self._checked_round(decision.context, decision.mask))
        if arm not in lines:
            raise InputError(f"The decision's arm {decision.action} is not allowed by its mask.")
        self._scale.admit(loss)
        loss = float(self._scale.truncated(loss, reach=1))
        cost, probability = self._scale.scaled(loss), min(float(decision.probability), 1.0)
        cost -= self.spec.candidates is not None  # So that a round with no click teaches little.
        lines[arm] = f"0:{cost:.9g}:{probability:.9g} {lines[arm]}"
        self._workspace.learn(list(lines.values()))

    def keep(self, keeper: Keeper) -> None:
        super().keep(keeper)
        model = keeper.rows("model", np.frombuffer(self._model_file(), np.uint8)).tobytes()
        # VW's own reader trusts what it is given.
        keeper.check(keeper.number("crc", zlib.crc32(model)) == zlib.crc32(model), "model differs")
        if keeper.loading:
            self._reopen(model)


def _is_refused(word: str) -> bool:
    if word.startswith("--"):
        # VW completes a flag from its beginning.
        name = word[2:].partition("=")[0]
        return any(each.startswith(name) for each in _REFUSED_WORDS)
    return len(word) > 1 and word[0] == "-" and word[1] in _REFUSED_LETTERS
