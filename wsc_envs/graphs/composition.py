"""A path of services through a problem, with its end-to-end QoS."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from servicezoo_core.io.display import html_table
from servicezoo_core.playing import our_env
from wsc_envs.graphs.model.attributes import EndToEnd, end_to_end
from wsc_envs.graphs.model.conditions import congested, expected_qos
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.rules import NONE
from wsc_envs.graphs.viewer import path_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, repr=False)
class Composition(Sequence[str]):
    """The chosen services' names, in the order of their calls.

    Attributes:
        indices: Their rows in `problem.services`.
        nodes: The indices of the nodes passed, one more than there are services.
        episode: The moment whose QoS `qos` reports.
        loads: Under congestion, how many agents made each call at once.

    Examples:
        >>> import wsc_envs
        >>> path = wsc_envs.solve(wsc_envs.vacation_problem()).services
        >>> len(path), list(path.qos)
        (6, ['response_time', 'throughput', 'availability', 'reliability'])
    """

    problem: Problem = dataclasses.field(compare=False)
    indices: tuple[int, ...]
    nodes: tuple[int, ...]
    episode: int = 0
    loads: tuple[int, ...] = dataclasses.field(default=(), compare=False)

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
        """The names, as a plain list."""
        return list(self)

    def _values(self) -> np.ndarray:
        """[call, attribute] The mean of what each call observes, when it succeeds."""
        tables, conditions = self.problem.tables, self.problem.conditions
        values = np.empty((len(self), len(self.problem.attributes)))
        with np.errstate(over="ignore"):  # the kernel's hashes wrap around on purpose
            for service, row in zip(self.indices, values, strict=True):
                expected_qos(tables, conditions, 0, service, self.episode, row)
        for load, row in zip(self.loads, values, strict=False):
            if load > 1:
                row[:] = [congested(tables, conditions, 0, *one, load) for one in enumerate(row)]
        return values

    @property
    def qos(self) -> EndToEnd:
        """End to end, by attribute: times and costs add, chances multiply, and rates take the least.

        Each call counts with the mean of what it observes, congestion included. An attribute of unknown
        kind is left out, and so is everything if the path stops short of a terminal node.
        """
        problem = self.problem
        if problem.graph.counts[self.nodes[-1]]:
            qos = EndToEnd()
            qos.unknown = dict.fromkeys(problem.attributes, "the walk did not finish, so it has no QoS")
            return qos
        columns = dict(zip(problem.attributes, self._values().T, strict=True))
        return end_to_end(columns, problem.services, problem.kinds)

    def table(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row for each call."""
        graph, real = self.problem.graph, self.problem.services.real
        calls = zip(self.nodes, self, self.indices, self._values().tolist(), strict=False)
        rows = [[graph.nodes[node], name, bool(real[index]), *values] for node, name, index, values in calls]
        return ["node", "service", "real", *self.problem.attributes], rows

    def plot(self, title: str = "Composition") -> "Figure":
        """A figure of the graph, with this path in bold."""
        return path_figure(self.problem.graph, title, self.nodes, list(self))

    def __repr__(self) -> str:
        return repr(list(self))

    def _repr_html_(self) -> str:
        return html_table("Composition", *self.table())


def team_paths(
    problem: Problem, calls: Sequence[Sequence[int]], nodes: Sequence[Sequence[int]], episode: int
) -> tuple[Composition, ...]:
    """Each agent's path, from its call in each step (or `NONE`) and its node before and after each."""
    loads = collections.Counter(call for row in calls for call in enumerate(row))
    paths = []
    for row, visited in zip(calls, nodes, strict=True):
        moves = [step for step in range(len(row)) if visited[step + 1] != visited[step]]
        passed = visited[0], *(visited[step + 1] for step in moves)
        crowds = tuple(loads[step, row[step]] for step in moves)
        paths.append(Composition(problem, tuple(row[step] for step in moves), passed, episode, crowds))
    return tuple(paths)


def mean_qos(paths: Sequence[Composition]) -> dict[str, float]:
    """The paths' mean end-to-end QoS, for the attributes that all of them have."""
    each = [path.qos for path in paths]
    known = [name for name in each[0] if all(name in qos for qos in each)]
    return {name: float(np.mean([qos[name] for qos in each])) for name in known}


def joined_path(env: Any) -> Composition | None:
    """The composition that the episode has made (Defs. 5 and 6).

    Args:
        env: An env on a state graph, wrapped or not.

    Returns:
        The path, or None while the walked edges join no terminal node to the initial one.

    Examples:
        >>> import wsc_envs
        >>> env = wsc_envs.single_env(wsc_envs.random_problem(2, 3))
        >>> _ = env.reset(seed=0), env.step(1)
        >>> joined_path(env)
        ['synthetic-1']
    """
    env = our_env(env)
    state = env.batch.world.state
    if not env.batch.seeded or state.end[0] == NONE:
        return None
    problem = env.game.problems[state.problem[0]]
    edges, walked = problem.graph.edges, state.walked[0]
    # A lone walker keeps no parents, since each node on its path has one walked edge leading in.
    lone = {int(edges[edge, 1]): edge for edge in np.flatnonzero(walked != NONE)}
    parent = state.parent[0] if state.parent.size else lone
    nodes = [int(state.end[0])]
    while nodes[-1] != problem.graph.initial:
        nodes.append(int(edges[parent[nodes[-1]], 0]))
    path = [parent[node] for node in nodes[-2::-1]]
    loads = state.load[0, path].tolist() if state.load.size else ()
    return Composition(problem, tuple(walked[path].tolist()), tuple(nodes[::-1]), env.episode, tuple(loads))
