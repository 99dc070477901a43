"""All that we use of Numba beyond its plain decorators. When an upgrade breaks something, look here."""

import pickle
from collections.abc import Iterator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, types
from numba.experimental import structref
from numba.extending import intrinsic

# Without this private option a batch is a hundred times slower, and nothing fails but the canary test.
NO_REFERENCE_COUNTS = {"_nrt": False}


class _InlinedCode(codegen.JITCodeLibrary):
    """Code that is only linked into its callers. Numba would also optimize and emit it at each level."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _KernelCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _InlinedCode(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()


# This saves a quarter of the time to compile, and nothing else depends on it.
ONLY_INLINED = {"pipeline_class": _KernelCompiler} if hasattr(_InlinedCode, "_get_module_for_linking") else {}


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


class Holder(structref.StructRefProxy):
    """A tuple of arguments that stays on the compiled side."""


structref.define_proxy(Holder, _HolderType, ["arguments"])


# The cache calls what follows, and does without it if it raises.


class _CacheSlot:
    """Puts a cache with `load` and `save` where a dispatcher keeps its own, and leaves the rest to that."""

    def __init__(self, ours: Any, theirs: Any) -> None:
        self.load_overload, self.save_overload, self._theirs = ours.load, ours.save, theirs

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_theirs"], name)


def use_cache(dispatcher: Any, cache: Any) -> None:
    if all(hasattr(getattr(dispatcher, "_cache", None), name) for name in ("load_overload", "save_overload")):
        dispatcher._cache = _CacheSlot(cache, dispatcher._cache)


def processor(context: Any) -> Any:
    context.refresh()
    return context.codegen().magic_tuple()


def dumped(result: Any) -> bytes | None:
    """A compiled function, unless it holds addresses of this process."""
    return None if result.library.has_dynamic_globals else numba.core.serialize.dumps(result._reduce())


def rebuilt(payload: bytes, context: Any) -> Any:
    return numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(payload))


def unwrapped(value: Any) -> tuple[Any, Any]:
    """The Python function behind a dispatcher or an intrinsic, and its options; or else `value` itself."""
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        return value.py_func, repr((sorted(value.targetoptions.items()), value.locals))
    if isinstance(value, numba.core.extending._Intrinsic):
        return value._defn, None
    return value, getattr(value, "jit_options", None) if callable(value) else None


def members(value: Any) -> list[Any] | None:
    """What a Numba type holds, if it is a struct or a tuple."""
    if isinstance(value, types.StructRef):
        return list(value.field_dict.values())
    if isinstance(value, types.BaseTuple):
        return [getattr(value, "instance_class", None), *value]
    return None


def is_plain_type(value: Any) -> bool:
    """Whether `value` is a Numba type whose name says all about it. A jitclass's does not."""
    return isinstance(value, types.Type) and not isinstance(value, types.ClassInstanceType | types.Dispatcher)


def extensions() -> Iterator[tuple[Any, Any, Any]]:
    """All that is registered to stand in for a function or an attribute: (it or its name, code, options)."""
    typing, lowering = numba.core.typing.templates.builtin_registry, numba.core.imputils.builtin_registry
    templates = [(key, one) for key, kind in typing.globals for one in getattr(kind, "templates", ())]
    for key, template in [*templates, *((getattr(one, "_attr", None), one) for one in typing.attributes)]:
        if hasattr(template, "_overload_func"):
            yield key, template._overload_func, getattr(template, "_jit_options", None)
    yield from ((key, code, None) for code, key, _ in (*lowering.functions, *lowering.getattrs))
