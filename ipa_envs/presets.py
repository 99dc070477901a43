"""The registered ids. An id's version rises whenever results on it would change."""

import itertools
from typing import Any

from ipa_envs.game import MarketGame
from ipa_envs.market import MAX_CLIENTS, Market, as_market
from ipa_envs.scoring import MarketFamily
from ipa_envs.utilities import AmountUtility, PriceUtility, Utility
from servicezoo_core.checks import whole
from servicezoo_core.registry import register_single, register_team

# Ours: one client needs much and can pay for it, and the other needs little and cannot.
HEAVY_USER = Utility(PriceUtility(full_until=4.0, zero_at=8.0), AmountUtility(needs=3.0, sated_at=10.0))
LIGHT_USER = Utility(PriceUtility(full_until=2.0, zero_at=4.0), AmountUtility(needs=1.0, sated_at=5.0))

# Ours: 121 prices by 121 bundles, which a table can learn.
TWO_RESOURCES: dict[str, Any] = {"supply": (10.0, 12.0), "price_resolution": 1.0, "demand_resolution": 1.0}


def asymmetric_game(market: Market | None = None, **settings: Any) -> MarketGame:
    """Heavy and light users in turn."""
    if market is None:
        n_clients = whole("n_clients", settings.get("n_clients", 2), 1, MAX_CLIENTS)
        users = itertools.islice(itertools.cycle((HEAVY_USER, LIGHT_USER)), n_clients)
        settings = {"utilities": list(users), **settings}
    return MarketGame(market, **settings)


def multi_resource_game(market: Market | None = None, **settings: Any) -> MarketGame:
    """Two complementary resources on a coarse grid."""
    return MarketGame(market or Market(**TWO_RESOURCES), **settings)


def bidder_game(
    market: Market | None = None,
    *,
    rivals: Any = "linear",
    view: str | None = None,
    name: str = "ipa_bidder",
    **changes: Any,
) -> MarketGame:
    """The first client that is not fixed is the agent, and the others follow the demand `rivals`."""
    market = as_market(market, **changes)
    others = market.free_seats[1:]
    demands = rivals if isinstance(rivals, list | tuple) else [rivals] * len(others)
    if len(demands) != len(others):
        raise ValueError(f"got {len(demands)} rivals for {len(others)} seats; give one for all, or one each")
    fixed = market.fixed | dict(zip(others, demands, strict=True))
    return MarketGame(market, fixed=fixed, view=view, name=name)


register_team(
    "ipa/market-v0",
    "ipa_envs.game:MarketGame",
    family=MarketFamily,
    about="The paper's market: two clients, one resource",
)
register_team(
    "ipa/asymmetric-v0",
    f"{__name__}:asymmetric_game",
    family=MarketFamily,
    about="Clients with different utilities",
    name="ipa_asymmetric",
)
register_team(
    "ipa/multi_resource-v0",
    f"{__name__}:multi_resource_game",
    family=MarketFamily,
    about="Two resources, each with its own price",
    name="ipa_multi_resource",
)
register_single(
    "ipa/Bidder-v0",
    f"{__name__}:bidder_game",
    family=MarketFamily,
    about="One learner among fixed demand functions",
)
