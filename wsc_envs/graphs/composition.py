"""A path of services through a problem, with its end-to-end QoS."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from servicezoo_core.io.display import html_table
from wsc_envs.catalogs.headings import KNOWN_KINDS
from wsc_envs.graphs.conditions import expected_qos
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.rules import NONE


def _end_to_end(problem: Problem, attribute: str, values: np.ndarray) -> float:
    kind = KNOWN_KINDS.get(attribute, "mean")
    if kind == "product":
        certain = problem.certainty(attribute)
        return float(np.prod(values / certain) * certain)
    return float({"min": np.min, "mean": np.mean}.get(kind, np.sum)(values))  # type: ignore[operator]


@dataclasses.dataclass(frozen=True, repr=False)
class Composition(Sequence[str]):
    """The chosen services' names, in the order of their calls.

    Attributes:
        indices: Their rows in `problem.services`.
        nodes: The indices of the nodes passed, one more than there are services.
        episode: The moment whose QoS `qos` reports.
    """

    problem: Problem = dataclasses.field(compare=False)
    indices: tuple[int, ...]
    nodes: tuple[int, ...]
    episode: int = 0

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, position: int) -> str: ...
    @overload
    def __getitem__(self, position: slice) -> list[str]: ...
    def __getitem__(self, position: int | slice) -> str | list[str]:
        return list(self)[position]

    def __iter__(self) -> Iterator[str]:
        return map(self.problem.services.name, self.indices)

    def tolist(self) -> list[str]:
        return list(self)

    def _values(self) -> np.ndarray:
        problem, values = self.problem, np.empty((len(self), len(self.problem.attributes)))
        with np.errstate(over="ignore"):  # the kernel's hashes wrap around on purpose
            for service, row in zip(self.indices, values, strict=True):
                expected_qos(problem.tables, problem.conditions, 0, service, self.episode, row)
        return values

    @property
    def qos(self) -> dict[str, float]:
        """End to end, for lone calls that succeed: times add, chances multiply, rates take the least."""
        columns = zip(self.problem.attributes, self._values().T, strict=True)
        return {name: _end_to_end(self.problem, name, values) for name, values in columns if len(values)}

    def table(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row for each call."""
        graph, real = self.problem.graph, self.problem.services.real
        calls = zip(self.nodes, self, self.indices, self._values().tolist(), strict=False)
        rows = [[graph.nodes[node], name, bool(real[index]), *values] for node, name, index, values in calls]
        return ["node", "service", "real", *self.problem.attributes], rows

    def plot(self, title: str = "Composition") -> Any:
        from wsc_envs.graphs.viewer import composition_figure

        return composition_figure(self.problem, self, title)

    def __repr__(self) -> str:
        return repr(list(self))

    def _repr_html_(self) -> str:
        return html_table("Composition", *self.table())


def joined_path(env: Any) -> Composition | None:
    """The episode's composition (Defs. 5 and 6), or None while the walked edges join no terminal node."""
    env = env.unwrapped
    state = env.batch.world.state
    if not env.batch.seeded or state.end[0] == NONE:
        return None
    problem = env.game.problems[state.problem[0]]
    edges, walked = problem.graph.edges, state.walked[0]
    # A lone walker keeps no parents, since each node on its path has one walked edge leading in.
    lone = {int(edges[edge, 1]): edge for edge in np.flatnonzero(walked != NONE)}
    parent = state.parent[0] if state.parent.size else lone
    nodes, services = [int(state.end[0])], []
    while nodes[-1] != problem.graph.initial:
        services.append(int(walked[parent[nodes[-1]]]))
        nodes.append(int(edges[parent[nodes[-1]], 0]))
    return Composition(problem, tuple(services[::-1]), tuple(nodes[::-1]), env.episode)
