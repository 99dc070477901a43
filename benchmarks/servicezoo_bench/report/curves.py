"""Learning curves: the mean over seeds, in a band for its interval."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas

from servicezoo_bench.sweep.statistics import interval
from servicezoo_core.io.display import new_figure, plot_text, printable
from servicezoo_core.scores import Metric

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PANELS = 6  # rows of one figure
BAND_RESAMPLES = 1000
_DASHES = ("-", "-.", ":")


def _label(name: str) -> str:
    text = printable(name)
    return plot_text(text if len(text) <= 60 else text[:57] + "...")


def _draw(axes: Any, points: pandas.DataFrame, x: str, y: str, style: dict[str, str]) -> None:
    points = points.dropna(subset=y)
    if points.empty:
        return
    if not points["invocations"].any():  # a baseline, which does not train
        axes.axhline(points[y].mean(), color=style["color"], linestyle="--", linewidth=1)
        return
    values = points.pivot(index="seed", columns="step", values=y).dropna(axis=1)
    positions = points.groupby("step")[x].mean()[values.columns].to_numpy()
    axes.plot(positions, values.mean().to_numpy(), marker="o" if len(positions) == 1 else "", **style)
    if len(values) > 1 and values.size:
        low, high = interval(values.to_numpy(), resamples=BAND_RESAMPLES)
        axes.fill_between(positions, low, high, color=style["color"], alpha=0.2, linewidth=0)


def plot_curves(
    curves: pandas.DataFrame, by: str, unit: str, scores: Sequence[str], metrics: Mapping[str, Metric]
) -> "Figure":
    """A row for each env, with a curve for each learner; with `by="learner"`, the other way round.

    A row shows the first of `scores` that its runs have. `unit` is that of the budget.
    """
    from matplotlib.lines import Line2D
    from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

    series = "learner" if by == "env" else "env"
    names = curves[series].unique()
    styles: dict[str, Any] = {
        name: {"color": f"C{k % 10}", "linestyle": _DASHES[k // 10 % 3]} for k, name in enumerate(names)
    }
    labels = list(map(_label, names))
    columns = min(max(150 // (max(map(len, labels)) + 8), 1), len(labels))
    panels = curves.groupby(by, sort=False)
    figure = new_figure(11.0, 0.3 + 0.22 * -(-len(names) // columns) + 2.6 * panels.ngroups)
    for row, (title, panel) in zip(figure.subplots(panels.ngroups, 3, squeeze=False), panels, strict=True):
        score = next(name for name in scores if name in panel and panel[name].count())
        first = "steps" if unit == "steps" else "episodes"
        plots = (first, "online_return"), (first, score), ("invocations", score)
        for axes, (x, y) in zip(row, plots, strict=True):
            for name, points in panel.groupby(series, sort=False) if y in panel else ():
                _draw(axes, points, x, y, styles[name])
            axes.set(
                xlabel="env steps" if x == "steps" else x,
                ylabel="online discounted return" if y == "online_return" else _label(metrics[y].label),
            )
            axes.set_xlim(left=0)
            axes.xaxis.set(
                major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5, steps=[1, 2, 5, 10])
            )
            axes.spines[["top", "right"]].set_visible(False)
            if y in metrics and metrics[y].format.endswith("%"):
                axes.yaxis.set_major_formatter(PercentFormatter(1.0))
                axes.set_ylim(bottom=0 if panel[y].min() >= 0 else None)
        row[0].set_title(_label(title), loc="left", fontsize="medium", fontweight="bold")
    trains = curves.groupby(series)["invocations"].any()
    handles = [
        Line2D([], [], **styles[name] | ({} if trains[name] else {"linestyle": "--"})) for name in names
    ]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure
