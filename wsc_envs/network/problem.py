"""Tasks that pass data to each other, and candidate services that run at sites."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from servicezoo_core.checks import number, whole
from servicezoo_core.immutable import Immutable
from servicezoo_core.io import files
from servicezoo_core.io.files import FilePath
from servicezoo_core.io.schema import Schema, validated
from wsc_envs.catalogs import Catalog
from wsc_envs.catalogs.scale import checked_weights, fit_scale
from wsc_envs.network.sites import Delays, as_delays

MAX_TASKS = 5000
MAX_EDGES = 200_000
MAX_CANDIDATES = 2_000_000  # tasks x the most candidates of one
MAX_DATA = 1e30
VERSION = 1


class _Header(Schema):
    format: str
    version: int
    name: str
    tasks: list[str]
    sites: list[str]
    weights: dict[str, float]
    units: dict[str, str | None]
    transfer_weight: float
    notes: list[str]


class NetworkProblem(Immutable):
    """Bind one service to each task, for the highest value.

    The value of a binding is the sum of its services' Eq. 3, less `transfer_weight` x data x delay for each
    edge. `random_network_problem` makes one from a workflow, a catalog and delays, or generates them.

    Args:
        tasks: The tasks' names.
        edges: [edge, 2] The places in `tasks` of each edge's two ends.
        data: [edge] How much each edge carries.
        services: The candidates of the first task, then those of the second, and so on.
        sites: For each task, a list with the site of each of its candidates, as a row of `delays`.
        delays: A symmetric table between sites: an array, a DataFrame, a dict by pair, or a file.
        weights: Eq. 3's, by attribute; negative where less is better.
        transfer_weight: By default, such that an average edge costs 1 across the slowest link. So, as with
            Eq. 3, the units of data and delays do not matter.
        name: For reports.
        notes: What was assumed in making it.

    Attributes:
        counts: [task] The number of candidates.
        values: [task, candidate] Eq. 3; -inf past a task's last candidate.
        sites: [task, candidate] The row of `delays.table`.
        rates: [edge] The cost of each unit of delay: `transfer_weight` x `data`.

    Examples:
        >>> from wsc_envs import Catalog
        >>> services = Catalog({"cost": [1, 2, 1, 3]})
        >>> sites, delays = [[0, 1], [1, 0]], [[0, 80], [80, 0]]
        >>> problem = NetworkProblem(["a", "b"], [(0, 1)], [5], services, sites, delays, weights={"cost": -1})
        >>> problem.value([0, 0]), problem.value([1, 0])  # the cheapest services, and a pair at one site
        (-1.0, -0.5)
    """

    def __init__(
        self,
        tasks: Iterable[str],
        edges: Any,
        data: Any,
        services: Catalog,
        sites: Sequence[Sequence[int]],
        delays: Any,
        *,
        weights: Mapping[str, float] | None = None,
        transfer_weight: float | None = None,
        name: str = "network",
        notes: Iterable[str] = (),
    ) -> None:
        self.tasks, self.name, self.notes = tuple(map(str, tasks)), str(name), tuple(notes)
        n_tasks = whole("the number of tasks", len(self.tasks), 2, MAX_TASKS)
        if len(set(self.tasks)) < n_tasks:
            raise ValueError("two tasks have the same name")
        self.edges, self.data = _checked_edges(edges, data, n_tasks)
        self.delays = as_delays(delays)
        if not isinstance(services, Catalog):
            raise ValueError(f"services must be a Catalog, not {type(services).__name__}")
        self.weights = checked_weights(weights, services)
        self.services = services.select(self.weights)

        self.counts = np.array([np.size(row) for row in sites])
        if len(self.counts) != n_tasks or self.counts.min() < 1 or self.counts.sum() != len(services):
            raise ValueError("sites needs a list for each task, with an entry for each of its services")
        whole("tasks x candidates", n_tasks * int(self.counts.max()), 1, MAX_CANDIDATES)
        self.first = np.cumsum(self.counts) - self.counts  # each task's first row of `services`
        self.offered = np.arange(self.counts.max()) < self.counts[:, None]  # [task, candidate]
        self.sites = self.by_task(_indices("site", np.concatenate(sites), len(self.delays.sites)), 0)
        self.scale = fit_scale(list(self.services.values.T), self.weights)
        self.values = self.by_task(self.scale.rewards(list(self.services.values.T)), -np.inf)

        if transfer_weight is None:
            typical = self.data.sum() / max(len(self.data), 1) * self.delays.table.max()
            transfer_weight = 1 / typical if typical > 1e-30 else 1.0
        self.transfer_weight = number("transfer_weight", transfer_weight, 0, 1e30)
        self.rates = self.transfer_weight * self.data
        number("the cost of all transfers", self.rates.sum() * self.delays.table.max(), high=1e12)
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        self._finish()

    def by_task(self, rows: np.ndarray, padding: float) -> np.ndarray:
        """An array [service, ...] as [task, candidate, ...]."""
        table = np.full((*self.offered.shape, *rows.shape[1:]), padding, rows.dtype)
        table[self.offered] = rows
        return table

    def checked_binding(self, binding: Any) -> np.ndarray:
        """Each task's candidate number, from a list in the order of `tasks` or a dict by name."""
        if isinstance(binding, Mapping) and set(binding) == set(self.tasks):
            binding = [binding[task] for task in self.tasks]
        binding = np.asarray(binding)
        if binding.shape != self.counts.shape:
            raise ValueError(
                f"a binding needs one candidate number for each of the {len(self.tasks):,} tasks"
            )
        return _indices("candidate", binding, self.counts)

    def transfer_costs(self, binding: Any) -> np.ndarray:
        """[edge] What each edge costs under a binding."""
        at = self.sites[np.arange(len(self.tasks)), self.checked_binding(binding)]
        return self.rates * self.delays.table[at[self.edges[:, 0]], at[self.edges[:, 1]]]

    def value(self, binding: Any) -> float:
        """The value of a binding: each task's candidate number, in the order of `tasks` or by name."""
        services = self.values[np.arange(len(self.tasks)), self.checked_binding(binding)]
        return float(services.sum() - self.transfer_costs(binding).sum())

    @functools.cached_property
    def loads(self) -> np.ndarray:
        """[task] The sum of `rates` over each task's edges."""
        return np.bincount(self.edges.ravel(), self.rates.repeat(2), len(self.tasks))

    @functools.cached_property
    def site_ranks(self) -> np.ndarray:
        """[site] 0 for the best single site, at which the team does best to gather; 1 for the next, ..."""
        gathered = [
            self.value((self.values - self.loads[:, None] * row[self.sites]).argmax(axis=1))
            for row in self.delays.table
        ]
        return np.argsort(np.argsort(np.negative(gathered).round(9), kind="stable"))

    @functools.cached_property
    def sides(self) -> np.ndarray:
        """[task] 0 or 1, differing across the heaviest edges: a colouring of a maximum spanning forest."""
        import networkx as nx

        graph = nx.empty_graph(len(self.tasks))
        graph.add_weighted_edges_from(zip(*self.edges.T.tolist(), self.data.tolist(), strict=True))
        colours = nx.bipartite.color(nx.maximum_spanning_tree(graph))
        return np.array([colours[task] for task in range(len(self.tasks))])

    def random_value(self) -> float:
        """The expected value when every agent chooses uniformly."""
        shares = np.zeros((len(self.tasks), len(self.delays.sites)))
        np.add.at(shares, (np.arange(len(shares))[:, None], self.sites), self.offered / self.counts[:, None])
        a, b = self.edges.T
        apart = (shares @ self.delays.table)[a[:, None], self.sites[b]].mean(axis=1, where=self.offered[b])
        return float(self.values.mean(axis=1, where=self.offered).sum() - self.rates @ apart)

    def summary(self) -> dict[str, Any]:
        """Its sizes and settings, as JSON values."""
        return {
            "workflow": self.name,
            "tasks": len(self.tasks),
            "edges": len(self.edges),
            "sites": len(self.delays.sites),
            "services": len(self.services),
            "real_services": int(self.services.real.sum()),
            "weights": dict(self.weights),
            "transfer_weight": self.transfer_weight,
            "notes": list(self.notes),
        }

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the file that `load_network_problem` reads. It holds the candidates' rows."""
        header = {"name": self.name, "tasks": self.tasks, "sites": self.delays.sites, "notes": self.notes}
        settings = {"weights": self.weights, "units": self.services.units}
        arrays = {
            "edges": self.edges,
            "data": self.data,
            "delays": self.delays.table,
            "counts": self.counts,
            "sites": self.sites[self.offered],
            "values": self.services.values,
            "names": self.services.names,
            "real": self.services.real,
        }
        contents = {**header, **settings, "transfer_weight": self.transfer_weight}
        files.save_archive(path, "network-problem", VERSION, contents, arrays, overwrite=overwrite)

    def __repr__(self) -> str:
        sizes = self.summary()
        return (
            f"NetworkProblem({sizes['tasks']:,} tasks, {sizes['edges']:,} edges, {sizes['sites']:,} sites, "
            f"{sizes['services']:,} services)"
        )


