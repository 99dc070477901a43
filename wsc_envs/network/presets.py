"""The registered network env."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from servicezoo_core.checks import fits_memory, known_keywords
from servicezoo_core.io.files import FilePath
from servicezoo_core.pools import is_pool, pool_seeds
from servicezoo_core.registry import register_team
from wsc_envs.catalogs import Catalog
from wsc_envs.network.game import DEFAULT_ROUNDS, NetworkGame
from wsc_envs.network.generator import as_workflow, random_network_problem
from wsc_envs.network.problem import NetworkProblem, load_network_problem
from wsc_envs.network.scoring import NetworkFamily
from wsc_envs.network.sites import as_delays
from wsc_envs.workflows import Workflow
from wsc_envs.workflows.problem import as_catalog

DEFAULT_POOL_SIZE = 200
_BYTES_PER_CANDIDATE = 200


def make_game(
    *,
    n_tasks: int | None = None,
    n_services: int | None = None,
    n_sites: int | None = None,
    workflow: Workflow | FilePath | None = None,
    catalog: Catalog | FilePath | None = None,
    units: Mapping[str, str] | None = None,
    weights: Mapping[str, float] | None = None,
    sites: Sequence[str] | None = None,
    delays: Any = None,
    transfer_weight: float | None = None,
    problem: NetworkProblem | Sequence[NetworkProblem] | FilePath | None = None,
    problem_seed: int = 0,
    pool: str | None = None,
    pool_size: int | None = None,
    n_agents: int | None = None,
    rounds: int = DEFAULT_ROUNDS,
    reward: str = "team",
    view: str = "index",
    max_cycles: int | None = None,
    **unknown: Any,
) -> NetworkGame:
    """The game behind `wsc/network-v0`. `random_network_problem` and `NetworkGame` explain the keywords.

    Args:
        problem: A whole problem, its file or a list of problems, in place of a generated one.
        problem_seed: Of all that is generated.
        pool: "train" or "test", for a new problem in each episode. The two share none.
        pool_size: By default 200.
    """
    known_keywords(unknown, list(inspect.signature(make_game).parameters)[:-1])
    parts: dict[str, Any] = {"n_tasks": n_tasks, "n_services": n_services, "n_sites": n_sites}
    parts |= {"workflow": workflow, "catalog": catalog, "units": units, "weights": weights}
    parts |= {"sites": sites, "delays": delays, "transfer_weight": transfer_weight}
    if problem is not None:
        given = [
            key for key, one in (parts | {"pool": pool, "pool_size": pool_size}).items() if one is not None
        ]
        if given:
            raise ValueError(f"{', '.join(given)} cannot be set when a whole problem is given")
        problem = load_network_problem(problem) if isinstance(problem, str | os.PathLike) else problem
    elif is_pool(pool, pool_size):
        size = DEFAULT_POOL_SIZE if pool_size is None else pool_size
        problem = _pool(pool_seeds(pool, size, problem_seed), parts)
    else:
        problem = random_network_problem(seed=problem_seed, **parts)
    return NetworkGame(problem, n_agents, rounds=rounds, reward=reward, view=view, max_cycles=max_cycles)


def _pool(seeds: list[int], parts: dict[str, Any]) -> list[NetworkProblem]:
    # Each file is read once.
    catalog = as_catalog(parts["catalog"], parts["units"])
    parts = parts | {"workflow": as_workflow(parts["workflow"]), "catalog": catalog, "units": None}
    if parts["delays"] is not None:
        parts |= {"delays": as_delays(parts["delays"], parts["sites"]), "sites": None}
    if catalog is not None and catalog.tasks is not None:
        raise ValueError("a catalog with a task column gives every problem the same services: use no pool")
    first = random_network_problem(seed=seeds[0], **parts)
    each = first.offered.size * _BYTES_PER_CANDIDATE + 2 * first.delays.table.nbytes + 4 * first.edges.nbytes
    fits_memory(f"a pool of {len(seeds):,} problems", len(seeds) * each, "Lower pool_size.")
    return [first, *(random_network_problem(seed=seed, **parts) for seed in seeds[1:])]


register_team("wsc/network-v0", f"{__name__}:make_game", family=NetworkFamily, about=NetworkFamily.about)
