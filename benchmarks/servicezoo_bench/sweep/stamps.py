"""Hashing what a run has depended on. The run is reused only while that hash stays the same."""

import functools
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from servicezoo_bench.jobs import sources
from servicezoo_bench.jobs.dependencies import Dependencies, is_installed

MAX_FILES = 100_000  # in one folder; a run that names a larger one is never reused
_LARGE = 2**26  # bytes; the size and the date stand for the contents of a larger file
_CODE_SUFFIXES = (*sources.SOURCE_SUFFIXES, ".so", ".pyd", ".dll", ".dylib")


def _files_under(path: Path) -> Iterator[str]:
    """As text, since an installed package has thousands of files, and paths are slow to make."""
    if path.is_file():
        yield str(path)
    for folder, below, names in os.walk(path, followlinks=True):
        below[:] = [name for name in below if name != "__pycache__" and name[0] != "."]
        if "sweep.json" in names:  # a sweep's results are no input
            below.clear()
        else:
            yield from filter(os.path.isfile, (os.path.join(folder, name) for name in names))


class Stamps:
    """Hashes of dependencies as they were when a sweep began. None stands for "cannot tell"."""

    def __init__(self) -> None:
        self._began, self._variables = time.time(), dict(os.environ)
        self._of_path = functools.cache(self._hash_path)
        # Some packages add a folder of their own to the path, but only once they are imported.
        search = [folder for folder in sys.path if not is_installed(Path(folder).parent)]
        self._locations = functools.cache(functools.partial(sources.locations, search=search))

    def _hash_path(self, path: Path, is_code: bool) -> str | None:
        installed, parts, root = is_installed(path), {}, str(path)
        for count, file in enumerate(_files_under(path)):
            if count > MAX_FILES:
                return None
            if is_code and not installed and not file.endswith(_CODE_SUFFIXES):
                continue  # such as a log; what the run reads of these is among its data
            status = os.stat(file)
            if self._began < status.st_mtime < time.time() + 1:
                return None  # edited during the sweep, so the run may have seen either version
            large = status.st_size if installed else (status.st_size, status.st_mtime_ns)
            parts[file.removeprefix(root)] = large if status.st_size > _LARGE else sources.file_digest(file)
        return sources.digest(parts) if path.exists() else None

    def _of_package(self, name: str, theirs: list[str]) -> list[str | None]:
        places = {path.resolve() for path in (*self._locations(name), *map(Path, theirs)) if path.exists()}
        return [None] if theirs and not places else [self._of_path(place, True) for place in sorted(places)]

    def of(self, used: Dependencies) -> str | None:
        """One hash of all that a run used."""
        try:
            parts = [self._of_path(Path(path), False) for path in used.get("data", ())]
            for name, theirs in used.get("packages", {}).items():
                parts += self._of_package(name, theirs)
        except OSError:
            return None
        values = [self._variables.get(name) for name in used.get("variables", ())]
        return None if None in parts or used.get("unknown") else sources.digest([parts, values])
