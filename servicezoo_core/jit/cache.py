"""A disk cache for compiled code that cannot go stale.

Numba's own cache watches one source file, so it misses an edit to a function called from
another file, and its shared index can pair a key with the wrong code when two processes
write at once. Here each entry is one file, named by a hash of all the code that it reaches.
"""

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, serialize, types

from servicezoo_core.io.files import atomic_write

_CHECKSUM_BYTES = 32
_LIBRARIES = {"builtins", "llvmlite", "math", "numba", "numpy"}


def cache_folder() -> Path:
    return Path(os.environ.get("SERVICEZOO_CACHE") or platformdirs.user_cache_dir("servicezoo"))


def _code_parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_parts(constant)


def _describe_function(function: FunctionType, seen: set[Any]) -> Iterator[Any]:
    parts = list(_code_parts(function.__code__))
    names = tuple(name for part in parts for name in part.co_names)
    for part in parts:
        constants = [value for value in part.co_consts if not isinstance(value, CodeType)]
        yield part.co_code, part.co_names, part.co_varnames, constants
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in (function.__defaults__, getattr(function, "jit_options", None), *used):
        yield from _describe(value, names, seen)


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[Any]:
    """Yield all that Numba freezes into machine code for `value`; `names` are the attributes in use."""
    value = getattr(value, "py_func", getattr(value, "_defn", value))  # of a dispatcher, or an intrinsic
    if isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__
        if value not in seen and value.__module__.partition(".")[0] not in _LIBRARIES:
            seen.add(value)
            yield from _describe_function(value, seen)
    elif isinstance(value, ModuleType):
        if (value, names) not in seen and value.__name__.partition(".")[0] not in _LIBRARIES:
            seen.add((value, names))
            yield from _describe([vars(value).get(name) for name in names], names, seen)
    elif isinstance(value, types.StructRef):
        yield from _describe(list(value.field_dict.values()), names, seen)
    elif isinstance(value, tuple | list | types.BaseTuple):
        yield getattr(value, "instance_class", type(value))
        yield getattr(value, "fields", None) or getattr(value, "_fields", None), len(value)
        for item in value:
            yield from _describe(item, names, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, type):
        yield value, getattr(value, "_fields", None), getattr(value, "__members__", None)
    else:
        yield value


class CodeCache(caching.NullCache):
    """Takes the place of a Numba dispatcher's cache."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def _path(self, signature: Any, context: Any) -> Path:
        toolchain = sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK
        code = list(_describe((self._function, signature), (), set()))
        key = repr((toolchain, context.codegen().magic_tuple(), code))
        return cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.code"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            entry = self._path(signature, context).read_bytes()
        except OSError:
            return None
        checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # holds addresses of this process
            return
        path = self._path(signature, result.target_context)
        # A full or read-only disk costs only the next compilation.
        with contextlib.suppress(OSError), atomic_write(path, overwrite=True) as file:
            payload = serialize.dumps(result._reduce())
            file.write(hashlib.sha256(payload).digest() + payload)
