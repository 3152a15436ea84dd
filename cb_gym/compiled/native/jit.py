"""How kernels are compiled.

A kernel allocates nothing, checks no bounds and counts no references, so its arguments are
validated by whoever calls it from Python.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, overload

import numba
from numba.core.typing import templates

from .cache import IMPLEMENTATIONS
from .dispatchers import Callee, KernelDispatcher

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Enough for sums to use vector instructions; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}

_state_classes: dict[str, type] = {}


@overload
def kernel(function: F) -> F: ...
@overload
def kernel(*, exact: bool = ..., inline: bool = ...) -> Callable[[F], F]: ...
def kernel(function: Any = None, *, exact: bool = False, inline: bool = False) -> Any:
    """Compile on first use and cache on disk.

    Args:
        exact: keep the order of floating-point operations as written.
        inline: always merge into calling kernels.
    """
    if function is None:
        return partial(kernel, exact=exact, inline=inline)
    if numba.config.DISABLE_JIT:
        return function
    return KernelDispatcher(function, {}, _options(exact, inline))


def _options(exact: bool, inline: bool) -> dict[str, Any]:
    return {**_OPTIONS, "fastmath": False if exact else _REORDER, "forceinline": inline}


def generic(declaration: F) -> F:
    """Declare a kernel whose body depends on the NamedTuple class of its first argument.

    The body is picked at compile time. Unlike a kernel passed as an argument, this lets Numba
    cache the caller.
    """
    bodies: dict[type, Callable[..., Any]] = {}

    def call(state: Any, *arguments: Any) -> Any:
        return bodies[type(state)](state, *arguments)

    class Template(templates.AbstractTemplate):
        key = staticmethod(call)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            body = bodies.get(getattr(arguments[0], "instance_class", object))
            return body and _callee(body)._type.get_call_type(self.context, arguments, keywords)

        def get_impl_key(self, signature: Any) -> Any:
            return _callee(bodies[signature.args[0].instance_class]).get_overload(signature.args)

    for attribute in ("__name__", "__qualname__", "__module__", "__doc__"):
        setattr(call, attribute, getattr(declaration, attribute))
    templates.infer_global(call, numba.types.Function(Template))
    IMPLEMENTATIONS[call] = bodies
    return call  # type: ignore[return-value]


@cache
def _callee(body: Callable[..., Any]) -> Callee:
    return Callee(body, {}, _options(exact=False, inline=True))


def implements(declared: Callable[..., Any], state_class: type) -> Callable[[F], F]:
    """Register the body of a `generic` kernel for one class of state."""
    first = _state_classes.setdefault(state_class.__name__, state_class)
    if first.__module__ != state_class.__module__:
        # Numba would take the two for one type, and run the wrong code.
        raise TypeError(f"{first.__module__} already has a state class named {first.__name__}.")

    def register(body: F) -> F:
        IMPLEMENTATIONS[declared][state_class] = body
        return body

    return register
