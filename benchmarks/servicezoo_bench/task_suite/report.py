"""The suite's report: its tables, its sections, and the scores in marl-eval's layout."""

import functools
import math
from typing import Any

import numpy as np

from servicezoo_bench.report.section import Section
from servicezoo_bench.report.tables import Entry, Measured, Table
from servicezoo_bench.sweep.statistics import Estimate, estimate
from servicezoo_bench.task_suite import figures
from servicezoo_bench.task_suite.aggregates import aggregate, improvement
from servicezoo_bench.task_suite.comparison import Comparison, Group
from servicezoo_bench.task_suite.outcomes import Outcome, scored
from servicezoo_bench.task_suite.protocol import SPANS, TASKS
from servicezoo_bench.task_suite.reference import PAPER, RULE, Reference

DEFINITIONS = {
    "score": "the mean of (quality - random) / (optimum - random): 0 for random play, 1 at the optimum",
    "IQM": "the mean of the middle half of all runs on these tasks",
    "intervals": "95% bootstrap intervals, with seeds resampled within each task. Few seeds make them narrow",
    RULE: "the policy of a few lines that did best on the tuning seed. It does not learn, and on the graphs "
    "and the network it reads advertised QoS, which the fixed track's learners are not shown",
    f"NAME{PAPER}": "with its paper's constants; the others were tuned on a seed of their own",
}
_WITHOUT_SCORE = {"unsupported": "n/a", "failed": "failed"}


def _point(value: float) -> Measured:
    return Measured(Estimate(value, math.nan, math.nan, 1), ".2f")


def _cell(outcome: Outcome | None) -> Entry:
    if outcome is None or outcome.status != "ok":
        return "n/a" if outcome is None else _WITHOUT_SCORE[outcome.status]
    return _point(float(np.mean(outcome.scores)))


def score_table(comparison: Comparison, group: Group) -> Table:
    """Entrants by tasks, with the best of each column in bold."""
    iqms = {name: Measured(group.iqm(name), ".2f") for name in group.entrants}
    rows: list[list[Entry]] = [
        [name, *map(_cell, map(outcomes.get, group.asked)), iqms.get(name, "n/a")]
        for name, outcomes in comparison.everyone.items()
        if name == comparison.agent or scored(outcomes, group.asked)
    ]
    shown = np.round(
        [[-np.inf if isinstance(one, str) else one.estimate.value for one in row] for row in rows], 2
    )
    bold = frozenset(map(tuple, np.argwhere((shown == shown.max(axis=0)) & np.isfinite(shown)).tolist()))
    left_out = [task for task in group.asked if task not in group.tasks]
    note = f"Every IQM here leaves out {', '.join(left_out)}, where the agent has no score." * bool(left_out)
    return Table(f"scores-{group.name}", [f"{group.name} track", *group.asked, "IQM"], rows, note, bold=bold)  # type: ignore[arg-type]


def reference_tables(reference: Reference) -> list[Table]:
    """The baselines alone, with a table for each track."""
    comparison = Comparison(None, {}, reference, list(TASKS))
    run = {task for outcomes in reference.values() for task in outcomes}
    return [score_table(comparison, group) for group in comparison.tracks if run & set(group.asked)]


def _task_table(comparison: Comparison) -> Table:
    rows: list[list[Entry]] = []
    for name, outcome in comparison.outcomes.items():
        found: Entry = (
            Measured(estimate(outcome.scores), ".3f") if outcome.scores else _WITHOUT_SCORE[outcome.status]
        )
        used = [
            f"{outcome.metrics[key]:,.0f}" if key in outcome.metrics else ""
            for key in ("steps", "cpu_seconds")
        ]
        rows.append([name, TASKS[name].capability, found, *used, outcome.reason])
    return Table(
        "tasks", ["task", "tests", "score", "env steps used", "CPU seconds", "why there is no score"], rows
    )


def _estimates(name: str, label: str, rows: list[tuple[Group, dict[str, Estimate]]]) -> Table:
    lines: list[list[Entry]] = [
        [group.title, entrant, Measured(found, ".3f")]
        for group, each in rows
        for entrant, found in each.items()
    ]
    return Table(name, ["tasks", "entrant", label], lines)


def improvements(comparison: Comparison, group: Group) -> dict[str, Estimate]:
    """The chance that the agent beats each baseline on the group's tasks."""
    if comparison.agent not in group.entrants:
        return {}
    ours, others = (
        group.scores(comparison.agent),
        [name for name in group.entrants if name != comparison.agent],
    )
    return {name: aggregate(improvement, ours, group.scores(name)) for name in others}


def sections(comparison: Comparison) -> list[Section]:
    """The parts of the page."""

    def drawn(draw: Any, *arguments: Any) -> Any:
        return functools.partial(draw, comparison, *arguments)

    iqms = [(group, {name: group.iqm(name) for name in group.entrants}) for group in comparison.groups]
    beats = [(group, found) for group in comparison.groups if (found := improvements(comparison, group))]
    chance = "probability that the agent is better"
    parts = [
        Section(
            "Normalized scores",
            "Means over seeds. n/a marks a task that an entrant cannot take.",
            [score_table(comparison, group) for group in comparison.tracks],
        ),
        Section(
            "Strengths by capability",
            "Each task tests one thing.",
            figures={"capabilities": drawn(figures.capabilities)},
        ),
        Section(
            "Interquartile mean",
            "Over all runs on a group's tasks.",
            [_estimates("iqm", "IQM", iqms)],
            {"iqm": drawn(figures.intervals, iqms, "IQM of normalized scores", 1.0)},
        ),
        Section(
            "Performance profiles",
            "A curve that lies above another is better at every level.",
            figures={"profiles": drawn(figures.profiles)},
        ),
        Section(
            "Sample efficiency",
            "The policy's score during training. A batched learner counts as random until it reports, "
            "and has no curve if it never does.",
            figures={"sample-efficiency": drawn(figures.efficiency)},
        ),
    ]
    if beats:
        picture = {"improvement": drawn(figures.intervals, beats, chance, 0.5)}
        about = "The chance that a run of the agent beats a run of the baseline, on a task drawn at random."
        parts.append(
            Section("Probability of improvement", about, [_estimates("improvement", chance, beats)], picture)
        )
    return [
        *parts,
        Section(
            "The agent's runs", "Its mean score on each task, and what a run used.", [_task_table(comparison)]
        ),
    ]


def _marl_eval_runs(outcome: Outcome, budget: int) -> dict[str, Any]:
    runs = {}
    for place, (seed, score) in enumerate(zip(outcome.seeds, outcome.scores, strict=True)):
        steps = {
            f"step_{span + 1}": {
                "step_count": round(budget * (span + 0.5) / SPANS),
                "normalized_score": [value],
            }
            for span, value in enumerate(outcome.curves[place] if outcome.curves else ())
        }
        runs[f"run_{seed}"] = steps | {"absolute_metrics": {"normalized_score": [score]}}
    return runs


def marl_eval(comparison: Comparison, scale: float) -> dict[str, Any]:
    """Track, task, entrant, run and step, as marl-eval nests them. `scale` is that of the agent's budgets."""
    return {
        f"servicezoo_{group.name}": {
            task: {
                name: _marl_eval_runs(
                    outcomes[task], round(TASKS[task].steps * (scale if name == comparison.agent else 1))
                )
                for name, outcomes in group.entrants.items()
            }
            for task in group.tasks
        }
        for group in comparison.tracks
    }
