"""The paper's three figures: demand functions, individual utilities, and welfare."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ipa_envs.calls import name_of
from ipa_envs.welfare import MEASURES, Welfare
from servicezoo_core.checks import whole
from servicezoo_core.io.display import new_figure, plot_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PANELS = 64


def _against_own_price(function: Any, resource: int) -> tuple[np.ndarray, np.ndarray]:
    """One resource's prices, and its demand there [price, the other prices]."""
    own = np.moveaxis(function.table[..., resource], resource, 0)
    return function.axes[resource], own.reshape(len(own), -1)


def plot_demands(functions: Sequence[Any], *, trend: bool = True) -> "Figure":
    """Draw a panel for each demand function and resource. Lines are means over the other prices.

    Args:
        functions: `DemandFunction`s.
        trend: Whether to draw each one's trend too.

    Returns:
        The figure.

    Examples:
        >>> import ipa_envs
        >>> len(ipa_envs.plot_demands([ipa_envs.DemandFunction.sample("eager")]).axes)
        1
    """
    if not all(hasattr(function, "trend") for function in functions):
        raise ValueError("only a DemandFunction can be plotted; see DemandFunction.sample")
    panels = [(function, resource) for function in functions for resource in range(function.n_resources)]
    columns = min(whole("the number of panels", len(panels), 1, MAX_PANELS), 2 if len(panels) <= 4 else 4)
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(1 + 3 * columns, 0.6 + 2.2 * rows)
    for place, (function, resource) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        prices, demands = _against_own_price(function, resource)
        if function.interpolate:
            axes.plot(prices, demands.mean(axis=1), color="C0")
        else:
            axes.plot(prices, demands, ".", color="C0", markersize=3)
        if trend:
            prices, demands = _against_own_price(function.trend(), resource)
            axes.plot(prices, demands.mean(axis=1), color="C1", label="trend")
        which = f", resource {resource}" if function.n_resources > 1 else ""
        axes.set_title(plot_text(name_of(function) + which), fontsize="medium")
        top = np.atleast_1d(function.max_demand)[resource] or 1.0
        axes.set(xlabel="price", ylabel="demand", ylim=(-0.04 * top, 1.04 * top))
    if trend:
        figure.axes[0].legend(frameon=False)
    return figure


def plot_utilities(names: Sequence[str], table: np.ndarray) -> "Figure":
    """`table` has the utility of each entrant against each opponent, and last against all on average."""
    figure = new_figure(2.6 + 0.55 * len(names), 1.8 + 0.36 * len(names))
    axes = figure.subplots()
    image: Any = axes.imshow(table, cmap="Blues", aspect="auto", vmin=min(table.min(), 0.0))
    for (row, column), value in np.ndenumerate(table):
        color = "white" if image.norm(value) > 0.6 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=color, fontsize="small")
    labels = [plot_text(name) for name in names]
    axes.axvline(len(names) - 0.5, color="white", linewidth=4)
    axes.set_xticks(range(len(names) + 1), [*labels, "mean"], rotation=40, ha="right")
    axes.set_yticks(range(len(names)), labels)
    axes.set(title="Individual utility", xlabel="against")
    return figure


def plot_welfare(pairings: Mapping[str, Welfare], optimum: Welfare | None = None) -> "Figure":
    """Draw a panel for each measure of welfare, with a bar for each kind of pairing.

    Args:
        pairings: The welfare of each, by its label.
        optimum: Drawn as a dashed line.

    Returns:
        The figure.

    Examples:
        >>> import ipa_envs
        >>> len(ipa_envs.plot_welfare({"even": ipa_envs.social_welfare([0.5, 0.5])}).axes)
        3
    """
    figure = new_figure(9.0, 1.2 + 0.35 * len(pairings))
    for axes, measure in zip(figure.subplots(1, len(MEASURES), sharey=True), MEASURES, strict=True):
        bars = axes.barh(list(map(plot_text, pairings)), [one.by(measure) for one in pairings.values()])
        backing = {"facecolor": "white", "linewidth": 0, "pad": 1}  # hides the optimum's line
        axes.bar_label(bars, fmt="%.3g", padding=3, fontsize="small", bbox=backing)
        if optimum is not None:
            axes.axvline(optimum.by(measure), color="C1", linestyle="--")
            axes.set_xlabel(f"optimum {optimum.by(measure):.4g} (dashed)")
        axes.set_title(measure.capitalize())
        axes.margins(x=0.25)
    figure.axes[0].invert_yaxis()
    return figure
