"""Compiles a kernel in one of two ways: for Python to call, or for another kernel.

Numba turns each function into optimised machine code with a Python wrapper, and then optimises it
again inside each caller. Here a callee stays LLVM code, which only its outermost caller finishes.
"""

import functools
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import caching, codegen, compiler, registry

from .cache import enable_cache


class KernelDispatcher(registry.CPUDispatcher):
    """Python calls this, and kernels get its `Callee`."""

    def __init__(self, function: Any, locals: Any, options: dict[str, Any]) -> None:
        super().__init__(function, locals, options)
        enable_cache(self, caching.CompileResultCacheImpl)

    @functools.cached_property
    def _callee(self) -> "Callee":
        return Callee(self.py_func, self.locals, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)


class Callee(registry.CPUDispatcher):
    def __init__(self, function: Any, locals: Any, options: dict[str, Any]) -> None:
        super().__init__(function, locals, options, _CalleeCompiler)
        enable_cache(self, _CalleeCache)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Numba would compile it anew for each constant argument. LLVM folds those anyway."""
        plain = {name: types.unliteral(each) for name, each in keywords.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), plain)

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result


class _CalleeCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags.no_compile = state.flags.no_cpython_wrapper = True
        state.library = _Unfinished(state.targetctx.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        state.library.finalize()
        light = _callable(state.targetctx, result.signature, result.fndesc, state.library)
        state.targetctx.insert_user_function(light.entry_point, light.fndesc, [light.library])
        return light


class _Unfinished(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """As Numba does, but it builds a pipeline for each mere declaration too."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def _callable(context: Any, signature: Any, description: Any, library: Any) -> Any:
    """All that a caller needs of a compilation. Its entry point serves only as a key."""
    description.typemap = description.calltypes = None
    return compiler.compile_result(
        target_context=context,
        entry_point=object(),
        signature=signature,
        fndesc=description,
        library=library,
        lifted=(),
        metadata={},
    )


class _CalleeCache(caching.CompileResultCacheImpl):
    def reduce(self, result: Any) -> Any:
        return result.signature, result.fndesc, result.library._final_module.as_bitcode()

    def rebuild(self, context: Any, payload: Any) -> Any:
        signature, description, code = payload
        library = _Unfinished(context.codegen(), description.qualname)
        library._final_module = binding.parse_bitcode(code)
        library._finalize_final_module()
        return _callable(context, signature, description, library)
