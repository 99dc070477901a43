"""A spec's grids, expanded into jobs."""

import dataclasses
import itertools
import json
import math
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from servicezoo_bench.sweep import sources
from servicezoo_bench.sweep.job import FACTORY, Job, data_name
from servicezoo_bench.sweep.spec import EnvEntry, Experiment, LearnerEntry, Settings, Spec
from servicezoo_bench.sweep.trainers import DEEP_LEARNERS
from servicezoo_core.checks import choice
from servicezoo_core.io.files import read_bytes

MAX_RUNS = 200_000
FILE_SETTINGS = ("catalog", "problem", "workflow", "replay")


@dataclasses.dataclass(frozen=True)
class Cell:
    """One env with one learner in one experiment: a row of its table."""

    experiment: str
    env: str
    learner: str
    jobs: list[Job]  # one for each seed


class Inputs:
    """Reads each file and module once, from the spec's folder or else the working directory."""

    def __init__(self, folder: Path) -> None:
        self._folders = list(dict.fromkeys((folder.resolve(), Path.cwd())))
        self._data: dict[str, tuple[dict[str, str], bytes]] = {}
        self._code: dict[str, tuple[str, dict[str, bytes]]] = {}

    def _find(self, name: str) -> Path | None:
        spellings = [os.path.expanduser(one) for one in (name, name.replace("\\", "/"))]
        paths = (folder / one for folder in self._folders for one in spellings)
        return next(filter(os.path.isfile, paths), None)

    def _names_a_file(self, key: str, value: Any) -> bool:
        if isinstance(value, str):
            return key in FILE_SETTINGS or bool(Path(value).suffix and self._find(value))
        return isinstance(value, os.PathLike)

    def _file(self, name: str) -> tuple[dict[str, str], bytes]:
        if name not in self._data:
            if (path := self._find(name)) is None:
                raise ValueError(f"no file {name!r} in {' or '.join(map(str, self._folders))}")
            contents = read_bytes(path)
            self._data[name] = {"file": path.name, "sha256": sources.digest(contents)}, contents
        return self._data[name]

    def plain(self, settings: Settings, files: dict[str, bytes]) -> Settings:
        """Settings as JSON. Data files are replaced by references, and their bytes added to `files`."""
        result = {}
        for key, value in settings.items():
            if self._names_a_file(key, value):
                value, contents = self._file(str(value))
                files[data_name(value)] = contents
            try:
                result[key] = json.loads(json.dumps(value, allow_nan=False, default=_unboxed))
            except (TypeError, ValueError, RecursionError):
                raise ValueError(
                    f"{key} = {value!r:.80} cannot be recorded: a setting is text, a finite number, "
                    "true or false, or a list or table of those. Give an object as the path of its file."
                ) from None
        return result

    def code(self, factory: str, files: dict[str, bytes]) -> str | None:
        """A hash of the source behind `module:factory`. A module that is not installed joins `files`."""
        if ":" not in factory:
            return None
        module = factory.partition(":")[0]
        if module not in self._code:
            self._code[module] = self._module(module)
        files |= self._code[module][1]
        return self._code[module][0]

    def _module(self, module: str) -> tuple[str, dict[str, bytes]]:
        if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
            raise ValueError(f"{module!r} is not a module's name: write my_agent:make for my_agent.py")
        for folder in self._folders:
            if module in sources.OUR_PACKAGES and (folder / f"{module}.py").is_file():
                raise ValueError(f"{folder / module}.py has the name of one of our packages: rename it")
            if local := sources.local_modules(module, folder):
                return sources.digest({name: sources.digest(text) for name, text in local.items()}), local
        try:
            return sources.package_digest(module.partition(".")[0]), {}
        except (ModuleNotFoundError, ValueError):
            nearby = [path.stem for folder in self._folders for path in folder.glob("*.py")]
            if nearby:
                choice("module", module, nearby)
            raise ValueError(f"no module {module!r} is installed or in {self._folders[0]}") from None


