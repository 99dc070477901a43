"""What goes into a run's key besides its settings: data files, users' modules, and our own code.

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
import os
import platform
import sys
import tempfile
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from servicezoo_core.io.files import read_bytes

Files = Mapping[str, bytes]  # by relative path, with / between its parts
DATA = "_data"
OUR_PACKAGES = ("servicezoo_core", "wsc_envs", "ipa_envs", "agents", "servicezoo_bench")
_LIBRARIES = ("servicezoo", "numpy", "numba", "scipy", "gymnasium", "pettingzoo", "pymoo")
# Nothing that a worker imports may be among these. A test holds that.
_AROUND_RUNS = (
    "api.py",
    "cli.py",
    "commands",
    "papers",
    "report",
    "reporting.py",
    "specs",
    "sweep",
    "task_suite",
)
SOURCE_SUFFIXES = (".py", ".json", ".csv", ".toml", ".yaml", ".yml")
DEEP_LIBRARIES = ("torch", "stable-baselines3", "sb3-contrib")


def digest(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:20]


@functools.lru_cache(maxsize=2**16)
def _contents_digest(path: str, size: int, modified: int) -> str:
    with open(path, "rb") as file:
        if path.endswith(SOURCE_SUFFIXES):  # a checkout on Windows has the same code
            return digest(file.read().replace(b"\r\n", b"\n"))
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(path: Path | str) -> str:
    """A hash of a file's contents, which is read again only if it has been written since."""
    status = os.stat(path)
    return _contents_digest(str(path), status.st_size, status.st_mtime_ns)


def locations(name: str, search: list[str] | None = None) -> list[Path]:
    """The folders of the top-level package `name`, or the file of that module. Nothing is imported.

    With `search`, only those folders are looked in, whatever this process has loaded.
    """
    spec = importlib.util.find_spec(name) if search is None else PathFinder.find_spec(name, search)
    if spec is None or spec.submodule_search_locations is not None:
        return list(map(Path, getattr(spec, "submodule_search_locations", ())))
    return [Path(spec.origin)] if spec.origin and spec.has_location else []


def our_files() -> list[Path]:
    """Every module and built-in table of ours, but for those that only plan, store and show runs."""
    bench, paths = str(Path(__file__).parents[1]), []
    for root in (root for name in OUR_PACKAGES for root in locations(name)):
        for folder, below, names in os.walk(root):
            skipped = _AROUND_RUNS if folder == bench else ()
            below[:] = [name for name in below if name not in (*skipped, "__pycache__")]
            paths += [
                Path(folder, name) for name in names if name.endswith(SOURCE_SUFFIXES) and name not in skipped
            ]
    return paths


def our_code() -> str:
    """A hash of the code that decides a run's numbers, since an edit in a checkout changes no version."""
    return digest(sorted(map(file_digest, our_files())))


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


def module_names(files: Files) -> set[str]:
    """The top-level modules among a job's files."""
    return {name.split("/")[0].removesuffix(".py") for name in files if name.endswith(".py")} - {DATA}


@contextlib.contextmanager
def unpacked(files: Files) -> Iterator[Path]:
    """A temporary folder of `files`, whose modules are imported afresh in place of any of the same name."""
    names = module_names(files)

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
