"""Ready-made problems: random graphs, deceptive graphs, and the paper's vacation plan."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from servicezoo_core.checks import choice, number, whole
from wsc_envs.catalogs import Catalog, draw_services, load_catalog, probability_unit
from wsc_envs.catalogs.scale import checked_weights, fit_scale
from wsc_envs.graphs.model.attributes import checked_kinds, kind_of
from wsc_envs.graphs.model.graph import Graph, Service, check_size
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.scenario import Scenario

Weights = Mapping[str, float] | None
ByAttribute = Mapping[str, str] | None

# Fig. 1 of Wang et al. (2014), rebuilt from its list of actions: (node, activity, next node).
VACATION_PLAN = (
    (0, "Vacation time", 1),
    (1, "Vacation place", 2),
    (2, "Flight", 3),
    (2, "Train", 5),
    (2, "Ship", 4),
    (3, "Airfare", 7),
    (4, "Interchange", 6),
    (4, "Ship fare", 7),
    (5, "Train fare", 7),
    (6, "Train", 5),
    (7, "Luxury Hotel", 8),
    (7, "Budget Hotel", 9),
    (8, "Luxury Cost", 10),
    (9, "Budget Cost", 10),
)
# In a deceptive problem, the share of a node's services that lure: the best ones, leading to poor nodes.
LURE_SHARE = 0.3
_GRAPH_STREAM = 1
_VACATION_SHIFT = 0.75  # the best possible reward, which is enough here; `wsc/vacation-v0` is defined by it


def count_lures(n_services: int) -> int:
    """How many of a deceptive node's services lead to poor nodes."""
    return max(2, round(LURE_SHARE * n_services))


def _inputs(
    catalog: Any, weights: Weights, units: ByAttribute, kinds: ByAttribute
) -> tuple[Catalog | None, dict[str, float], dict[str, str]]:
    if catalog is None and units:
        raise ValueError("units describe a catalog's columns: pass the catalog too")
    catalog = None if catalog is None else load_catalog(catalog, units=units)
    weights, kinds = checked_weights(weights, catalog), checked_kinds(kinds, catalog)
    for name in weights:  # asked of the whole catalog, as the rows drawn may suggest another unit
        if catalog is not None and kind_of(name, kinds) == "product":
            catalog = catalog.with_units({name: probability_unit(catalog, name, assume_fractions=True)})
    return catalog, weights, {name: kind for name, kind in kinds.items() if name in weights}


def _sizes(n_states: int, n_services: int, least_states: int, least_services: int) -> tuple[int, int]:
    n_states, n_services = (
        whole("n_states", n_states, least_states),
        whole("n_services", n_services, least_services),
    )
    check_size(n_states, (n_states - 1) * n_services)
    return n_states, n_services


