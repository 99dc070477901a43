"""The spec format: what a TOML file or a dict may say, checked for shape."""

# ruff: noqa: RUF012 - pydantic copies defaults

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from servicezoo_bench.jobs.budget import UNITS
from servicezoo_core.checks import choice
from servicezoo_core.io.files import FilePath, read_text
from servicezoo_core.io.schema import Schema, validated

SHIPPED = Path(__file__).parents[1] / "specs"
SPEC_VERSION = 1
MAX_SPEC_BYTES = 2**20
MAX_SEEDS = 10_000
QUICK_SEEDS, QUICK_DIVISOR = 2, 10
FIRST_TUNING_SEED = 1000

Settings = dict[str, Any]
Grid = dict[str, Annotated[list[Any], Field(min_length=1)]]
Budget = Annotated[int, Field(ge=1, le=10**12)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class _Table(Schema):
    shorthand: ClassVar[str | None] = None  # the key that a bare value stands for

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value if cls.shorthand is None else {cls.shorthand: value}
        for key in value:
            choice("key", key, cls.model_fields)
        return value


def _seed_list(seeds: Any, first: int = 0) -> Any:
    if type(seeds) is int:
        if not 1 <= seeds <= MAX_SEEDS:
            raise ValueError(f"a count of seeds must be from 1 to {MAX_SEEDS:,}, not {seeds}")
        return list(range(first, first + seeds))
    if not isinstance(seeds, list) or not seeds or len(set(map(repr, seeds))) < len(seeds):
        raise ValueError(f"need a count, or a list of different seeds, not {seeds!r:.80}")
    return seeds


class _Entry(_Table):
    name: str | None = None
    settings: Settings = {}
    grid: Grid = {}

    @model_validator(mode="after")
    def _said_once(self) -> Self:
        for key in self.settings.keys() & self.grid.keys():
            raise ValueError(f"{key} is in both settings and grid")
        return self


class EnvEntry(_Entry):
    shorthand = "id"
    id: str
    test: Settings = {}
    validation: Settings = {}


class LearnerEntry(_Entry):
    shorthand = "use"
    use: str | Callable[..., Any]
    env: Settings = {}
    tune: Grid = {}
    max_seeds: Annotated[int, Field(ge=1)] = MAX_SEEDS
    budget_share: Annotated[float, Field(gt=0, le=1)] = 1.0

    @field_validator("use", mode="before")
    @classmethod
    def _name_or_factory(cls, use: Any) -> Any:
        if not isinstance(use, str) and not callable(use):
            raise ValueError(f"need a learner's name or module:factory, not {use!r:.80}")
        return use

    @model_validator(mode="after")
    def _tuned_once(self) -> Self:
        for key in self.tune.keys() & (self.settings.keys() | self.grid.keys()):
            raise ValueError(f"{key} is tuned, so it cannot be in settings or grid too")
        return self


class Tuning(_Table):
    """How a learner's `tune` is chosen: by the mean of one metric, on seeds that are not reported."""

    seeds: list[Seed] = _seed_list(3, FIRST_TUNING_SEED)
    maximize: str | None = None
    minimize: str | None = None

    @field_validator("seeds", mode="before")
    @classmethod
    def _seeds(cls, seeds: Any) -> Any:
        return _seed_list(seeds, FIRST_TUNING_SEED)

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if self.maximize and self.minimize:
            raise ValueError("give either maximize or minimize")
        return self


class Experiment(_Table):
    """Every env with every learner and every seed."""

    name: Annotated[str, Field(min_length=1)] = "results"
    about: str = ""
    envs: Annotated[list[EnvEntry], Field(min_length=1)]
    learners: Annotated[list[LearnerEntry], Field(min_length=1)]
    seeds: list[Seed] = list(range(5))
    episodes: Budget | None = None
    invocations: Budget | None = None
    steps: Budget | None = None
    evaluations: Annotated[int, Field(ge=1, le=10_000)] = 20
    samples: Annotated[int, Field(ge=1, le=100_000)] = 4
    metrics: list[str] = []
    compare: str | None = None
    panels: Literal["env", "learner"] = "env"
    tuning: Tuning = Tuning()
    unsupported: Literal["fail", "skip"] = "fail"
    quick: Settings = {}

    @field_validator("seeds", mode="before")
    @classmethod
    def _seeds(cls, seeds: Any) -> Any:
        return _seed_list(seeds)

    @field_validator("metrics")
    @classmethod
    def _each_once(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if len(self.budget) != 1:
            raise ValueError("give each run one budget: either episodes or invocations or steps")
        return self

    @property
    def budget(self) -> dict[str, int]:
        return {unit: getattr(self, unit) for unit in UNITS if getattr(self, unit)}


class Spec(_Table):
    version: Annotated[int, Field(ge=1, le=SPEC_VERSION)] = SPEC_VERSION
    title: str = ""
    description: str = ""
    paper: Literal["wsc", "ipa"] | None = None
    experiments: Annotated[list[Experiment], Field(min_length=1)]

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        names = [experiment.name for experiment in self.experiments]
        for name in {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two experiments are called {name!r}: give each its own name")
        return self


def _laid_over(base: Settings, top: Any) -> Any:
    """`top`'s keys replace `base`'s, and one kind of budget replaces another."""
    if not isinstance(top, dict):
        return top
    replaced = UNITS if top.keys() & UNITS else ()
    return {key: value for key, value in base.items() if key not in replaced} | top


def _validated(values: Settings, listed: bool) -> Spec:
    if not listed:  # so that a message does not speak of a table that the user never wrote
        validated(Experiment, values["experiments"][0])
    return validated(Spec, values)


def parse_spec(document: Mapping[str, Any], *, quick: bool = False, seeds: Any = None) -> Spec:
    """Check a spec. An experiment's keys at the top level are the defaults of all its experiments."""
    for key in document:
        choice("key", key, [*Spec.model_fields, *Experiment.model_fields])
    head = {key: value for key, value in document.items() if key in Spec.model_fields}
    shared = {key: value for key, value in document.items() if key not in head}
    listed, tables = "experiments" in head, head.get("experiments", [{}])
    if not isinstance(tables, list):
        raise ValueError("experiments must be a list of tables: write [[experiments]] above each")
    tables = [_laid_over(shared, table) for table in tables]
    spec = _validated(head | {"experiments": tables}, listed)
    shortened = [
        _laid_over(table | _quick_defaults(full), full.quick)
        for table, full in zip(tables, spec.experiments, strict=True)
    ]
    _validated(head | {"experiments": shortened}, listed)
    chosen = {} if seeds is None else {"seeds": seeds}
    return _validated(
        head | {"experiments": [one | chosen for one in (shortened if quick else tables)]}, listed
    )


def _quick_defaults(experiment: Experiment) -> Settings:
    budget = {unit: max(amount // QUICK_DIVISOR, 1) for unit, amount in experiment.budget.items()}
    tuning = experiment.tuning.model_dump() | {"seeds": experiment.tuning.seeds[:1]}
    return budget | {"seeds": experiment.seeds[:QUICK_SEEDS], "tuning": tuning}


def shipped_specs() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def find_spec(source: FilePath) -> Path:
    """A spec file, or the shipped spec of that name."""
    path = Path(source)
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return path
    return SHIPPED / f"{choice('spec', path.name, shipped_specs())}.toml"


def read_spec(path: Path) -> Settings:
    text = read_text(path, MAX_SPEC_BYTES)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError(f"{path}: the TOML is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        escape = any(word in str(error) for word in ("backslash", "Unescaped", "hex value"))
        hint = " Put a Windows path in 'single quotes', or write it with /." if escape else ""
        hint += " The file has no-break spaces, which TOML takes only inside quotes." * ("\xa0" in text)
        raise ValueError(f"{path}: not valid TOML: {error}.{hint}") from None
