"""Random marketplaces, on the user's catalog or on services like those of QWS."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from servicezoo_core.checks import number, whole
from wsc_envs.catalogs import Catalog, draw_services, load_catalog
from wsc_envs.catalogs.scale import checked_weights
from wsc_envs.marketplace.problem import (
    MAX_CLIENTS,
    MAX_SERVICES,
    MAX_TASKS,
    MarketplaceProblem,
    checked_capacity,
)

CONCENTRATION = 0.7  # of the Dirichlet from which a client's weights come, for each attribute
IMPORTANCE = (0.5, 1.5)  # the range of the sum of a client's weights
CAPACITIES = (1, 2)
DELIVERY = (0.1, 0.5)  # the range of what a service that overstates its QoS delivers
_CLIENT_STREAM, _CAPACITY_STREAM, _DELIVERY_STREAM = 1, 2, 3


def _dealt(
    catalog: Catalog | None, attributes: list[str], n_tasks: int, n_services: int, seed: int
) -> Catalog:
    n_tasks, n_services = (
        whole("n_tasks", n_tasks, 1, MAX_TASKS),
        whole("n_services", n_services, 1, MAX_SERVICES),
    )
    drawn = draw_services(catalog, n_tasks * n_services, seed, attributes)
    tasks = np.repeat([f"task-{task}" for task in range(n_tasks)], n_services)
    return Catalog({name: drawn[name] for name in attributes}, drawn.names, tasks, drawn.units, drawn.real)


def overstate(problem: MarketplaceProblem, fraction: float, seed: int) -> MarketplaceProblem:
    """The problem in which this fraction of each task's candidates deliver less than they advertise."""
    fraction = number("overstated", fraction, 0, 1)
    rng = np.random.default_rng([whole("seed", seed), _DELIVERY_STREAM])
    # What a service advertises says nothing of whether it overstates.
    chosen = np.concatenate([rng.permutation(n) < int(fraction * n + 0.5) for n in problem.counts])
    return problem.with_delivery(np.where(chosen, rng.uniform(*DELIVERY, len(chosen)), 1.0))


def random_marketplace_problem(
    n_agents: int = 24,
    n_tasks: int | None = None,
    n_services: int | None = None,
    catalog: Any = None,
    seed: int = 0,
    *,
    weights: Mapping[str, float] | None = None,
    capacity: int | Sequence[int] | None = None,
    overstated: float = 0.0,
) -> MarketplaceProblem:
    """Draw services, their capacities, and clients with private weights.

    Args:
        n_agents: The clients, from 2 to 1,000.
        n_tasks: By default 3, and at most 100.
        n_services: The candidates for each task: by default 10, and at most 10,000.
        catalog: Anything that `load_catalog` reads. Its rows are used first, and a copula fitted to them
            draws the rest. By default all are drawn from the statistics of QWS 2.0. A catalog with a
            task column is used as it is.
        seed: Decides the services, the capacities and the clients.
        weights: The attributes, negative where less is better. The clients' mean weights are in
            proportion to these.
        capacity: One number, or a list from which each service draws one. By default, the catalog's
            column `capacity` if it has one, and otherwise 1 or 2.
        overstated: The fraction of each task's candidates that deliver less than they advertise.

    Returns:
        The problem.

    Examples:
        >>> from wsc_envs.marketplace import random_marketplace_problem
        >>> random_marketplace_problem(96, n_services=40, weights={"latency": -2, "throughput": 1})
        MarketplaceProblem(96 clients, 3 tasks, 120 services; latency, throughput)
    """
    n_agents, seed = whole("n_agents", n_agents, 2, MAX_CLIENTS), whole("seed", seed)
    catalog = None if catalog is None else load_catalog(catalog)
    # In one order, so that the order in which weights are given changes no client.
    means = {name: weight for name, weight in sorted(checked_weights(weights, catalog).items()) if weight}
    listed = capacity is None and catalog is not None and "capacity" in catalog
    options = checked_capacity(
        catalog["capacity"] if listed else CAPACITIES if capacity is None else capacity
    )
    if not options.size:
        raise ValueError("capacity is an empty list: give one number, or several to draw from")

    if catalog is None or catalog.tasks is None:
        attributes = list(dict.fromkeys([*means, "capacity"] if listed else means))
        sizes = 3 if n_tasks is None else n_tasks, 10 if n_services is None else n_services
        catalog = _dealt(catalog, attributes, *sizes, seed)
    elif n_tasks is not None or n_services is not None:
        raise ValueError("this catalog's task column fixes the candidates: leave out n_tasks and n_services")
    drawn = np.random.default_rng([seed, _CAPACITY_STREAM]).choice(options.ravel(), len(catalog))

    rng, signed = np.random.default_rng([seed, _CLIENT_STREAM]), np.array(list(means.values()))
    tastes = rng.dirichlet(CONCENTRATION * np.abs(signed) / np.abs(signed).mean(), n_agents)
    clients = np.sign(signed) * tastes * rng.uniform(*IMPORTANCE, (n_agents, 1))
    problem = MarketplaceProblem(
        catalog, dict(zip(means, clients.T, strict=True)), catalog["capacity"].round() if listed else drawn
    )
    return overstate(problem, overstated, seed) if overstated != 0 else problem