def _layers(n_states: int, n_services: int, narrowest: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The nodes of each layer: the initial one, layers of `narrowest` to 3, and the terminal one."""
    widths, left = [1], n_states - 2
    while left:
        widest = min(3, left, widths[-1] * n_services)
        options = [width for width in range(narrowest, widest + 1) if not 0 < left - width < narrowest]
        widths.append(options[rng.integers(len(options))])
        left -= widths[-1]
    return np.split(np.arange(n_states), np.cumsum(widths))


def _layered_graph(layers: list[np.ndarray], targets: np.ndarray, slip: float) -> Graph:
    """`targets` is [node, action]. With chance `slip`, a service leads to any node of the next layer."""
    routes = []
    for layer in layers:
        slips = dict.fromkeys(layer.tolist(), slip / len(layer)) if slip and len(layer) > 1 else {}
        for node in layer.tolist():
            routes.append(slips | {node: 1.0 - slips.get(node, 0.0) * (len(layer) - 1)})
    counts = np.append(np.full(len(targets), targets.shape[1]), 0)
    return Graph([f"s{node}" for node in range(len(counts))], 0, counts, routes, targets.ravel())


def _task_chain(catalog: Catalog, tasks: np.ndarray) -> tuple[Graph, Catalog]:
    _, first_row, task = np.unique(np.char.lower(tasks), return_index=True, return_inverse=True)
    node = np.argsort(np.argsort(first_row))[task]
    nodes = tasks[np.sort(first_row)].tolist()
    end = next(name for n in itertools.count() if (name := "end" + "_" * n) not in nodes)
    routes = [{target + 1: 1.0} for target in range(len(nodes))]
    graph = Graph([*nodes, end], 0, np.append(np.bincount(node), 0), routes, np.sort(node))
    return graph, catalog.take(np.argsort(node, kind="stable"))


def random_problem(
    n_states: int | None = None,
    n_services: int | None = None,
    catalog: Any = None,
    seed: int = 0,
    *,
    weights: Weights = None,
    units: ByAttribute = None,
    kinds: ByAttribute = None,
    slip: float = 0.0,
    scenario: Scenario | None = None,
) -> Problem:
    """A random graph in layers of 1 to 3 nodes, so that all paths are equally long.

    Args:
        n_states: The nodes, the initial and the terminal one included. By default 100.
        n_services: The candidates at each node. By default 1,000.
        catalog: Anything that `load_catalog` reads. Its rows are used first, and a copula fitted
            to them draws the rest. By default all are drawn from the statistics of QWS 2.0.
            A catalog with a task column is used as it is: a chain with one node per task.
        seed: Decides the graph, the services and how they change.
        weights: Eq. 3's weights by attribute, negative where less is better.
        units: The catalog's units by attribute, where it states none.
        kinds: How attributes that we do not know by name combine along a path. See `Problem`.
        slip: The chance that a service leads to a random node of the next layer.
        scenario: How the services change, fail or congest.

    Returns:
        The problem.

    Examples:
        >>> random_problem(10, 5, seed=1)
        Problem(10 nodes, 45 services)
    """
    catalog, weights, kinds = _inputs(catalog, weights, units, kinds)
    slip = number("slip", slip, 0, 1)
    if catalog is not None and catalog.tasks is not None:
        if n_states is not None or n_services is not None or slip:
            raise ValueError("this catalog's task column fixes the graph: leave out its size and slip")
        return Problem(*_task_chain(catalog, catalog.tasks), weights, scenario, kinds=kinds, seed=seed)
    n_states, n_services = _sizes(
        100 if n_states is None else n_states, 1000 if n_services is None else n_services, 2, 1
    )
    rng = np.random.default_rng([whole("seed", seed), _GRAPH_STREAM])
    layers = _layers(n_states, n_services, 1, rng)
    targets = np.empty((n_states - 1, n_services), np.int32)
    for layer, following in itertools.pairwise(layers):
        drawn = rng.choice(following, len(layer) * n_services)
        drawn[rng.choice(len(drawn), len(following), replace=False)] = following  # reach every node
        targets[layer] = drawn.reshape(len(layer), -1)
    services = draw_services(catalog, targets.size, seed, list(weights))
    return Problem(_layered_graph(layers, targets, slip), services, weights, scenario, kinds=kinds, seed=seed)


def deceptive_problem(
    n_states: int = 30,
    n_services: int = 30,
    catalog: Any = None,
    seed: int = 0,
    *,
    weights: Weights = None,
    units: ByAttribute = None,
    kinds: ByAttribute = None,
    slip: float = 0.0,
    scenario: Scenario | None = None,
) -> Problem:
    """A graph on which the best service here leads to poor ones later.

    Each layer has one rich node and one or two poor ones. The poor nodes get the problem's worst
    services. Every node's best services lead to poor nodes, and the others to the rich one.
    The arguments are those of `random_problem`.

    Returns:
        The problem.

    Examples:
        >>> import wsc_envs
        >>> problem = deceptive_problem(seed=1)
        >>> wsc_envs.evaluate(wsc_envs.greedy_policy(problem), wsc_envs.single_env(problem)).deviation > 0.1
        True
    """
    catalog, weights, kinds = _inputs(catalog, weights, units, kinds)
    if catalog is not None and catalog.tasks is not None:
        raise ValueError("a deceptive problem deals out services itself: use a catalog without a task column")
    n_states, n_services = _sizes(n_states, n_services, 4, 3)
    rng = np.random.default_rng([whole("seed", seed), _GRAPH_STREAM])
    layers = [rng.permutation(layer) for layer in _layers(n_states, n_services, 2, rng)]
    services = draw_services(catalog, (n_states - 1) * n_services, seed, list(weights))
    columns = [services[attribute] for attribute in weights]
    rewards = fit_scale(columns, weights).rewards(columns)
    is_rich = np.isin(np.arange(n_states - 1), [layer[0] for layer in layers])
    poor, rich = np.split(np.argsort(rewards, kind="stable"), [np.sum(~is_rich) * n_services])
    dealt = np.empty((n_states - 1, n_services), np.int64)
    dealt[~is_rich], dealt[is_rich] = (rng.permutation(rows).reshape(-1, n_services) for rows in (poor, rich))
    targets = np.empty(dealt.shape, np.int32)
    n_lures = count_lures(n_services)
    for layer, following in itertools.pairwise(layers):
        targets[layer] = following[0]
        for node in layer if len(following) > 1 else ():
            lures = np.argsort(rewards[dealt[node]], kind="stable")[-n_lures:]
            targets[node, lures] = np.resize(following[1:], n_lures)
    graph = _layered_graph([np.sort(layer) for layer in layers], targets, number("slip", slip, 0, 1))
    return Problem(graph, services.take(dealt.ravel()), weights, scenario, kinds=kinds, seed=seed)


def vacation_problem(
    n_services: int | None = None,
    catalog: Any = None,
    seed: int = 0,
    *,
    weights: Weights = None,
    units: ByAttribute = None,
    kinds: ByAttribute = None,
    scenario: Scenario | None = None,
) -> Problem:
    """The paper's vacation plan (Fig. 1), with `n_services` (by default 5) candidates for each activity.

    A catalog with a task column gives each activity the rows that name it. The other arguments are those
    of `random_problem`. With the default services and weights, the problem states a shift of 0.75.

    Returns:
        The problem.

    Examples:
        >>> vacation_problem()
        Problem(11 nodes, 70 services)
    """
    shift = _VACATION_SHIFT if catalog is None and weights is None else None
    catalog, weights, kinds = _inputs(catalog, weights, units, kinds)
    if catalog is not None and catalog.tasks is not None:
        if n_services is not None:
            raise ValueError("this catalog's task column fixes the candidates: leave out their number")
        tasks = np.char.lower(catalog.tasks)
        named = dict.fromkeys(tasks.tolist())
        rows = [np.flatnonzero(tasks == choice("task", name.lower(), named)) for _, name, _ in VACATION_PLAN]
    else:
        n_services = whole("n_services", 5 if n_services is None else n_services, 1, 100_000)
        catalog = draw_services(catalog, len(VACATION_PLAN) * n_services, seed, list(weights))
        rows = np.split(np.arange(len(catalog)), len(VACATION_PLAN))
    services = [
        Service(
            f"{activity}: {catalog.name(row)}",
            f"s{node}",
            f"s{target}",
            dict(zip(catalog.attributes, catalog.values[row].tolist(), strict=True)),
            bool(catalog.real[row]),
        )
        for (node, activity, target), candidates in zip(VACATION_PLAN, rows, strict=True)
        for row in candidates
    ]
    return Problem.from_services(
        services,
        "s0",
        ["s10"],
        weights=weights,
        units=catalog.units,
        kinds=kinds,
        scenario=scenario,
        shift=shift,
        seed=seed,
    )
