"""Text and pictures of one round of the marketplace, and of welfare over an episode."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from servicezoo_core.game import World
from servicezoo_core.io.display import new_figure, plot_text, printable
from wsc_envs.marketplace.problem import MarketplaceProblem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LABELLED_TASKS = 10


class Round(NamedTuple):
    """A copy of what there is to show after a round."""

    problem: MarketplaceProblem
    number: int
    welfare: float
    load: np.ndarray  # [service]
    price: np.ndarray  # [service] for the next round


def round_of(problems: Sequence[MarketplaceProblem], world: World, env: int) -> Round:
    state, exists = world.state, world.model.capacity[0] > 0
    played = int(world.frame.cycles[env]), float(world.info.value[env].sum())
    return Round(problems[state.problem[env]], *played, state.load[env][exists], state.price[env][exists])


def _heading(shown: Round) -> str:
    rationed = shown.load[shown.load > shown.problem.capacity].sum()
    clients = f"{rationed} of {shown.problem.n_clients} clients rationed"
    return f"Round {shown.number}: welfare {shown.welfare:.2f}, {clients}"


def describe_round(shown: Round) -> str:
    problem, lines = shown.problem, [_heading(shown)]
    for row in np.flatnonzero(shown.load + shown.price).tolist():
        name = f"{problem.services.tasks[row]}, {problem.services.name(row)}"  # type: ignore[index]
        lines.append(
            f"{name}: load {shown.load[row]} of {problem.capacity[row]}, price {shown.price[row]:.3f}"
        )
    return "\n".join(map(printable, lines))


def draw_round(shown: Round, figure: "Figure") -> "Figure":
    """Loads against capacities, above prices against values. A task's best advertised service is leftmost."""
    problem, (top, bottom) = shown.problem, figure.subplots(2, 1, sharex=True, height_ratios=(3, 2))
    n_tasks, value = len(problem.tasks), problem.qos @ np.abs(problem.weights).mean(axis=0)
    task = np.arange(n_tasks).repeat(problem.counts)
    slots = np.empty(len(task), np.int64)
    slots[np.lexsort((-value, task))] = np.arange(len(task)) + task  # with a gap after each task
    edges = (np.arange(slots.max() + 1)[:, None] + [-0.42, 0.42]).ravel()

    def bars(axes: object, heights: np.ndarray, color: str, label: str) -> None:
        # One patch for all the bars, since there may be thousands.
        steps = np.zeros(len(edges) - 1)
        steps[2 * slots] = heights
        axes.stairs(steps, edges, fill=True, color=color, linewidth=0, label=label)  # type: ignore[attr-defined]

    bars(top, np.minimum(problem.capacity, problem.largest_group), "0.85", "free")
    bars(top, shown.load, "C3", "beyond capacity")
    bars(top, np.minimum(shown.load, problem.capacity), "C0", "within capacity")
    bars(bottom, value, "0.85", "mean advertised value")
    if (problem.delivery < 1).any():
        bars(bottom, value * problem.delivery, "0.62", "delivered")
    bars(bottom, shown.price, "C1", "price")
    top.set(ylabel="Callers", ylim=(0, max(min(problem.largest_group, 8), shown.load.max()) * 1.15))
    top.yaxis.get_major_locator().set_params(integer=True)
    top.set_title(_heading(shown), fontsize=10)
    bottom.set(ylabel="Per call", ylim=(0, max(value.max(), shown.price.max(), 1e-9) * 1.35))
    named = range(n_tasks if n_tasks <= MAX_LABELLED_TASKS else 0)
    labels = [plot_text(printable(problem.tasks[one]))[:20] for one in named]
    bottom.set_xticks([slots[task == one].mean() for one in named], labels)
    for axes in (top, bottom):
        axes.legend(loc="upper right", ncols=3, frameon=False, fontsize=8, borderaxespad=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(axis="x", length=0)
    return figure


def welfare_figure(welfare: np.ndarray, optimum: np.ndarray, random: float) -> "Figure":
    """Each round's welfare, between that of random play and the optimum."""
    figure, rounds = new_figure(), np.arange(1, len(welfare) + 1)
    axes, marker = figure.add_subplot(), "o" if len(welfare) == 1 else ""
    axes.plot(rounds, optimum, color="0.2", linestyle="--", marker=marker, label="optimum")
    axes.plot(rounds, welfare, color="C0", marker=marker, label="policy")
    axes.axhline(random / len(welfare), color="0.6", linestyle=":", label="random")
    axes.set(xlabel="Round", ylabel="Welfare")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure
