"""A sweep's runs as tidy tables."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas

import agents
from servicezoo_bench.jobs.budget import UNITS
from servicezoo_bench.jobs.envs import EnvMaker
from servicezoo_bench.jobs.job import Job, Record, with_files
from servicezoo_bench.jobs.learners import factory_of
from servicezoo_bench.jobs.metrics import SUMS, WAITS, known_metrics
from servicezoo_bench.jobs.worker import AGENT_FILE
from servicezoo_bench.sweep.schemas import SWEEP_VERSION
from servicezoo_bench.sweep.statistics import estimate, interquartile_mean
from servicezoo_bench.sweep.store import AGENTS, Store
from servicezoo_core.checks import choice
from servicezoo_core.io.display import html_table
from servicezoo_core.io.files import FilePath
from servicezoo_core.scores import Metric

CELL = ["experiment", "env", "learner"]
_FACTS = ("form", "reward", "exact", "fingerprint", "error")
_FIGURES = ["n", "mean", "mean_low", "mean_high", "iqm", "iqm_low", "iqm_high"]


def _flat(prefix: str, settings: dict[str, Any]) -> dict[str, Any]:
    named = with_files(settings, lambda reference: reference["file"])
    return {
        f"{prefix}.{key}": json.dumps(value) if isinstance(value, dict | list) else value
        for key, value in named.items()
    }


class SavedAgent(NamedTuple):
    """A run's final learner, and a new env like the one on which it was scored."""

    learner: Any
    env: Any


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What `bench` and `load_results` return. `runs`, `curves` and `summary` are also saved as CSV.

    Attributes:
        folder: The sweep's folder.
        index: The contents of its sweep.json.
        records: The contents of each run's file, by key. A run that has not ended is absent.

    Examples:
        >>> import tempfile
        >>> from servicezoo_bench import bench
        >>> spec = {"envs": ["wsc/vacation-v0"], "learners": ["q-learning"], "episodes": 50, "seeds": 2}
        >>> results = bench(spec, tempfile.mkdtemp(), workers=1, report=False)
        >>> results.runs[["learner", "seed", "status"]].values.tolist()
        [['q-learning', 0, 'ok'], ['q-learning', 1, 'ok']]
    """

    folder: Path
    index: dict[str, Any]
    records: dict[str, Record]

    def _each(self) -> Iterator[tuple[dict[str, Any], str, Record]]:
        for cell in self.index["cells"]:
            for seed, key in cell["runs"]:
                names = {name: cell[name] for name in CELL} | {"seed": seed}
                yield names, key, self.records.get(key, {"status": "missing"})

    @functools.cached_property
    def metrics(self) -> dict[str, Metric]:
        """The label, format and meaning of each metric that some run has."""
        defined = known_metrics()
        present: dict[str, Any] = {}
        for record in self.records.values():
            defined |= {name: Metric(*parts) for name, parts in record.get("definitions", {}).items()}
            present |= record.get("metrics", {})
        others = {name: Metric(name, ".4g", "") for name in present if name not in defined}
        return {name: metric for name, metric in defined.items() if name in present} | others

    @functools.cached_property
    def runs(self) -> pandas.DataFrame:
        """A row for each env, learner and seed of each experiment."""
        budgets = {one["name"]: one["budget"] for one in self.index["experiments"]}
        measured, described = [], []
        for names, key, record in self._each():
            config, metrics = record.get("config", {}), record.get("metrics", {})
            budget = config.get("budget", budgets[names["experiment"]])
            undefined = [wait for wait, happened in WAITS.items() if metrics.get(happened) == 0]
            undefined += SUMS if budget != budgets[names["experiment"]] else ()
            measured.append(names | {"status": record["status"]} | metrics | dict.fromkeys(undefined))
            described.append(
                {"budget": sum(budget.values())}
                | {name: record.get(name) for name in _FACTS}
                | _flat("env", config.get("env_settings", {}))
                | _flat("learner", config.get("learner_settings", {}))
                | {name: json.dumps(record.get(name)) for name in ("config", "described", "versions")}
                | {"key": key, "format_version": SWEEP_VERSION}
            )
        frame = pandas.DataFrame(measured)[[*CELL, "seed", "status", *self.metrics]]
        frame = frame.astype(dict.fromkeys(self.metrics, float))
        return pandas.concat([frame, pandas.DataFrame(described)], axis=1)

    @functools.cached_property
    def curves(self) -> pandas.DataFrame:
        """A row for each evaluation of each run. `step` numbers them; `steps` counts env steps."""
        rows = [
            names | {"step": step} | point | {"format_version": SWEEP_VERSION}
            for names, _, record in self._each()
            for step, point in enumerate(record.get("curve", []), 1)
        ]
        frame = pandas.DataFrame(rows, columns=None if rows else [*CELL, "seed", "step", "format_version"])
        return frame.astype({name: float for name in (*self.metrics, *UNITS) if name in frame})

    @functools.cached_property
    def summary(self) -> pandas.DataFrame:
        """A row for each metric of each env and learner: mean and interquartile mean, with intervals."""
        rows, metrics = [], [name for name in self.metrics if name != "cpu_seconds"]
        for names, runs in self.runs.groupby(CELL, sort=False):
            for metric in metrics:
                if (mean := estimate(runs[metric])).n:
                    middle = estimate(runs[metric], interquartile_mean)
                    rows.append((*names, metric, mean.n, *mean[:3], *middle[:3], SWEEP_VERSION))
        return pandas.DataFrame(rows, columns=[*CELL, "metric", *_FIGURES, "format_version"])

    @property
    def failed(self) -> pandas.DataFrame:
        """The rows of `runs` that failed or have not run."""
        return self.runs[self.runs["status"].isin(["failed", "missing"])]

    @property
    def unsupported(self) -> pandas.DataFrame:
        """The rows of `runs` whose learner cannot take their env, where the spec says to skip those."""
        return self.runs[self.runs["status"] == "unsupported"]

    @property
    def tuning(self) -> pandas.DataFrame:
        """A row for each point of each `tune`: its mean on the tuning seeds, and whether it was chosen."""
        rows = [
            (
                *map(cell.get, CELL),
                one["name"],
                tuning["metric"],
                one["mean"],
                one["name"] == tuning["chosen"],
            )
            for cell in self.index["cells"]
            if (tuning := cell.get("tuning"))
            for one in tuning["candidates"]
        ]
        return pandas.DataFrame(rows, columns=[*CELL, "settings", "metric", "mean", "chosen"])

    @functools.cached_property
    def identical(self) -> list[list[tuple[str, str, str]]]:
        """Groups of a grid's points, each an experiment, env and learner, that learnt exactly the same."""
        groups: dict[str, list[Any]] = {}
        for cell in self.index["cells"]:
            curves = [self.records.get(key, {}).get("curve") for _, key in cell["runs"]]
            if cell.get("entries") and all(curve and curve[-1]["steps"] for curve in curves):
                place = cell["experiment"], cell["entries"]
                # Another reward changes the returns, even for a learner that takes no notice of it.
                scores = [[point | {"online_return": 0} for point in curve or ()] for curve in curves]
                for alike in (place, "env", cell["env"], curves), (place, "learner", cell["learner"], scores):
                    groups.setdefault(json.dumps(alike), []).append(tuple(map(cell.get, CELL)))
        return [group for group in groups.values() if len(group) > 1]

    @property
    def cpu_seconds(self) -> float:
        """Of the runs in `runs`, which leaves tuning out."""
        return sum(record.get("metrics", {}).get("cpu_seconds", 0.0) for record in self.records.values())

    def select(
        self, experiment: str | None, env: str | None = None, learner: str | None = None
    ) -> pandas.DataFrame:
        """The rows of `runs` with these names, indexed by seed. None stands for any."""
        rows = self.runs
        for column, name in zip(CELL, (experiment, env, learner), strict=True):
            if name is not None:
                rows = rows[rows[column] == choice(column, name, rows[column].unique())]
        return rows.set_index("seed")

    def load_agent(
        self,
        learner: str | None = None,
        seed: int = 0,
        *,
        env: str | None = None,
        experiment: str | None = None,
    ) -> SavedAgent:
        """Load a run's final learner, from a sweep that was run with `save_agents=True`.

        This imports the modules that the run names, so do it only with sweeps that you trust.

        Args:
            learner: Its name in the tables. Like `env` and `experiment`, needed only to tell runs apart.
            seed: The run's seed.

        Returns:
            The learner, and an env on which to score or watch its `policy`.
        """
        rows = self.select(experiment, env, learner)
        keys = rows.loc[rows.index == seed, "key"].unique()
        if len(keys) != 1:
            raise ValueError(f"{len(keys)} runs have these names and seed {seed}: name exactly one")
        record, folder = self.records.get(keys[0], {}), self.folder / AGENTS
        if not record.get("agent"):
            raise ValueError(
                "this run saved no agent: that needs save_agents=True, and a learner with save(path)"
            )
        job = Job(record["config"])
        make, kind = EnvMaker(job, folder), factory_of(job)
        view = {"view": record["view"]} if record["view"] else {}
        load = agents.load if job.config["learner"] in agents.LEARNERS else getattr(kind, "load", None)
        path = folder / keys[0] / AGENT_FILE
        if load is None:
            raise ValueError(f"the learner has no class method load(path, env) with which to read {path}")
        return SavedAgent(load(path, make(**view)), make(**view | make.test_settings))

    def __repr__(self) -> str:
        return f"Results({len(self.runs):,} runs, {len(self.failed):,} failed, in {str(self.folder)!r})"

    def _repr_html_(self) -> str:
        shown = [
            name for name in ("normalized", "deviation", "greedy_return", "vs_random") if name in self.metrics
        ]
        rows = [
            [*names, *(estimate(runs[name]).text(self.metrics[name].format) for name in shown)]
            for names, runs in self.runs.groupby(CELL, sort=False)
        ]
        return html_table(repr(self), [*CELL, *shown], rows)


def load_results(folder: FilePath) -> Results:
    """Open a sweep without running it.

    Args:
        folder: The sweep's folder.

    Returns:
        The results behind its report, or those so far if it has no report yet.

    Examples:
        >>> import tempfile
        >>> from servicezoo_bench import bench, load_results
        >>> spec = {"envs": ["wsc/vacation-v0"], "learners": ["greedy"], "episodes": 1, "seeds": 2}
        >>> folder = bench(spec, tempfile.mkdtemp(), workers=1, report=False).folder
        >>> len(load_results(folder).runs)
        2
    """
    store = Store(Path(folder))
    index = store.read_index()
    keys = dict.fromkeys(key for cell in index["cells"] for _, key in cell["runs"])
    return Results(store.folder, index, {key: record for key in keys if (record := store.load(key))})
