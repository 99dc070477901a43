"""An experiment's part of the report: its table, its paired comparison and its learning curves."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas

from servicezoo_bench.jobs.budget import UNITS
from servicezoo_bench.jobs.metrics import METRICS, WAITS
from servicezoo_bench.report.curves import MAX_PANELS, plot_curves
from servicezoo_bench.report.section import Section
from servicezoo_bench.report.tables import Entry, Measured, Table
from servicezoo_bench.sweep.results import Results
from servicezoo_bench.sweep.statistics import MIN_SEEDS, estimate, interquartile_mean
from servicezoo_core.scores import Metric

MAX_FIGURES = 8  # of one experiment
MAX_COLUMNS = 8  # of an overview, and of an env's own metrics
_PATCHY = "Some figures are undefined on some seeds: summary.csv has the counts."
# By default, these stand before and after an env's own metrics.
_SCORES = ("deviation", "normalized", "best_rule", "greedy_return", "vs_random")
_TRAINING = ("online_return", "regret", "episodes_to_converge")

Metrics = Mapping[str, Metric]


def _safe(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:60].strip("-")


def file_names(results: Results) -> list[str]:
    """A safe and distinct name for each experiment's files."""
    names = (_safe(one["name"].replace("_", "-")) for one in results.index["experiments"])
    return [f"{place}-{name}".strip("-") for place, name in enumerate(names, 1)]


def shown_metrics(results: Results, experiment: dict[str, Any], runs: pandas.DataFrame) -> list[str]:
    """Those asked for that apply to some run. A time to wait comes with how often the wait ended."""

    def applies(name: str) -> bool:
        return any(one in runs and runs[one].count() for one in (name, WAITS.get(name)))

    own = [name for name in results.metrics if name not in METRICS and applies(name)][:MAX_COLUMNS]
    asked = filter(applies, experiment["metrics"] or (*_SCORES, *own, *_TRAINING))
    return list(dict.fromkeys(one for name in asked for one in (name, WAITS.get(name, name)) if one in runs))


def _distinct(values: pandas.Series) -> str:
    return ", ".join(map(str, values.dropna().unique()))


def _is_cut_short(runs: pandas.DataFrame, metric: str) -> bool:
    """Whether `metric` is a time to wait, and some of these runs ended before the wait did."""
    return metric in WAITS and bool((runs[WAITS[metric]] < 1).any())


def _measured(
    runs: pandas.DataFrame, metric: str, metrics: Metrics, statistic: Callable[..., Any] = np.mean
) -> Measured:
    note = f"{runs[WAITS[metric]].mean():.0%} {WAITS[metric]}" if _is_cut_short(runs, metric) else ""
    return Measured(estimate(runs[metric], statistic), metrics[metric].format, note)


def _main_table(name: str, runs: pandas.DataFrame, shown: list[str], metrics: Metrics) -> Table:
    header = ["env", "learner", "form; reward", "seeds", *(metrics[metric].label for metric in shown)]
    rows, patchy = [], False
    for (env, learner), cell in runs.groupby(["env", "learner"], sort=False):
        done = int((cell["status"] == "ok").sum())
        row: list[Entry] = [
            env + (" (optimum not exact)" if cell["exact"].eq(False).any() else ""),
            learner,
            "; ".join(filter(None, (_distinct(cell["form"]), _distinct(cell["reward"])))),
            str(done) if done == len(cell) else f"{done} of {len(cell)}",
            *(_measured(cell, metric, metrics) for metric in shown),
        ]
        if shown:
            row.insert(5, _measured(cell, shown[0], metrics, interquartile_mean))
        rows.append(row)
        patchy |= any(0 < cell[metric].count() < done for metric in shown if metric not in WAITS)
    if shown:
        header.insert(5, f"{header[4]}, IQM")
    players = [at for at, metric in enumerate(shown, 5) if metric.startswith("return.") and at > 6]
    return Table(name, header, rows, _PATCHY if patchy else "", essential=(0, 1, 3, 4, 6, *players))


def _overviews(name: str, runs: pandas.DataFrame, shown: list[str], metrics: Metrics) -> list[Table]:
    """Learners by envs, for the first two metrics, where that is easier to read than a row for each pair."""
    envs, learners = runs["env"].unique().tolist(), runs["learner"].unique().tolist()
    if not 2 <= len(envs) <= MAX_COLUMNS or len(learners) < 3:
        return []
    cells, tables = dict(iter(runs.groupby(["learner", "env"]))), []
    for metric in shown[:2]:
        rows: list[list[Entry]] = [
            [learner, *(_measured(cells[learner, env], metric, metrics) for env in envs)]
            for learner in learners
        ]
        tables.append(Table(f"{name}-{_safe(metric)}", [metrics[metric].label, *envs], rows, essential=()))
    return tables


