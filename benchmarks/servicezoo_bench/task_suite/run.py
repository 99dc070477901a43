"""`suite`: any agent on the tasks, beside the baselines."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from servicezoo_bench.api import bench
from servicezoo_bench.formats import to_json
from servicezoo_bench.report.page import page_files
from servicezoo_bench.report.tables import Table
from servicezoo_bench.reporting import provenance
from servicezoo_bench.sweep.results import Results
from servicezoo_bench.sweep.statistics import Estimate, estimate
from servicezoo_bench.task_suite import protocol, report
from servicezoo_bench.task_suite.aggregates import aggregate, iqm
from servicezoo_bench.task_suite.comparison import Comparison
from servicezoo_bench.task_suite.outcomes import matrix, outcomes_of, scored
from servicezoo_bench.task_suite.reference import load_reference
from servicezoo_core.checks import number
from servicezoo_core.io.files import FilePath


@dataclasses.dataclass(frozen=True, repr=False)
class SuiteResults:
    """What `suite` returns. A notebook shows its tables.

    Attributes:
        sweep: The runs behind it.
        scale: The share of the protocol's budgets that the agent had.
        quick: Whether this was the short form.

    Examples:
        >>> import tempfile
        >>> from servicezoo_bench import suite
        >>> options = {"tasks": "drift", "quick": True, "workers": 1, "report": False}
        >>> results = suite("random-agent", tempfile.mkdtemp(), **options)
        >>> list(results.scores), abs(results.iqm) < 0.3
        (['drift'], True)
    """

    sweep: Results
    scale: float
    quick: bool

    @functools.cached_property
    def comparison(self) -> Comparison:
        """The agent's outcomes and the baselines'."""
        ((name, outcomes),) = outcomes_of(self.sweep).items()
        budget = f", {self.scale:g}x budget" if self.scale != 1 else ""
        return Comparison(f"{name} (yours{budget})", outcomes, load_reference(), list(outcomes))

    @property
    def scores(self) -> dict[str, float]:
        """The mean normalized score on each task that has one."""
        outcomes = self.comparison.outcomes
        return {task: float(np.mean(outcomes[task].scores)) for task in scored(outcomes, outcomes)}

    @property
    def missing(self) -> dict[str, str]:
        """Why each of the other tasks has none."""
        return {task: one.reason for task, one in self.comparison.outcomes.items() if one.status != "ok"}

    @property
    def failed(self) -> list[str]:
        """Those of `missing` on which a run failed. The agent refused the others."""
        return [task for task, one in self.comparison.outcomes.items() if one.status == "failed"]

    @property
    def _iqm(self) -> Estimate:
        if not self.scores:
            return Estimate(math.nan, math.nan, math.nan, 0)
        return aggregate(iqm, matrix(self.comparison.outcomes, self.scores))

    @property
    def iqm(self) -> float:
        """The interquartile mean of the runs on the tasks of `scores`. Compare it on the same tasks only."""
        return self._iqm.value

    @property
    def departures(self) -> list[str]:
        """The ways in which this run is not the standard protocol, for anyone who quotes it."""
        seeds = [seed for seed, _ in self.sweep.index["cells"][0]["runs"]]
        found = ["A quick run, to try the agent out. Its scores are no evidence."] * self.quick
        if self.scale != 1:
            found.append(f"The agent had {self.scale:g}x the baselines' budgets.")
        if seeds != list(range(protocol.SEEDS)):
            found.append(f"Its seeds are {seeds}, and the baselines' 0 to {protocol.SEEDS - 1}.")
        if self.missing:
            found.append(f"It has no score on {', '.join(self.missing)}, which every aggregate leaves out.")
        return found

    def tables(self) -> list[Table]:
        """The table of scores for each track."""
        return [report.score_table(self.comparison, group) for group in self.comparison.tracks]

    def summary(self) -> dict[str, Any]:
        """The results as plain values, as `servicezoo suite --json` prints them."""
        comparison, tasks = self.comparison, {}
        for name, outcome in comparison.outcomes.items():
            mean, task = estimate(outcome.scores), protocol.TASKS[name]
            baselines = {
                n: np.mean(one[name].scores) for n, one in comparison.reference.items() if name in one
            }
            tasks[name] = {"score": mean.value, "interval": [mean.low, mean.high], "reference": baselines}
            tasks[name] |= outcome.model_dump(include={"status", "reason", "seeds", "scores", "settings"})
            tasks[name] |= {
                "track": task.track,
                "capability": task.capability,
                "steps": math.ceil(task.steps * self.scale),
            }
        groups = {
            group.name: {
                "tasks": group.tasks,
                "iqm": {name: group.iqm(name)._asdict() for name in group.entrants},
                "improvement": {
                    name: one._asdict() for name, one in report.improvements(comparison, group).items()
                },
            }
            for group in comparison.groups
        }
        return {
            "protocol": protocol.VERSION,
            "agent": comparison.agent,
            "scale": self.scale,
            "quick": self.quick,
            "departures": self.departures,
            "tasks": tasks,
            "iqm": self.iqm,
            "iqm_interval": self._iqm[1:3],
            "iqm_tasks": list(self.scores),
            "missing": self.missing,
            "groups": groups,
            "out": str(self.sweep.folder),
            "report": str(self.sweep.folder / "report.html"),
        }

    def _files(self) -> Iterator[tuple[str, bytes]]:
        title = f"{self.comparison.agent} on the ServiceZoo suite, version {protocol.VERSION}"
        parts = report.sections(self.comparison)
        yield from page_files(
            title, " ".join(self.departures), [provenance(self.sweep)], report.DEFINITIONS, parts
        )
        yield "tables/marl-eval.json", to_json(report.marl_eval(self.comparison, self.scale)).encode()
        yield (
            "tables/suite.json",
            to_json({"format": "servicezoo.suite-result", "version": 1} | self.summary()).encode(),
        )

    def __repr__(self) -> str:
        tasks = f"{len(self.scores)} of {len(protocol.TASKS)} tasks"
        return f"SuiteResults(iqm={self.iqm:.3f} on {tasks}, in {str(self.sweep.folder)!r})"

    def _repr_html_(self) -> str:
        return "".join(
            [*(f"<p>{text}</p>" for text in self.departures), *(table.html() for table in self.tables())]
        )


def suite(
    agent: str | Callable[..., Any],
    out: FilePath | None = None,
    *,
    tasks: str | Iterable[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    tune: Mapping[str, Sequence[Any]] | None = None,
    seeds: int | Sequence[int] | None = None,
    seed: int = 0,
    scale: float = 1.0,
    quick: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    save_agents: bool = False,
    report: bool = True,
    progress: bool | None = None,
) -> SuiteResults:
    """Train and score an agent on the suite's tasks, and write a report that sets it beside the baselines.

    Args:
        agent: A learner's name, "module:factory", or the class or function itself. It is made as
            `factory(env, seed=..., **settings)`, and learns on dicts or on batches, as in any sweep.
        out: The folder; by default results/suite-AGENT. Runs that it holds are not repeated.
        tasks: Names of tasks, or "fixed" or "unseen" for a track. By default all twelve.
        settings: Keywords for the agent.
        tune: Lists of values for further keywords. Each task takes the best on its tuning seed.
        seeds: A count or a list, in place of the protocol's five.
        seed: Is added to every seed.
        scale: Multiplies every budget. The report says so.
        quick: Run a short form, which shows that the agent works and no more.
        workers: The runs at once; by default one for each CPU. With 1, they run in this process.
        ray: The address of a Ray cluster to run on.
        save_agents: Keep each run's final learner, for `results.sweep.load_agent`.
        report: With False, write only the runs and their CSV files.
        progress: Whether to show a bar; by default, on a terminal.

    Returns:
        The results. A task that the agent cannot take, or on which a run fails, is among their `missing`.

    Examples:
        >>> import tempfile
        >>> from servicezoo_bench import suite
        >>> options = {"tasks": "drift,deception", "quick": True, "workers": 1, "report": False}
        >>> results = suite("q-learning", tempfile.mkdtemp(), **options)
        >>> list(results.scores), list(results.missing)
        (['drift'], ['deception'])
    """
    scale = number("scale", scale, 1e-4, 1e4) * (protocol.QUICK_SCALE if quick else 1)
    name = agent if isinstance(agent, str) else getattr(agent, "__name__", type(agent).__name__)
    grid = {
        key: list(values) if isinstance(values, tuple) else values for key, values in (tune or {}).items()
    }
    learner = {"use": agent, "name": name, "settings": dict(settings or {}), "tune": grid}
    experiments = [task.experiment([learner], scale, quick) for task in protocol.chosen_tasks(tasks)]
    folder = "suite-" + re.sub(r"[^\w.-]+", "-", name) + "-quick" * quick
    sweep = bench(
        {"title": f"{name} on the suite", "experiments": experiments},
        Path("results", folder) if out is None else out,
        workers=workers,
        ray=ray,
        seeds=(protocol.QUICK_SEEDS if quick else protocol.SEEDS) if seeds is None else seeds,
        seed=seed,
        save_agents=save_agents,
        report=report and (lambda results: SuiteResults(results, scale, quick)._files()),
        progress=progress,
    )
    return SuiteResults(sweep, scale, quick)
