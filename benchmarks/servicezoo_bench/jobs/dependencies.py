"""What other people's code depends on. It cannot be known beforehand, so it is recorded as the run goes.

A worker notes the packages that it has loaded, and the files and environment variables that it has read.
"""

import contextlib
import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from servicezoo_bench.jobs import sources
from servicezoo_bench.jobs.job import Job
from servicezoo_core.jit.cache import cache_folder

# "packages": the places of each that is not installed; "data": paths; "variables": names, never values;
# "unknown": whether it asked another program or machine, whose answer may be any next time.
Dependencies = dict[str, Any]
_KNOWN_BY_VERSION = ("numpy", "numba", "llvmlite", "scipy", "torch")  # where they are installed
_ASKING_OTHERS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "socket.connect")
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", sysconfig.get_path("stdlib"))


def is_installed(path: Path) -> bool:
    """Whether the path lies among installed packages."""
    return "site-packages" in path.parts or "dist-packages" in path.parts


def _asker(learners: set[str]) -> tuple[str, bool]:
    """The package nearest on the call stack, past Python's own and this file, and whether it is a library."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in sys.stdlib_module_names and frame.f_globals is not globals():
            return package, package not in learners and is_installed(Path(frame.f_code.co_filename))
    return "", True


class _Listener:
    """What all the traced runs of this process have read, since a module may keep it.

    Attributes:
        learners: The packages of the run under way. Others that are installed may start programs freely,
            as many do on import.
    """

    def __init__(self) -> None:
        self.listening = self.asked_others = False
        self.learners: set[str] = set()
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.variables: dict[str, set[str]] = {}  # by the package that read them
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self.listening and not isinstance(arguments[0], int):
            is_output = arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
            (self.written if is_output else self.read).add(os.path.abspath(os.fsdecode(arguments[0])))
        elif event in _ASKING_OTHERS and self.listening:
            package, is_library = _asker(self.learners)
            self.asked_others |= not is_library and package not in sources.OUR_PACKAGES

    @contextlib.contextmanager
    def on(self, learners: set[str]) -> Iterator[None]:
        """Listen during the block. Reading a variable raises no audit event, so its lookup is replaced."""
        lookup = type(os.environ).__getitem__

        def noting(variables: Any, name: str) -> str:
            package, is_library = _asker(learners)
            if variables is os.environ and package not in (*sources.OUR_PACKAGES, *_KNOWN_BY_VERSION):
                names = self.variables.setdefault(package, set())
                names.add(name)
                if is_library and names.issuperset(variables):  # a scan of all, which differ in each shell
                    names.clear()
            return lookup(variables, name)

        self.listening, self.asked_others, self.learners = True, False, learners
        try:
            with mock.patch.object(type(os.environ), "__getitem__", noting):
                yield
        finally:
            self.listening = False

    def data(self, *outside: Path) -> set[str]:
        skipped = [*_SYSTEM, cache_folder(), *outside]
        return {
            str(path)
            for path in (Path(name) for name in self.read - self.written)
            if path.suffix != ".pyc"
            and not is_installed(path)
            and not any(path.is_relative_to(str(folder)) for folder in skipped)
            and path.is_file()
        }


_listener = functools.cache(_Listener)  # a hook cannot be removed, so there is only one


def _loaded_modules(own: Iterable[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the contents of each module that is neither Python's, nor ours, nor among `own`."""
    skipped = {*sys.stdlib_module_names, *sources.OUR_PACKAGES, "__main__", "__mp_main__", *own}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] not in skipped:
            with contextlib.suppress(AttributeError):  # asking a lazy module itself would load it
                yield name, object.__getattribute__(module, "__dict__")


def _loaded_packages(own: Iterable[str]) -> dict[str, list[str]]:
    packages = {}
    for name, contents in _loaded_modules(own):
        if "." not in name:
            places = [Path(one) for one in contents.get("__path__") or [contents.get("__file__")] if one]
            theirs = [str(place) for place in places if not is_installed(place)]
            if places and (theirs or name not in _KNOWN_BY_VERSION):
                packages[name] = theirs
    return packages


@contextlib.contextmanager
def tracing(job: Job, folder: Path) -> Iterator[Dependencies]:
    """Yield a dict that, once the block has ended, holds what a traced job has used outside `folder`."""
    found: Dependencies = {}
    if not job.traced:
        yield found
        return
    heard, named = _listener(), [*job.config["modules"], job.config["learner"].partition(":")[0]]
    with heard.on({module.partition(".")[0] for module in named}):
        yield found
    ours = [place for name in sources.OUR_PACKAGES for place in sources.locations(name)]
    found["packages"] = _loaded_packages(sources.module_names(job.files))
    found["data"] = sorted({*job.paths, *heard.data(folder, *ours)})
    found["variables"], found["unknown"] = sorted(set().union(*heard.variables.values())), heard.asked_others


def has_stale_modules(jobs: Iterable[Job]) -> bool:
    """Whether code that these jobs may run was edited after this process could have imported it."""
    paths, traced = sources.our_files(), {frozenset(job.files) for job in jobs if job.traced}
    for names in traced:
        loaded = _loaded_modules(sources.module_names(dict.fromkeys(names, b"")))
        paths += [Path(contents["__file__"]) for _, contents in loaded if contents.get("__file__")]
    started = psutil.Process().create_time() + 1  # which Linux gives up to a second early
    return any(path.is_file() and path.stat().st_mtime > started for path in set(paths))
