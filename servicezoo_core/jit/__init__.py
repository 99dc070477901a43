"""The ways in which Python becomes machine code here. No other package imports Numba.

With `NUMBA_DISABLE_JIT=1` everything runs as plain Python, where a debugger and `print` work.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from servicezoo_core.jit import internals
from servicezoo_core.jit.cache import CodeCache

Function = TypeVar("Function", bound=Callable[..., Any])
_AS_PYTHON = bool(numba.config.DISABLE_JIT)
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}  # nothing is called from C


def _kernel_options() -> dict[str, Any]:
    return {**internals.NO_REFERENCE_COUNTS, **internals.ONLY_INLINED, **_OPTIONS, "forceinline": True}


def kernel(function: Function) -> Function:
    """Mark a building block, inlined into the compiled code that calls it.

    Called from Python it stays plain Python. Compiled, it counts no references, which makes
    named tuples of arrays free to pass. So it may not allocate, and it must not return an
    array to a `compiled` function.
    """
    function.jit_options = options = _kernel_options()  # type: ignore[attr-defined]
    return register_jitable(**options)(function)


def cached_kernel(function: Function) -> Function:
    """A large kernel that several entry points share, cached on disk. Only compiled code may call it."""
    return function if _AS_PYTHON else _cached(function, no_cpython_wrapper=True, **_kernel_options())


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**options)(function)
    internals.use_cache(dispatcher, CodeCache(function))
    return dispatcher


def compiled(function: Function) -> Function:
    """Compile an entry point that Python calls, and cache it on disk. It may allocate."""
    if _AS_PYTHON:  # hashes wrap around on purpose
        return np.errstate(all="ignore")(function)
    return _cached(function, nogil=True, **_OPTIONS)


def joining(*parts: Callable[..., Any]) -> Callable[[Function], Function]:
    """Name a closure after the kernels that it joins; put it below `kernel` or `compiled`.

    Machine code is linked by name, so two closures from one `def` must not share one.
    """

    def rename(function: Function) -> Function:
        joined = "_".join(f"{part.__module__}.{part.__qualname__}" for part in parts)
        function.__qualname__ = f"{function.__name__}_{joined}".replace(".", "_")
        return function

    return rename


def record(**fields: Any) -> np.dtype[Any]:
    """A structured dtype whose fields read as attributes, in compiled code and in Python alike."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def _no_hint(array: np.ndarray, offset: int) -> None:
    pass


prefetch: Callable[[np.ndarray, Any], None] = _no_hint if _AS_PYTHON else internals.prefetch


@compiled
def _hold(arguments: tuple[Any, ...]) -> Any:
    return internals.Holder(arguments)


@functools.cache
def _caller(function: Callable[..., Any]) -> Any:
    @compiled
    @joining(function)
    def call(holder: Any) -> Any:
        return function(*holder.arguments)

    return call


class Bound:
    """Arguments converted for compiled code once, so that each call costs next to nothing.

    The arrays are shared, not copied: write inputs into them, and read results from them.
    Neither this nor what `bind` returns can be pickled; make them again after loading.
    """

    def __init__(self, *arguments: Any) -> None:
        self._holder: Any = arguments if _AS_PYTHON else _hold(arguments)

    def bind(self, function: Callable[..., Any]) -> Callable[[], Any]:
        """Return `lambda: function(*arguments)` for a kernel, compiled."""
        if _AS_PYTHON:
            return functools.partial(compiled(function), *self._holder)
        entry = _caller(function).compile((numba.typeof(self._holder),))
        return functools.partial(entry, self._holder)
