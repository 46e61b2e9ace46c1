"""Compiling a function only as a part of its callers.

numba optimises every function and turns it into machine code, each time together with all that it
calls. In a deep tree of kernels that repeats most of the work many times over. A function compiled
by `PartOfACaller` stops at LLVM's intermediate form, so only the entry that Python calls pays.

This leans on numba's internals, which is why pyproject.toml bounds its version.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    """Code that can be linked into another library, and cannot be run."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class PartOfACaller(Compiler):  # type: ignore[misc]
    """A `pipeline_class` for `numba.njit`. Python must never call the result."""

    def compile_extra(self, function: Any) -> Any:
        """The function's types and code, made known to the functions that call it."""
        self.state.library = _Unfinished(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        # numba knows a compiled function by its entry point: any built-in that is unique will do.
        result = super().compile_extra(function)._replace(entry_point=object().__sizeof__)
        context = result.target_context
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result
