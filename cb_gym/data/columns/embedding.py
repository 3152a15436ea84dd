"""Free text as the vectors of a pretrained model, which are kept on disk."""

import contextlib
import functools
import hashlib
import itertools
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...core.errors import InputError, require_extra, warn
from .cells import NESTED
from .column import Column, Entries
from .text import written

Model = str | Callable[[list[str]], Any]

_TEXTS_AT_ONCE = 256
_SPARE_TOKENS = 8  # A piece that is cut from a text may take a few more by itself.


def checked_model(embed: Any) -> Model:
    """A model's name, the whole path of its folder, or a function."""
    if isinstance(embed, str | os.PathLike) and os.fspath(embed):
        return str(Path(embed).resolve() if os.path.isdir(embed) else embed)
    if callable(function := getattr(embed, "encode", embed)) and not isinstance(embed, str):
        return function
    raise InputError(
        f"embed is a model's name, its folder, or a function of a list of texts, not {embed!r}."
    )


@dataclass(frozen=True)
class Embedded(Column):
    """The features are (the model's vector − centre) / spread. A cell may be that vector itself.

    Attributes:
        model: None for a function that a file could not hold.
        whole: False in encoders of version 1, whose model read only the start of a long text.
    """

    model: Model | None = None
    centre: tuple[float, ...] = ()
    spread: float = 1.0
    whole: bool = False

    @classmethod
    def fit(cls, name: str, cells: Any, model: Model, scale: bool) -> tuple[Self, np.ndarray]:
        """The column, and the features of `cells`. One spread for all keeps the distances."""
        vectors = embed(model, [*map(written, cells.tolist())], whole=True)
        column = cls(name, model=model, centre=(0.0,) * vectors.shape[1], whole=True)
        if scale:
            centre, spread = vectors.mean(axis=0, dtype=float), vectors.var(axis=0).mean() ** 0.5
            column = replace(column, centre=tuple(centre.tolist()), spread=float(spread) or 1.0)
        return column, column._scaled(vectors)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}[{at}]" for at in range(len(self.centre))]

    def entries(self, cell: Any) -> Entries:
        given = np.array([cell], np.float32) if isinstance(cell, NESTED) else self._vectors([cell])
        return enumerate(self._scaled(np.asarray_chkfinite(given))[0].tolist())

    def fill(self, cells: Any, out: np.ndarray) -> None:
        if any(isinstance(cell, NESTED) for cell in cells):
            super().fill(cells, out)
        elif len(cells):
            out[:] = self._scaled(self._vectors(cells.tolist()))

    def adopt(self, named: Any, twin: Column | None, out: np.ndarray) -> None:
        if not isinstance(twin, Embedded):
            raise KeyError(self.name)
        # A function that a file has lost is known by the centre that it gave.
        is_known = self.model is not None and (twin.model, twin.whole) == (self.model, self.whole)
        if not is_known and not (any(self.centre) and twin.centre == self.centre):
            raise KeyError(self.name)
        vectors = np.column_stack([named[name.casefold()] for name in self.feature_names])
        out[:] = self._scaled(vectors * twin.spread + twin.centre)

    def _vectors(self, cells: list[Any]) -> np.ndarray:
        if self.model is None:
            raise InputError(
                f"Column {self.name!r} was embedded by a function, which a file cannot hold. Give "
                "that function's vector in place of the text."
            )
        return embed(self.model, [*map(written, cells)], self.whole)

    def _scaled(self, vectors: np.ndarray) -> np.ndarray:
        if vectors.shape[1:] != (len(self.centre),):
            raise ValueError(f"whose vector does not have {len(self.centre):,} numbers")
        return (vectors - np.array(self.centre, np.float32)) / np.float32(self.spread)


def embed(model: Model, texts: Sequence[str], whole: bool) -> np.ndarray:
    """A row for each text. A named model meets no text of a table twice, in any process."""
    from rich.console import Console
    from rich.progress import track

    distinct, vectors = [*dict.fromkeys(texts)], {}
    # A function may change unseen, and single records would fill the disk.
    with _cache(model if isinstance(model, str) and len(texts) > 1 else None, whole) as cache:
        for text in distinct:
            if found := cache.execute("SELECT v FROM vectors WHERE k = ?", [_key(text)]).fetchone():
                vectors[text] = np.frombuffer(found[0], np.float32)
        # Texts of one length need no padding.
        new = sorted((text for text in distinct if text not in vectors), key=len)
        function = _pretrained(model) if isinstance(model, str) and new else model
        read = _in_pieces if whole else _checked
        starts: Any = range(0, len(new), _TEXTS_AT_ONCE)
        if len(starts) > 1 and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            title = f"Embedding {len(new):,} texts"
            starts = track(starts, title, console=Console(stderr=True), transient=True)
        for start in starts:
            batch = new[start : start + _TEXTS_AT_ONCE]
            rows = read(function, batch)
            vectors.update(zip(batch, rows, strict=True))
            with contextlib.suppress(sqlite3.OperationalError), cache:  # The disk may be full.
                pairs = zip(map(_key, batch), map(np.ndarray.tobytes, rows), strict=True)
                cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", pairs)
    if len(widths := {len(each) for each in vectors.values()}) > 1:
        raise InputError(f"embed gave vectors of several lengths: {sorted(widths)}.")
    return np.array([vectors[text] for text in texts])


