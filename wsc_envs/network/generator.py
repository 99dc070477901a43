"""Network problems from what the user has, with the rest generated."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from servicezoo_core.checks import whole
from servicezoo_core.io.files import FilePath
from servicezoo_core.streams import checked_seed
from wsc_envs.catalogs import Catalog
from wsc_envs.catalogs.cells import name_key
from wsc_envs.catalogs.scale import checked_weights
from wsc_envs.network.problem import MAX_CANDIDATES, MAX_TASKS, NetworkProblem
from wsc_envs.network.sites import MAX_SITES, Delays, as_delays, site_names
from wsc_envs.workflows import Workflow, load_workflow
from wsc_envs.workflows.candidates import DEFAULT_SERVICES, assign_candidates
from wsc_envs.workflows.problem import as_catalog

DEFAULT_TASKS = 24
DEFAULT_SITES = 16
SHORTEST_DELAY = 0.8  # between two generated sites; the longest is 1
PARENT_WINDOW = 6  # a generated task has one or two parents among this many before it


def as_workflow(workflow: Any) -> Workflow | None:
    if isinstance(workflow, str | os.PathLike):
        return load_workflow(workflow)
    return workflow if isinstance(workflow, Workflow | None) else Workflow(workflow)


def random_network_problem(
    n_tasks: int | None = None,
    n_services: int | None = None,
    n_sites: int | None = None,
    *,
    workflow: Workflow | FilePath | None = None,
    catalog: Catalog | FilePath | None = None,
    units: Mapping[str, str] | None = None,
    weights: Mapping[str, float] | None = None,
    sites: Sequence[str] | None = None,
    delays: Any = None,
    transfer_weight: float | None = None,
    seed: int | None = 0,
) -> NetworkProblem:
    """A `NetworkProblem` in which whatever is not given is generated.

    Args:
        n_tasks: Of a generated DAG; by default 24, or those of the catalog's task column.
        n_services: Candidates for each task; by default 10.
        n_sites: By default 16, or those of `sites`, `delays` or the catalog's site column.
        workflow: Your own tasks and edges, or a file that `load_workflow` reads. A WfFormat file's sizes
            are the edges' data.
        catalog: Services, or their file. A task column gives the candidates, and a site column their sites.
            By default they are drawn like those of QWS 2.0, and placed at random.
        units: Those that the catalog does not state.
        weights: Eq. 3's, by attribute; negative where less is better.
        sites: The sites' names, in the order of the rows of `delays`.
        delays: A symmetric table between sites: an array, a DataFrame, a dict by pair, or a CSV file.
        transfer_weight: The cost of one unit of data x delay; see `NetworkProblem`.
        seed: Of all that is generated.

    Returns:
        The problem. Its `notes` say what had to be assumed.

    Examples:
        >>> random_network_problem(3, 4, sites=["eu", "us"], delays=[[0, 80], [80, 0]]).delays.sites
        ('eu', 'us')
    """
    seed, catalog, workflow = checked_seed(seed), as_catalog(catalog, units), as_workflow(workflow)
    # A stream for each part, so that bringing one's own changes none of the others.
    for_graph, for_delays, for_sites = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(3))
    weights, notes = checked_weights(weights, catalog), []
    tasks = _tasks(n_tasks, workflow, catalog)
    placed = None if catalog is None else catalog.sites
    if delays is None:
        if placed is not None or sites is not None:
            notes.append("No delays were given, so they are drawn at random.")
        delays = _random_delays(n_sites, sites, placed, for_delays)
    elif n_sites is not None:
        raise ValueError("delays has a row for each site, so n_sites cannot be set as well")
    else:
        delays = as_delays(delays, sites)
        notes += ["No catalog says where each service runs, so that is drawn at random."] * (placed is None)
    if placed is not None:
        delays.numbers(placed)  # an unknown site is refused whether or not its services are dealt

    if catalog is None or catalog.tasks is None:
        each = DEFAULT_SERVICES if n_services is None else n_services
        whole(f"n_services, for {len(tasks):,} tasks,", each, 1, MAX_CANDIDATES // len(tasks))
        if placed is not None and each * len(tasks) > len(placed):
            raise ValueError(
                f"{len(tasks):,} tasks x {each:,} candidates need more than the catalog's {len(placed):,} "
                "services, and made-up ones would have no site. Lower n_tasks or n_services."
            )
    services, counts = assign_candidates(tasks, catalog, list(weights), n_services, seed)
    if services.sites is None:
        where = for_sites.integers(len(delays.sites), size=len(services))
    else:
        where = delays.numbers(services.sites)
    if workflow is None:
        edges = _random_edges(len(tasks), for_graph)
        data = _random_data(len(edges), for_graph)
        if catalog is not None and catalog.tasks is not None:
            notes.append("No workflow was given, so the edges between the tasks are drawn at random.")
    else:
        edges, data = _transfers(workflow, for_graph, notes)
    return NetworkProblem(
        tasks,
        edges,
        data,
        services,
        np.split(where, np.cumsum(counts)[:-1]),  # type: ignore[arg-type]
        delays,
        weights=weights,
        transfer_weight=transfer_weight,
        name="network" if workflow is None else workflow.name,
        notes=notes,
    )


def _tasks(n_tasks: int | None, workflow: Workflow | None, catalog: Catalog | None) -> tuple[str, ...]:
    if workflow is not None:
        tasks = workflow.tasks
    elif catalog is not None and catalog.tasks is not None:
        tasks = _spellings(catalog.tasks)
    else:
        count = whole("n_tasks", DEFAULT_TASKS if n_tasks is None else n_tasks, 2, MAX_TASKS)
        return tuple(f"task {number}" for number in range(count))
    if n_tasks is not None:
        raise ValueError("the workflow or the catalog names the tasks, so n_tasks cannot be set as well")
    whole("the number of tasks", len(tasks), 2, MAX_TASKS)
    return tasks


def _spellings(column: np.ndarray) -> tuple[str, ...]:
    """One of each name in a catalog's column, in their order."""
    return tuple(
        {name_key(name): " ".join(name.split()) for name in column.tolist() if name.strip()}.values()
    )


