"""The registered marketplace envs."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from servicezoo_core.checks import known_keywords, whole
from servicezoo_core.io.files import FilePath
from servicezoo_core.pools import is_pool, pool_seeds
from servicezoo_core.registry import register_team
from wsc_envs.catalogs import Catalog, load_catalog
from wsc_envs.marketplace.game import PRICE_STEP, MarketplaceGame, check_pool_size, checked_pool
from wsc_envs.marketplace.generator import overstate, random_marketplace_problem
from wsc_envs.marketplace.problem import MarketplaceProblem, load_marketplace_problem
from wsc_envs.marketplace.scoring import MarketplaceFamily
from wsc_envs.marketplace.solver import ROUNDS

OVERSTATED = 0.5
POOL_SIZE = 200


def _generate(
    seed: int, pool: str | None = None, pool_size: int | None = None, units: Any = None, **arguments: Any
) -> list[MarketplaceProblem]:
    size = POOL_SIZE if pool_size is None else pool_size
    seeds = pool_seeds(pool, size, seed) if is_pool(pool, pool_size) else [seed]
    if "catalog" in arguments:
        arguments["catalog"] = load_catalog(arguments["catalog"], units=units)
    elif units is not None:
        raise ValueError("units describe a catalog's columns, so they need a catalog")
    first = random_marketplace_problem(seed=seeds[0], **arguments)
    check_pool_size(first, len(seeds))
    return [first, *(random_marketplace_problem(seed=one, **arguments) for one in seeds[1:])]


def make_game(
    *,
    n_agents: int | None = None,
    n_tasks: int | None = None,
    n_services: int | None = None,
    catalog: Catalog | FilePath | None = None,
    units: Mapping[str, str] | None = None,
    weights: Mapping[str, float] | None = None,
    capacity: int | Sequence[int] | None = None,
    hidden_qos: bool = False,
    overstated: float | None = None,
    problem: MarketplaceProblem | Sequence[MarketplaceProblem] | FilePath | None = None,
    problem_seed: int = 0,
    pool: str | None = None,
    pool_size: int | None = None,
    reward: str = "individual",
    view: str = "index",
    price_step: float = PRICE_STEP,
    rounds: int = ROUNDS,
    max_cycles: int | None = None,
    **unknown: Any,
) -> MarketplaceGame:
    """The game behind both ids. `random_marketplace_problem` and `MarketplaceGame` explain the keywords.

    Args:
        hidden_qos: Makes `overstated` 0.5 by default, unless `problem` says which services overstate.
        problem: A whole problem, its file or a list of problems, in place of a generated one.
        problem_seed: Of all that is generated.
        pool: "train" or "test", for a new problem in each episode. The two share none.
        pool_size: By default 200.
    """
    known_keywords(unknown, list(inspect.signature(make_game).parameters)[:-1])
    seed = whole("problem_seed", problem_seed)
    fraction = OVERSTATED * hidden_qos if overstated is None else overstated
    parts: dict[str, Any] = {"n_tasks": n_tasks, "n_services": n_services, "capacity": capacity}
    parts |= {"catalog": catalog, "units": units, "weights": weights, "pool": pool, "pool_size": pool_size}
    given = {key: value for key, value in parts.items() if value is not None}
    if problem is None:
        given |= {} if n_agents is None else {"n_agents": n_agents}
        problems = _generate(seed, **given, overstated=fraction)
    elif given:
        raise ValueError(f"{next(iter(given))} describes a generated problem, so it cannot go with your own")
    else:
        own = load_marketplace_problem(problem) if isinstance(problem, str | os.PathLike) else problem
        problems = list(checked_pool(own))
        if overstated is not None or (hidden_qos and all((one.delivery == 1).all() for one in problems)):
            problems = [overstate(one, fraction, seed + index) for index, one in enumerate(problems)]
    return MarketplaceGame(
        problems,
        n_agents,
        reward=reward,
        view=view,
        price_step=price_step,
        rounds=rounds,
        max_cycles=max_cycles,
    )


register_team(
    "wsc/marketplace-v0",
    f"{__name__}:make_game",
    family=MarketplaceFamily,
    about="Clients with private weights compete for services of limited capacity, priced by the IPA rule",
)
register_team(
    "wsc/hidden_qos-v0",
    f"{__name__}:make_game",
    family=MarketplaceFamily,
    about="The marketplace, where half the services deliver less than they advertise",
    hidden_qos=True,
)