def load_network_problem(path: FilePath) -> NetworkProblem:
    """Read what `NetworkProblem.save` wrote. Everything in it is checked as if a user had passed it.

    Args:
        path: The file.

    Returns:
        The same problem.

    Examples:
        >>> import tempfile
        >>> from wsc_envs.network import random_network_problem
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     random_network_problem(5, 3).save(f"{folder}/five.npz")
        ...     len(load_network_problem(f"{folder}/five.npz").services)
        15
    """
    stored, arrays = files.load_archive(path, "network-problem", VERSION)
    with files.blaming(path):
        header = validated(_Header, stored)
        try:
            columns = dict(zip(header.weights, arrays["values"].T, strict=True))
            return NetworkProblem(
                header.tasks,
                arrays["edges"],
                arrays["data"],
                Catalog(columns, arrays["names"], units=header.units, real=arrays["real"]),
                np.split(arrays["sites"], np.cumsum(arrays["counts"])[:-1]),  # type: ignore[arg-type]
                Delays(tuple(header.sites), arrays["delays"]),
                **header.model_dump(include={"weights", "transfer_weight", "name", "notes"}),
            )
        except (KeyError, TypeError, IndexError) as error:
            raise ValueError(f"the file is damaged: {error!r}") from None


def _indices(what: str, array: np.ndarray, counts: Any) -> np.ndarray:
    if array.dtype.kind not in "iu" and array.size:
        raise ValueError(f"each {what} must be given by its number, counted from 0, not as {array.dtype}")
    for unknown in array[(array < 0) | (array >= counts)][:1]:
        raise ValueError(f"unknown {what} {unknown}: each is given by its number, counted from 0")
    return array.astype(np.int64)


def _checked_edges(edges: Any, data: Any, n_tasks: int) -> tuple[np.ndarray, np.ndarray]:
    whole("the number of edges", len(edges), 0, MAX_EDGES)
    edges, data = np.asarray(edges if len(edges) else np.zeros((0, 2))), np.array(data, np.float64)
    if edges.shape[1:] != (2,) or data.shape != (len(edges),):
        raise ValueError("edges must be pairs of tasks, and data must hold one amount for each")
    edges = _indices("task", edges, n_tasks)
    if (edges[:, 0] == edges[:, 1]).any():
        raise ValueError("an edge joins a task to itself")
    if not ((data >= 0) & (data <= MAX_DATA)).all():
        raise ValueError("each edge's data must be a finite number, and not negative")
    return edges, data
