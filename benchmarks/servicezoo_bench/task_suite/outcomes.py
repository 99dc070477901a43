"""What one agent scored on each task, whether in a sweep just run or in the reference results."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from servicezoo_bench.sweep.results import Results
from servicezoo_bench.task_suite.protocol import SPANS, TASKS, Task
from servicezoo_core.io.schema import Schema


class Outcome(Schema):
    """One agent on one task. It has scores only if every seed has one: a mean of the rest would flatter."""

    status: Literal["ok", "unsupported", "failed"]
    reason: str = ""
    seeds: list[int] = []  # noqa: RUF012 - pydantic copies defaults
    scores: list[float] = []  # noqa: RUF012
    curves: list[list[float]] = []  # noqa: RUF012 - [seed, span]; empty if it reported nothing on the way
    use: str = ""  # the learner's or the rule's name in a spec
    settings: dict[str, Any] = {}  # noqa: RUF012
    metrics: dict[str, float] = {}  # noqa: RUF012 - means over seeds
    code: str = ""  # a hash of ServiceZoo's source
    versions: dict[str, str] = {}  # noqa: RUF012


Outcomes = Mapping[str, Outcome]  # by task


def _curve(task: Task, record: Mapping[str, Any]) -> list[float]:
    values = [point[task.curve_metric] for point in record["curve"]]
    if len(values) == 1 and not record["metrics"].get("steps"):  # a rule, on a problem that stands still
        return values * SPANS
    if len(values) < 2:
        return []
    # A score that came over a tenth of the budget late does not count yet. Before the first, play is random.
    shares = (
        np.array([point["steps"] for point in record["curve"][:-1]]) / record["config"]["budget"]["steps"]
    )
    due = np.arange(1, len(shares) + 1) / len(shares) + 1 / SPANS
    known = np.minimum(np.searchsorted(shares, due, side="right"), np.arange(1, len(shares) + 1))
    return np.array([0.0, *values])[known].reshape(SPANS, -1).mean(axis=1).tolist()


def _outcome(task: Task, runs: Mapping[int, Mapping[str, Any]]) -> Outcome:
    for seed, record in runs.items():
        if record["status"] == "unsupported":
            return Outcome(status="unsupported", reason=record["error"])
        if record["status"] != "ok":
            return Outcome(status="failed", reason=f"seed {seed}: {record.get('error', 'not run')}")
        if record["metrics"].get(task.metric) is None:
            remedy = "A batched learner must call report(policy) at least once in each tenth of its budget."
            return Outcome(status="failed", reason=f"seed {seed} has no {task.metric}. {remedy}")
    first, curves = next(iter(runs.values())), [_curve(task, record) for record in runs.values()]
    metrics = {name: [one["metrics"].get(name) for one in runs.values()] for name in first["metrics"]}
    return Outcome(
        status="ok",
        seeds=list(runs),
        scores=metrics[task.metric],
        curves=curves if all(curves) else [],
        use=first["config"]["learner"],
        settings=first["config"]["learner_settings"],
        metrics={name: math.fsum(each) / len(each) for name, each in metrics.items() if None not in each},
        code=first["config"]["code"]["servicezoo"],
        versions=first["versions"],
    )


def outcomes_of(results: Results) -> dict[str, dict[str, Outcome]]:
    """By learner and task, for a sweep whose experiments are the suite's tasks."""
    found: dict[str, dict[str, Outcome]] = {}
    for cell in results.index["cells"]:
        runs = {seed: results.records.get(key, {"status": "missing"}) for seed, key in cell["runs"]}
        found.setdefault(cell["learner"], {})[cell["experiment"]] = _outcome(TASKS[cell["experiment"]], runs)
    return found


def scored(outcomes: Outcomes, tasks: Iterable[str]) -> list[str]:
    """Those of `tasks` that have scores."""
    return [task for task in tasks if task in outcomes and outcomes[task].status == "ok"]


def matrix(outcomes: Outcomes, tasks: Iterable[str]) -> np.ndarray:
    """Scores [seed, task]."""
    return np.transpose([outcomes[task].scores for task in tasks])
