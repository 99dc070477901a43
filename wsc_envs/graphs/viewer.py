"""Text and pictures of a graph, a team on it, and a composition."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from servicezoo_core.game import World
from servicezoo_core.io.display import new_figure, plot_text, printable
from wsc_envs.catalogs import Catalog
from wsc_envs.graphs.model.graph import Graph
from wsc_envs.graphs.rules import NONE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LAYERS_PER_ROW = 18
MAX_LABELLED_NODES = 40
MAX_LISTED_SERVICES = 12


def _positions(graph: Graph) -> tuple[np.ndarray, int]:
    """Layers run left to right, then back on the next row, so that a long graph fits the page."""
    layer = graph.depths[:, 1]
    per_row = max(LAYERS_PER_ROW, math.ceil(math.sqrt(6 * graph.longest)))
    n_rows = graph.longest // per_row + 1
    row, column = np.divmod(layer, math.ceil((graph.longest + 1) / n_rows))
    column = np.where(row % 2, column.max() - column, column)
    sizes, order = np.bincount(layer), np.argsort(layer, kind="stable")
    rank = np.empty(len(layer))
    rank[order] = np.arange(len(layer)) - (np.cumsum(sizes) - sizes)[layer[order]]
    height = (rank - (sizes[layer] - 1) / 2) / (sizes.max() + 1)
    return np.column_stack((column, -row - height)), n_rows


def _curves(graph: Graph, at: np.ndarray, pairs: np.ndarray) -> list[np.ndarray]:
    """An edge that skips a layer bows, so that it does not seem to pass through that layer's nodes."""
    along = np.linspace(0, 1, 13)[:, None]
    source, target = at[pairs[:, :1]], at[pairs[:, 1:]]
    skips = np.diff(graph.depths[pairs, 1])[:, :, None] > 1
    side = np.where((source + target)[:, :, 1:] / 2 < np.round(source[:, :, 1:]), -1, 1)
    return list(source + along * (target - source) + skips * side * along * (1 - along) * [0, 0.3])


def _draw_graph(graph: Graph, axes: Any, marked: np.ndarray, title: str) -> np.ndarray:
    """Draw every edge, and the `marked` (node, node) pairs in bold. Returns the nodes' positions."""
    from matplotlib.collections import LineCollection

    at, _ = _positions(graph)
    labelled = len(at) <= MAX_LABELLED_NODES
    size = 260 if labelled else max(4, 4000 / len(at))
    axes.add_collection(
        LineCollection(_curves(graph, at, graph.edges), colors="0.7", linewidths=0.8, zorder=1)
    )
    axes.add_collection(LineCollection(_curves(graph, at, marked), colors="C0", linewidths=2.4, zorder=2))
    colors = np.where(graph.counts == 0, "gold", "white").astype(object)
    colors[graph.initial] = "lightgreen"
    axes.scatter(*at.T, s=size, c=list(colors), edgecolors="0.35", linewidths=0.8, zorder=3)
    for name, (x, y) in zip(graph.nodes, at, strict=True) if labelled else ():
        axes.text(x, y, plot_text(printable(name))[:14], ha="center", va="center", fontsize=6.5, zorder=4)
    axes.set_title(plot_text(title), fontsize=10)
    axes.margins(0.05, 0.2)
    axes.set_axis_off()
    return at


def path_figure(graph: Graph, title: str, nodes: Sequence[int] = (), names: Sequence[str] = ()) -> "Figure":
    """The graph from its initial node (green) to its terminals (gold), with a path of services in bold."""
    figure = new_figure(9, min(12, 2.4 + 0.9 * _positions(graph)[1]))
    axes = figure.add_subplot()
    _draw_graph(graph, axes, np.array([nodes[:-1], nodes[1:]], np.int64).T, title)
    if 0 < len(names) <= MAX_LISTED_SERVICES:
        calls = [f"{graph.nodes[node]}  {name[:60]}" for node, name in zip(nodes, names, strict=False)]
        text = "\n".join(plot_text(printable(call)) for call in calls)
        axes.text(1.02, 0.5, text, transform=axes.transAxes, va="center", fontsize=8, linespacing=1.6)
    return figure


def _heading(world: World, env: int) -> str:
    frame = world.frame
    ending = ", finished" if frame.terminated[env] else ", truncated" if frame.truncated[env] else ""
    return f"Episode {frame.episode[env]}, step {frame.cycles[env]}{ending}"


def describe_team(graph: Graph, services: Catalog, agents: Sequence[str], world: World, env: int) -> str:
    lines = [_heading(world, env)]
    for index, agent in enumerate(agents):
        service = world.state.invoked[env, index]
        line = f"{agent} at {graph.nodes[world.state.node[env, index]]}"
        if service != NONE:
            verb = "failed to call" if world.info.failed[env, index] else "called"
            line += f": {verb} {services.name(service)} for {world.info.own_reward[env, index]:+.3f}"
        lines.append(printable(line))
    return "\n".join(lines)


def draw_team(graph: Graph, agents: Sequence[str], world: World, env: int, figure: "Figure") -> None:
    axes = figure.add_subplot()
    walked = graph.edges[world.state.walked[env, : len(graph.edges)] != NONE]
    at = _draw_graph(graph, axes, walked, _heading(world, env))
    smallest = 380 if len(at) <= MAX_LABELLED_NODES else 90
    for index, (agent, node) in enumerate(zip(agents, world.state.node[env], strict=True)):
        # Rings of different sizes, so that agents on one node all show.
        ring = {
            "s": smallest * (1 + 0.45 * (index % 4)),
            "edgecolors": f"C{index % 9 + 1}",
            "linewidths": 1.8,
        }
        axes.scatter(*at[node], facecolors="none", label=agent, zorder=5, **ring)  # type: ignore[arg-type]
    if len(agents) <= 8:
        scale = math.sqrt(60 / smallest)
        figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8, markerscale=scale)
