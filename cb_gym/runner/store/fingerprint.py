"""A hash of a value's settings and data, the same in every process. Code counts by its name.

Pickle's bytes will not do: they vary with what is shared.
"""

import copyreg
import functools
import hashlib
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..versions import is_known, is_users

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))


class Fingerprint:
    """`digest` is the hash of `values`. `has_foreign_code` says whether it may miss a change.

    That is so for any code but ours and that of the libraries whose versions are recorded, and
    for what cannot be read, such as an open file.
    """

    def __init__(self, *values: Any) -> None:
        self.has_foreign_code = False
        self._hash = hashlib.sha256()
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._add(values)
        self.digest = self._hash.hexdigest()[:32]

    def _add(self, value: Any) -> None:
        parts: tuple[Any, ...] = ()
        if type(value) in _PLAIN or isinstance(value, np.dtype):
            mark = repr(value)
        elif id(value) in self._seen:
            mark = f"seen {self._seen[id(value)][0]}"
        else:
            if type(value) is not tuple:  # Python shares equal tuples as it likes.
                self._seen[id(value)] = (len(self._seen), value)
            try:
                parts = self._parts(value)
            except Exception:
                self.has_foreign_code, parts = True, ("unread", type(value))
            mark = f"parts {len(parts)}"
        self._hash.update(mark.encode(errors="backslashreplace") + b"\0")
        for part in parts:
            self._add(part)

    def _parts(self, value: Any) -> tuple[Any, ...]:
        """A tag, and the values that decide `value`."""
        kind = type(value)
        if kind in (list, tuple):
            return kind.__name__, *value
        if kind in (dict, MappingProxyType):
            return "dict", *value.items()
        if kind in (set, frozenset):
            return "set", *sorted(value, key=lambda each: Fingerprint(each).digest)
        if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            content = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            return "array", value.dtype, value.shape, content.hexdigest()
        if kind is FunctionType:
            name = self._named(_home(value), value.__qualname__)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return "function", name, value.__defaults__, value.__kwdefaults__, *cells
        if isinstance(value, type):
            # The user may have patched a method into a known class.
            members = (each for base in value.__mro__ for each in vars(base).values())
            homes = {_home(each) for each in members if type(each) is FunctionType}
            self.has_foreign_code |= any(not is_known(each) and is_users(each) for each in homes)
            return "class", self._named(value.__module__, value.__qualname__)
        if isinstance(value, ModuleType):
            return "module", self._named(value.__name__, "")
        if kind is MethodType:
            return "method", value.__func__, value.__self__
        if kind.__module__.startswith("torch") and hasattr(value, "detach"):
            return "tensor", value.detach().cpu().numpy(), value.requires_grad
        if hasattr(kind, "__numba__") and hasattr(value, "py_func"):
            return "jitted", value.py_func
        return _pickled_parts(value)

    def _named(self, module: str, name: str) -> str:
        # make_dataclass and type() leave the user's classes in these two modules.
        self.has_foreign_code |= not is_known(module) or module in ("types", "abc")
        return f"{module}:{name}"


def _home(function: FunctionType) -> str:
    return function.__globals__.get("__name__", "__main__")


def _pickled_parts(value: Any) -> tuple[Any, ...]:
    kind = type(value)
    reducer = copyreg.dispatch_table.get(kind)
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return "named", reduced, *(getattr(value, at, None) for at in ("__module__", "__wrapped__"))
    state = reduced[2] if len(reduced) > 2 else None
    if type(state) is dict:  # Whether a cached property has yet been worked out changes nothing.
        cached = functools.cached_property
        state = {k: v for k, v in state.items() if type(getattr(kind, str(k), None)) is not cached}
    return "object", *reduced[:2], state, *(each and list(each) for each in reduced[3:5])
