"""A sweep's runs as tidy tables."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas

from servicezoo_bench.sweep.job import Record, is_reference
from servicezoo_bench.sweep.metrics import METRICS
from servicezoo_bench.sweep.statistics import estimate, interquartile_mean
from servicezoo_bench.sweep.store import SWEEP_VERSION, Store
from servicezoo_core.checks import choice
from servicezoo_core.io.files import FilePath

CELL = ["experiment", "env", "learner"]


def _flat(prefix: str, settings: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if is_reference(value):
            return value["file"]
        return json.dumps(value) if isinstance(value, dict | list) else value

    return {f"{prefix}.{key}": plain(value) for key, value in settings.items()}


@dataclasses.dataclass(frozen=True, repr=False)
class Results:
    """What `bench` returns. `runs`, `curves` and `summary` are DataFrames, also saved as CSV."""

    folder: Path
    index: dict[str, Any]
    records: dict[str, Record]  # by key; a run that has not ended is absent

    def _each(self) -> Iterator[tuple[dict[str, Any], str, Record]]:
        for cell in self.index["cells"]:
            for seed, key in cell["runs"]:
                names = {name: cell[name] for name in CELL} | {"seed": seed}
                yield names, key, self.records.get(key, {"status": "missing"})

    @functools.cached_property
    def runs(self) -> pandas.DataFrame:
        """A row for each env, learner and seed of each experiment."""
        measured, described = [], []
        for names, key, record in self._each():
            config = record.get("config", {})
            measured.append(names | {"status": record["status"]} | record.get("metrics", {}))
            described.append(
                {name: record.get(name) for name in ("form", "reward", "exact", "fingerprint", "error")}
                | _flat("env", config.get("env_settings", {}))
                | _flat("learner", config.get("learner_settings", {}))
                | {name: json.dumps(record.get(name)) for name in ("config", "described", "versions")}
                | {"key": key, "format_version": SWEEP_VERSION}
            )
        frame = pandas.DataFrame(measured)
        metrics = [name for name in METRICS if name in frame]
        frame = frame[[*CELL, "seed", "status", *metrics]].astype(dict.fromkeys(metrics, float))
        return pandas.concat([frame, pandas.DataFrame(described)], axis=1)

    @functools.cached_property
    def curves(self) -> pandas.DataFrame:
        """A row for each evaluation of each run."""
        rows = [
            names | {"step": step} | point | {"format_version": SWEEP_VERSION}
            for names, _, record in self._each()
            for step, point in enumerate(record.get("curve", []), 1)
        ]
        frame = pandas.DataFrame(rows, columns=None if rows else [*CELL, "seed", "step", "format_version"])
        return frame.astype({name: float for name in METRICS if name in frame})

    @functools.cached_property
    def summary(self) -> pandas.DataFrame:
        """A row for each metric of each env and learner: mean and interquartile mean, with intervals."""
        rows, metrics = [], [name for name in METRICS if name in self.runs and name != "cpu_seconds"]
        for names, runs in self.runs.groupby(CELL, sort=False):
            for metric in metrics:
                if (mean := estimate(runs[metric])).n:
                    middle = estimate(runs[metric], interquartile_mean)
                    rows.append((*names, metric, mean.n, *mean[:3], *middle[:3], SWEEP_VERSION))
        figures = ["n", "mean", "mean_low", "mean_high", "iqm", "iqm_low", "iqm_high"]
        return pandas.DataFrame(rows, columns=[*CELL, "metric", *figures, "format_version"])

    @property
    def failed(self) -> pandas.DataFrame:
        """The rows of `runs` that failed or have not run."""
        return self.runs[self.runs["status"] != "ok"]

    @property
    def cpu_seconds(self) -> float:
        return sum(record.get("metrics", {}).get("cpu_seconds", 0.0) for record in self.records.values())

    def select(self, experiment: str, env: str | None = None, learner: str | None = None) -> pandas.DataFrame:
        """The rows of `runs` with these names, indexed by seed."""
        rows = self.runs
        for column, name in zip(CELL, (experiment, env, learner), strict=True):
            if name is not None:
                rows = rows[rows[column] == choice(column, name, rows[column].unique())]
        return rows.set_index("seed")

    def __repr__(self) -> str:
        return f"Results({len(self.runs):,} runs, {len(self.failed):,} failed, in {str(self.folder)!r})"

    def _repr_html_(self) -> str:
        from servicezoo_bench.report import sections

        return "".join(table.html() for section in sections(self) for table in section.tables)


def load_results(folder: FilePath) -> Results:
    """The results that a sweep's folder holds, finished or not."""
    store = Store(Path(folder))
    index = store.read_index()
    try:
        keys = dict.fromkeys(key for cell in index["cells"] for _, key in cell["runs"])
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{folder}: the index is damaged. Run the spec again to rebuild it.") from None
    return Results(store.folder, index, {key: record for key in keys if (record := store.load(key))})
