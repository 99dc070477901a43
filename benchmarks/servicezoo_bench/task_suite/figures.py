"""The suite's figures. Every axis shows normalized scores, never returns."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from servicezoo_bench.sweep.statistics import Estimate
from servicezoo_bench.task_suite import aggregates
from servicezoo_bench.task_suite.comparison import Comparison, Group
from servicezoo_bench.task_suite.outcomes import scored
from servicezoo_bench.task_suite.protocol import SPANS, TASKS
from servicezoo_bench.task_suite.reference import DEEP, RANDOM, RULE, TABULAR
from servicezoo_core.io.display import new_figure, plot_text, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = {RANDOM: "0.6", RULE: "C2", "ippo": "C0", "mappo": "C9"}
_COLOURS |= dict(zip(TABULAR, ("C1", "C8", "C4", "C6", "C5"), strict=True))
_BAND_RESAMPLES = 500


def _colour(comparison: Comparison, name: str) -> str:
    return "C3" if name == comparison.agent else _COLOURS.get(name, "0.8")


def _label(name: str) -> str:
    return plot_text(printable(name)[:40])


def _panels(groups: list[Group], heights: list[float], side_by_side: bool) -> tuple["Figure", list[Any]]:
    figure = new_figure(9.0, max(heights) if side_by_side else sum(heights))
    shape = (1, len(groups)) if side_by_side else (len(groups), 1)
    ratios = {} if side_by_side else {"height_ratios": heights, "sharex": True}
    panels = figure.subplots(*shape, squeeze=False, **ratios).ravel().tolist()  # type: ignore[call-overload]
    for axes, group in zip(panels, groups, strict=True):
        axes.set_title(group.title, loc="left", fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def intervals(
    comparison: Comparison, rows: list[tuple[Group, dict[str, Estimate]]], label: str, mark: float
) -> "Figure":
    """A panel for each group, with a point and its interval for each entrant, and a line at `mark`."""
    figure, panels = _panels([group for group, _ in rows], [0.8 + 0.22 * len(one) for _, one in rows], False)
    for axes, (_, estimates) in zip(panels, rows, strict=True):
        axes.axvline(mark, color="0.8", linewidth=1, zorder=0)
        for place, (name, found) in enumerate(estimates.items()):
            axes.plot(
                [found.low, found.high],
                [place] * 2,
                color=_colour(comparison, name),
                linewidth=7,
                alpha=0.6,
                solid_capstyle="butt",
            )
            axes.plot(found.value, place, "k|", markersize=9)
        axes.set_yticks(range(len(estimates)), list(map(_label, estimates)), fontsize="small")
        axes.set_ylim(len(estimates) - 0.4, -0.6)
    panels[-1].set_xlabel(label)
    return figure


def _lines(comparison: Comparison, group: Group) -> Iterator[tuple[str, dict[str, Any]]]:
    """The entrants that get a line: the papers' constants stay in the tables."""
    for name in group.entrants:
        if name == comparison.agent or name in _COLOURS:
            width, style = 2.5 if name == comparison.agent else 1.2, "--" if name in (RANDOM, RULE) else "-"
            yield (
                name,
                {
                    "color": _colour(comparison, name),
                    "linewidth": width,
                    "linestyle": style,
                    "label": _label(name),
                },
            )


def _with_legend(figure: "Figure") -> "Figure":
    handles = {
        str(line.get_label()): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]
    }
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=5, frameon=False, fontsize="small"
    )
    return figure


def profiles(comparison: Comparison) -> "Figure":
    """The share of runs above each score."""
    figure, panels = _panels(comparison.tracks, [3.8], True)
    thresholds = np.linspace(-0.1, 1, 111)
    share = functools.partial(aggregates.profile, thresholds=thresholds)
    for axes, group in zip(panels, comparison.tracks, strict=True):
        for name, style in _lines(comparison, group):
            axes.plot(thresholds, share(group.scores(name)), **style)
            band = aggregates.interval(share, group.scores(name), resamples=_BAND_RESAMPLES)
            axes.fill_between(thresholds, *band, color=style["color"], alpha=0.12, linewidth=0)
        axes.set(xlabel="normalized score", ylabel="share of runs above it", ylim=(-0.02, 1.02))
    return _with_legend(figure)


def efficiency(comparison: Comparison) -> "Figure":
    """The IQM against the share of each task's budget."""
    figure, panels = _panels(comparison.tracks, [3.8], True)
    shares = (np.arange(SPANS) + 0.5) / SPANS
    for axes, group in zip(panels, comparison.tracks, strict=True):
        for name, style in _lines(comparison, group):
            curves = [group.entrants[name][task].curves for task in group.tasks]
            if all(curves):
                spans = np.transpose(curves)  # [span, seed, task]
                axes.plot(shares, aggregates.iqm(spans), **style)
                band = [aggregates.interval(aggregates.iqm, one, resamples=_BAND_RESAMPLES) for one in spans]
                axes.fill_between(shares, *np.transpose(band), color=style["color"], alpha=0.12, linewidth=0)
        axes.set(xlabel="share of the budget of env steps", ylabel="IQM of normalized scores", xlim=(0, 1))
    return _with_legend(figure)


def capabilities(comparison: Comparison) -> "Figure":
    """A row for each task, with the agent's mean score beside those of each kind of baseline."""
    figure = new_figure(9.0, 1.3 + 0.3 * len(comparison.tasks))
    axes, everyone = figure.add_subplot(), comparison.everyone
    kinds: list[tuple[str, Any, str]] = [(RULE, [RULE], "s"), ("best tabular learner", TABULAR, "^")]
    kinds += [(name, [name], marker) for name, marker in zip(DEEP, "ov", strict=True)]
    kinds += [] if comparison.agent is None else [(comparison.agent, [comparison.agent], "*")]
    lowest = -0.25
    for label, names, marker in kinds:
        means: list[Any] = [
            max(
                (np.mean(everyone[n][task].scores) for n in names if scored(everyone.get(n, {}), [task])),
                default=np.nan,
            )
            for task in comparison.tasks
        ]
        style: dict[str, Any] = {
            "color": _colour(comparison, names[0]),
            "markersize": 13 if marker == "*" else 7,
            "alpha": 0.85,
        }
        axes.plot(
            np.maximum(means, lowest), range(len(means)), marker, label=_label(label), clip_on=False, **style
        )
    labels = [f"{TASKS[name].capability} ({name})" for name in comparison.tasks]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_xticks(
        [lowest, 0, 0.25, 0.5, 0.75, 1],
        [f"{lowest} or less", "0\nrandom", "0.25", "0.5", "0.75", "1\noptimum"],
    )
    axes.set(xlim=(lowest, 1.02), ylim=(len(labels) - 0.5, -0.5))
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    return _with_legend(figure)
