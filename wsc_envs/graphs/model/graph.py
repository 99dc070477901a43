"""The shape of a problem: state nodes, their services, and where each service leads."""

import dataclasses
import functools
import graphlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from servicezoo_core.checks import number
from wsc_envs.catalogs import Catalog, attribute_name

MAX_NODES = 100_000
MAX_SERVICES = 20_000_000
CYCLES_PER_STEP = 50  # the default step limit, for each service on the longest path


@dataclasses.dataclass(frozen=True)
class Service:
    """One candidate, for `Problem.from_services`.

    Attributes:
        name: What compositions call it.
        node: The node at which it can be called.
        to: The node to which it leads, or `{node: probability}`.
        qos: Its value of each attribute.
        real: False for one that a copula drew.

    Examples:
        >>> Service("card", "order", {"ship": 0.9, "check": 0.1}, {"response_time": 100, "cost": 3}).node
        'order'
    """

    name: str
    node: str
    to: str | Mapping[str, float]
    qos: Mapping[str, float]
    real: bool = True


class Graph:
    """An acyclic graph. Services are numbered node by node, and a node without any is terminal.

    Attributes:
        nodes: The nodes' names.
        initial: The index of the initial node.
        first: [node + 1] Node n has the services first[n] to first[n + 1] - 1.
        routes: The distinct distributions over next nodes, each as {node: probability}.
        route: [service] The index of each service's distribution.
        edges: [edge, 2] The (node, next node) pairs that some service can walk, sorted.
        order: The nodes, each before all that it leads to.
        depths: [node, 2] The fewest and the most steps from the initial node.
    """

    def __init__(
        self,
        nodes: Sequence[str],
        initial: int,
        counts: np.ndarray,
        routes: Sequence[Mapping[int, float]],
        route: np.ndarray,
    ) -> None:
        check_size(len(nodes), len(route))
        self.nodes = tuple(nodes)
        self.initial = initial
        self.counts = np.asarray(counts, np.int64)
        self.first = np.concatenate(([0], np.cumsum(self.counts)))
        self.routes = [dict(distribution) for distribution in routes]
        self.route = np.asarray(route, np.int32)
        self._check()
        self.successors = [self._successors(node) for node in range(len(nodes))]
        pairs = [(node, target) for node, targets in enumerate(self.successors) for target in targets]
        self.edges = np.array(pairs, np.int64).reshape(-1, 2)
        self.order = self._sorted()
        self.depths = self._depths()
        if not self.counts[initial]:
            raise ValueError(f"the initial node {self.nodes[initial]!r} has no services")
        for array in (self.counts, self.first, self.route, self.edges, self.depths):
            array.flags.writeable = False

    def _check(self) -> None:
        nodes = range(len(self.nodes))
        if (
            self.counts.shape != (len(nodes),)
            or self.counts.min() < 0
            or self.route.shape != (self.first[-1],)
        ):
            raise ValueError("a graph needs a count for each node, and a route for each service counted")
        if self.initial not in nodes or not ((self.route >= 0) & (self.route < len(self.routes))).all():
            raise ValueError("the initial node and every route must exist")
        for route in self.routes:
            possible = all(target in nodes and chance > 0 for target, chance in route.items())
            if not (possible and abs(sum(route.values()) - 1) < 1e-9):
                raise ValueError(f"a route must be a distribution over nodes, not {route}")

    def services(self, node: int) -> slice:
        return slice(int(self.first[node]), int(self.first[node + 1]))

    def _successors(self, node: int) -> list[int]:
        used = np.unique(self.route[self.services(node)]).tolist()
        return sorted({target for route in used for target in self.routes[route]})

    def _sorted(self) -> list[int]:
        try:
            return list(graphlib.TopologicalSorter(dict(enumerate(self.successors))).static_order())[::-1]
        except graphlib.CycleError as error:
            cycle = " -> ".join(self.nodes[node] for node in reversed(error.args[1]))
            raise ValueError(f"the graph must be acyclic, but it has the cycle {cycle}") from None

    def _depths(self) -> np.ndarray:
        depths = {self.initial: (0, 0)}
        for node in filter(depths.__contains__, self.order):
            fewest, most = depths[node][0] + 1, depths[node][1] + 1
            for target in self.successors[node]:
                known = depths.get(target, (fewest, most))
                depths[target] = min(known[0], fewest), max(known[1], most)
        for node in sorted(set(self.order) - set(depths), key=self.counts.__getitem__)[:1]:
            kind = "node" if self.counts[node] else "terminal node"
            start = self.nodes[self.initial]
            raise ValueError(
                f"the {kind} {self.nodes[node]!r} is unreachable from the initial node {start!r}"
            )
        return np.array([depths[node] for node in range(len(self.nodes))])

    @property
    def terminals(self) -> np.ndarray:
        return np.flatnonzero(self.counts == 0)

    @property
    def longest(self) -> int:
        """The most services on a path from the initial node to a terminal one."""
        return int(self.depths.max())

    @property
    def lengths_differ(self) -> bool:
        return int(self.depths[self.terminals].min()) != self.longest

    def likeliest_target(self, service: int) -> int:
        distribution = self.routes[self.route[service]]
        return max(distribution, key=distribution.__getitem__)

    def __repr__(self) -> str:
        return f"Graph({len(self.nodes):,} nodes, {len(self.edges):,} edges, {len(self.route):,} services)"