def _comparison(name: str, runs: pandas.DataFrame, metric: str, metrics: Metrics, reference: str) -> Table:
    label, style, _ = metrics[metric]
    rows: list[list[Entry]] = []
    for env, cells in runs.groupby("env", sort=False):
        base = cells[cells["learner"] == reference]
        for learner, cell in cells[cells["learner"] != reference].groupby("learner", sort=False):
            own, other = cell[metric].dropna().align(base[metric].dropna(), join="inner")
            gap = estimate(own - other)
            side = "higher" if gap.low > 0 else "lower" if gap.high < 0 else "no clear difference"
            side = side if gap.n >= MIN_SEEDS else "too few seeds"
            if not gap.n or _is_cut_short(cell, metric) or _is_cut_short(base, metric):
                side = "not comparable"
            ratio = f"{own.mean() / other.mean():.3g}" if other.mean() > 0 else "n/a"
            rows.append([env, learner, str(gap.n), Measured(gap, "+" + style), ratio, side])
    header = ["env", "learner", "seeds", f"difference in {label}", "ratio of means", "reading"]
    return Table(f"{name}-compared", header, rows, f"Against {reference}, seed by seed.")


def _tuning_table(name: str, tuning: pandas.DataFrame, metrics: Metrics) -> Table:
    rows: list[list[Entry]] = [
        [env, learner, settings, metric, Measured(estimate([mean]), style), "chosen" * chosen]
        for _, env, learner, settings, metric, mean, chosen in tuning.itertuples(index=False)
        for style in [metrics[metric].format if metric in metrics else ".4g"]
    ]
    note = "Means over the tuning seeds, which no other table uses."
    return Table(f"{name}-tuning", ["env", "learner", "tuned", "by", "mean", ""], rows, note)


def _tables(
    results: Results, experiment: dict[str, Any], name: str, runs: pandas.DataFrame, reference: Any
) -> list[Table]:
    """One set for the envs of each main metric, which is the first that an env has."""
    mains = {env: next(iter(shown_metrics(results, experiment, own)), "") for env, own in runs.groupby("env")}
    tables: list[Table] = []
    metrics = results.metrics
    for main, part in runs.groupby(runs["env"].map(mains).to_numpy(), sort=False):
        shown, stem = shown_metrics(results, experiment, part), f"{name}-by-{_safe(main)}" if tables else name
        tables += [*_overviews(stem, part, shown, metrics), _main_table(stem, part, shown, metrics)]
        if reference is not None and shown:
            tables.append(_comparison(stem, part, shown[0], metrics, reference))
    tuning = results.tuning[results.tuning["experiment"] == experiment["name"]]
    return tables + ([_tuning_table(name, tuning, metrics)] if len(tuning) else [])


def experiment_section(results: Results, experiment: dict[str, Any], name: str) -> Section:
    """A learner with less than the whole budget has its own beside its name, wherever that appears."""
    ((unit, budget),) = experiment["budget"].items()
    runs, curves = results.select(experiment["name"]), results.curves
    words = "env steps" if unit == "steps" else unit
    less = runs[runs["budget"] < budget].groupby("learner")["budget"].min()
    labels = {learner: f"{learner} ({amount:,} {words})" for learner, amount in less.items()}
    runs, curves = (
        frame.assign(learner=[labels.get(learner, learner) for learner in frame["learner"]])
        for frame in (runs, curves[curves["experiment"] == experiment["name"]])
    )
    tables = _tables(
        results, experiment, name, runs, labels.get(experiment["compare"], experiment["compare"])
    )
    by, figures = experiment["panels"], {}
    asked = [metric for metric in experiment["metrics"][:1] if metric not in (*_TRAINING, *UNITS)]
    panels, scores = curves[by].unique(), [*asked, *_SCORES, "quality"]
    for start in range(0, min(len(panels), MAX_PANELS * MAX_FIGURES), MAX_PANELS):
        part = curves[curves[by].isin(panels[start : start + MAX_PANELS])]
        figures[f"{name}-{start // MAX_PANELS + 1}" if start else name] = functools.partial(
            plot_curves, part, by, unit, scores, results.metrics
        )
    text = f"{experiment['about'].strip()} Budget: {budget:,} {words}"
    text += (
        ", but for the learners that show less. They have no regret, which is a sum over the budget."
        if labels
        else "."
    )
    if len(panels) > MAX_PANELS * MAX_FIGURES:
        text += f" Only the first {MAX_PANELS * MAX_FIGURES} {by}s are drawn; curves.csv has all."
    return Section(experiment["name"], text.strip(), tables, figures)