def _unboxed(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError
    return value.tolist()


def _own_name(use: Any) -> str:
    return use if isinstance(use, str) else getattr(use, "__name__", type(use).__name__)


def _factory_name(use: Any, files: dict[str, bytes]) -> str:
    """A learner given as an object goes by its module if it has one, and otherwise by its pickle."""
    if isinstance(use, str):
        return use
    module, name = getattr(use, "__module__", "__main__"), _own_name(use)
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is use:
        return f"{module}:{name}"
    files[FACTORY] = cloudpickle.dumps(use)
    # A pickle does not show edits to the modules that it uses, so such runs are never reused.
    return f"{name} ({uuid.uuid4().hex})"


def _points(entry: EnvEntry | LearnerEntry) -> Iterator[tuple[str, Settings]]:
    """The name and the settings of each point of an entry's grid."""
    default = entry.id if isinstance(entry, EnvEntry) else _own_name(entry.use)
    name = default if entry.name is None else entry.name
    for values in itertools.product(*entry.grid.values()):
        point = dict(zip(entry.grid, values, strict=True))
        parts = [name, *(f"{key}={value}" for key, value in point.items())]
        yield ", ".join(filter(None, parts)), entry.settings | point


def _named_points(kind: str, entries: list[Any]) -> dict[str, tuple[Any, Settings]]:
    points = {}
    for entry in entries:
        for name, settings in _points(entry):
            if name in points or not name:
                raise ValueError(f"each {kind} needs a name of its own, and {name!r} is not: set its name")
            points[name] = entry, settings
    return points


def _cells(experiment: Experiment, inputs: Inputs, overrides: Settings, offset: int) -> Iterator[Cell]:
    envs, learners = _named_points("env", experiment.envs), _named_points("learner", experiment.learners)
    if experiment.compare is not None:
        choice("learner to compare with", experiment.compare, learners)
    for env_name, learner_name in itertools.product(envs, learners):
        (env, env_settings), (learner, settings) = envs[env_name], learners[learner_name]
        for key in learner.env.keys() & env.grid.keys():
            raise ValueError(f"the learner {learner_name!r} sets {key}, which the env's grid varies")
        for key in overrides.keys() & (env.grid.keys() | env.test.keys() | learner.env.keys()):
            raise ValueError(f"the spec varies {key}, so it cannot be set for every env")
        files: dict[str, bytes] = {}
        use = _factory_name(learner.use, files)
        is_foreign = use in DEEP_LEARNERS or ":" in use or FACTORY in files
        config = {
            "env": env.id,
            "env_settings": inputs.plain(env_settings | learner.env | overrides, files),
            "test_settings": inputs.plain(env.test, files),
            "learner": use,
            "learner_settings": inputs.plain(settings, files),
            "budget": {unit: math.ceil(n * learner.budget_share) for unit, n in experiment.budget.items()},
            "evaluations": experiment.evaluations,
            "samples": experiment.samples,
            "code": {
                "servicezoo": sources.our_code(),
                "env": inputs.code(env.id, files),
                "learner": None if FACTORY in files else inputs.code(use, files),
            },
            "versions": sources.versions(*(sources.DEEP_LIBRARIES if is_foreign else ())),
        }
        jobs = [
            Job(config | {"seed": seed + offset}, files) for seed in experiment.seeds[: learner.max_seeds]
        ]
        yield Cell(experiment.name, env_name, learner_name, jobs)


def _size(entries: list[Any]) -> int:
    return sum(math.prod(map(len, entry.grid.values())) for entry in entries)


def plan(spec: Spec, folder: Path, overrides: Settings, offset: int) -> list[Cell]:
    """Every cell of a spec, with `overrides` laid over each env's settings and `offset` added to seeds."""
    runs = sum(_size(one.envs) * _size(one.learners) * len(one.seeds) for one in spec.experiments)
    if runs > MAX_RUNS:
        raise ValueError(f"the grids make {runs:,} runs, past the limit of {MAX_RUNS:,}. Split the spec.")
    inputs = Inputs(folder)
    return [cell for experiment in spec.experiments for cell in _cells(experiment, inputs, overrides, offset)]