def _in_pieces(function: Any, texts: list[str]) -> np.ndarray:
    """A text too long for the model gets the mean of its pieces' vectors, at their mean length."""
    model = getattr(getattr(function, "func", function), "__self__", None)
    pieces = [_pieces(model, text) for text in texts]
    distinct = [*dict.fromkeys(piece for each in pieces for piece in each)]
    vectors, rows = dict(zip(distinct, _checked(function, distinct), strict=True)), []
    for each in pieces:
        mean = (own := np.array([vectors[piece] for piece in each])).mean(axis=0)
        if len(each) > 1 and mean.any():
            mean *= np.linalg.norm(own, axis=1).mean() / np.linalg.norm(mean)
        rows.append(mean)
    return np.array(rows)


def _pieces(model: Any, text: str) -> list[str]:
    """A sentence-transformers model ignores all past its `max_seq_length` tokens."""
    most = getattr(model, "max_seq_length", None)
    if not isinstance(most, int):
        return [text]
    tokenise = functools.partial(model.tokenizer, verbose=False)
    room = most - len(tokenise(model.prompts.get(model.default_prompt_name) or "")["input_ids"])
    spans = tokenise(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    if len(spans) <= room:
        return [text]
    starts = [start for start, _ in spans[:: max(room - _SPARE_TOKENS, 1)]]
    return [text[start:stop] for start, stop in itertools.pairwise([*starts, len(text)])]


def _checked(function: Any, texts: list[str]) -> np.ndarray:
    given = function(texts)
    need = f"For a list of {len(texts):,} texts, embed must give as many rows of finite numbers"
    try:
        rows = np.array(given.toarray() if hasattr(given, "toarray") else given, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{need}: {error}") from None
    if rows.ndim != 2 or len(rows) != len(texts) or not rows.size:
        raise InputError(f"{need}, not shape {rows.shape}.")
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise InputError(f"{need}; that of {texts[finite.argmin()][:60]!r} is not.")
    return rows


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _identity(model: str) -> str:
    """A folder's model changes with its files."""
    files = sorted(Path(model).rglob("*")) if os.path.isdir(model) else []
    stamps = [(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in files]
    return _key(repr((model, stamps))).hex()[:32]


@contextlib.contextmanager
def _cache(model: str | None, whole: bool) -> Iterator[sqlite3.Connection]:
    """The model's own, or one that ends with this block."""
    table = "CREATE TABLE IF NOT EXISTS vectors (k BLOB PRIMARY KEY, v BLOB)"
    with contextlib.ExitStack() as stack:
        cache = None
        if model is not None:
            home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
            path = home / "cb-gym" / "embeddings" / f"{_identity(model)}{'-whole' * whole}.sqlite"
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                cache = stack.enter_context(contextlib.closing(sqlite3.connect(path, timeout=60)))
                cache.execute(table)
            except (OSError, sqlite3.Error) as error:
                cache = None
                warn(f"The embeddings are not kept, since {path} cannot be used: {error}.")
        if cache is None:
            cache = stack.enter_context(contextlib.closing(sqlite3.connect("")))
            cache.execute(table)
        yield cache


def _pretrained(model: str) -> Callable[[list[str]], Any]:
    return functools.partial(_loaded(model, _identity(model)).encode, show_progress_bar=False)


@functools.lru_cache(2)
def _loaded(model: str, identity: str) -> Any:
    require_extra("sentence_transformers", "text", f"embed={model!r}")
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(model)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot load the model {model!r}. Give its name on the Hugging Face Hub, such as "
            "sentence-transformers/all-MiniLM-L6-v2; or, without a network, fetch it elsewhere "
            f"with `hf download NAME --local-dir FOLDER` and give that folder. ({reason})"
        ) from None