def _random_delays(n_sites: int | None, sites: Any, placed: np.ndarray | None, rng: Any) -> Delays:
    if sites is None and placed is None:
        sites = range(whole("n_sites", DEFAULT_SITES if n_sites is None else n_sites, 1, MAX_SITES))
    elif n_sites is not None:
        raise ValueError("the sites are named, so n_sites cannot be set as well")
    names = site_names(_spellings(placed) if sites is None else sites)  # type: ignore[arg-type]
    table = np.triu(rng.uniform(SHORTEST_DELAY, 1, (len(names), len(names))), 1)
    return Delays(names, (table + table.T) / (table.max() or 1))


def _random_edges(n_tasks: int, rng: np.random.Generator) -> np.ndarray:
    children = np.arange(1, n_tasks)
    window = np.minimum(children, PARENT_WINDOW)
    first = rng.integers(window)
    second = (first + 1 + rng.integers(np.maximum(window - 1, 1))) % window
    kept = np.column_stack([window > 0, (rng.random(len(children)) < 0.5) & (window > 1)])
    parents = children[:, None] - 1 - np.column_stack([first, second])
    return np.column_stack([parents[kept], children.repeat(kept.sum(axis=1))])


def _random_data(n_edges: int, rng: np.random.Generator) -> np.ndarray:
    """Exponential, with a mean of exactly 1."""
    data = rng.exponential(size=n_edges)
    return data * n_edges / (data.sum() or 1)


def _transfers(workflow: Workflow, rng: np.random.Generator, notes: list[str]) -> tuple[Any, np.ndarray]:
    transfers = workflow.transfers()
    edges = [(workflow.index[before], workflow.index[after]) for before, after in transfers]
    data = np.array(list(transfers.values()), np.float64)
    unknown = np.isnan(data)
    if unknown.all():
        notes.append("The workflow gives no sizes, so each edge's data is drawn at random.")
        data = _random_data(len(data), rng)
    elif unknown.any():
        notes.append(f"The size of {unknown.sum():,} edge(s) is unknown, and taken as the others' mean.")
        data[unknown] = data[~unknown].mean()
    if not np.allclose(workflow.runs, 1):
        notes.append("Every task and edge counts once, whatever the workflow's choices and loops.")
    return edges, data
