"""Services with capacities, and clients with private weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from servicezoo_core.checks import fits_memory, whole
from servicezoo_core.immutable import Immutable
from servicezoo_core.io.display import html_table
from servicezoo_core.io.files import FilePath, blaming
from wsc_envs.catalogs import Catalog, load_catalog
from wsc_envs.catalogs.cells import name_key
from wsc_envs.catalogs.scale import checked_weights, fit_scale
from wsc_envs.marketplace import problem_file

MAX_CLIENTS = 1000
MAX_TASKS = 100
MAX_SERVICES = 10_000  # for each task
MAX_CAPACITY = 10**9
MAX_WEIGHT = 1e9


def checked_numbers(name: str, values: ArrayLike, low: float, high: float) -> np.ndarray:
    """One number or a flat list of them, each from `low` to `high`, as floats."""
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be numbers, not {values!r:.60}") from None
    if array.ndim > 1:
        raise ValueError(f"{name} must be a flat list, not an array of shape {array.shape}")
    for position in np.flatnonzero(~((array >= low) & (array <= high))):
        where = f" at position {position + 1}" if array.ndim else ""
        raise ValueError(
            f"{name} must be from {low:,.0f} to {high:,.0f}, not {array.flat[position]:g}{where}"
        )
    return array


def checked_capacity(capacity: ArrayLike) -> np.ndarray:
    """One capacity or a list of them, as whole numbers."""
    array = checked_numbers("capacity", capacity, 1, MAX_CAPACITY)
    for fraction in array[array % 1 > 0]:
        raise ValueError(f"capacity must be a whole number of clients, not {fraction:g}")
    return array.astype(np.int64)


def _for_each(name: str, values: np.ndarray, n_services: int) -> np.ndarray:
    if values.ndim and len(values) != n_services:
        raise ValueError(f"{name} has {len(values):,} entries, but there are {n_services:,} services")
    return np.broadcast_to(values, n_services)


def _client_weights(weights: Any, services: Catalog) -> tuple[dict[str, float], np.ndarray]:
    """The clients' mean weights, and each client's as [client, attribute]."""
    example = "such as {'response_time': [-0.8, -0.1], 'availability': [0.2, 0.9]}"
    if not isinstance(weights, Mapping) or not weights:
        raise ValueError(f"weights must give each attribute a list with a weight for each client, {example}")
    columns = [
        checked_numbers(f"a weight of {name}", w, -MAX_WEIGHT, MAX_WEIGHT) for name, w in weights.items()
    ]
    if any(column.shape != (columns[0].size,) for column in columns):
        raise ValueError(f"the lists in weights must each have a weight for every client, {example}")
    whole("the number of clients", len(columns[0]), 2, MAX_CLIENTS)
    for name, column in zip(weights, columns, strict=True):
        if column.min() < 0 < column.max():
            raise ValueError(
                f"the weights of {name} differ in sign: clients must agree on which way is better"
            )
    means = {name: float(column.mean()) for name, column in zip(weights, columns, strict=True)}
    return checked_weights(means, services), np.column_stack(columns)


class MarketplaceProblem(Immutable):
    """Tasks, their candidate services, and the clients who compete for them.

    A client's value for a service is Eq. 3 with the size of its own weights, on attributes scaled over
    all the services from 0 for the worst to 1 for the best.

    Args:
        services: Anything that `load_catalog` reads, with a task column.
        weights: For each attribute, a list with each client's weight; negative where less is better.
        capacity: How many clients a service serves in full in one round: one number, or one for each.
        delivery: The fraction of its advertised value that a service delivers: one number, or one for each.

    Attributes:
        tasks: Their names, in the order in which clients visit them.
        services: The catalog, grouped by task. `capacity`, `delivery` and `qos` follow its order.
        counts: The number of candidates of each task.
        attributes: Those that the clients weigh.
        weights: [client, attribute], with their signs.
        qos: [service, attribute], as advertised, from 0 to 1.

    Examples:
        >>> from wsc_envs import Catalog
        >>> from wsc_envs.marketplace import MarketplaceProblem
        >>> services = Catalog({"latency": [20, 60, 100]}, tasks=["pay"] * 3)
        >>> MarketplaceProblem(services, {"latency": [-1.0, -0.5]}, capacity=1).values(0).tolist()
        [[1.0, 0.5, 0.0], [0.5, 0.25, 0.0]]
    """

    def __init__(
        self, services: Any, weights: Mapping[str, ArrayLike], capacity: ArrayLike, delivery: ArrayLike = 1.0
    ) -> None:
        catalog = load_catalog(services)
        if catalog.tasks is None:
            raise ValueError(
                "the services need a task column; random_marketplace_problem deals them out itself"
            )
        means, self.weights = _client_weights(weights, catalog)
        # A task is the same however it was typed: in any letter case, spacing or Unicode form.
        keys = [name_key(name) for name in catalog.tasks]
        _, first, task = np.unique(keys, return_index=True, return_inverse=True)
        task = np.argsort(np.argsort(first))[task]
        self.tasks: tuple[str, ...] = tuple(catalog.tasks[np.sort(first)].tolist())
        self.counts = np.bincount(task)
        whole("the number of tasks", len(self.tasks), 1, MAX_TASKS)
        whole("the number of candidates for one task", int(self.counts.max()), 1, MAX_SERVICES)

        order = np.argsort(task, kind="stable")
        self.capacity = _for_each("capacity", checked_capacity(capacity), len(catalog))[order]
        self.delivery = _for_each("delivery", checked_numbers("delivery", delivery, 0, 1), len(catalog))[
            order
        ]
        places = np.bincount(task[order], np.minimum(self.capacity, self.largest_group)).max()
        fits_memory("the optimum", 16 * places * self.largest_group, "Use fewer candidates or less capacity.")

        self.services, self.attributes = catalog.take(order), tuple(means)
        columns = [self.services[name] for name in self.attributes]
        low, high, _ = fit_scale(columns, means)
        below_best = np.abs(np.column_stack(columns) - np.where(self.weights.sum(axis=0) < 0, low, high))
        self.qos = 1 - below_best / np.where(high > low, high - low, 1)
        for array in (self.weights, self.counts, self.capacity, self.delivery, self.qos):
            array.flags.writeable = False
        self._finish()

    @property
    def n_clients(self) -> int:
        """The number of clients, who are the agents."""
        return len(self.weights)

    @property
    def largest_group(self) -> int:
        """The most clients that are at one task in one round."""
        return -(-self.n_clients // len(self.tasks))

    def candidates(self, task: int) -> slice:
        """The rows of `services` that perform a task, in the order of its actions."""
        first = int(self.counts[:task].sum())
        return slice(first, first + int(self.counts[task]))

    def values(self, task: int) -> np.ndarray:
        """[client, candidate]: what being served in full is really worth, after `delivery`."""
        rows = self.candidates(task)
        return np.abs(self.weights) @ self.qos[rows].T * self.delivery[rows]

    def with_delivery(self, delivery: ArrayLike) -> "MarketplaceProblem":
        """The same problem, but for the fraction of its advertised value that each service delivers."""
        return MarketplaceProblem(self.services, self._weights_by_name(), self.capacity, delivery)

    def _weights_by_name(self) -> dict[str, np.ndarray]:
        return dict(zip(self.attributes, self.weights.T, strict=True))

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write a JSON file that `load_marketplace_problem` reads."""
        problem_file.write(
            path, overwrite, self.services, self._weights_by_name(), self.capacity, self.delivery
        )

    def summary(self) -> dict[str, Any]:
        """The problem's size and make-up, as JSON values."""
        return {
            "clients": self.n_clients,
            "tasks": len(self.tasks),
            "services": len(self.services),
            "real_services": int(self.services.real.sum()),
            "total_capacity": int(self.capacity.sum()),
            "overstated_services": int((self.delivery < 1).sum()),
            "attributes": list(self.attributes),
        }

    def __repr__(self) -> str:
        sizes = f"{self.n_clients:,} clients, {len(self.tasks)} tasks, {len(self.services):,} services"
        return f"MarketplaceProblem({sizes}; {', '.join(self.attributes)})"

    def _repr_html_(self) -> str:
        return html_table("Marketplace problem", ["", ""], list(self.summary().items()))


def load_marketplace_problem(path: FilePath) -> MarketplaceProblem:
    """Read a problem that you wrote or that `MarketplaceProblem.save` did.

    Args:
        path: A JSON file in the format `servicezoo.marketplace`.

    Returns:
        The problem, checked as if you had made it in Python.

    Examples:
        >>> import tempfile
        >>> from wsc_envs.marketplace import load_marketplace_problem, random_marketplace_problem
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     random_marketplace_problem(n_agents=6).save(f"{folder}/market.json")
        ...     load_marketplace_problem(f"{folder}/market.json").n_clients
        6
    """
    arguments = problem_file.read(path)
    with blaming(path):
        return MarketplaceProblem(**arguments)
