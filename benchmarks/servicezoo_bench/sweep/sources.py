"""Everything that a run depends on besides its settings: data files, users' modules, and our own code.

A job carries the bytes of its files, so a worker needs no shared disk, and an edit during a sweep
cannot reach runs that are filed under the old contents.
"""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import json
import platform
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from servicezoo_core.io.files import read_bytes

Files = Mapping[str, bytes]  # by relative path, with / between its parts
DATA = "_data"
OUR_PACKAGES = ("servicezoo_core", "wsc_envs", "ipa_envs", "agents", "servicezoo_bench")
_LIBRARIES = ("servicezoo", "numpy", "numba", "scipy", "gymnasium", "pettingzoo", "pymoo")
DEEP_LIBRARIES = ("torch", "stable-baselines3", "sb3-contrib")


def digest(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:20]


def _code_digest(paths: Iterable[Path]) -> str:
    return digest(sorted(digest(path.read_bytes().replace(b"\r\n", b"\n")) for path in paths))


def _source_files(folder: Path) -> Iterator[Path]:
    """A package's modules and its built-in tables."""
    return (path for path in folder.rglob("*") if path.suffix in (".py", ".json", ".csv", ".toml"))


def package_digest(name: str) -> str:
    """A hash of the source of an installed package or module."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ModuleNotFoundError(name)
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    alone = [Path(spec.origin)] if spec.origin and spec.has_location and not folders else []
    return _code_digest([*alone, *(path for folder in folders for path in _source_files(folder))])


@functools.cache
def our_code() -> str:
    """A hash of the code that decides a run's numbers, since an edit in a checkout changes no version."""
    here = Path(__file__).parent
    running = [*here.glob("*.py"), *here.parent.glob("market_*.py")]
    return digest([*map(package_digest, OUR_PACKAGES[:-1]), _code_digest(running)])


@functools.cache
def versions(*others: str) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in sorted({*_LIBRARIES, *others} - {"python"}):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def _imported_names(source: bytes, path: Path, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            yield from ((*base, alias.name) for alias in node.names)


def local_modules(module: str, folder: Path) -> dict[str, bytes]:
    """The source of `module` if it lies in `folder`, and of all in `folder` that it imports."""
    files: dict[str, bytes] = {}
    wanted = [tuple(module.split("."))]
    while wanted:
        parts = wanted.pop()
        if parts[0] in OUR_PACKAGES:  # which lie in `folder` if that is a checkout
            continue
        for stem in ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
            for name in (f"{stem}.py", f"{stem}/__init__.py"):
                if name not in files and (folder / name).is_file():
                    files[name] = read_bytes(folder / name)
                    wanted += _imported_names(files[name], folder / name, tuple(name.split("/")[:-1]))
    return files


@contextlib.contextmanager
def unpacked(files: Files) -> Iterator[Path]:
    """A temporary folder of `files`, whose modules are imported afresh in place of any of the same name."""
    names = {name.split("/")[0].removesuffix(".py") for name in files} - {DATA}

    def take_out() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in names}

    with tempfile.TemporaryDirectory(prefix="servicezoo-", ignore_cleanup_errors=True) as folder:
        for name, contents in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(contents)
        hidden = take_out()
        sys.path.insert(0, folder)
        try:
            yield Path(folder)
        finally:
            sys.path.remove(folder)
            sys.path_importer_cache.pop(folder, None)
            take_out()
            sys.modules.update(hidden)
