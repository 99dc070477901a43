"""The registered ids. Each takes the keywords of the generator and of the game."""

import os
from typing import Any

from servicezoo_core.checks import known_keywords
from servicezoo_core.pools import pool_seeds
from servicezoo_core.registry import register_team
from wsc_envs.catalogs import load_catalog
from wsc_envs.marketplace.game import MarketplaceGame, check_pool_size, checked_pool
from wsc_envs.marketplace.generator import overstate, random_marketplace_problem
from wsc_envs.marketplace.problem import MarketplaceProblem, load_marketplace_problem
from wsc_envs.marketplace.scoring import MarketplaceFamily

GAME_KEYS = ("n_agents", "reward", "view", "price_step", "rounds", "max_cycles")
GENERATOR_KEYS = ("n_tasks", "n_services", "catalog", "weights", "capacity", "pool", "pool_size")
SETTINGS = (*GAME_KEYS, *GENERATOR_KEYS, "overstated", "problem", "problem_seed")
OVERSTATED = 0.5
POOL_SIZE = 200


def _generate(
    seed: int, pool: str | None = None, pool_size: int | None = None, **arguments: Any
) -> list[MarketplaceProblem]:
    if pool is None and pool_size is not None:
        raise ValueError('pool_size needs pool="train" or pool="test"')
    seeds = [seed] if pool is None else pool_seeds(pool, POOL_SIZE if pool_size is None else pool_size, seed)
    if "catalog" in arguments:
        arguments["catalog"] = load_catalog(arguments["catalog"])
    first = random_marketplace_problem(seed=seeds[0], **arguments)
    check_pool_size(first, len(seeds))
    return [first, *(random_marketplace_problem(seed=one, **arguments) for one in seeds[1:])]


def make_game(hidden_qos: bool = False, **overrides: Any) -> MarketplaceGame:
    """The game of either id. With `hidden_qos`, services overstate, unless a given problem says which do."""
    known_keywords(overrides, SETTINGS)
    settings = {key: value for key, value in overrides.items() if value is not None}
    seed, overstated = settings.get("problem_seed", 0), settings.get("overstated", OVERSTATED * hidden_qos)
    if "problem" not in settings:
        given = {key: settings[key] for key in ("n_agents", *GENERATOR_KEYS) if key in settings}
        problems = _generate(seed, overstated=overstated, **given)
    else:
        for key in settings.keys() & GENERATOR_KEYS:
            raise ValueError(
                f"{key} describes a generated problem, so it cannot go with a problem of your own"
            )
        own = settings["problem"]
        problems = list(
            checked_pool(load_marketplace_problem(own) if isinstance(own, str | os.PathLike) else own)
        )
        if "overstated" in settings or (hidden_qos and all((one.delivery == 1).all() for one in problems)):
            problems = [overstate(one, overstated, seed + index) for index, one in enumerate(problems)]
    return MarketplaceGame(problems, **{key: settings[key] for key in GAME_KEYS if key in settings})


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
