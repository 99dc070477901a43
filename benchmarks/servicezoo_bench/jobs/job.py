"""One run, described in full."""

import dataclasses
import functools
import pkgutil
from pathlib import Path
from typing import Any

from servicezoo_bench.jobs.sources import DATA, Files, digest
from servicezoo_core.checks import choice

Record = dict[str, Any]  # what a run's file holds
# Among a job's files, on their way to a worker. They are never stored.
FACTORY = "factory.pickle"  # a learner that has no module
REGISTRATION = "registration.pickle"  # the env's entry in its registry


def data_name(reference: dict[str, str]) -> str:
    return f"{DATA}/{reference['sha256']}/{reference['file']}"


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"file", "sha256"}


def with_files(value: Any, place: Any) -> Any:
    """A setting in which each reference to a data file, at any depth, is replaced by `place(reference)`."""
    if is_reference(value):
        return place(value)
    if isinstance(value, dict):
        return {key: with_files(one, place) for key, one in value.items()}
    return [with_files(one, place) for one in value] if isinstance(value, list) else value


def imported(name: str) -> Any:
    """The function or class `module:name`. A misspelt name is refused with the nearest one."""
    module, _, path = name.partition(":")
    found = pkgutil.resolve_name(f"{module}:")
    for part in path.split("."):
        offered = [one for one in dir(found) if callable(getattr(found, one)) and one[:2] != "__"]
        found = getattr(found, choice(f"name in {module}", part, offered))
    return found


@dataclasses.dataclass(frozen=True)
class Job:
    """All that a worker needs for one run.

    Attributes:
        config: Plain JSON, in which a data file is its name and hash.
        files: The bytes of those files, and of the user's modules.
        traced: Whether it runs code that is not ours, so that its dependencies must be recorded.
        paths: Folders and files that its settings name, and that it reads where they lie.
        save_agent: Whether its record brings back the final learner.
    """

    config: dict[str, Any]
    files: Files = dataclasses.field(default_factory=dict, repr=False)
    traced: bool = False
    paths: tuple[str, ...] = ()
    save_agent: bool = False

    @functools.cached_property
    def key(self) -> str:
        return digest(self.config)

    def settings(self, part: str, folder: Path) -> dict[str, Any]:
        """One table of the configuration, with each data file as its path in `folder`."""
        return with_files(self.config[part], lambda reference: str(folder / data_name(reference)))

    def without_result(self, status: str, error: str, trace: str = "") -> Record:
        """The record of a run that "failed", or whose env is "unsupported" by its learner."""
        return {"key": self.key, "status": status, "error": error, "traceback": trace, "config": self.config}
