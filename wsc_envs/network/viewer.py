"""A binding as text, and as a picture: tasks from left to right, and a row for each site."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from servicezoo_core.io.display import plot_text, printable
from wsc_envs.network.problem import NetworkProblem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OFFERED, _LOCAL, _CROSSING, _MOVED = "#d5dae0", "#1f6fb2", "#d1495b", "#f2a900"
_MOST_LABELS = 30


class Scene(NamedTuple):
    problem: NetworkProblem
    binding: np.ndarray | None  # [task]; None before the first round
    title: str
    moved: np.ndarray  # [task] bool

    def sites(self) -> np.ndarray:
        return self.problem.sites[np.arange(len(self.problem.tasks)), self.binding]

    def caption(self) -> str:
        if self.binding is None:
            return f"{self.title}: nothing is bound"
        costs, value = self.problem.transfer_costs(self.binding), self.problem.value(self.binding)
        return f"{self.title}: services {value + costs.sum():.4g} - transfers {costs.sum():.4g} = {value:.4g}"


def describe(scene: Scene) -> str:
    problem, lines = scene.problem, [scene.caption()]
    if scene.binding is not None:
        width = max(map(len, problem.tasks))
        rows = zip(problem.tasks, problem.first + scene.binding, scene.sites(), scene.moved, strict=True)
        for task, row, site, moved in rows:
            where = f"at site {problem.delays.sites[site]}" + (" (moved)" if moved else "")
            lines.append(f"{task:{width}}  {problem.services.name(row)} {where}")
    return "\n".join(map(printable, lines))


def _short(name: str) -> str:
    name = printable(name.removeprefix("task "))
    return plot_text(name if len(name) <= 14 else f"{name[:8]}…{name[-5:]}")


def draw(scene: Scene, figure: "Figure") -> None:
    """Neighbours that share a site form a level run, so a settled team is a few blue bars."""
    from matplotlib.collections import LineCollection

    problem, axes = scene.problem, figure.add_subplot(xlabel="Task", ylabel="Site")
    n_tasks, n_sites = len(problem.tasks), len(problem.delays.sites)
    size = float(np.clip(min(420 / n_tasks, 170 / n_sites), 1, 8)) ** 2
    axes.set(xlim=(-1, n_tasks), ylim=(n_sites - 0.3, -0.7))
    axes.set_title(plot_text(printable(scene.caption())), fontsize=10, loc="left")
    for axis, names in ((axes.xaxis, problem.tasks), (axes.yaxis, problem.delays.sites)):
        if len(names) <= _MOST_LABELS:
            labels = list(map(_short, names))
            upright = axis is axes.xaxis and max(map(len, labels)) > 2
            axis.set_ticks(range(len(names)), labels, fontsize=7, rotation=90 * upright)
    axes.spines[["top", "right"]].set_visible(False)
    offers = problem.offered.nonzero()[0], problem.sites[problem.offered]
    axes.scatter(*offers, s=size / 3, c=_OFFERED, linewidths=0, label="candidate")

    bound = np.zeros((0, 2)) if scene.binding is None else np.column_stack([range(n_tasks), scene.sites()])
    shown = slice(0 if scene.binding is None else None)
    ends, data = bound[problem.edges[shown]], problem.data[shown]
    widths = 0.3 + 2.7 * np.sqrt(data / (data.max(initial=0) or 1))
    local = ends[:, 0, 1] == ends[:, 1, 1]
    for which, colour, alpha, label in (
        (~local, _CROSSING, 0.45, "data between sites"),
        (local, _LOCAL, 1.0, "data within a site"),
    ):
        lines = LineCollection(list(ends[which]), colors=colour, linewidths=widths[which], alpha=alpha)
        axes.add_collection(lines, autolim=False)
        axes.plot([], [], color=colour, alpha=alpha, label=label)
    moved = scene.moved[shown]
    for which, colour, label in ((~moved, _LOCAL, "bound"), (moved, _MOVED, "just moved")):
        axes.scatter(bound[which, 0], bound[which, 1], size, colour, linewidths=0, zorder=3, label=label)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=8, columnspacing=1.2)
