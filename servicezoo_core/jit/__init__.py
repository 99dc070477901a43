"""The three ways in which Python becomes machine code here: `kernel`, `compiled` and `Bound`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.experimental import structref
from numba.extending import intrinsic, register_jitable

from servicezoo_core.jit.cache import CodeCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Mark a building block, inlined into the compiled code that calls it.

    Called from Python it stays plain Python. Compiled, it counts no references, which makes
    named tuples of arrays free to pass. So it may not allocate, and it must not return an
    array to a `compiled` function.
    """
    options = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
    function.jit_options = options  # type: ignore[attr-defined]
    return register_jitable(**options)(function)


def compiled(function: Function) -> Function:
    """Compile an entry point that Python calls, and cache it on disk. It may allocate."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    function.jit_options = options  # type: ignore[attr-defined]
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = CodeCache(dispatcher.py_func)
    return dispatcher


def joining(*parts: Callable[..., Any]) -> Callable[[Function], Function]:
    """Name a closure after the kernels that it joins; put it below `kernel` or `compiled`.

    Machine code is linked by name, so two closures from one `def` must not share one.
    """

    def rename(function: Function) -> Function:
        joined = "_".join(f"{part.__module__}.{part.__qualname__}" for part in parts)
        function.__qualname__ = f"{function.__name__}_{joined}".replace(".", "_")
        return function

    return rename


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """In a kernel: start loading `array.flat[offset]`. It is only a hint, so any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, keep near, and data

    return types.void(array, types.int64), generate


@structref.register
class _HolderType(types.StructRef):
    pass


class _Holder(structref.StructRefProxy):
    pass


structref.define_proxy(_Holder, _HolderType, ["arguments"])


@compiled
def _hold(arguments: tuple[Any, ...]) -> _Holder:
    return _Holder(arguments)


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
        self._holder = _hold(arguments)

    def bind(self, function: Callable[..., Any]) -> Callable[[], Any]:
        """Return `lambda: function(*arguments)` for a kernel, compiled."""
        entry = _caller(function).compile((numba.typeof(self._holder),))
        return functools.partial(entry, self._holder)
