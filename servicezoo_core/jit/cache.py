"""A disk cache for compiled code that does not go stale.

Numba's own cache watches one source file, so it misses an edit to a function called from
another file, and its shared index can pair a key with the wrong code when two processes
write at once. Here each entry is one file, named by a hash of all the code that it reaches.
A function that reaches something whose code cannot be read, such as a jitclass, is not cached.
"""

import contextlib
import enum
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs

from servicezoo_core.io.files import atomic_write
from servicezoo_core.jit import internals

_CHECKSUM_BYTES = 32
_LIBRARIES = {"builtins", "llvmlite", "math", "numba", "numpy", "operator", "_operator"}
_VALUES = int | float | complex | str | bytes | None | enum.Enum | np.generic | np.dtype | np.ufunc


class _OpaqueError(Exception):
    pass


def cache_folder() -> Path:
    return Path(os.environ.get("SERVICEZOO_CACHE") or platformdirs.user_cache_dir("servicezoo"))


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


def _code_parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_parts(constant)


class _Description:
    """All that Numba freezes into machine code for a value: `parts` are things whose `repr` says it."""

    def __init__(self, value: Any) -> None:
        self.parts: list[Any] = []
        self._seen: set[Any] = set()
        # An @overload stands in for a function or a method, and nothing in that one leads to it.
        self._extensions = [
            (key, getattr(key, "__name__", key), _package(key) == "_operator", code, options)
            for key, code, options in internals.extensions()
            if _package(code) not in _LIBRARIES
        ]
        self._add(value, ())

    def _add_function(self, function: FunctionType) -> None:
        parts = list(_code_parts(function.__code__))
        names = tuple(name for part in parts for name in part.co_names)
        for part in parts:
            constants = [value for value in part.co_consts if not isinstance(value, CodeType)]
            self.parts.append((part.co_code, part.co_names, part.co_varnames, constants))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        used += [cell.cell_contents for cell in function.__closure__ or ()]
        identities = set(map(id, used))
        for key, name, is_operator, code, options in self._extensions:
            if name in names or is_operator or id(key) in identities:
                used += [code, repr(options)]
        self._add((function.__defaults__, *used), names)

    def _add(self, value: Any, names: tuple[str, ...]) -> None:
        """`names` are the attributes in use, by which a module's contents are reached."""
        (value, options), note = internals.unwrapped(value), self.parts.append
        if isinstance(value, FunctionType):
            note((value.__module__, value.__qualname__, options))
            if value not in self._seen and _package(value) not in _LIBRARIES:
                self._seen.add(value)
                self._add_function(value)
        elif isinstance(value, ModuleType):
            note(value.__name__)
            if (value, names) not in self._seen and _package(value) not in _LIBRARIES:
                self._seen.add((value, names))
                self._add([vars(value).get(name) for name in names], names)
        elif isinstance(value, tuple | list):
            note((type(value), getattr(value, "_fields", None), len(value)))
            for item in value:
                self._add(item, names)
        elif (held := internals.members(value)) is not None:
            self._add(held, names)
        elif isinstance(value, np.ndarray):
            note((value.dtype, value.shape, value.tobytes()))
        elif isinstance(value, type) and not hasattr(value, "class_type"):
            note((value, getattr(value, "_fields", None), getattr(value, "__members__", None)))
        elif isinstance(value, _VALUES | BuiltinFunctionType) or internals.is_plain_type(value):
            note(value)
        elif _package(value) == "numpy" and callable(value):
            note(value.__qualname__)
        else:
            raise _OpaqueError(value)


class CodeCache:
    """One function's entries. Whatever goes wrong here, a full disk included, costs only a compilation."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def path(self, signature: Any, context: Any) -> Path:
        toolchain = sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK, numba.config.OPT
        key = repr((toolchain, internals.processor(context), _Description((self._function, signature)).parts))
        return cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.code"

    def load(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            entry = self.path(signature, context).read_bytes()
            checksum, payload = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return internals.rebuilt(payload, context)
        return None

    def save(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):
            if payload := internals.dumped(result):
                with atomic_write(self.path(signature, result.target_context), overwrite=True) as file:
                    file.write(hashlib.sha256(payload).digest() + payload)
