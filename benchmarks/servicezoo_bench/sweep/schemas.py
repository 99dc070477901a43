"""What sweep.json and a run's file hold. Version 1 of each has a subset of these keys."""

# ruff: noqa: RUF012 - pydantic copies defaults

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from servicezoo_core.io.schema import Schema

SWEEP_VERSION = 2
RUN_VERSION = 2

Key = Annotated[str, Field(pattern=r"^[0-9a-f]{20}$")]
Runs = list[Annotated[tuple[int, Key], Field(strict=False)]]  # each a seed and its run's key
Limit = Annotated[dict[Literal["episodes", "invocations", "steps"], int], Field(min_length=1, max_length=1)]
Numbers = dict[str, float | None]


class _Stored(Schema):
    format: str
    version: int


class _Experiment(Schema):
    name: str
    about: str
    metrics: list[str]
    compare: str | None
    panels: Literal["env", "learner"]
    budget: Limit


class _Candidate(Schema):
    name: str
    runs: Runs
    mean: float | None


class _Tuning(Schema):
    metric: str
    chosen: str | None
    candidates: list[_Candidate]


class _Cell(Schema):
    experiment: str
    env: str
    learner: str
    runs: Annotated[Runs, Field(min_length=1)]
    entries: list[int] | None = None
    tuning: _Tuning | None = None


class Index(_Stored):
    """sweep.json: which runs make the report, and the report's files."""

    title: str
    description: str
    paper: Literal["wsc", "ipa"] | None
    quick: bool
    machine: str
    source: str | None = None
    experiments: list[_Experiment]
    cells: list[_Cell]
    report: list[str]

    @model_validator(mode="after")
    def _cells_fill_experiments(self) -> Self:
        if not self.cells or {cell.experiment for cell in self.cells} != {
            one.name for one in self.experiments
        }:
            raise ValueError("the cells are not those of the experiments")
        return self


class _Config(Schema):
    model_config = ConfigDict(extra="allow")
    seed: int
    budget: Limit
    env_settings: dict[str, Any]
    learner_settings: dict[str, Any]


class _Dependencies(Schema):
    packages: dict[str, list[str]] = {}
    data: list[str] = []
    variables: list[str] = []
    unknown: bool = False
    stamp: str | None = None


class Run(_Stored):
    """runs/KEY.json"""

    key: Key
    status: Literal["ok", "failed", "unsupported"]
    config: _Config
    error: str | None = None
    traceback: str = ""
    form: Any = None
    reward: Any = None
    view: str | None = None
    exact: bool | None = None
    best_rule: str | None = None
    fingerprint: str | None = None
    described: dict[str, Any] = {}
    metrics: Numbers = {}
    definitions: dict[str, Annotated[list[str], Field(min_length=3, max_length=3)]] = {}
    curve: list[Numbers] = []
    details: dict[str, Any] = {}
    versions: dict[str, str] = {}
    dependencies: _Dependencies = _Dependencies()
    agent: list[str] | None = None  # its files, if it was to be saved

    @model_validator(mode="after")
    def _has_a_result(self) -> Self:
        if self.status == "ok" and not self.metrics:
            raise ValueError("a finished run has metrics")
        return self