def check_size(n_nodes: int, n_services: int) -> None:
    if n_nodes > MAX_NODES or n_services > MAX_SERVICES:
        raise ValueError(
            f"{n_nodes:,} nodes with {n_services:,} services in all is past the limit of "
            f"{MAX_NODES:,} nodes and {MAX_SERVICES:,} services"
        )


def _distribution(service: Service, index: Mapping[str, int]) -> tuple[tuple[int, float], ...]:
    targets = service.to if isinstance(service.to, Mapping) else {service.to: 1.0}
    for target, chance in targets.items():
        if target not in index:
            raise ValueError(
                f"{service.name!r} leads to {target!r}, which has no services and is not terminal"
            )
        number(f"the probability that {service.name!r} leads to {target!r}", chance, 0, 1)
    total = math.fsum(targets.values())
    if abs(total - 1) > 1e-6:
        raise ValueError(f"the probabilities of {service.name!r} add up to {total:g}, not 1")
    total = 1.0 if abs(total - 1) < 1e-14 else total  # so that saving and loading changes no digit
    return tuple(sorted((index[target], chance / total) for target, chance in targets.items() if chance))


def _catalog(services: Sequence[Service], units: Mapping[str, Any] | None) -> Catalog:
    normal = functools.cache(attribute_name)
    columns: dict[str, list[float]] = {normal(name): [] for name in services[0].qos}
    for service in services:
        qos = {normal(name): value for name, value in service.qos.items()}
        if qos.keys() != columns.keys() or len(qos) < len(service.qos):
            raise ValueError(
                f"{service.name!r} has {list(service.qos)}, but each service needs {list(columns)}"
            )
        for name, value in qos.items():
            plain = type(value) is float and math.isfinite(value)
            columns[name].append(value if plain else number(f"the {name} of {service.name!r}", value))
    names, real = [service.name for service in services], np.array([service.real for service in services])
    return Catalog(columns, names=names, units=units, real=real)


def laid_out(
    services: Iterable[Service],
    initial: str,
    terminals: Sequence[str],
    nodes: Sequence[str],
    units: Mapping[str, Any] | None,
) -> tuple[Graph, Catalog]:
    """The graph that these services span, and their QoS in its order."""
    services = list(services)
    terminals = [terminals] if isinstance(terminals, str) else list(terminals)
    if not services or not terminals:
        raise ValueError("a problem needs at least one service and one terminal node")
    names = dict.fromkeys([*nodes, initial, *(service.node for service in services), *terminals])
    check_size(len(names), len(services))
    index = {name: position for position, name in enumerate(names)}
    services.sort(key=lambda service: index[service.node])
    counts = np.bincount([index[service.node] for service in services], minlength=len(index))
    ends = set(terminals)
    for name, count in zip(index, counts, strict=True):
        if (name in ends) == bool(count):
            fault = "is terminal but has services" if count else "has no services but is not terminal"
            raise ValueError(f"the node {name!r} {fault}")
    routes: dict[tuple[tuple[int, float], ...], int] = {}
    route = [routes.setdefault(_distribution(service, index), len(routes)) for service in services]
    graph = Graph(list(map(str, index)), index[initial], counts, list(map(dict, routes)), np.array(route))
    return graph, _catalog(services, units)
